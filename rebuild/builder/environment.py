"""The variables and programs that one build sees: its specification, and nothing else."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild.builder import shims
from rebuild.builder.sandbox import Sandbox
from rebuild.builder.turns import Seat
from rebuild.plan.model import Specification
from rebuild.recipe.loader import with_neighbours
from rebuild.recipe.model import PLACEHOLDER, Setting
from rebuild.system import files, places, process
from rebuild.toolchain.discovery import cmake_program

_PASSED_ON = ("TMPDIR", "USER", "LOGNAME", "TZ")
# With this many, make asks for all files at once, and the budget can take the slow ones first.
_ALL_AT_ONCE = 256


@dataclass(frozen=True)
class Environment:
    """`settings` are those of `specification` that hold for its source."""

    specification: Specification
    settings: Sequence[Setting]
    sandbox: Sandbox
    jobs: int
    cache: Path

    def set_up(self, seat: Seat) -> dict[str, str]:
        """Writes the programs, and returns all variables."""
        (self.sandbox.folder / "home").mkdir(parents=True, exist_ok=True)
        for name, script in self._programs(seat).items():
            files.write_text(self.sandbox.programs / name, "#!/bin/sh\n" + script, executable=True)
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        env |= self._for_every_build() | self._for_cuda() | self._for_ccache()
        return env | {name: self._fill(v) for s in self.settings for name, v in s.env.items()}

    def _for_every_build(self) -> dict[str, str]:
        spec, box = self.specification, self.sandbox
        prefixes = [box.root, *spec.library_prefixes]
        folders = [prefix / "lib" for prefix in prefixes]
        folders += [library.file.parent for library in spec.libraries if library.prefix]
        libraries = ":".join(map(str, dict.fromkeys(folders)))
        env = {
            "PATH": f"{box.programs}:{box.root}/bin:{process.SYSTEM_PATH}",
            "HOME": str(box.folder / "home"),
            "LC_ALL": "C",
            "CMAKE_PREFIX_PATH": ":".join(map(str, prefixes)),
            "CMAKE_LIBRARY_PATH": libraries,
            "CMAKE_BUILD_PARALLEL_LEVEL": str(self.jobs),
            # Or CMake skips files that look current, and we would not see whose they are.
            "CMAKE_INSTALL_ALWAYS": "1",
            "LIBRARY_PATH": libraries,
        }
        if headers := [f"{prefix}/include" for prefix in prefixes[1:]]:
            env |= dict.fromkeys(("CPATH", "CMAKE_INCLUDE_PATH"), ":".join(headers))
        if spec.compiler:
            env |= {"CC": str(box.programs / "cc"), "CXX": str(box.programs / "c++")}
        return env

    def _for_cuda(self) -> dict[str, str]:
        toolkit, compiler = self.specification.toolkit, self.specification.compiler
        if not (toolkit and compiler):
            return {}
        return self.specification.env | {
            **dict.fromkeys(("CUDA_PATH", "CUDA_HOME", "CUDA_TOOLKIT_ROOT"), str(toolkit.root)),
            "CUDA_NVCC_EXECUTABLE": str(self.sandbox.programs / "nvcc"),
            "CUDAHOSTCXX": str(compiler.cxx),
        }

    def _for_ccache(self) -> dict[str, str]:
        if not self._ccache():
            return {}
        return {
            "CCACHE_DIR": str(self.cache / "ccache"),
            # Every sandbox of a package has the same layout below this.
            "CCACHE_BASEDIR": str(self.sandbox.folder),
            "CCACHE_NOHASHDIR": "1",
            # Judge by the files. nvcc -E shows only one target's side of each #if.
            "CCACHE_DEPEND": "1",
            "CCACHE_PREFIX": str(self.sandbox.programs / "mend-header-list"),
            "CCACHE_TEMPDIR": str(self.sandbox.folder / "home"),
            # The work copy is seconds old, which ccache would otherwise distrust.
            "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
        }

    def _programs(self, seat: Seat) -> dict[str, str]:
        spec, settings = self.specification, self.settings
        definitions = {name: self._fill(v) for s in settings for name, v in s.cmake.items()}
        scripts = {
            "getconf": shims.getconf(self.jobs),
            "cmake": shims.cmake(cmake_program(), definitions, self._gate(), seat),
            "turn": shims.turn(seat),
        }
        if spec.make:
            jobs = _ALL_AT_ONCE if spec.recipe.build.slow_files else self.jobs
            scripts |= dict.fromkeys(("make", "gmake"), shims.make(spec.make, jobs))
        if not (compiler := spec.compiler):
            return scripts
        turn = str(self.sandbox.programs / "turn")
        host = [turn, "lto" if spec.lto else "plain"]
        flags = self._flags(
            (flag for s in settings for flag in s.c_flags),
            (header for s in settings for header in s.c_headers),
        )
        cc = shims.forward([*host, str(compiler.cc), *compiler.lenient_c_flags, *flags])
        scripts |= dict.fromkeys(("cc", "gcc"), cc)
        scripts |= dict.fromkeys(("c++", "g++"), shims.forward([*host, str(compiler.cxx)]))
        scripts |= {name: shims.binary_utility(compiler.cc, name) for name in ("ar", "strip")}
        if (toolkit := spec.toolkit) and (gpu := spec.recipe.gpu):
            flags = self._flags(
                (flag for s in settings for flag in s.nvcc_flags),
                (header for s in settings for header in s.nvcc_headers),
            )
            flags += ["-Xfatbin", "-compress-all"] if gpu.compress else []
            nvcc = [*self._ccache(), str(toolkit.nvcc), *compiler.nvcc_flags(toolkit.version)]
            scripts["nvcc"] = shims.nvcc(
                [turn, "plain", *nvcc, *flags],
                compiler.cxx,
                targets=[flag for target in spec.targets for flag in target.gencode()],
                host_level=gpu.host_optimisation,
                list_headers=bool(self._ccache()),
            )
            scripts["mend-header-list"] = shims.MEND_HEADER_LIST
        return scripts

    def _fill(self, template: str) -> str:
        return PLACEHOLDER.sub(
            lambda found: str(self.sandbox.root) if found[1] == "prefix" else found[0], template
        )

    def _ccache(self) -> list[str]:
        ccache = self.specification.ccache
        return [str(ccache)] if ccache and places.can_write(self.cache / "ccache") else []

    def _flags(self, flags: Iterable[str], headers: Iterable[Path]) -> list[str]:
        """Headers are copied here, where their path is the same in every build, and plain."""
        result = [self._fill(flag) for flag in flags]
        for header in dict.fromkeys(headers):
            neighbours = with_neighbours(header)
            name = files.digest_text(*map(files.digest_of, neighbours))[:8]
            copy = self.sandbox.folder / "headers" / name
            copy.mkdir(parents=True, exist_ok=True)
            for file in neighbours:
                (copy / file.name).write_bytes(file.read_bytes())
            result += ["-include", str(copy / header.name)]
        return result

    def _gate(self) -> list[str]:
        """The command that stops a GPU build whose generated flags are wrong, before make."""
        if not self.specification.recipe.gpu:
            return [":"]
        code = "import sys; sys.path.insert(0, sys.argv[1]); import rebuild.verify.flags as f"
        arguments = (Path(__file__).parents[2], self.sandbox.folder, *self.specification.targets)
        return [sys.executable, "-I", "-c", f"{code}; f.gate()", *map(str, arguments)]
