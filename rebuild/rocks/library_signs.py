"""Tells from a rock's source which C libraries and programs it needs."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rebuild.rocks.knowledge import known, library_for, table_entries
from rebuild.rocks.lua_data import strings, table
from rebuild.rocks.traits import Traits

# A recipe's [[libraries]] table.
_Library = dict[str, Any]

_LIBRARY_NAME = re.compile(r"(?:lib(?=.*\.so))?([A-Za-z0-9][\w+-]*)(\.so[.\d]*)?", re.ASCII)
_CMAKE_SEARCH = re.compile(
    r"\b(?:find_(?:library|path)|pkg_(?:check_modules|search_module))\s*\(\s*\S+([^)]*)\)",
    re.IGNORECASE,
)
_CMAKE_PLACES = re.compile(r"\b(?:PATHS|HINTS|PATH_SUFFIXES|DOC)\b")
_LINKED = re.compile(r"(?<![\w-])-l([\w+-]+)|\bpkg-config((?: +[\w.+-]+)+)")
_OPENS_BY_VARIABLE = re.compile(rb"""\bffi\.load\s*[(,](?!\s*(['"])[^'"]*\1\s*[,)])""")


def libraries_of(rock: Traits) -> list[_Library]:
    """One that it may be able to do without has the key `without`."""
    signs = _declared, _sought_by_the_build, _opened, _opened_by_variable, _run
    found = _merged(library for sign in signs for library in sign(rock))
    for entry in table_entries():
        old = entry.old_code
        is_old = old and re.search(old.has, rock.code) and not re.search(old.lacks, rock.code)
        if old and is_old and old.replaces in found:
            found[old.replaces] = entry.table
    return list(found.values())


def _optional(library: _Library, rock: Traits, loss: str) -> _Library:
    return library | {"without": f"{rock.spec.name} {loss}"}


def _declared(rock: Traits) -> Iterator[_Library]:
    for name, wanted in rock.spec.external.items():
        header, link = (strings(table(wanted).get(key))[:1] for key in ("header", "library"))
        listed = library_for(*link, *header, name, name.removeprefix("LIB"))
        if library := listed or _unknown("".join(link)):
            yield library


def _sought_by_the_build(rock: Traits) -> Iterator[_Library]:
    for name, required in rock.packages:
        if library := library_for(name):
            yield library if required else _optional(library, rock, "is built without it")
    # What follows may stand inside an `if`, or mean a copy that the rock brings along.
    asked = [(header, False) for header in rock.headers]
    for arguments in _CMAKE_SEARCH.findall(rock.scripts):
        names = re.findall(r"[\w./+-]+", _CMAKE_PLACES.split(arguments)[0])
        asked += [(name, "REQUIRED" in arguments) for name in names]
    for pair in _LINKED.findall(rock.scripts):
        asked += [(name, False) for name in " ".join(pair).split()]
    for module in table(rock.spec.build.get("modules")).values():
        asked += [(name, False) for name in strings(table(module).get("libraries"))]
    for name, required in dict.fromkeys(asked):
        if (library := library_for(name)) and not _has_its_own(rock, library.get("header")):
            yield library if required else _optional(library, rock, "may not build")


def _has_its_own(rock: Traits, header: str | None) -> bool:
    return bool(header) and any(f"/{name}".endswith(f"/{header}") for name in rock.tree.everything)


def _opened(rock: Traits) -> Iterator[_Library]:
    for name in sorted({name for file in rock.lua.values() for name in file.opened}):
        if library := _opened_as(name):
            yield library
        elif (new := _unknown(name)) and new["link"][0].removeprefix("lib") not in rock.scripts:
            yield _optional(new | {"opened": True}, rock, "cannot open it")


def _opened_by_variable(rock: Traits) -> Iterator[_Library]:
    """Any string of a file that does so may be the name."""
    # What CMake finds, it hands to the Lua by its path.
    by_path = {each["name"] for name, _ in rock.packages if (each := library_for(name))}
    for name, file in rock.lua.items():
        if "ffi" in file.tables and _OPENS_BY_VARIABLE.search((rock.tree.root / name).read_bytes()):
            texts = map(os.path.basename, sorted(file.strings))
            for one in (x for x in map(_opened_as, texts) if x and x["name"] not in by_path):
                # Where the version matters, it must not go on and open whichever the machine has.
                yield one if "accepted" in one else _optional(one, rock, "cannot open it")


def _run(rock: Traits) -> Iterator[_Library]:
    files = (file for file in rock.lua.values() if file.runs_commands)
    commands = {text.split()[0] for file in files for text in file.strings if text.split()}
    for entry in table_entries():
        if entry.table.get("program") in commands:
            yield _optional(entry.table, rock, "cannot run it")


def _opened_as(name: str) -> _Library | None:
    spelt = _LIBRARY_NAME.fullmatch(name)
    library = spelt and library_for(spelt[1], spelt[1].removeprefix("lib"))
    if not (library and "link" in library):
        return None
    # Nothing is compiled against it.
    return {key: value for key, value in library.items() if key != "header"} | {"opened": True}


def _unknown(name: str) -> _Library | None:
    spelt = _LIBRARY_NAME.fullmatch(name)
    if not spelt or re.fullmatch(known().always_there, spelt[1].removeprefix("lib")):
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
