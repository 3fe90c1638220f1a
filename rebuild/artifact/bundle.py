"""One built install as one file, with what it needs from fetched toolchains."""

import filecmp
import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rebuild.artifact import archive
from rebuild.cuda.arch import Arch
from rebuild.cuda.coverage import GpuCode
from rebuild.cuda.fatbin import Container, Ptx
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version, runs_machine_code
from rebuild.errors import RebuildError, UsageError
from rebuild.install import linking, relocate
from rebuild.install.record import StoredModel, TargetText, ToolkitText
from rebuild.install.tree import Install
from rebuild.migrations import holds_logins
from rebuild.store.draft import drafting
from rebuild.store.layout import UNFINISHED, Store
from rebuild.system import files
from rebuild.system.glibc import dotted, needed_by
from rebuild.system.mounts import mounts_in
from rebuild.system.resources import check_disk

# Version 2 differs only in having no hard links, and version 1 also in not being compressed.
FORMAT = 3

_ELSEWHERE = "Build there instead, or on a machine like it."


class Code(StoredModel):
    """One kind of container: machine code, and PTX with its version."""

    sass: tuple[str, ...]
    ptx: dict[str, tuple[int, int]]


class Manifest(StoredModel):
    """`path` is the generation that it was made from, which the files in `relocate` name."""

    format: int = FORMAT
    id: str
    path: str
    machine: str
    glibc: tuple[int, int]
    toolkit: ToolkitText = ""
    targets: tuple[TargetText, ...] = ()
    size: int
    gpu_code: dict[str, tuple[Code, ...]]
    relocate: tuple[str, ...] = ()

    def libraries(self) -> list[GpuCode]:
        def container(code: Code) -> Container:
            ptx = (Ptx(Arch.parse(arch), version) for arch, version in code.ptx.items())
            return Container(frozenset(map(Arch.parse, code.sass)), frozenset(ptx))

        return [
            GpuCode(Path(name), dict.fromkeys(map(container, codes), 1))
            for name, codes in self.gpu_code.items()
        ]


@dataclass(frozen=True)
class Bundle:
    """`left_out` are mounts and links to folders outside the install: a bundle holds neither."""

    path: Path
    manifest: Manifest
    left_out: tuple[str, ...] = ()


def write_bundle(install: Install, file: Path) -> Bundle:
    with _fit_to_export(install, file.parent) as built:
        members, left_out = members_of(built)
        repeats = _repeated_libraries(members)
        members = {name: path for name, path in members.items() if name not in repeats}
        manifest = describe(built, members)
        check_disk(file.parent, manifest.size, "the bundle")
        archive.write_archive(
            file, manifest.model_dump(), members, hard_links=repeats, compress=True
        )
    return Bundle(file, manifest, tuple(left_out))


def describe(install: Install, members: dict[str, Path]) -> Manifest:
    record, root = install.record, install.root
    assert record
    regular = {name: path for name, path in members.items() if not path.is_symlink()}
    prefix = os.fsencode(record.prefix)
    gpu_packages = record.gpu_packages
    libraries = [code for code in install.gpu_libraries if not code.is_nvidias]
    linked = linking.linked_cuda(code.path for code in libraries)
    built_for = {package.targets for package in gpu_packages}
    return Manifest(
        id=record.id,
        path=record.path,
        machine=platform.machine(),
        glibc=needed_by(regular.values()) or (2, 0),
        toolkit=gpu_packages[0].toolkit if gpu_packages else str(linked or ""),
        targets=built_for.pop() if len(built_for) == 1 else _common_targets(libraries),
        size=sum(path.stat().st_size for path in regular.values()),
        gpu_code={
            str(code.path.relative_to(root)): tuple(map(_code, code.containers))
            for code in libraries
        },
        relocate=tuple(
            n for n, path in regular.items() if prefix in (relocate.read_if_text(path) or b"")
        ),
    )


def is_bundle(file: Path) -> bool:
    try:
        return "glibc" in archive.read_manifest(file)
    except archive.BadArchiveError:
        return False


