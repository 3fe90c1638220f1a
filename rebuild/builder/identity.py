"""What of a toolchain goes into the key of a cached package."""

import platform
from collections.abc import Sequence
from pathlib import Path

from rebuild import files
from rebuild.builder.libraries import look_in
from rebuild.plan.model import Step, Toolchain
from rebuild.plan.steps import Facts
from rebuild.recipe.model import INTERPRETER, Library
from rebuild.store.install import Install
from rebuild.store.toolchains import MARKER


def identities(
    toolchain: Toolchain, facts: Facts, steps: Sequence[Step], install: Install | None
) -> dict[str, object]:
    """For each step, what decides its result beyond its source and targets. No paths: the
    same tools at another place, as in another container, build the same thing."""
    recipes = {step.name: facts.book.recipes[step.name] for step in steps}
    luarocks_2 = bool(install and (install.root / "lib/luarocks/rocks").is_dir())
    program, headers = _interpreter(facts, steps, install)
    lua = (program, install.lua_version if install else "5.1", luarocks_2, headers)
    compiler, toolkit = toolchain.compiler, toolchain.toolkit
    native = (
        platform.machine(),
        platform.libc_ver(),
        compiler and (compiler.version, _contents_of(compiler.cc)),
    )
    return {
        name: (
            None if name == INTERPRETER else lua,
            native if recipe.build.compiles else None,
            toolkit.build if toolkit and recipe.gpu else None,
            [_library_identity(library, toolchain) for library in recipe.libraries],
            *([facts.lua_heap] if facts.book.minds_the_heap(name) else []),
        )
        for name, recipe in recipes.items()
    }


def _interpreter(
    facts: Facts, steps: Sequence[Step], install: Install | None
) -> tuple[str, object]:
    """Its name, and what stands for its headers. Those are the same for either heap."""
    for step in steps:
        if step.name == INTERPRETER and step.action != "keep" and step.source:
            return INTERPRETER, (step.source.identity, facts.book.digests[INTERPRETER], "")
    assert install
    found = facts.installed[INTERPRETER]
    if package := found.package:
        return INTERPRETER, (package.origin.identity, package.recipe, found.edits_digest)
    headers = (install.root / "include" / name for name in ("lua.h", "luajit.h"))
    return install.real_interpreter.name, [files.digest_of(h) for h in headers if h.exists()]


def _contents_of(program: Path) -> str:
    """A fetched program has its own path written into it, so its package list stands for it."""
    marker = program.parent.parent / MARKER
    return files.digest_of(marker if marker.exists() else program)


def _library_identity(library: Library, toolchain: Toolchain) -> object:
    if library.name not in toolchain.libraries or not toolchain.compiler:
        return None
    found = look_in(toolchain.libraries[library.name], library, toolchain.compiler)
    return found and (found.file.resolve().name, found.file.stat().st_size)
