"""What of a toolchain goes into the key of a cached package."""

import platform
from collections.abc import Mapping
from pathlib import Path

from rebuild import files
from rebuild.builder.libraries import look_in
from rebuild.plan.model import Toolchain
from rebuild.recipe.model import Library, Recipe
from rebuild.store.install import Install
from rebuild.store.toolchains import MARKER


def identities(
    toolchain: Toolchain, recipes: Mapping[str, Recipe], install: Install | None
) -> dict[str, object]:
    """For each recipe, what decides its result beyond its source and targets. No paths: the
    same tools at another place, as in another container, build the same thing."""
    program = install.real_interpreter if install else None
    fresh = toolchain.interpreter
    headers = install.root / "include" if install else fresh.headers if fresh else None
    luarocks_2 = bool(install and (install.root / "lib/luarocks/rocks").is_dir())
    lua = (
        program.name if program else "luajit",
        install.lua_version if install else "5.1",
        luarocks_2,
        # The binary itself differs by its search path; its headers name the build.
        [
            files.digest_of(h)
            for n in ("lua.h", "luajit.h")
            if headers and (h := headers / n).exists()
        ],
    )
    compiler, toolkit = toolchain.compiler, toolchain.toolkit
    native = (
        platform.machine(),
        platform.libc_ver(),
        compiler and (compiler.version, _contents_of(compiler.cc)),
    )
    return {
        name: (
            lua,
            native if recipe.build.compiles else None,
            toolkit.build if toolkit and recipe.gpu else None,
            [_library_identity(library, toolchain) for library in recipe.libraries],
        )
        for name, recipe in recipes.items()
    }


def _contents_of(program: Path) -> str:
    """A fetched program has its own path written into it, so its package list stands for it."""
    marker = program.parent.parent / MARKER
    return files.digest_of(marker if marker.exists() else program)


def _library_identity(library: Library, toolchain: Toolchain) -> object:
    if library.name not in toolchain.libraries or not toolchain.compiler:
        return None
    found = look_in(toolchain.libraries[library.name], library, toolchain.compiler)
    return found and (found.file.resolve().name, found.file.stat().st_size)
