"""The clean environment that one package is built in."""

import importlib.util
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild import files, places, process
from rebuild.builder import shims
from rebuild.cuda.arch import Target
from rebuild.plan import spelling
from rebuild.plan.conditions import holds_for
from rebuild.plan.model import Toolchain
from rebuild.recipe.loader import with_neighbours
from rebuild.recipe.model import PLACEHOLDER, Recipe, Setting

_PASSED_ON = ("TMPDIR", "USER", "LOGNAME", "TZ")


@dataclass(frozen=True)
class Workshop:
    """`folder` holds the work copy in `source`, and everything else that the build needs."""

    recipe: Recipe
    root: Path
    folder: Path
    toolchain: Toolchain
    targets: Sequence[Target]
    lua_heap: str
    jobs: int
    cache: Path
    all_settings: Sequence[Setting]

    @property
    def source(self) -> Path:
        return self.folder / "source"

    @property
    def programs(self) -> Path:
        return self.folder / "bin"

    @property
    def settings(self) -> list[Setting]:
        """Those whose conditions hold. The work copy must be there."""
        return [setting for setting in self.all_settings if self._holds(setting)]

    @property
    def library_folders(self) -> list[Path]:
        """Where the libraries that it links against lie, besides the generation's own."""
        toolkit, compiler = self.toolchain.toolkit, self.toolchain.compiler
        return [
            *(toolkit.library_folders if toolkit and self.recipe.gpu else ()),
            *(prefix / "lib" for prefix in self.library_prefixes),
            *([compiler.library_folder] if compiler and compiler.library_folder else []),
        ]

    def set_up(self) -> dict[str, str]:
        """Writes the programs, and returns the whole environment."""
        (self.folder / "home").mkdir(parents=True, exist_ok=True)
        self._write_programs()
        prefixes = [self.root, *self.library_prefixes]
        libraries = ":".join(f"{prefix}/lib" for prefix in prefixes)
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        env |= {
            "PATH": f"{self.programs}:{self.root}/bin:{process.SYSTEM_PATH}",
            "HOME": str(self.folder / "home"),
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
        toolkit, compiler = self.toolchain.toolkit, self.toolchain.compiler
        if compiler:
            env |= {"CC": str(self.programs / "cc"), "CXX": str(self.programs / "c++")}
        if toolkit and compiler and self.recipe.gpu:
            env |= spelling.environment(self.targets) | {
                "CUDA_PATH": str(toolkit.root),
                "CUDA_HOME": str(toolkit.root),
                "CUDA_TOOLKIT_ROOT": str(toolkit.root),
                "CUDA_NVCC_EXECUTABLE": str(self.programs / "nvcc"),
                "CUDAHOSTCXX": str(compiler.cxx),
            }
        if self._ccache():
            env |= {
                "CCACHE_DIR": str(self.cache / "ccache"),
                "CCACHE_BASEDIR": str(self.root),
                "CCACHE_NOHASHDIR": "1",
                # Judge by the files. nvcc -E shows only one target's side of each #if.
                "CCACHE_DEPEND": "1",
                "CCACHE_PREFIX": str(self.programs / "mend-header-list"),
                "CCACHE_TEMPDIR": str(self.folder / "home"),
                # The work copy is seconds old, which ccache would otherwise distrust.
                "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
            }
        for setting in self.settings:
            env |= {name: self.fill(value) for name, value in setting.env.items()}
        return env

    def _holds(self, setting: Setting) -> bool:
        when = setting.when
        holds = holds_for(when, self.toolchain.version, self.targets, self.lua_heap)
        return holds and (not when.file or any(self.source.glob(when.file)))

    def fill(self, template: str) -> str:
        values = spelling.placeholders(self.targets) | {"prefix": str(self.root)}
        return PLACEHOLDER.sub(lambda match: values[match[1]], template)

    @property
    def library_prefixes(self) -> list[Path]:
        found = (self.toolchain.libraries.get(library.name) for library in self.recipe.libraries)
        return [prefix for prefix in found if prefix]

    def _ccache(self) -> list[str]:
        """Only GPU code is slow enough to be worth caching by the file."""
        ccache = self.toolchain.ccache
        toolkit = self.toolchain.toolkit if self.recipe.gpu else None
        # Before CUDA 10.2, nvcc cannot list a file's headers while it compiles it.
        usable = ccache and toolkit and toolkit.version >= (10, 2)
        return [str(ccache)] if usable and places.can_write(self.cache / "ccache") else []

    def _flags(self, flags: Iterable[str], headers: Iterable[Path]) -> list[str]:
        """Headers are copied here, where their path is the same in every build, and plain."""
        result = [self.fill(flag) for flag in flags]
        for header in dict.fromkeys(headers):
            neighbours = with_neighbours(header)
            copy = (
                self.folder / "headers" / files.digest_text(*map(files.digest_of, neighbours))[:8]
            )
            copy.mkdir(parents=True, exist_ok=True)
            for file in neighbours:
                (copy / file.name).write_bytes(file.read_bytes())
            result += ["-include", str(copy / header.name)]
        return result

    def _write_programs(self) -> None:
        settings, toolchain = self.settings, self.toolchain
        definitions = {name: self.fill(v) for s in settings for name, v in s.cmake.items()}
        scripts = {
            "getconf": shims.getconf(self.jobs),
            "cmake": shims.cmake(cmake_program(), definitions, self._gate()),
        }
        if toolchain.make:
            scripts |= dict.fromkeys(("make", "gmake"), shims.make(toolchain.make, self.jobs))
        if compiler := toolchain.compiler:
            flags = self._flags(
                (flag for s in settings for flag in s.c_flags),
                (header for s in settings for header in s.c_headers),
            )
            scripts |= dict.fromkeys(
                ("cc", "gcc"), shims.forward([str(compiler.cc), *compiler.lenient_c_flags, *flags])
            )
            scripts |= dict.fromkeys(("c++", "g++"), shims.forward([str(compiler.cxx)]))
            scripts |= {name: shims.binary_utility(compiler.cc, name) for name in ("ar", "strip")}
        if compiler and (toolkit := toolchain.toolkit) and self.recipe.gpu:
            flags = self._flags(
                (flag for s in settings for flag in s.nvcc_flags),
                (header for s in settings for header in s.nvcc_headers),
            )
            ccache = self._ccache()
            command = [*ccache, str(toolkit.nvcc), *compiler.nvcc_flags(toolkit.version), *flags]
            scripts["nvcc"] = shims.nvcc(command, compiler.cxx, list_headers=bool(ccache))
            scripts["mend-header-list"] = shims.MEND_HEADER_LIST
        for name, script in scripts.items():
            files.write_text(self.programs / name, "#!/bin/sh\n" + script, executable=True)

    def _gate(self) -> list[str]:
        """The command that stops a GPU build whose generated flags are wrong, before make."""
        if not self.recipe.gpu:
            return [":"]
        here = str(Path(__file__).parents[2])
        code = "import sys; sys.path.insert(0, sys.argv[1]); import rebuild.verify.flags as f"
        code += "; f.gate()"
        return [sys.executable, "-I", "-c", code, here, str(self.folder), *map(str, self.targets)]


def cmake_program() -> Path:
    """PyPI's CMake itself. The `cmake` on PATH may be version 4, or a slow Python wrapper."""
    package = importlib.util.find_spec("cmake")
    assert package and package.origin
    return Path(package.origin).parent / "data/bin/cmake"
