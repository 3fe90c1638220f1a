"""The programs that stand first on one build's PATH, made from its specification."""

import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild.cuda.compilers import Compiler
from rebuild.plan.model import Specification
from rebuild.recipe.loader import headers_in, with_neighbours
from rebuild.recipe.model import Setting
from rebuild.sandbox import cures, shims
from rebuild.scheduler.job_server import JobClient
from rebuild.system import files

CONFIGURE_FAILED = "configure-failed"
# With this many, make asks for all files at once, and the budget can take the slow ones first.
_ALL_AT_ONCE = 256


@dataclass(frozen=True)
class Programs:
    """They go into `folder`/bin. With no `client` they are for builds by hand, and take no turns.

    `cmakes` are the places where CMake may be, the best first.
    """

    spec: Specification
    settings: Sequence[Setting]
    folder: Path
    fill: Callable[[str], str]
    jobs: int
    cmakes: Sequence[Path]
    client: JobClient | None = None
    ccache: Path | None = None

    def write(self) -> None:
        scripts = self._for_every_build()
        if compiler := self.spec.compiler:
            scripts |= self._compilers(compiler) | self._for_cuda(compiler)
        for name, script in scripts.items():
            files.write_text(self.folder / "bin" / name, "#!/bin/sh\n" + script, executable=True)

    @property
    def _cured(self) -> bool:
        return self.spec.recipe.general_cures

    def _for_every_build(self) -> dict[str, str]:
        spec, (find, cmake) = self.spec, self._program("cmake", *self.cmakes)
        mark = self.folder / CONFIGURE_FAILED
        scripts = {
            "cmake": find + shims.cmake(cmake, self._definitions(), self._gate(), self.client, mark)
        }
        if self.client:
            scripts |= {"getconf": shims.getconf(self.jobs), "turn": shims.turn(self.client)}
        if spec.make:
            find, make = self._program("make", spec.make)
            find += cures.make(self.folder / "bin/shell" if spec.toolkit else None) * self._cured
            jobs = _ALL_AT_ONCE if spec.recipe.build.slow_files else self.jobs
            rest = shims.make(make, jobs) if self.client else shims.forward(make)
            scripts |= dict.fromkeys(("make", "gmake"), find + rest)
        if self._cured:
            scripts["git"] = cures.first_of("git", []) + cures.GIT + shims.forward('"$program"')
        return scripts

    def _compilers(self, compiler: Compiler) -> dict[str, str]:
        def script(name: str, path: Path, flags: Sequence[str]) -> str:
            find, program = self._program(name, path)
            turn = self._turn("lto" if self.spec.lto else "plain")
            cure = cures.NO_ERRORS * self._cured + cures.FOLLOW_THE_PREFIX * (not self.client)
            return find + cure + shims.forward(f"{turn} {program} {shlex.join(flags)}")

        c_flags = [*compiler.lenient_c_flags, *self._flags("c_flags", "c_headers")]
        return {
            **dict.fromkeys(("cc", "gcc"), script("gcc", compiler.cc, c_flags)),
            **dict.fromkeys(("c++", "g++"), script("g++", compiler.cxx, self._flags("cxx_flags"))),
            **{n: shims.binary_utility(compiler.cc, n) for n in ("ar", "strip") if self.client},
            **({"for-nvcc/g++": script("g++", compiler.cxx, [])} if self._cured else {}),
        }

    def _for_cuda(self, compiler: Compiler) -> dict[str, str]:
        spec, toolkit, gpu = self.spec, self.spec.toolkit, self.spec.recipe.gpu
        if not (toolkit and gpu):
            return {}
        flags = [*compiler.nvcc_flags(toolkit.version), *self._flags("nvcc_flags", "nvcc_headers")]
        flags += ["-Xfatbin", "-compress-all"] if gpu.compress else []
        find, nvcc = self._program("nvcc", toolkit.nvcc)
        ccache = shlex.quote(str(self.ccache)) if self.ccache else ""
        script = shims.nvcc(
            f"{self._turn('plain')} {ccache} {nvcc} {shlex.join(flags)}",
            self.folder / "bin/for-nvcc/g++" if self._cured else compiler.cxx,
            targets=[f for target in spec.targets for f in target.gencode() if not self._cured],
            host_level=gpu.host_optimisation,
            list_headers=bool(self.ccache),
            keep_dependencies=not self.client,
        )
        scripts = {"nvcc": script} | (
            {"mend-header-list": shims.MEND_HEADER_LIST} if ccache else {}
        )
        if self._cured:
            find = cures.NO_TOOLKIT * (not self.client) + find
            scripts["nvcc"] = find + cures.nvcc(toolkit, spec.targets) + script
            scripts["shell"] = cures.shell(self.folder / "bin/nvcc", toolkit)
        return scripts

    def _program(self, name: str, *places: Path) -> tuple[str, str]:
        """The lines that find it, and the word that then stands for it."""
        if self._cured:
            return cures.first_of(name, places), '"$program"'
        return "", shlex.quote(str(places[0]))

    def _turn(self, mode: str) -> str:
        return shlex.join([str(self.folder / "bin/turn"), mode]) if self.client else ""

    def _definitions(self) -> dict[str, str]:
        own = {name: self.fill(value) for s in self.settings for name, value in s.cmake.items()}
        own = dict.fromkeys(self._libraries_left_out(), "ON") | own
        if not self._cured:
            return own
        if not (self.spec.toolkit or self.client):
            code = self.folder / "no-optional-cuda.cmake"
            files.write_text(code, cures.no_optional_cuda(self.fill("{prefix}")))
            return {"CMAKE_PROJECT_INCLUDE": str(code)} | own
        if not (toolkit := self.spec.toolkit):
            # Or it would take whichever toolkit it finds, and guess the targets.
            return {"CMAKE_DISABLE_FIND_PACKAGE_CUDA": "ON"} | own
        # Copies of an old FindCUDA read no variable, and forget nvcc unless both roots agree.
        roots = ("CUDA_TOOLKIT_ROOT_DIR", "CUDA_TOOLKIT_ROOT_DIR_INTERNAL")
        nvcc = {"CUDA_NVCC_EXECUTABLE": str(self.folder / "bin/nvcc")}
        return dict.fromkeys(roots, str(toolkit.root)) | nvcc | own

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
        result += [self.fill(flag) for s in self.settings for flag in getattr(s, flags)]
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
            return [":"]
        code = "import sys; sys.path.insert(0, sys.argv[1]); import rebuild.verify.flags as f"
        arguments = (Path(__file__).parents[2], self.folder, *self.spec.targets)
        return [sys.executable, "-I", "-c", f"{code}; f.gate()", *map(str, arguments)]
