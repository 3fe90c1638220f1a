"""Makes a recipe out of a rockspec and the traits of its source."""

from collections.abc import Mapping
from typing import Any

from rebuild.recipe.book import Derived
from rebuild.rocks.acquire import RockSource, left_by_builds
from rebuild.rocks.traits import Traits
from rebuild.system.text import printable

_COST_OF_LUA, _COST_OF_CODE = {"seconds": 1}, {"seconds": 10}
_COST_OF_KERNELS = {"seconds": 60, "memory_mb": 1000}


def derive(source: RockSource, found: Traits, needs: Mapping[str, bool], on_gpu: bool) -> Derived:
    """`needs` has the recipes that it needs, each with whether it is compiled against that.

    It is `on_gpu` if it always loads one that starts CUDA.
    """
    cost = _COST_OF_CODE if found.cuda == "no" else _COST_OF_KERNELS
    build = {"rockspec": source.rockspec.file_name, "compiles": found.compiles}
    build |= cost if found.has_code else _COST_OF_LUA
    if found.runs_a_compiler:
        build["compiler_at_run_time"] = True
    data: dict[str, Any] = {
        "format": 2,
        "summary": printable(source.rockspec.summary),
        "general_cures": True,
        "depends": [name for name, compiled in needs.items() if compiled],
        "lua_depends": [name for name, compiled in needs.items() if not compiled],
        "source": source_table(source),
        "build": build,
        "load": {"as_installed": True} | ({"needs_gpu": True} if on_gpu else {}),
        "libraries": found.libraries,
    }
    if found.cuda != "no":
        data["gpu"] = {"optional": found.cuda == "optional", "libraries": found.toolkit_libraries}
        data["settings"] = [{"nvcc_headers": found.nvcc_headers}] if found.nvcc_headers else []
    return _beside_its_rockspec(source, {key: value for key, value in data.items() if value})


def derive_fork(source: RockSource) -> Derived:
    """Another source for a rock that has a recipe, which keeps all that the recipe knows."""
    data = {"format": 2, "amend": True, "source": source_table(source)}
    return _beside_its_rockspec(source, data | {"build": {"rockspec": source.rockspec.file_name}})


def source_table(source: RockSource) -> dict[str, Any]:
    origin, stale = source.origin, left_by_builds(source)
    kept = {"kept": str(source.folder)} | ({"stale": stale} if stale else {})
    if origin.kind == "git":
        return {"git": origin.location, "commit": origin.identity} | kept
    return {"taken_from": printable(origin.location), "sha256": origin.identity} | kept


def _beside_its_rockspec(source: RockSource, data: dict[str, Any]) -> Derived:
    spec = source.rockspec
    return Derived(spec.file.with_name(f"{spec.name}.toml"), data, rockspec=spec.file)
