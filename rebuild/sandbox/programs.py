"""The shims: the scripts that stand first on one build's PATH, with its specification's values.

Rockspecs call bare `cmake`, `make` and `getconf`, and pass on nothing of ours. Programs of those
names are the only hooks; the compilers are reached the same way.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

from rebuild.cuda.compilers import Compiler
from rebuild.cuda.toolkits import Toolkit
from rebuild.plan.model import Specification
from rebuild.plan.specify import filled
from rebuild.recipe.conventions import conventions
from rebuild.recipe.loader import headers_in, with_neighbours
from rebuild.recipe.model import Gpu, Setting
from rebuild.system import files, process, scripts
from rebuild.toolchain.own_cmake import cmake_program

SCRIPTS = Path(__file__).with_name("scripts")
CONFIGURE_FAILED = "configure-failed"
# For a package with slow files, make keeps this many files begun for each core, so that the next
# one is waiting when a core comes free.
_BEGUN_PER_CORE, _FEWEST_BEGUN = 2, 4


class Client(Protocol):
    """Where a build's compilers ask for turns, under which number, and how many fit at once."""

    folder: Path
    number: int
    jobs: int


def write_script(path: Path, script: str, /, **values: object) -> None:
    files.write_text(path, scripts.filled(SCRIPTS / f"{script}.sh", **values), executable=True)


def as_one_word(shim: Path) -> str:
    """Makefiles use $CC and the like unquoted. If the path cannot bear that, PATH finds it."""
    return shim.name if re.search(r"[^\w./+@~-]", str(shim)) else str(shim)


