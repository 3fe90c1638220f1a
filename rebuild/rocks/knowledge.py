"""The tables that lead from modules to rocks, and from what builds ask for to C libraries."""

from functools import cache
from typing import Any

from rebuild.recipe.conventions import read_knowledge
from rebuild.system.validation import Table


class RockTables(Table):
    """`recipes/torch7/rocks.toml` explains each key."""

    built_in: frozenset[str]
    requires: frozenset[str]
    lenient_requires: frozenset[str]
    gpu_methods: frozenset[str]
    gpu_modules: frozenset[str]
    provided: frozenset[str]
    always_installed: frozenset[str]
    taken_for_granted: frozenset[str]
    other_back_ends: frozenset[str]
    modules: dict[str, str]
    unavailable: dict[str, str]
    small_heap: dict[str, str]
    compiled_against: dict[str, str]
    nvcc_headers: dict[str, str]


class _Libraries(Table):
    libraries: tuple[dict[str, Any], ...]


@cache
def known() -> RockTables:
    return read_knowledge(RockTables, "rocks")


def top_of(module: str) -> str:
    return module.replace("/", ".").partition(".")[0]


def is_only_guessed(module: str) -> bool:
    """Whether nothing but its name leads to a rock."""
    top, tables = top_of(module), known()
    return tables.modules.keys().isdisjoint((top, top.removeprefix("lib"))) and (
        top not in tables.taken_for_granted
    )


def rock_names(module: str) -> list[str]:
    """The names that the rock with this module may have, the likeliest first."""
    top, table = top_of(module), known().modules
    bare = top.removeprefix("lib")
    if listed := table.get(top) or table.get(bare):
        return [listed]
    top, bare = top.lower(), bare.lower()
    guesses = (f"lua-{top}", f"lua{top}", f"torch-{top}", f"{top}.torch", top.replace("-", ""))
    return list(dict.fromkeys([top, bare, *guesses]))


def library_for(*asked: str) -> dict[str, Any] | None:
    """A recipe's table for the library that one of these names, or headers, stands for."""
    return next(filter(None, (_libraries().get(name.lower()) for name in asked)), None)


@cache
def _libraries() -> dict[str, dict[str, Any]]:
    by_name: dict[str, dict[str, Any]] = {}
    for library in read_knowledge(_Libraries, "libraries").libraries:
        names = [library["name"], library.get("header", ""), *library["link"]]
        for name in filter(None, [*names, *library.pop("asked_as", ())]):
            by_name.setdefault(name.lower(), library)
    return by_name
