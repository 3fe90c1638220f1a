"""Tells from a rock's source which C libraries and programs it needs."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from rebuild.rocks.knowledge import library_for, table_entries
from rebuild.rocks.lua_data import strings, table
from rebuild.rocks.lua_source import LuaFile
from rebuild.rocks.requires import LuaTree
from rebuild.rocks.rockspec import Rockspec

# A recipe's [[libraries]] table.
_Library = dict[str, Any]

# The C library's own, the driver's, the toolkit's and Torch7's.
_ALWAYS_THERE = re.compile(r"(c|m|dl|rt|pthread|util|stdc\+\+|luaT|TH\w*|nv\w+|cu(?!rl)\w+)$")
_LIBRARY_NAME = re.compile(r"(?:lib(?=.*\.so))?([A-Za-z0-9][\w+-]*)(\.so[.\d]*)?", re.ASCII)
_CMAKE_SEARCH = re.compile(
    r"\b(?:find_(?:library|path)|pkg_(?:check_modules|search_module))\s*\(\s*\S+([^)]*)\)",
    re.IGNORECASE,
)
_CMAKE_PLACES = re.compile(r"\b(?:PATHS|HINTS|PATH_SUFFIXES|DOC)\b")
_LINKED = re.compile(r"(?<![\w-])-l([\w+-]+)|\bpkg-config((?: +[\w.+-]+)+)")
_OPENS_BY_VARIABLE = re.compile(rb"""\bffi\.load\s*[(,](?!\s*(['"])[^'"]*\1\s*[,)])""")


class BuildTexts(NamedTuple):
    """`code` is its C sources, which include `headers`, and `scripts` are its build files.

    `packages` are those that CMake is to find, each with whether it is required.
    """

    code: str
    scripts: str
    headers: Collection[str]
    packages: Collection[tuple[str, bool]]


def libraries_of(
    spec: Rockspec, tree: LuaTree, lua_files: Collection[str], build: BuildTexts
) -> list[_Library]:
    """One that it may be able to do without has the key `without`."""
    # What CMake finds, it hands to the Lua by its path.
    by_path = {each["name"] for name, _ in build.packages if (each := library_for(name))}
    guessed = _opened_by_variable(spec, tree, lua_files)
    found = _merged(
        [
            *_declared(spec),
            *_sought_by_the_build(spec, tree, build),
            *_opened(spec, map(tree.read, lua_files), build.scripts),
            *(library for library in guessed if library["name"] not in by_path),
            *_run(spec, tree, lua_files),
        ]
    )
    for entry in table_entries():
        old = entry.old_code
        is_old = old and re.search(old.has, build.code) and not re.search(old.lacks, build.code)
        if old and is_old and old.replaces in found:
            found[old.replaces] = entry.table
    return list(found.values())


def _declared(spec: Rockspec) -> Iterator[_Library]:
    for name, wanted in spec.external.items():
        header, link = (strings(table(wanted).get(key))[:1] for key in ("header", "library"))
        if library := library_for(*link, *header, name, name.removeprefix("LIB")) or _unknown(
            "".join(link)
        ):
            yield library


def _sought_by_the_build(spec: Rockspec, tree: LuaTree, build: BuildTexts) -> Iterator[_Library]:
    for name, required in build.packages:
        if library := library_for(name):
            yield library if required else library | {"without": f"{spec.name} is built without it"}
    # What follows may stand inside an `if`, or mean a copy that the rock brings along.
    asked = [(header, False) for header in build.headers]
    for arguments in _CMAKE_SEARCH.findall(build.scripts):
        names = re.findall(r"[\w./+-]+", _CMAKE_PLACES.split(arguments)[0])
        asked += [(name, "REQUIRED" in arguments) for name in names]
    asked += [
        (name, False) for pair in _LINKED.findall(build.scripts) for name in " ".join(pair).split()
    ]
    modules = table(spec.build.get("modules")).values()
    asked += [(name, False) for one in modules for name in strings(table(one).get("libraries"))]
    for name, required in dict.fromkeys(asked):
        if (library := library_for(name)) and not _has_its_own(tree, library):
            yield library if required else library | {"without": f"{spec.name} may not build"}


def _has_its_own(tree: LuaTree, library: _Library) -> bool:
    header = library.get("header")
    return bool(header) and any(f"/{name}".endswith(f"/{header}") for name in tree.everything)


def _opened(spec: Rockspec, files: Iterable[LuaFile], scripts: str) -> Iterator[_Library]:
    for name in sorted({name for file in files for name in file.opened}):
        if library := _opened_as(name):
            yield library
        elif (unknown := _unknown(name)) and unknown["link"][0].removeprefix("lib") not in scripts:
            yield unknown | {"opened": True, "without": f"{spec.name} cannot open it"}


def _opened_by_variable(spec: Rockspec, tree: LuaTree, files: Iterable[str]) -> Iterator[_Library]:
    """Any string of a file that does so may be the name."""
    for name in sorted(name for name in files if "ffi" in tree.read(name).tables):
        if not _OPENS_BY_VARIABLE.search((tree.root / name).read_bytes()):
            continue
        texts = map(os.path.basename, sorted(tree.read(name).strings))
        for library in filter(None, map(_opened_as, texts)):
            # Where the version matters, it must not go on and open whichever the machine has.
            may_lack = {} if "accepted" in library else {"without": f"{spec.name} cannot open it"}
            yield library | may_lack


def _opened_as(name: str) -> _Library | None:
    spelt = _LIBRARY_NAME.fullmatch(name)
    library = spelt and library_for(spelt[1], spelt[1].removeprefix("lib"))
    if not (library and "link" in library):
        return None
    # Nothing is compiled against it.
    return {key: value for key, value in library.items() if key != "header"} | {"opened": True}


def _run(spec: Rockspec, tree: LuaTree, files: Iterable[str]) -> Iterator[_Library]:
    texts = (text for file in map(tree.read, files) if file.runs_commands for text in file.strings)
    commands = {text.split()[0] for text in texts if text.split()}
    for entry in table_entries():
        if entry.table.get("program") in commands:
            yield entry.table | {"without": f"{spec.name} cannot run it"}


def _unknown(name: str) -> _Library | None:
    spelt = _LIBRARY_NAME.fullmatch(name)
    if not spelt or _ALWAYS_THERE.match(spelt[1].removeprefix("lib")):
        return None
    return {"name": f"lib{spelt[1].lower()}", "link": [spelt[1]]}


def _merged(libraries: Iterable[_Library]) -> dict[str, _Library]:
    merged: dict[str, _Library] = {}
    for library in libraries:
        earlier = merged.get(library["name"], library)
        merged[library["name"]] = library | earlier
        if "without" not in earlier or "without" not in library:
            merged[library["name"]].pop("without", None)
    return merged
