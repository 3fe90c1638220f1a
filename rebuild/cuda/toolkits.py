"""Finds the CUDA toolkits that are installed. Choosing among them is the planner's job."""

import os
import platform
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rebuild.cuda import releases
from rebuild.cuda.arch import Arch
from rebuild.cuda.releases import Version
from rebuild.system import glibc, process
from rebuild.system.glibc import Glibc
from rebuild.system.text import text_or_nothing

_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CONDA_PREFIX")
_USUAL_PLACES = ("usr/local/cuda*", "opt/cuda*", "opt/nvidia/cuda*")
_ROOT = Path("/")
# These two releases put cuBLAS among the system's libraries.
_SPLIT = ((10, 1), (10, 2))
# Functions that CUDA declared before glibc did, and in another way, with the glibc that has them.
_CLASHING = {"cospi": (2, 41), "rsqrt": (2, 42)}
_USUAL_LIBRARIES = ("cudart", "cublas", "cublasLt", "curand", "cusparse")


@dataclass(frozen=True)
class Toolkit:
    """`root` is the folder that FindCUDA wants; in a conda environment it lies below `path`.

    `libraries` names those that can be linked and have their header, such as `cublas`.
    They run on `needs_glibc`. From `clashes_with` on, glibc's headers contradict the toolkit's.
    """

    path: Path
    version: Version
    chips: tuple[Arch, ...]
    nvcc: Path
    root: Path
    library_folders: tuple[Path, ...] = ()
    libraries: frozenset[str] = frozenset()
    newest_gcc: tuple[int, int] | None = None
    build: str = ""
    needs_glibc: Glibc | None = None
    clashes_with: Glibc | None = None

    def builds(self, arch: Arch) -> bool:
        return arch.chip in self.chips and releases.has_variant(self.version, arch)


def find_toolkits(also: Iterable[Path] = ()) -> list[Toolkit]:
    """Each toolkit once: those the environment names first, then the usual places, then `also`."""
    found: dict[Path, Toolkit] = {}
    for nvcc in dict.fromkeys(path.resolve() for path in _compilers(also) if os.path.isfile(path)):
        if toolkit := read_toolkit(nvcc):
            found.setdefault(toolkit.path, toolkit)
    return list(found.values())


def read_toolkit(place: Path) -> Toolkit | None:
    """The toolkit at `place`, which is its folder or its nvcc."""
    nvcc = (place / "bin/nvcc" if place.is_dir() else place).resolve()
    banner = _ask(nvcc, "--version")
    release = re.search(r"release (\d+)\.(\d+)(?:, V([\d.]+))?", banner)
    if not release:
        return None
    version = Version(int(release[1]), int(release[2]))
    if not _root(nvcc.parent.parent):
        # A wrapper script: the real nvcc tells where it lives.
        here = re.search(r"_HERE_=(.+)", _ask(nvcc, "--dryrun", "-E", "-x", "cu", "/dev/null"))
        nvcc = Path(here[1], "nvcc").resolve() if here else nvcc
    path = nvcc.parent.parent
    root = _root(path) or path
    folders = _library_folders(root, version)
    return Toolkit(
        path=path,
        version=version,
        chips=_chips(nvcc) or releases.chips_of(version),
        nvcc=nvcc,
        root=root,
        library_folders=folders,
        libraries=_libraries(root, folders, version),
        newest_gcc=_newest_gcc(root),
        build=release[3] or str(version),
        needs_glibc=glibc_needed(path, version),
        clashes_with=_first_clash(root),
    )


def glibc_needed(path: Path, version: Version) -> Glibc | None:
    folders = _library_folders(_root(path) or path, version)
    return glibc.needed_by(f / f"lib{name}.so" for f in folders for name in _USUAL_LIBRARIES)


def _compilers(also: Iterable[Path]) -> Iterator[Path]:
    yield from (Path(os.environ[name], "bin/nvcc") for name in _VARIABLES if os.environ.get(name))
    yield from (Path(folder, "nvcc") for folder in os.get_exec_path() if folder)
    usual = [place for pattern in _USUAL_PLACES for place in sorted(_ROOT.glob(pattern))]
    yield from (place / "bin/nvcc" for place in [*usual, *also])


def _ask(nvcc: Path, *arguments: str) -> str:
    result = process.run([nvcc, *arguments], timeout=30)
    return result.output if result.ok else ""


def _root(path: Path) -> Path | None:
    candidates = [path, *sorted(path.glob("targets/*-linux"))]
    return next((c for c in candidates if (c / "include/cuda_runtime.h").exists()), None)


def _chips(nvcc: Path) -> tuple[Arch, ...]:
    codes = re.findall(r"\bsm_(\d{2,3})\b", _ask(nvcc, "--list-gpu-code"))
    # The help quotes each allowed value; its examples may name others.
    codes = codes or re.findall(r"'sm_(\d{2,3})'", _ask(nvcc, "--help"))
    return tuple(sorted({Arch.from_code(code) for code in codes}))


def _library_folders(root: Path, version: Version) -> tuple[Path, ...]:
    multiarch = f"lib/{platform.machine()}-linux-gnu"
    folders = [root / "lib64", root / "lib", root / multiarch]
    if version in _SPLIT:
        folders += [_ROOT / "usr" / multiarch, _ROOT / "usr/lib64"]
    return tuple(dict.fromkeys(f.resolve() for f in folders if any(f.glob("libcu*"))))


def _libraries(root: Path, folders: tuple[Path, ...], version: Version) -> frozenset[str]:
    names = {
        library.name.removeprefix("lib").removesuffix(".so")
        for folder in folders
        for pattern in ("libcu*.so", "libnv*.so")
        for library in folder.glob(pattern)
        if library.exists()
    }
    includes = [root / "include", *([_ROOT / "usr/include"] if version in _SPLIT else [])]
    return frozenset(
        name
        for name in names
        for header in ("cuda_runtime.h" if name == "cudart" else f"{name}.h",)
        if any((include / header).exists() for include in includes)
    )


def _first_clash(root: Path) -> Glibc | None:
    """Read from the header, since later releases have mended it, and so have many users."""
    text = _header(root, "math_functions.h")
    return min((v for name, v in _CLASHING.items() if f" {name}(double x);" in text), default=None)


def _newest_gcc(root: Path) -> tuple[int, int] | None:
    """From the test in host_config.h. `(12, 99)` means every gcc 12."""
    pattern = r"#\s*if\s+__GNUC__ > (\d+)(?:.*__GNUC_MINOR__ > (\d+))?"
    test = re.search(pattern, _header(root, "host_config.h"))
    return (int(test[1]), int(test[2] or 99)) if test else None


def _header(root: Path, name: str) -> str:
    return "\n".join(text_or_nothing(root / folder / name) for folder in ("include/crt", "include"))
