"""The variables that one build sees: those of its specification, and nothing else."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild.plan.model import Specification
from rebuild.recipe.conventions import conventions
from rebuild.recipe.model import PLACEHOLDER, Setting
from rebuild.sandbox.programs import Client, Programs, as_one_word
from rebuild.system import places, process, trust
from rebuild.toolchain.own_cmake import cmake_program

_PASSED_ON = ("TMPDIR", "USER", "LOGNAME", "TZ")


@dataclass(frozen=True)
class Environment:
    """For a build against the install `root`. Its programs go into `folder`.

    `settings` are those of `specification` that hold for its source.
    """

    specification: Specification
    settings: Sequence[Setting]
    root: Path
    folder: Path
    jobs: int = 1
    cache: Path | None = None

    def set_up(self, client: Client) -> dict[str, str]:
        """Writes the programs of a sandbox, and returns all of its variables."""
        (self.folder / "home").mkdir(parents=True, exist_ok=True)
        self.write_programs([cmake_program()], client)
        lists = self.search_paths()
        lists["PATH"] += [Path(folder) for folder in process.SYSTEM_PATH.split(":")]
        return {
            **{name: os.environ[name] for name in _PASSED_ON if name in os.environ},
            **{name: ":".join(map(str, folders)) for name, folders in lists.items()},
            "HOME": str(self.folder / "home"),
            "LC_ALL": "C",
            "CMAKE_BUILD_PARALLEL_LEVEL": str(self.jobs),
            # A build may run Torch or try OpenBLAS, which would start a thread for each core.
            "OMP_NUM_THREADS": "1",
            # Or CMake skips files that look current, and we would not see whose they are.
            "CMAKE_INSTALL_ALWAYS": "1",
            **self._for_ccache(),
            **self.variables(),
        }

    def write_programs(self, cmakes: Sequence[Path], client: Client | None = None) -> None:
        spec, settings, ccache = self.specification, self.settings, self._ccache()
        Programs(spec, settings, self.folder, self._fill, self.jobs, cmakes, client, ccache).write()

    def search_paths(self) -> dict[str, list[Path]]:
        spec, root = self.specification, self.root
        prefixes = spec.library_prefixes
        libraries = [prefix / "lib" for prefix in (root, *prefixes)]
        libraries += [library.folder for library in spec.libraries if library.prefix]
        programs, headers = [self.folder / "bin", root / "bin"], [p / "include" for p in prefixes]
        packages: list[Path] = []
        if spec.recipe.general_cures or spec.recipe.given:
            programs += [prefix / "bin" for prefix in prefixes]
            packages += [p / folder / "pkgconfig" for p in prefixes for folder in ("lib", "share")]
        if spec.recipe.general_cures:
            headers += [root / folder for folder in conventions().header_folders]
            headers += [spec.toolkit.root / "include"] if spec.toolkit else []
            libraries += spec.toolkit.library_folders if spec.toolkit else ()
        lists = {
            "PATH": programs,
            "CMAKE_PREFIX_PATH": [root, *prefixes],
            "PKG_CONFIG_PATH": packages,
        }
        lists |= dict.fromkeys(("CMAKE_LIBRARY_PATH", "LIBRARY_PATH"), libraries)
        lists |= dict.fromkeys(("CPATH", "CMAKE_INCLUDE_PATH"), headers)
        return {name: list(dict.fromkeys(folders)) for name, folders in lists.items() if folders}

    def variables(self) -> dict[str, str]:
        """All but the search paths, and what only a sandbox needs."""
        spec, programs = self.specification, self.folder / "bin"
        compilers = {"CC": "cc", "CXX": "c++"} if spec.compiler else {}
        env = {name: as_one_word(programs / program) for name, program in compilers.items()}
        for library in (library for library in spec.libraries if library.cuda):
            name = re.sub(r"^lib|\..*", "", library.file.name).upper()
            env[f"{name}_LIBRARY"] = str(library.file)
        if spec.recipe.general_cures:
            # In case a CMake 4 has to stand in for ours.
            env["CMAKE_POLICY_VERSION_MINIMUM"] = "3.5"
        if spec.toolkit and spec.compiler:
            roots, nvccs = ["CUDA_PATH", "CUDA_HOME", "CUDA_TOOLKIT_ROOT"], ["CUDA_NVCC_EXECUTABLE"]
            if spec.recipe.general_cures:
                roots += ["CUDA_ROOT", "CUDAToolkit_ROOT"]
                nvccs += ["CUDACXX", "NVCC"]
            env |= spec.env | dict.fromkeys(roots, str(spec.toolkit.root))
            env |= dict.fromkeys(nvccs, as_one_word(programs / "nvcc"))
            env["CUDAHOSTCXX"] = str(spec.compiler.cxx)
        return env | {name: self._fill(v) for s in self.settings for name, v in s.env.items()}

    def _for_ccache(self) -> dict[str, str]:
        if not (self.cache and self._ccache()):
            return {}
        return {
            "CCACHE_DIR": str(trust.private_folder(self.cache, "ccache")),
            # Every sandbox of a package has the same layout below this.
            "CCACHE_BASEDIR": str(self.folder),
            "CCACHE_NOHASHDIR": "1",
            # Judge by the files. nvcc -E shows only one target's side of each #if.
            "CCACHE_DEPEND": "1",
            "CCACHE_PREFIX": str(self.folder / "bin/mend-header-list"),
            "CCACHE_TEMPDIR": str(self.folder / "home"),
            # The work copy is seconds old, which ccache would otherwise distrust.
            "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
        }

    def _fill(self, template: str) -> str:
        return PLACEHOLDER.sub(
            lambda found: str(self.root) if found[1] == "prefix" else found[0], template
        )

    def _ccache(self) -> Path | None:
        usable = self.cache and places.can_write(trust.private_folder(self.cache, "ccache"))
        return self.specification.ccache if usable else None
