"""The variables that one build sees: those of its specification, and nothing else."""

import os
import re
from dataclasses import replace
from pathlib import Path

from rebuild.plan.model import Specification
from rebuild.recipe.conventions import conventions
from rebuild.sandbox.programs import Client, Programs, as_one_word
from rebuild.system import places, process, trust

_PASSED_ON = ("TMPDIR", "USER", "LOGNAME", "TZ")


def set_up(
    spec: Specification, root: Path, folder: Path, client: Client, cache: Path
) -> dict[str, str]:
    """Writes the programs of the sandbox in `folder`, and returns all of its variables."""
    ccache = trust.private_folder(cache, "ccache")
    if not places.can_write(ccache):
        spec = replace(spec, ccache=None)
    (folder / "home").mkdir(parents=True, exist_ok=True)
    programs = Programs(spec, root, folder, client)
    programs.write()
    lists = search_paths(programs)
    lists["PATH"] += map(Path, process.SYSTEM_PATH.split(":"))
    return {
        **{name: os.environ[name] for name in _PASSED_ON if name in os.environ},
        **{name: ":".join(map(str, folders)) for name, folders in lists.items()},
        "HOME": str(folder / "home"),
        "LC_ALL": "C",
        "CMAKE_BUILD_PARALLEL_LEVEL": str(client.jobs),
        # A build may run Torch or try OpenBLAS, which would start a thread for each core.
        "OMP_NUM_THREADS": "1",
        # Or CMake skips files that look current, and we would not see whose they are.
        "CMAKE_INSTALL_ALWAYS": "1",
        **(_for_ccache(ccache, folder) if spec.ccache else {}),
        **variables(programs),
    }


def search_paths(programs: Programs) -> dict[str, list[Path]]:
    spec, root = programs.spec, programs.root
    prefixes = spec.library_prefixes
    libraries = [prefix / "lib" for prefix in (root, *prefixes)]
    libraries += [library.folder for library in spec.libraries if library.prefix]
    path, headers = [programs.folder / "bin", root / "bin"], [p / "include" for p in prefixes]
    packages: list[Path] = []
    if spec.recipe.general_cures or spec.recipe.given:
        path += [prefix / "bin" for prefix in prefixes]
        packages += [p / folder / "pkgconfig" for p in prefixes for folder in ("lib", "share")]
    if spec.recipe.general_cures:
        headers += [root / folder for folder in conventions().header_folders]
        headers += [spec.toolkit.root / "include"] if spec.toolkit else []
        libraries += spec.toolkit.library_folders if spec.toolkit else ()
    lists = {"PATH": path, "CMAKE_PREFIX_PATH": [root, *prefixes], "PKG_CONFIG_PATH": packages}
    lists |= dict.fromkeys(("CMAKE_LIBRARY_PATH", "LIBRARY_PATH"), libraries)
    lists |= dict.fromkeys(("CPATH", "CMAKE_INCLUDE_PATH"), headers)
    return {name: list(dict.fromkeys(folders)) for name, folders in lists.items() if folders}


def variables(programs: Programs) -> dict[str, str]:
    """All but the search paths, and what only a sandbox needs."""
    spec, shims = programs.spec, programs.folder / "bin"
    compilers = {"CC": "cc", "CXX": "c++"} if spec.compiler else {}
    env = {name: as_one_word(shims / program) for name, program in compilers.items()}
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
        env |= dict.fromkeys(nvccs, as_one_word(shims / "nvcc"))
        env["CUDAHOSTCXX"] = str(spec.compiler.cxx)
    return env | {name: value for s in programs.settings for name, value in s.env.items()}


def _for_ccache(ccache: Path, folder: Path) -> dict[str, str]:
    return {
        "CCACHE_DIR": str(ccache),
        # Every sandbox of a package has the same layout below this.
        "CCACHE_BASEDIR": str(folder),
        "CCACHE_NOHASHDIR": "1",
        # Judge by the files. nvcc -E shows only one target's side of each #if.
        "CCACHE_DEPEND": "1",
        "CCACHE_PREFIX": str(folder / "bin/mend-header-list"),
        "CCACHE_TEMPDIR": str(folder / "home"),
        # The work copy is seconds old, which ccache would otherwise distrust.
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
    }
