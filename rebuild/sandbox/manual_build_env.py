"""The manual build environment, for builds by hand. It is plain sh, and works when we are gone."""

import os
import re
from collections.abc import Collection, Container
from pathlib import Path

from rebuild.cuda.toolkits import Toolkit
from rebuild.errors import UsageError
from rebuild.plan.model import Specification
from rebuild.recipe.model import Recipe
from rebuild.sandbox.environment import search_paths, variables
from rebuild.sandbox.programs import Programs, write_script
from rebuild.store.launcher import RUN_TIME_PROGRAMS
from rebuild.system import deletion, files
from rebuild.system.places import STORE_SUFFIX
from rebuild.system.text import listed
from rebuild.toolchain import registry
from rebuild.toolchain.own_cmake import lasting_cmake

FOLDER = "libexec/build"
PREPROCESSED = "share/rebuild/preprocessed"
_ORIGINAL = "libexec/luarocks"
_MARK = b"What luarocks compiles gets the install's build environment."


def write_manual_build_env(
    spec: Specification, root: Path, folder: Path, cmake: Path | None = None
) -> Path:
    """Returns the program that runs a command in it."""
    if ":" in str(folder):
        raise UsageError(f"PATH cannot hold {folder}: it has a ':'", "Choose another --cache.")
    programs = Programs(spec, root, folder)
    programs.write(cmake)
    lists = search_paths(programs)
    # No one sets search paths after such a build, so the linker must.
    lists["LD_RUN_PATH"] = list(dict.fromkeys([root / "lib", *spec.library_folders]))
    toolkit = spec.toolkit if spec.compiler else None
    if toolkit:
        _write_other_toolkit(spec, toolkit, folder)
    write_script(
        folder / "run",
        "run",
        folder=folder,
        nvcc=toolkit and toolkit.nvcc,
        advice=toolkit and _advice(spec, toolkit),
        search_paths=[word for name in lists for p in reversed(lists[name]) for word in (name, p)],
        variables=[f"{name}={value}" for name, value in variables(programs).items()],
    )
    return folder / "run"


def install_manual_build_env(
    spec: Specification, root: Path, by_hand: Container[str], recipes: Collection[Recipe]
) -> None:
    """Gives a generation its own, and has its luarocks use that. It holds `recipes`."""
    for name in (FOLDER, RUN_TIME_PROGRAMS):
        deletion.remove(root / name)
    cmake, compiler = lasting_cmake(), spec.compiler.cc if spec.compiler else None
    write_manual_build_env(spec, root, root / FOLDER, cmake)
    _wrap_luarocks(
        root, by_hand, [r.rock for r in recipes if r.must_hold_kernels and not r.general_cures]
    )
    tools = filter(None, [cmake, spec.make, compiler, spec.toolkit.path if spec.toolkit else None])
    registry.register(root, filter(None, map(registry.fetched_root, tools)))
    is_wanted = any(recipe.build.compiler_at_run_time for recipe in recipes)
    for name in ("gcc", "cc", "cpp") if is_wanted else ():
        path, kept = root / RUN_TIME_PROGRAMS / name, root / PREPROCESSED
        write_script(path, "compiler-at-run-time", preprocessed=kept, compiler=compiler)


def _write_other_toolkit(spec: Specification, toolkit: Toolkit, folder: Path) -> None:
    """For when the install's toolkit is in someone else's home, or is gone."""
    marks = {toolkit.nvcc: "nvcc"} | dict.fromkeys(toolkit.library_folders, "libraries")
    # /usr is the root of a distribution's toolkit, and of much else.
    marks |= {toolkit.root: "root"} if toolkit.root != Path("/usr") else {}
    # The install's own path has no escapes, so that relocation finds it.
    patterns = {f"{folder}/bin": "bin"}
    patterns |= {re.sub(r"[][\\.*^$|]", r"\\\g<0>", str(old)): mark for old, mark in marks.items()}
    write_script(
        folder / "other-toolkit",
        "other-toolkit",
        folder=folder,
        version=str(toolkit.version),
        codes=list(dict.fromkeys(target.arch.chip.code for target in spec.targets)),
        mark_old_paths="; ".join(f"s|{old}|%{mark}%|g" for old, mark in patterns.items()),
    )


def _advice(spec: Specification, toolkit: Toolkit) -> str:
    return (
        f"This build gets no CUDA toolkit: the install's, {toolkit.path}, is gone or is not yours "
        f"to read. If it needs one, load a module for CUDA {toolkit.version}, or set CUDA_HOME to "
        f"any CUDA {toolkit.version.major} that builds {listed(spec.targets)}. Or ask the "
        "install's owner to make that folder readable."
    )


def _wrap_luarocks(root: Path, by_hand: Container[str], guarded: list[str]) -> None:
    """A wrapper that was edited by hand stays."""
    name = "bin/luarocks"
    command, original = root / name, root / _ORIGINAL
    if not os.path.isfile(command):
        return
    if _MARK not in command.read_bytes():
        files.make_way_for(original)
        files.copy_file(command, original)
    elif name in by_hand:
        return
    paths = {"root": root, "original": original, "run": root / FOLDER / "run"}
    write_script(command, "luarocks-wrapper", **paths, store_suffix=STORE_SUFFIX, guarded=guarded)
