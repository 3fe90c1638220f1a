"""Finds the C libraries and the programs that recipes need."""

import glob
import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from rebuild.cuda.compilers import Compiler
from rebuild.cuda.coverage import read_gpu_code
from rebuild.recipe.given import GIVEN, package_of
from rebuild.recipe.model import GpuLibrary, Library, Preferred
from rebuild.system import elf, glibc, places, process
from rebuild.system.files import digest_text
from rebuild.system.text import text_or_nothing
from rebuild.toolchain.model import FoundLibrary, download_of
from rebuild.toolchain.registry import fetched, fetched_root, files_of, packages_in

# The linker looks here, though gcc does not say so.
LOCAL = Path("/usr/local")

_SYSTEM = [Path("/usr", name) for name in (f"lib/{platform.machine()}-linux-gnu", "lib64", "lib")]
_ASK = "import ctypes, sys; print(getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2])())"


def find_library(
    library: Library,
    compiler: Compiler | None,
    in_use: Sequence[Path],
    node: glibc.Host | None = None,
) -> FoundLibrary | None:
    """In the recipe's own places, then the system's, then among those fetched or used before.

    The preferred build wins, wherever it is. One that `node` cannot run does not count.
    """
    if library.given:
        return next((_as_given(library, p) for p in (*library.prefixes, *_fetched(library))), None)
    # What one rock was given, or a version that only old code gets, is not for others.
    private = GIVEN, f"{library.name}-"
    in_use = [
        p for p in in_use if not (p.name.rpartition("-")[0].startswith(private) and fetched_root(p))
    ]
    first = None
    for prefix in (*library.prefixes, None, LOCAL, *_fetched(library), *in_use):
        file = next(_files_in(prefix, library, compiler), None)
        if not file or (node and glibc.is_too_old(node, glibc.needed_by([file]))):
            continue
        identity = file.resolve().name, file.stat().st_size
        if not library.link:
            programs = (file,) if library.program and fetched_root(file) else ()
            return FoundLibrary(file, prefix, identity, is_linked=False, programs=programs)
        if not library.prefer or _is_preferred(library.prefer, file):
            opened_as = f"lib{library.link[0]}.so" if library.opened else ""
            return FoundLibrary(file, prefix, identity, opened_as=opened_as)
        second_best = is_second_best(library, file) and not preferred_folder(library)
        first = first or FoundLibrary(file, prefix, identity, second_best)
    return first


def find_copies(
    library: Library, also: list[Path], node: glibc.Host | None
) -> tuple[FoundLibrary, ...]:
    """Of a library that has kernels of its own, such as cuDNN: those that load, on `node` too.

    `also` are folders to look in, after the user's.
    """
    assert library.gpu
    folders = _gpu_folders(library, library.gpu, also)
    paths = (folder / name for folder in folders for name in library.gpu.files)
    distinct: dict[str, Path] = {}
    for path in filter(os.path.isfile, paths):
        distinct.setdefault(os.path.realpath(path), path)
    copies = (_read_copy(path, library.gpu) for path in distinct.values())
    return tuple(c for c in copies if c and not glibc.is_too_old(node, glibc.needed_by([c.file])))


def is_second_best(library: Library, file: Path) -> bool:
    """Whether `file` is the build that is not preferred, as against another library altogether."""
    assert library.prefer
    is_same_library = elf.read_linkage(file).soname == library.prefer.file
    return is_same_library and not _is_preferred(library.prefer, file)


def preferred_folder(library: Library) -> Path | None:
    """Where the preferred build lies, for binaries that would otherwise load the other."""
    assert library.prefer
    folders = [Path(f) for pattern in library.prefer.folders for f in sorted(glob.glob(pattern))]
    folders += [prefix / "lib" for prefix in (*library.prefixes, *_fetched(library))]
    files = filter(os.path.isfile, (folder / library.prefer.file for folder in folders))
    return next((file.parent for file in files if _is_preferred(library.prefer, file)), None)


def _is_preferred(prefer: Preferred, file: Path) -> bool:
    return any(need.startswith(prefer.links) for need in elf.read_linkage(file).needed)


