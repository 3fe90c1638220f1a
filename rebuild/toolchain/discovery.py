"""Finds the tools that this machine has. Choosing among them is the planner's job."""

import os
import platform
import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from rebuild.cuda.compilers import Compiler, find_compilers, read_compiler
from rebuild.cuda.toolkits import Toolkit, find_toolkits, read_toolkit
from rebuild.errors import UsageError
from rebuild.recipe.model import Recipe
from rebuild.system import files, glibc
from rebuild.toolchain.libraries import find_copies, find_library
from rebuild.toolchain.model import CCACHE, MAKE, Download, Tools
from rebuild.toolchain.registry import MARKER, fetched

_LUAROCKS_CORE = "share/lua/5.*/luarocks/core/cfg.lua"


def find_tools(
    recipes: Collection[Recipe],
    *,
    toolkit: str | None,
    compiler: str | None,
    last_toolkit: str,
    in_use: Sequence[Path],
    linked: Sequence[Path] = (),
    node: glibc.Host | None = None,
) -> Tools:
    """`toolkit` and `compiler` are as the user named them. `in_use` are prefixes of libraries.

    `linked` are the folders that the install loads from. Libraries that `node` cannot run are
    passed over.
    """
    ready = {folder.name: folder for folder in fetched()}
    compilers = _compilers(compiler) if any(r.build.compiles for r in recipes) else []
    wants_lto = any(recipe.build.lto for recipe in recipes)
    toolkits = _toolkits(toolkit, last_toolkit) if any(recipe.gpu for recipe in recipes) else []
    libraries = {library for recipe in recipes for library in recipe.libraries}
    near = [*linked, *(f for t in toolkits for f in t.library_folders)]
    return Tools(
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
