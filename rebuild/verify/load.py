"""Whether a package loads, and from its own install only."""

import os
from collections.abc import Iterable

from rebuild.install.tree import Install
from rebuild.recipe.model import Recipe
from rebuild.system.places import STORE_SUFFIX
from rebuild.system.text import some
from rebuild.verify.check import Check
from rebuild.verify.lua import Outcome, literal

NAME = "loads"


def load_code(install: Install, recipe: Recipe) -> str:
    """Empty if there is nothing to load."""
    modules = recipe.load.require
    if modules is None:
        modules = (recipe.rock,) if recipe.build.kind == "luarocks" and not recipe.gpu else ()
    libraries = install.matching([*(recipe.gpu.files if recipe.gpu else ()), *recipe.load.open])
    lines = [f"require({literal(module)})" for module in modules]
    lines += [f"open_library({literal(os.path.relpath(p, install.root))})" for p in libraries]
    lines += [
        f"error({literal(f'nothing matches {pattern}')}, 0)"
        for pattern in recipe.load.open
        if not install.matching([pattern])
    ]
    return "\n".join(lines)


def load_environment(recipe: Recipe) -> dict[str, str]:
    """Without a GPU, binding every symbol is the most that can be proved of a GPU library."""
    return {"LD_BIND_NOW": "1"} if recipe.gpu else {}


def judge_load(package: str, install: Install, outcome: Outcome) -> Check:
    if outcome.status != "passed":
        return Check(package, NAME, outcome.status, outcome.detail)
    if strays := stray_files(install, outcome.files):
        return Check(package, NAME, "failed", f"it loads {some(strays)} from outside this install")
    return Check(package, NAME, "passed", "from this install only")


def stray_files(install: Install, loaded: Iterable[str]) -> list[str]:
    """Modules from anywhere else, files of other generations, and namesakes of our libraries."""
    root = install.root
    own = {path.name for pattern in ("lib/*.so*", "lib/lua/*/*.so") for path in root.glob(pattern)}
    strays = []
    for name in loaded:
        path = install.resolve(name)
        in_a_store = any(parent.name.endswith(STORE_SUFFIX) for parent in path.parents)
        in_a_store |= install.is_in_store and path.is_relative_to(root.parent.resolve())
        suspect = path.suffix == ".lua" or path.name in own or in_a_store
        if suspect and not path.is_relative_to(root):
            strays.append(name)
    return strays
