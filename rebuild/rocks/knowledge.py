"""The tables that lead from modules to rocks, and from what builds ask for to C libraries."""

from functools import cache
from typing import Any

from pydantic import ConfigDict

from rebuild.recipe.conventions import read_knowledge
from rebuild.system.validation import Table


class RockTables(Table):
    """`recipes/torch7/rocks.toml` explains each key."""

    built_in: frozenset[str]
    requires: frozenset[str]
    lenient_requires: frozenset[str]
    gpu_methods: frozenset[str]
    gpu_functions: frozenset[str]
    gpu_options: str
    cpu_options: str
    cpu_choices: dict[str, dict[str, str]]
    gpu_modules: frozenset[str]
    provided: frozenset[str]
    always_installed: frozenset[str]
    taken_for_granted: frozenset[str]
    other_back_ends: frozenset[str]
    always_there: str
    toolkit_libraries: tuple[str, ...]
    modules: dict[str, str]
    unavailable: dict[str, str]
    small_heap: dict[str, str]
    compiled_against: dict[str, str]
    nvcc_headers: dict[str, str]


class OldCode(Table):
    has: str
    lacks: str
    replaces: str


class TableEntry(Table):
    """`recipes/torch7/libraries.toml` explains these keys. The others are a recipe's."""

    model_config = ConfigDict(extra="allow")

    asked_as: tuple[str, ...] = ()
    old_code: OldCode | None = None

    @property
    def table(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class _Libraries(Table):
    libraries: tuple[TableEntry, ...]


@cache
def known() -> RockTables:
    return read_knowledge(RockTables, "rocks")


def top_of(module: str) -> str:
    return module.replace("/", ".").partition(".")[0]


def listed_rock(module: str) -> str | None:
    """The one that the table of modules has for it."""
    top, table = top_of(module), known().modules
    return table.get(top) or table.get(top.removeprefix("lib"))


def is_only_guessed(module: str) -> bool:
    """Whether nothing but its name leads to a rock."""
    return not listed_rock(module) and top_of(module) not in known().taken_for_granted


def rock_names(module: str) -> list[str]:
    """The names that the rock with this module may have, the likeliest first."""
    if listed := listed_rock(module):
        return [listed]
    top, bare = top_of(module).lower(), top_of(module).removeprefix("lib").lower()
    guesses = (f"lua-{top}", f"lua{top}", f"torch-{top}", f"{top}.torch", top.replace("-", ""))
    return list(dict.fromkeys([top, bare, *guesses]))


def library_for(*asked: str) -> dict[str, Any] | None:
    """A recipe's table for the library that one of these names, or headers, stands for."""
    for name in map(str.lower, asked):
        folder = "".join(name.partition("/")[:2])
        if entry := _by_name().get(name) or _by_name().get(folder):
            return entry.table
    return None


@cache
def table_entries() -> tuple[TableEntry, ...]:
    return read_knowledge(_Libraries, "libraries").libraries


@cache
def _by_name() -> dict[str, TableEntry]:
    by_name: dict[str, TableEntry] = {}
    for entry in (entry for entry in table_entries() if not entry.old_code):
        library = entry.table
        names = [library["name"], library.get("header", ""), *library.get("link", ())]
        for name in filter(None, [*names, *entry.asked_as]):
            by_name.setdefault(name.lower(), entry)
    return by_name
