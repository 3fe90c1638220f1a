"""Makes a recipe out of a rockspec and the traits of its source."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from rebuild.recipe.book import Derived
from rebuild.recipe.conventions import conventions
from rebuild.rocks.acquire import RockSource, left_by_builds
from rebuild.rocks.traits import Traits
from rebuild.system.text import printable

_SECONDS = {"lua": 1, "code": 10, "kernels": 60}
_KERNEL_MEMORY_MB = 1000


def derive(
    source: RockSource, found: Traits, needs: Mapping[str, bool], on_gpu: Collection[str]
) -> Derived:
    """`needs` has the recipes that it needs, each with whether it is compiled against that.

    `on_gpu` are those among them that start CUDA when they load, and that it always loads.
    """
    spec, with_kernels = source.rockspec, found.cuda != "no" and found.has_code
    data: dict[str, Any] = {
        "format": 2,
        "summary": printable(spec.summary),
        "general_cures": True,
        "depends": [name for name, compiled in needs.items() if compiled],
        "lua_depends": [name for name, compiled in needs.items() if not compiled],
        "source": source_table(source),
        "build": {"rockspec": spec.file_name, "compiles": found.compiles},
        "load": {"as_installed": True} | ({"needs_gpu": True} if on_gpu else {}),
        "libraries": list(found.libraries),
    }
    weight = "kernels" if with_kernels else "code" if found.has_code else "lua"
    data["build"] |= {"seconds": _SECONDS[weight]}
    data["build"] |= {"memory_mb": _KERNEL_MEMORY_MB} if with_kernels else {}
    data["build"] |= {"compiler_at_run_time": True} if found.runs_a_compiler else {}
    if found.cuda != "no":
        data["gpu"] = {
            "optional": found.cuda == "optional",
            "libraries": [*found.toolkit_libraries],
        }
        data["settings"] = [{"nvcc_headers": [*found.nvcc_headers]}] * bool(found.nvcc_headers)
    return _beside_its_rockspec(source, {key: value for key, value in data.items() if value})


def derive_fork(source: RockSource) -> Derived:
    """Another source for a rock that has a recipe, which keeps all that the recipe knows."""
    data = {"format": 2, "amend": True, "source": source_table(source)}
    return _beside_its_rockspec(source, data | {"build": {"rockspec": source.rockspec.file_name}})


def bridges_for(found: Traits) -> dict[str, str]:
    """The libraries that it opens and that a recipe stands in for, each with that recipe."""
    return {
        f"{bindings.library}.so.{major}": recipe
        for bindings in conventions().bindings
        for major, recipe in bindings.bridges.items()
        if f"{bindings.library}.so.{major}" in found.strings
    }


def version_of(rockspec: str | None) -> str:
    named = re.search(r"-([^-]+-\d+)\.rockspec$", rockspec or "")
    return named[1] if named else "scm-1"


def source_table(source: RockSource) -> dict[str, Any]:
    origin, stale = source.origin, left_by_builds(source)
    kept = {"kept": str(source.folder)} | ({"stale": stale} if stale else {})
    if origin.kind == "git":
        return {"git": origin.location, "commit": origin.identity} | kept
    return {"taken_from": printable(origin.location), "sha256": origin.identity} | kept


def _beside_its_rockspec(source: RockSource, data: dict[str, Any]) -> Derived:
    spec = source.rockspec
    return Derived(spec.file.with_name(f"{spec.name}.toml"), data, rockspec=spec.file)
