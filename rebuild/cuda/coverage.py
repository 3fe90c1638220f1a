"""The GPU code in files and folders, and whether it runs on a GPU."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from rebuild.cuda import fatbin, releases
from rebuild.cuda.arch import Arch, Target
from rebuild.cuda.fatbin import Container
from rebuild.cuda.releases import Version
from rebuild.errors import UsageError
from rebuild.system import elf

Verdict = Literal["native", "jit", "fails"]

_BEST_FIRST: tuple[Verdict, ...] = ("native", "jit", "fails")
# NVIDIA's libraries keep separate containers for each chip, and pick among them when they run.
_PICKS_ITS_CODE = re.compile(r"lib(cu(blas|dnn|fft|rand|solver|sparse|tensor)|nccl|npp|nvjpeg)")


class GpuCode(NamedTuple):
    """The containers with kernels in one file. `error` says why it could not be read."""

    path: Path
    containers: Mapping[Container, int] = {}
    error: str = ""

    @property
    def sass(self) -> list[Arch]:
        return sorted({arch for container in self.containers for arch in container.sass})

    @property
    def ptx(self) -> list[Arch]:
        return sorted({ptx.arch for container in self.containers for ptx in container.ptx})

    @property
    def is_nvidias(self) -> bool:
        return _PICKS_ITS_CODE.match(self.path.name) is not None

    def describe(self) -> str:
        held = [*map(str, self.sass), *(f"PTX {arch}" for arch in self.ptx)]
        mixed = " (not all in every object)" if len(self.containers) > 1 else ""
        return self.error or (", ".join(held) + mixed if held else "no GPU code")

    def verdict(self, gpu: Arch, driver: Version | None = None, *, jit: bool = True) -> Verdict:
        """The fate of its worst container on `gpu`, under a driver of that CUDA level."""
        if self.error:
            return "fails"
        verdicts = [_verdict(container, gpu, driver, jit) for container in self.containers]
        pick = min if self.is_nvidias else max
        return pick(verdicts, key=_BEST_FIRST.index, default="native")

    def holds_exactly(self, targets: Iterable[Target]) -> bool:
        """Whether there are kernels, and each container has these targets and no others."""
        targets = list(targets)
        sass = {target.arch for target in targets}
        ptx = {target.arch.virtual for target in targets if target.ptx}
        return bool(self.containers) and all(
            container.sass == sass and {entry.arch for entry in container.ptx} == ptx
            for container in self.containers
        )

    def targets(self) -> list[Target]:
        """The targets that would build it again."""
        return [Target(arch, arch in self.ptx) for arch in sorted({*self.sass, *self.ptx})]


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
    codes = [code for path in several for code in _read(Path(os.path.expanduser(path)))]
    return [_inspected(code, archs, driver) for code in codes]


def jit_allowed() -> bool:
    return os.environ.get("CUDA_DISABLE_PTX_JIT", "0") != "1"


def read_gpu_code(path: Path) -> GpuCode:
    try:
        with elf.mapped(path) as file:
            return GpuCode(path, fatbin.read_containers(file))
    except elf.DamagedBinaryError as error:
        return GpuCode(path, error=f"damaged: {error}")
    except OSError as error:
        return GpuCode(path, error=f"unreadable: {error.strerror}")


def find_gpu_code(folder: Path) -> Iterator[GpuCode]:
    """Every binary under `folder` that holds kernels or is damaged. Symlinks are passed over."""
    for parent, folders, names in os.walk(folder):
        folders.sort()
        for path in (Path(parent, name) for name in sorted(names)):
            if _may_hold_code(path):
                code = read_gpu_code(path)
                if code.containers or code.error:
                    yield code


def _may_hold_code(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(8).startswith(fatbin.MAGICS)
    except OSError:
        return ".so" in path.name


def _verdict(container: Container, gpu: Arch, driver: Version | None, jit: bool) -> Verdict:
    if any(arch.machine_code_runs_on(gpu) for arch in container.sass):
        return "native"
    for ptx in container.ptx if jit else ():
        if ptx.arch.ptx_runs_on(gpu) and (not driver or releases.reads_ptx(driver, ptx.version)):
            return "jit"
    return "fails"


def _inspected(code: GpuCode, archs: Sequence[Arch], driver: Version | None) -> InspectedFile:
    judged = archs if code.containers or code.error else ()
    return InspectedFile(code, {a: code.verdict(a, driver, jit=jit_allowed()) for a in judged})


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
