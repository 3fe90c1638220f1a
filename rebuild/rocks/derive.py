"""Makes a recipe out of a rockspec and the traits of its source."""

from collections.abc import Mapping, Sequence
from typing import Any

from rebuild.errors import UsageError
from rebuild.recipe.book import Derived
from rebuild.rocks.acquire import RockSource, left_by_builds
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.knowledge import rock_names
from rebuild.rocks.library_signs import libraries_of
from rebuild.system.text import printable

_COST_OF_LUA, _COST_OF_CODE = {"seconds": 1}, {"seconds": 10}
_COST_OF_KERNELS = {"seconds": 60, "memory_mb": 1000}


def derive(
    source: RockSource, rocks: Sequence[str], catalogue: Catalogue, new: Mapping[str, Derived]
) -> Derived:
    """`rocks` are those that it needs. One with no recipe, at hand or `new`, is left out."""
    found, recipes = catalogue.traits(source), catalogue.recipes | {name: name for name in new}
    needs = list(dict.fromkeys(recipes[rock] for rock in rocks if rock in recipes))
    loaded = {catalogue.rock_with(module) or rock_names(module)[0] for module in found.required}

    def is_compiled_against(name: str) -> bool:
        added = name in new or name in catalogue.book.derived
        return found.compiles and (name in found.compiled_against or (added and bool(found.code)))

    def starts_cuda(rock: str) -> bool:
        if rock in new:
            return bool(new[rock].data.get("load", {}).get("needs_gpu"))
        recipe = catalogue.recipe_of(rock)
        return bool(recipe and (recipe.load.needs_gpu or recipe.must_hold_kernels))

    on_gpu = any(map(starts_cuda, loaded))
    cost = _COST_OF_CODE if found.cuda == "no" else _COST_OF_KERNELS
    build = {"rockspec": source.rockspec.file_name, "compiles": found.compiles}
    build |= cost if found.code else _COST_OF_LUA
    if any(file.runs_a_compiler for file in found.lua.values()):
        build["compiler_at_run_time"] = True
    data: dict[str, Any] = {
        "format": 3,
        "summary": printable(source.rockspec.summary),
        "general_cures": True,
        "depends": [name for name in needs if is_compiled_against(name)],
        "lua_depends": [name for name in needs if not is_compiled_against(name)],
        "source": source_table(source),
        "build": build,
        "load": {"as_installed": True} | ({"needs_gpu": True} if on_gpu else {}),
        "libraries": libraries_of(found),
    }
    if found.cuda != "no":
        data["gpu"] = {"optional": found.cuda == "optional", "libraries": found.toolkit_libraries}
        data["settings"] = [{"nvcc_headers": found.nvcc_headers}] if found.nvcc_headers else []
    return _beside_its_rockspec(source, {key: value for key, value in data.items() if value})


def derive_fork(source: RockSource, catalogue: Catalogue) -> Derived:
    """Another source for a rock that has a recipe, which keeps all that the recipe knows."""
    whole = catalogue.book.layers[catalogue.recipes[source.rockspec.name]][0]
    # A recipe of the user's is read after this one, and would undo it.
    if whole.whose == "user":
        raise UsageError(
            f"the source of {source.rockspec.name} is set by your recipe {whole.path}",
            f"Change its [source], and run: rebuild {whole.name}",
        )
    data = {"format": 3, "amend": True, "source": source_table(source)}
    return _beside_its_rockspec(source, data | {"build": {"rockspec": source.rockspec.file_name}})


def source_table(source: RockSource) -> dict[str, Any]:
    origin, stale = source.origin, left_by_builds(source)
    kept = {"kept": str(source.folder)} | ({"stale": stale} if stale else {})
    if origin.kind == "git":
        return {"git": origin.location, "commit": origin.identity} | kept
    place = {"taken_from": printable(origin.location), "packed": origin.kind == "archive"}
    return place | {"sha256": origin.identity} | kept


def _beside_its_rockspec(source: RockSource, data: dict[str, Any]) -> Derived:
    spec = source.rockspec
    return Derived(spec.file.with_name(f"{spec.name}.toml"), data, rockspec=spec.file)
