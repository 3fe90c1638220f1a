"""Reads the shipped recipes and the user's, one TOML file each."""

import hashlib
import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rebuild.errors import UsageError
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.conventions import conventions, general_cures
from rebuild.recipe.model import INTERPRETER, NAME, Gpu, Recipe, Setting, Stack, name_of_recipe
from rebuild.recipe.shipped import SHIPPED
from rebuild.system.files import digest_of
from rebuild.system.logins import without_source_logins
from rebuild.system.text import read_toml
from rebuild.system.validation import validate

_HEADER_SUFFIXES = (".h", ".hpp", ".cuh")
_TABLE_LISTS = ("libraries", "settings", "checks")
# An amendment adds to these lists, and replaces every other value.
_GROWING = ("depends", "lua_depends", "stack", *_TABLE_LISTS)
# These describe one source, and do not outlast an amendment that names another.
_COPY = ("kept", "taken_from", "sha256", "stale", "fallback")


class _File(NamedTuple):
    """`path` is where the user wrote it. It is `read` from a copy if that is gone."""

    name: str
    path: Path
    read: Path
    data: dict[str, Any]

    @property
    def amends(self) -> bool:
        return self.data.get("amend") is True


def load_recipes(
    folders: Iterable[Path] = (),
    remembered: Mapping[Path, Path] | None = None,
    derived: Mapping[str, Derived] | None = None,
    *,
    more_to_come: bool = False,
) -> RecipeBook:
    """The shipped recipes, then the `derived`, then the user's; a later one wins.

    `remembered` are files that were named before, each with the place to read it from.
    With `more_to_come`, an amendment may be of a recipe that is yet to be derived.
    """
    shipped, derived = files_in(SHIPPED), dict(derived or {})
    users = _users_files(folders, remembered or {})
    read = [_read(path, path) for path in shipped.values()]
    read += [_File(name, one.file, one.file, one.data) for name, one in derived.items()]
    stacked = _stacked([*read, *users], more_to_come)
    derived = {n: one for n, one in derived.items() if any(f.path == one.file for f in stacked[n])}
    entries = {name: _combined(name, files) for name, files in stacked.items()}
    recipes = {
        name: _with_cuda(entry, surveyed=name in derived)
        for name, entry in entries.items()
        if isinstance(entry, Recipe)
    }
    rockspecs = {
        name: beside
        for name, recipe in recipes.items()
        for file in stacked[name]
        if recipe.build.rockspec and (beside := file.read.parent / recipe.build.rockspec).is_file()
    }
    rockspecs |= {
        name: one.rockspec
        for name, one in derived.items()
        if one.rockspec and recipes[name].build.rockspec == one.data["build"]["rockspec"]
    }
    settings = [setting for recipe in recipes.values() for setting in recipe.settings]
    # A header or patch counts by what it says, not by where it lies.
    contents = {
        path: [path.name, *map(digest_of, files)]
        for path, files in _files_behind([*settings, *general_cures()]).items()
    }
    # A derived recipe's rockspec gets its proper name only when it is kept.
    contents |= {
        file: [os.path.basename(str(recipes[name].build.rockspec)), _rockspec_digest(file)]
        for name, file in rockspecs.items()
    }
    changes = {n: [f for f in files if f.path != shipped.get(n)] for n, files in stacked.items()}
    forked = {n for n, files in changes.items() if any("source" in f.data for f in files)}
    book = RecipeBook(
        recipes,
        stacks={name: entry for name, entry in entries.items() if isinstance(entry, Stack)},
        files={name: files[-1].read for name, files in stacked.items()},
        contents=contents,
        rockspecs=rockspecs,
        users_files={
            name: {file.path: file.read for file in files if file in users}
            for name, files in changes.items()
        },
        derived=derived,
        forked=frozenset(forked),
        pinned=frozenset(n for n in recipes.keys() - forked if not any(map(_edits, changes[n]))),
    )
    book.in_order(book.files)
    return book


def files_named_by(book: RecipeBook, name: str) -> set[Path]:
    """The headers, patches and the like that a recipe needs besides its source."""
    recipe = book.recipes[name]
    named = [book.rockspecs.get(name), recipe.suite.prelude if recipe.suite else None]
    named += [file for check in recipe.checks for file in (check.prelude, check.data)]
    named += [file for files in _files_behind(recipe.settings).values() for file in files]
    return set(filter(None, named))


def with_neighbours(header: Path) -> list[Path]:
    """A forced header and the headers beside it, which it may include."""
    return sorted({header, *headers_in(header.parent)})


def headers_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in _HEADER_SUFFIXES)