def open_bundle(file: Path) -> Manifest:
    """Reads the whole file, and refuses it if anything in it is amiss."""
    if not file.is_file():
        raise UsageError(f"there is no file {file}", "Give a file that 'rebuild export' wrote.")
    try:
        data = archive.read_manifest(file)
        if isinstance(data.get("format"), int) and data["format"] > FORMAT:
            raise RebuildError(f"{file} was written by a later release", "Upgrade rebuild.")
        archive.check_archive(file)
        manifest = Manifest.model_validate(data)
        manifest.libraries()
    except ValueError as error:
        why = error if isinstance(error, archive.BadArchiveError) else "its manifest is no bundle's"
        raise RebuildError(
            f"{file} is damaged or is not a bundle: {why}", "Copy it again, or export it again."
        ) from error
    return manifest


def objection(
    manifest: Manifest, machine: str, glibc: tuple[int, ...], gpus: GpuSurvey
) -> RebuildError | None:
    """Why the bundle cannot run on a machine."""
    if manifest.machine != machine:
        return RebuildError(f"it is for {manifest.machine} processors, not {machine}", _ELSEWHERE)
    if glibc < manifest.glibc:
        has = f"glibc {dotted(glibc)}" if glibc else "no glibc"
        return RebuildError(
            f"it needs glibc {dotted(manifest.glibc)}, and the machine has {has}",
            "Build it with --compiler 12.4 --fetch-toolchain, which needs only glibc 2.17.",
        )
    driver = gpus.driver_cuda
    for library in manifest.libraries():
        for gpu in gpus.gpus:
            if gpu.arch and library.verdict(gpu.arch, driver) == "fails":
                targets = dict.fromkeys([*manifest.targets, str(gpu.arch)])
                return RebuildError(
                    f"{library.path.name} holds {library.describe()}, and cannot run on "
                    f"{gpu.name} ({gpu.arch})",
                    f"Build it again with --arch {','.join(targets)}.",
                )
    toolkit = Version.parse(manifest.toolkit) if manifest.toolkit else None
    if driver and toolkit and not runs_machine_code(driver, toolkit):
        return RebuildError(
            f"it was built with CUDA {manifest.toolkit}, and the driver is at CUDA {driver}",
            f"Upgrade the driver, or build it again with --driver-cuda {driver}.",
        )
    return None


@contextmanager
def _fit_to_export(install: Install, scratch: Path) -> Iterator[Install]:
    """A copy, if the install is tied to its path, as one that we did not build, or has logins."""
    is_where_built = install.record and install.record.path == str(install.root)
    if is_where_built and not holds_logins(install.root):
        yield install
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        store = Store(Path(folder).resolve() / "install")
        with drafting(store) as draft:
            draft.copy(install)
            draft.write_record()
            yield Install(draft.root)


def members_of(install: Install) -> tuple[dict[str, Path], list[str]]:
    """The files that travel, by name, and the mounts and links to outside that do not."""
    root = install.root
    members, left_out = {}, [name for name in mounts_in(root) if name != "."]
    for name in sorted(name for name, _ in files.walk(root, skip=(UNFINISHED,))):
        path = root / name
        if not (path.is_symlink() and archive.link_leaves(name, os.readlink(path))):
            members[name] = path
        elif path.is_file():
            members[name] = path.resolve()
        else:
            left_out.append(name)
    return members | linking.fetched_libraries(root, list(members)), left_out


def _repeated_libraries(members: dict[str, Path]) -> dict[str, str]:
    """Each library that two toolchains have alike, with the name of its first copy."""
    repeats: dict[str, str] = {}
    firsts: list[str] = []
    for name, path in members.items():
        if name.startswith(linking.RUNTIME_FOLDER) and not path.is_symlink():
            alike = (first for first in firsts if filecmp.cmp(members[first], path, shallow=False))
            if first := next(alike, None):
                repeats[name] = first
            else:
                firsts.append(name)
    return repeats


def _common_targets(libraries: list[GpuCode]) -> tuple[str, ...]:
    """Where the record gives no one answer: the chips that run all of its kernels."""
    chips = sorted({arch for code in libraries for arch in code.sass})
    return tuple(str(c) for c in chips if all(code.verdict(c) == "native" for code in libraries))


def _code(container: Container) -> Code:
    return Code(
        sass=tuple(map(str, sorted(container.sass))),
        ptx={str(ptx.arch): ptx.version for ptx in sorted(container.ptx)},
    )
