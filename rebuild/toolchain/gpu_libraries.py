"""Finds the copies of a library that has kernels of its own, such as cuDNN."""

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

from rebuild.cuda.coverage import read_gpu_code
from rebuild.recipe.model import GpuLibrary, Library
from rebuild.system import process
from rebuild.system.glibc import Host, is_too_old, needed_by
from rebuild.toolchain.model import FoundLibrary
from rebuild.toolchain.registry import fetched

_SYSTEM = ("/usr/local/lib", f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64", "/usr/lib")
_ASK = "import ctypes, sys; print(getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2])())"


def find_copies(library: Library, also: list[Path], node: Host | None) -> tuple[FoundLibrary, ...]:
    """Those that load, on `node` too. `also` are folders to look in, after the user's."""
    assert library.gpu
    folders = _folders(library, library.gpu, also)
    paths = (folder / name for folder in folders for name in library.gpu.files)
    distinct: dict[str, Path] = {}
    for path in filter(os.path.isfile, paths):
        distinct.setdefault(os.path.realpath(path), path)
    copies = (_read(path, library.gpu) for path in distinct.values())
    return tuple(c for c in copies if c and not is_too_old(node, needed_by([c.file])))


def _folders(library: Library, gpu: GpuLibrary, also: list[Path]) -> Iterator[Path]:
    named = (Path(os.environ[name]) for name in gpu.variables if os.environ.get(name))
    for place in (*library.prefixes, *map(Path.absolute, named)):
        yield from (place.parent, place, place / "lib", place / "lib64")
    entries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    yield from (Path(entry) for entry in entries if os.path.isabs(entry))
    yield from (*also, *(prefix / "lib" for prefix in fetched(f"{library.name}-")))
    yield from map(Path, _SYSTEM)
    pythons = {Path(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder)}
    packages = [Path(folder) for folder in sys.path if os.path.isabs(folder)]
    for prefix in sorted(p for p in pythons if os.access(p, os.R_OK | os.X_OK)):
        packages += sorted(prefix.glob("lib/python3*/*-packages"))
        yield prefix / "lib"
    yield from (folder / gpu.wheel / "lib" for folder in packages if gpu.wheel)


def _read(file: Path, gpu: GpuLibrary) -> FoundLibrary | None:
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