def files_in(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder", "Give --recipes a folder of .toml files.")
    found: dict[str, Path] = {}
    for file in sorted(folder.iterdir()):
        name = name_of_recipe(file)
        if file.suffix.lower() != ".toml" or name[0] == "." or name in ("rebuild", "pyproject"):
            continue
        if not re.fullmatch(NAME, name):
            raise UsageError(f"{file}: not a recipe's name", "Use letters, digits and . _ + -")
        if found.setdefault(name, file) != file:
            raise UsageError(f"{file} and {found[name]} name the same recipe", "Remove one.")
    return found


def _files_behind(settings: Sequence[Setting]) -> dict[Path, list[Path]]:
    """Each path that they name, with the files that a build gets for it."""
    pasted = [file for s in settings for file in (*s.patches, *(e.preamble for e in s.edits))]
    behind = {file: [file] for file in pasted if file}
    behind |= {h: with_neighbours(h) for s in settings for h in (*s.nvcc_headers, *s.c_headers)}
    return behind | {folder: headers_in(folder) for s in settings for folder in s.header_folders}


def _read(path: Path, place: Path) -> _File:
    # Releases 0.1 and 0.2 knew this key, and people have copied their recipes.
    return _File(name_of_recipe(path), path, place, _without(read_toml(place), ["still_good"]))


def _users_files(folders: Iterable[Path], remembered: Mapping[Path, Path]) -> list[_File]:
    """One that is named now takes the place of those before, but amends a recipe of the user's."""
    named = [_read(path, path) for folder in folders for path in files_in(folder).values()]
    earlier = []
    for path, place in remembered.items():
        now = [file for file in named if file.name == name_of_recipe(path)]
        if all(file.amends and file.path != path for file in now):
            # A broken one gives way too.
            with suppress(UsageError) if now else nullcontext():
                file = _read(path, place)
                earlier += [] if now and file.amends else [file]
    return [*earlier, *named]


def _stacked(files: Iterable[_File], more_to_come: bool) -> dict[str, list[_File]]:
    """For each name, the last whole recipe and the amendments after it."""
    stacked: dict[str, list[_File]] = {}
    for file in files:
        if not file.amends:
            stacked[file.name] = [file]
        elif file.name in stacked:
            stacked[file.name].append(file)
        elif not more_to_come:
            raise UsageError(
                f"{file.path}: key 'amend': there is no recipe '{file.name}' to amend",
                "Name the file like the recipe that it changes, or remove the key.",
            )
    return stacked


def _combined(name: str, files: list[_File]) -> Recipe | Stack:
    data = files[0].data
    for count, file in enumerate(files[1:], 2):
        # First without the base's tables, so that an error counts those in this file.
        _parse(name, _amended(_without(data, _TABLE_LISTS), file.data), files[:count])
        data = _amended(data, file.data)
    return _parse(name, data, files)


def _parse(name: str, data: dict[str, Any], files: list[_File]) -> Recipe | Stack:
    if "stack" in data and name != INTERPRETER:
        return validate(Stack, data, files[-1].read)
    homes = (place.parent for file in reversed(files) for place in (file.read, file.path))
    return validate(Recipe, {"rock": name, **data}, files[-1].read, context=[*homes, SHIPPED])


def _with_cuda(recipe: Recipe, *, surveyed: bool) -> Recipe:
    """Whether a source looks for CUDA is known only if it was `surveyed`; any other may."""
    base, gpu = conventions().gpu_base, recipe.gpu
    if not gpu and recipe.general_cures and recipe.build.compiles and not surveyed:
        gpu = Gpu(optional=True)
    if not (gpu and gpu.optional):
        return recipe
    if base in recipe.needs:
        return recipe.model_copy(update={"gpu": gpu.model_copy(update={"optional": False})})
    return recipe.model_copy(update={"gpu": gpu, "depends": (*recipe.depends, base)})


def _edits(file: _File) -> bool:
    return any(setting.keys() & {"edits", "patches"} for setting in file.data.get("settings", ()))


def _without(data: dict[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}


def _amended(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        old = base.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            if key == "source" and value.keys() & {"git", "commit", "path", "kept"}:
                old = _without(old, _COPY if "kept" not in value else (*_COPY, "git", "commit"))
                old = _without(old, ["subfolder"] * ("git" in value))
            value = _merged(old, value)
        elif key in _GROWING and isinstance(old, list) and isinstance(value, list):
            value = old + value
        merged[key] = value
    return merged


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    tables = (key for key in new if isinstance(new[key], dict) and isinstance(old.get(key), dict))
    return old | new | {key: old[key] | new[key] for key in tables}


def _rockspec_digest(file: Path) -> str:
    """Of what an install keeps of it."""
    return hashlib.sha256(without_source_logins(file.read_bytes())).hexdigest()