@dataclass(frozen=True)
class Programs:
    """For a build against the install `root`; they go into `folder`/bin.

    With no `client` they are for builds by hand, and take no turns.
    """

    spec: Specification
    root: Path
    folder: Path
    client: Client | None = None

    @cached_property
    def settings(self) -> list[Setting]:
        return [filled(setting, {"prefix": str(self.root)}) for setting in self.spec.settings]

    def write(self, cmake: Path | None = None) -> None:
        """`cmake` is tried before the one that comes with us."""
        spec = self.spec
        self._write("find-program")
        self._write(
            "cmake",
            program=cmake or cmake_program(),
            spare=cmake_program(),
            definitions=[f"-D{name}={value}" for name, value in self._definitions().items()],
            gate=self._gate(),
            failure_mark=self.folder / CONFIGURE_FAILED,
        )
        if self.client:
            self._write("getconf", jobs=self.client.jobs)
            self._write("turn")
        if self._cured:
            self._write("git")
        if spec.make:
            self._write_make(spec.make)
        if spec.compiler:
            self._write_compilers(spec.compiler)
        if spec.compiler and spec.toolkit and spec.recipe.gpu:
            self._write_nvcc(spec.compiler, spec.toolkit, spec.recipe.gpu)

    @property
    def _cured(self) -> bool:
        return self.spec.recipe.general_cures

    def _write(self, script: str, shim: str = "", /, **values: object) -> None:
        write_script(
            self.folder / "bin" / (shim or script),
            script,
            bin=self.folder / "bin",
            cured=self._cured,
            system_path=process.SYSTEM_PATH,
            queue=self.client and self.client.folder,
            client=self.client and self.client.number,
            **values,
        )

    def _write_make(self, make: Path) -> None:
        slow, jobs = (self.spec.slow_files, self.client.jobs) if self.client else ({}, 1)
        if slow:
            jobs = max(_BEGUN_PER_CORE * jobs, _FEWEST_BEGUN)
            self._write("slow-first", slowest_first=sorted(slow, key=lambda name: -slow[name]))
        shell = self.spec.toolkit and as_one_word(self.folder / "bin/make-shell")
        for name in ("make", "gmake"):
            self._write(
                "make", name, program=make, jobs=jobs, shell=shell, has_slow_files=bool(slow)
            )

    def _write_compilers(self, compiler: Compiler) -> None:
        c_flags = [*compiler.lenient_c_flags, *self._flags("c_flags", "c_headers")]
        write = partial(self._write, "compiler", mode="lto" if self.spec.lto else "plain")
        for shim in ("cc", "gcc"):
            write(shim, name="gcc", program=compiler.cc, flags=c_flags)
        for shim in ("c++", "g++"):
            write(shim, name="g++", program=compiler.cxx, flags=self._flags("cxx_flags"))
        if self._cured:
            write("for-nvcc/g++", name="g++", program=compiler.cxx, flags=[])
        for name in ("ar", "strip") if self.client else ():
            self._write("binutil", name, name=name, compiler=compiler.cc)

    def _write_nvcc(self, compiler: Compiler, toolkit: Toolkit, gpu: Gpu) -> None:
        flags = [*compiler.nvcc_flags(toolkit.version), *self._flags("nvcc_flags", "nvcc_headers")]
        ccache = self.spec.ccache if self.client else None
        self._write(
            "nvcc",
            program=toolkit.nvcc,
            flags=flags + (["-Xfatbin", "-compress-all"] if gpu.compress else []),
            ccache=ccache,
            targets=[flag for target in self.spec.targets for flag in target.gencode()],
            oldest=self._cured and f"-arch=sm_{min(self.spec.targets).arch.code}",
            host=self.folder / "bin/for-nvcc/g++" if self._cured else compiler.cxx,
            host_level=gpu.host_optimisation,
            # From CUDA 11 on, Thrust needs more than the C++11 that was then worth asking for.
            dialects="drop" if toolkit.version >= (11, 0) else "keep",
        )
        if ccache:
            self._write("mend-header-list")
        if self._cured:
            paths = {
                "nvcc": as_one_word(self.folder / "bin/nvcc"),
                "headers": toolkit.root / "include",
                "libraries": (*toolkit.library_folders, toolkit.root)[0],
            }
            for_sed = {name: re.sub(r"[#&\\]", r"\\\g<0>", str(p)) for name, p in paths.items()}
            self._write("make-shell", **for_sed)

    def _definitions(self) -> dict[str, str]:
        own = {name: value for s in self.settings for name, value in s.cmake.items()}
        cures = self._cuda_definitions() if self._cured else {}
        return cures | dict.fromkeys(self._libraries_left_out(), "ON") | own

    def _cuda_definitions(self) -> dict[str, str]:
        if toolkit := self.spec.toolkit:
            # Copies of an old FindCUDA read no variable, and forget nvcc unless both roots agree.
            roots = ("CUDA_TOOLKIT_ROOT_DIR", "CUDA_TOOLKIT_ROOT_DIR_INTERNAL")
            nvcc = {"CUDA_NVCC_EXECUTABLE": str(self.folder / "bin/nvcc")}
            return dict.fromkeys(roots, str(toolkit.root)) | nvcc
        if self.client:
            # Or it would take whichever toolkit it finds, and guess the targets.
            return {"CMAKE_DISABLE_FIND_PACKAGE_CUDA": "ON"}
        code = self.folder / "no-optional-cuda.cmake"
        files.write_text(code, (SCRIPTS / code.name).read_text())
        gpu_base = f"{self.root}/share/lua/*/{conventions().gpu_base}"
        return {"CMAKE_PROJECT_INCLUDE": str(code), "REBUILD_GPU_BASE": gpu_base}

    def _libraries_left_out(self) -> Iterator[str]:
        """Or CMake might find one that we did not, and that the cache key knows nothing of."""
        found = {library.name for library in self.spec.libraries}
        for library in self.spec.recipe.libraries:
            if library.if_present and library.name not in found:
                yield f"CMAKE_DISABLE_FIND_PACKAGE_{library.if_present}"

    def _flags(self, flags: str, headers: str = "") -> list[str]:
        """`flags` and `headers` are keys of the settings."""

        def listed(key: str) -> Iterable[Path]:
            return dict.fromkeys(path for s in self.settings for path in getattr(s, key, ()))

        result = [f"-I{self._copy(headers_in(folder))}" for folder in listed("header_folders")]
        result += [flag for s in self.settings for flag in getattr(s, flags)]
        for header in listed(headers):
            result += ["-include", str(self._copy(with_neighbours(header)) / header.name)]
        return result

    def _copy(self, headers: Sequence[Path]) -> Path:
        """Here their path is the same in every build, and plain."""
        copy = self.folder / "headers" / files.digest_text(*map(files.digest_of, headers))[:8]
        copy.mkdir(parents=True, exist_ok=True)
        for file in headers:
            (copy / file.name).write_bytes(file.read_bytes())
        return copy

    def _gate(self) -> list[str]:
        """The command that stops a GPU build whose generated flags are wrong, before make."""
        if not self.spec.recipe.gpu or self._cured:
            return []
        code = "import sys; sys.path.insert(0, sys.argv[1]); import rebuild.verify.flags as f"
        arguments = (Path(__file__).parents[2], self.folder, *self.spec.targets)
        return [sys.executable, "-I", "-c", f"{code}; f.gate()", *map(str, arguments)]