def _as_given(library: Library, prefix: Path) -> FoundLibrary:
    own = [f for f in files_of(prefix, {*map(package_of, library.conda)}) if os.path.isfile(f)]
    return FoundLibrary(
        prefix,
        prefix,
        identity=(digest_text(packages_in(prefix)), 0),
        is_linked=False,
        programs=tuple(f for f in own if f.parent == prefix / "bin" and os.access(f, os.X_OK)),
        openable=tuple(f for f in own if f.parent == prefix / "lib" and ".so" in f.suffixes),
    )


def _fetched(library: Library) -> list[Path]:
    """What the recipe names now; and where builds can be told apart, what it named before."""
    download, earlier = download_of(library), fetched(f"{library.name}-")
    ready = [folder for folder in earlier if download and folder.name == download.folder_name]
    return [*ready, *(earlier if library.prefer else ())]


def _files_in(prefix: Path | None, library: Library, compiler: Compiler | None) -> Iterator[Path]:
    """The best first. With no `prefix`, those of the system."""
    include, header = (prefix or Path("/usr")) / "include", library.header
    if not is_accepted(library, include):
        return
    if library.program and not library.link:
        if found := shutil.which(library.program, path=prefix / "bin" if prefix else None):
            yield Path(found).absolute()
    elif header and not library.link:
        yield from filter(os.path.isfile, [include / header])
    elif compiler and not prefix and not library.opened:
        if not header or compiler.finds_header(header):
            yield from filter(None, map(compiler.find_library, library.link))
    elif not header or os.path.exists(include / header):
        yield from _libraries_in([prefix / "lib", prefix / "lib64"] if prefix else _SYSTEM, library)


def _libraries_in(folders: list[Path], library: Library) -> Iterator[Path]:
    # CMake takes a static one too.
    kinds = ("so", "a") if library.if_present else ("so",)
    paths = (f / f"lib{name}.{k}" for name in library.link for f in folders for k in kinds)
    yield from filter(os.path.exists, paths)
    # Without its -dev package, a library has only the name with its version.
    for name in library.link if library.opened else ():
        patterns = (f"lib{glob.escape(name)}{build}.so.*" for build in ("", "-*"))
        yield from (file for p in patterns for f in folders for file in sorted(f.glob(p)))


def is_accepted(library: Library, include: Path) -> bool:
    rule = library.accepted
    return not rule or bool(re.search(rule.matches, text_or_nothing(include / rule.header)))


def _gpu_folders(library: Library, gpu: GpuLibrary, also: list[Path]) -> Iterator[Path]:
    named = (Path(os.environ[name]) for name in gpu.variables if os.environ.get(name))
    for place in (*library.prefixes, *map(Path.absolute, named)):
        yield from (place.parent, place, place / "lib", place / "lib64")
    yield from places.folders_in("LD_LIBRARY_PATH")
    yield from (*also, *(prefix / "lib" for prefix in fetched(f"{library.name}-")))
    yield from (LOCAL / "lib", *_SYSTEM)
    pythons = {Path(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder)}
    packages = [Path(folder) for folder in sys.path if os.path.isabs(folder)]
    for prefix in sorted(p for p in pythons if os.access(p, os.R_OK | os.X_OK)):
        packages += sorted(prefix.glob("lib/python3*/*-packages"))
        yield prefix / "lib"
    yield from (folder / gpu.wheel / "lib" for folder in packages if gpu.wheel)


def _read_copy(file: Path, gpu: GpuLibrary) -> FoundLibrary | None:
    """It is asked in a process of its own: a broken one ends whoever loads it."""
    command = [sys.executable, "-I", "-S", "-c", _ASK, str(file), gpu.cuda_version]
    answer = process.run(command, env={"LD_LIBRARY_PATH": str(file.parent)}, timeout=60).stdout
    if not answer.strip().isdecimal():
        return None
    beside = (path for pattern in gpu.kernels for path in sorted(file.parent.glob(pattern)))
    code = [read_gpu_code(path) for path in beside if path.suffix == file.suffix]
    return FoundLibrary(
        file,
        file.parent.parent,
        identity=(file.resolve().name, sum(held.path.stat().st_size for held in code)),
        cuda=int(answer) // 1000,
        code=tuple(held for held in code if held.containers or held.error),
    )
