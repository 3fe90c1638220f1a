"""The GPU code in any files and folders, with a verdict for each target."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rebuild.cuda.arch import Arch
from rebuild.cuda.coverage import GpuCode, Verdict, find_gpu_code, jit_allowed, read_gpu_code
from rebuild.cuda.releases import Version
from rebuild.errors import UsageError


class InspectedFile(NamedTuple):
    """A file with no kernels has nothing that could fail, and gets no verdicts."""

    code: GpuCode
    verdicts: dict[Arch, Verdict]

    @property
    def fails(self) -> bool:
        return bool(self.code.error) or "fails" in self.verdicts.values()


def inspect_files(
    paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    *,
    arch: str | Sequence[str] | None = None,
    driver_cuda: str | None = None,
) -> list[InspectedFile]:
    """Each file that is named, and each binary with GPU code in the folders that are named."""
    driver = Version.parse(str(driver_cuda)) if driver_cuda is not None else None
    archs = _archs(arch) if arch is not None else []
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [
        InspectedFile(
            code,
            {
                a: code.verdict(a, driver, jit=jit_allowed())
                for a in archs
                if code.containers or code.error
            },
        )
        for path in several
        for code in _read(Path(os.path.expanduser(path)))
    ]


def _archs(arch: str | Sequence[str]) -> list[Arch]:
    from rebuild.cuda.targets import parse_targets

    several = arch if isinstance(arch, list | tuple) else [arch]
    asked = parse_targets(";".join(map(str, several)))
    return sorted(target.arch for target in asked.spelled_out())


def _read(path: Path) -> Iterator[GpuCode]:
    if os.path.isdir(path):
        yield from find_gpu_code(path)
    elif os.path.isfile(path):
        yield read_gpu_code(path)
    else:
        raise UsageError(f"{path} is not a file or a folder", "Check the path.")
