"""Finds the tools that this machine has. `tool_choice.py` chooses among them."""

import os
import platform
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.cuda.compilers import Compiler, find_compilers, read_compiler
from rebuild.cuda.toolkits import Toolkit, find_toolkits, read_toolkit
from rebuild.errors import UsageError
from rebuild.install.tree import Install
from rebuild.plan.inputs import Facts
from rebuild.recipe.model import Recipe
from rebuild.store.draft import linked_folders
from rebuild.system import files, glibc
from rebuild.toolchain.libraries import find_copies, find_library
from rebuild.toolchain.model import CCACHE, MAKE, Download, Tools, download_of
from rebuild.toolchain.registry import MARKER, fetched, packages_in

_LUAROCKS_CORE = "share/lua/5.*/luarocks/core/cfg.lua"


def find_tools(
    config: Configuration, install: Install | None, facts: Facts, recipes: Collection[Recipe]
) -> Tools:
    """Libraries that the oldest node cannot run are passed over."""
    linked, node = linked_folders(install.root) if install else [], facts.oldest_node
    in_use = _prefixes_in_use(install, linked) if install else ()
    ready = {folder.name: folder for folder in fetched()}
    compilers = _compilers(config.compiler) if any(r.build.compiles for r in recipes) else []
    wants_lto = any(recipe.build.lto for recipe in recipes)
    toolkits = _toolkits(config.toolkit, facts.toolkit_path) if any(r.gpu for r in recipes) else []
    libraries = {library for recipe in recipes for library in recipe.libraries}
    near = [*linked, *(f for t in toolkits for f in t.library_folders)]
    tools = Tools(
        compilers=tuple(compilers),
        toolkits=tuple(toolkits),
        make=_program(MAKE, ready),
        ccache=_program(CCACHE, ready),
        luarocks=_luarocks(fetched("lua")),
        libraries={
            (library, finder): found
            for library in libraries
            if not library.gpu
            for finder in (*compilers, None)
            if (found := find_library(library, finder, in_use, node))
        },
        gpu_libraries={each: find_copies(each, near, node) for each in libraries if each.gpu},
        compiler_digests={compiler: _contents_of(compiler.cc) for compiler in compilers},
        with_lto=frozenset(c for c in compilers if wants_lto and c.optimises_at_link_time()),
        fetched=ready,
        system=(platform.machine(), *platform.libc_ver()),
        host=glibc.this_machine(),
    )
    return with_locked_libraries(tools, config, facts, recipes, fetched())


def with_locked_libraries(
    tools: Tools, config: Configuration, facts: Facts, recipes: Iterable[Recipe], homes: list[Path]
) -> Tools:
    """The version that was locked wins if it is in `homes`. If not, a lock file's is fetched."""
    lock, mirror = facts.lock_file or facts.install.stored_lock, config.fetcher.mirror
    libraries, to_fetch = dict(tools.libraries), {}
    for library in {each for recipe in recipes for each in recipe.libraries if each.conda}:
        if not ((pin := lock.libraries.get(library.name)) and pin.asked == library.conda):
            continue
        named = (home for home in homes if home.name.startswith(f"{library.name}-"))
        exact = tuple(home for home in named if {*pin.packages} <= {*packages_in(home)})
        there = library.model_copy(update={"prefixes": exact})
        if exact and (found := find_library(there, None, (), facts.oldest_node)):
            libraries |= {(library, compiler): found for compiler in (*tools.compilers, None)}
        elif facts.lock_file and (download := download_of(library)):
            to_fetch[library] = replace(download, specs=pin.packages)
    on_offer = frozenset(mirror.contents.toolchains) if mirror else None
    return replace(tools, libraries=libraries, to_fetch=to_fetch, on_offer=on_offer)


def _prefixes_in_use(install: Install, linked: Sequence[Path]) -> list[Path]:
    """A rebuild must not lose a library merely because it lies where only the old build looked."""
    folders = (folder for folder in linked if folder.name == "lib")
    prefixes = [folder.parent for folder in folders if str(folder.parent) not in install.built_at]
    in_conda = [p for p in prefixes if os.path.exists(p / "conda-meta")]
    return [p for p in prefixes if p not in in_conda or os.path.exists(p / MARKER)]


def _toolkits(named: str | None, last: str) -> list[Toolkit]:
    if named and (place := Path(named)).is_absolute():
        if toolkit := read_toolkit(place):
            return [toolkit]
        raise UsageError(
            f"there is no working nvcc in {place}",
            "Give --toolkit a toolkit's folder, or a version. 'rebuild detect' lists them.",
        )
    return find_toolkits([*([Path(last)] if last else []), *fetched("cuda-")])


def _compilers(named: str | None) -> list[Compiler]:
    if named and (path := Path(named)).is_absolute():
        if compiler := read_compiler(path):
            return [compiler]
        raise UsageError(
            f"{path} is not a gcc with a working g++ beside it",
            "Give --compiler a gcc, or a version. 'rebuild detect' lists them.",
        )
    return find_compilers(fetched("gcc-"))


def _program(download: Download, ready: dict[str, Path]) -> Path | None:
    if folder := ready.get(download.folder_name):
        return folder / "bin" / download.name
    found = shutil.which(download.name)
    return Path(found).absolute() if found else None


def _luarocks(also: Iterable[Path]) -> Path | None:
    """The modules of any luarocks 3. They are plain Lua, and run on LuaJIT."""
    on_path = [Path(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder)]
    roots = (root for root in (*also, *on_path) if os.access(root, os.R_OK | os.X_OK))
    cores = (core for root in roots for core in sorted(root.glob(_LUAROCKS_CORE)))
    return next((core.parent.parent for core in cores), None)


def _contents_of(program: Path) -> str:
    """A fetched program has its own path written into it, so its package list stands for it."""
    marker = program.parent.parent / MARKER
    return files.digest_of(marker if marker.exists() else program)
