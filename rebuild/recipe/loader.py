"""Reads the shipped recipes and the user's, one TOML file each."""

import hashlib
import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from rebuild.errors import UsageError
from rebuild.recipe.book import Derived, Layer, RecipeBook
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
# These describe one source. Each key by which an amendment names another makes some of them untrue.
_COPY = ("kept", "taken_from", "packed", "sha256", "stale", "fallback")
_OUTDATES = {
    "path": _COPY,
    "commit": _COPY,
    "git": (*_COPY, "subfolder"),
    "kept": (*_COPY, "git", "commit"),
}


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
    derived, users = derived or {}, _users_files(folders, remembered or {})
    ours = [_read(path, path) for path in files_in(SHIPPED).values()]
    ours += [Layer(name, "derived", one.file, one.file, one.data) for name, one in derived.items()]
    layers = _stacked([*ours, *users], more_to_come)
    derived = {n: one for n, one in derived.items() if any(x.path == one.file for x in layers[n])}
    recipes, stacks, rockspecs = {}, {}, {}
    for name, files in layers.items():
        if isinstance(entry := _combined(files), Stack):
            stacks[name] = entry
            continue
        recipes[name] = _with_cuda(entry, surveyed=name in derived)
        if rockspec := _rockspec_beside(entry, files, derived.get(name)):
            rockspecs[name] = rockspec
    book = RecipeBook(recipes, stacks, layers, _contents(recipes, rockspecs), rockspecs, derived)
    # This finds a need that has no recipe, and any cycle.
    book.in_order(layers)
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


def _rockspec_beside(recipe: Recipe, files: list[Layer], derived: Derived | None) -> Path | None:
    name = recipe.build.rockspec
    if derived and derived.rockspec and name == derived.data["build"]["rockspec"]:
        return derived.rockspec
    places = (file.read.parent / name for file in reversed(files) if name)
    return next(filter(Path.is_file, places), None)


def _contents(recipes: dict[str, Recipe], rockspecs: dict[str, Path]) -> dict[Path, list[str]]:
    """A header, patch or rockspec counts by what it says, not by where it lies."""
    settings = [setting for recipe in recipes.values() for setting in recipe.settings]
    behind = _files_behind([*settings, *general_cures()])
    contents = {path: [path.name, *map(digest_of, files)] for path, files in behind.items()}
    for name, file in rockspecs.items():
        # An install keeps it without logins, and only then does a derived one get its proper name.
        digest = hashlib.sha256(without_source_logins(file.read_bytes())).hexdigest()
        contents[file] = [os.path.basename(str(recipes[name].build.rockspec)), digest]
    return contents


def _files_behind(settings: Sequence[Setting]) -> dict[Path, list[Path]]:
    """Each path that they name, with the files that a build gets for it."""
    pasted = [file for s in settings for file in (*s.patches, *(e.preamble for e in s.edits))]
    behind = {file: [file] for file in pasted if file}
    behind |= {h: with_neighbours(h) for s in settings for h in (*s.nvcc_headers, *s.c_headers)}
    return behind | {folder: headers_in(folder) for s in settings for folder in s.header_folders}


def _read(path: Path, place: Path) -> Layer:
    # Releases 0.1 and 0.2 knew this key, and people have copied their recipes.
    data = _without(read_toml(place), ["still_good"])
    whose: Final = "shipped" if path.parent == SHIPPED else "user"
    return Layer(name_of_recipe(path), whose, path, place, data)


def _users_files(folders: Iterable[Path], remembered: Mapping[Path, Path]) -> list[Layer]:
    """One that is named now takes the place of those before, but amends a recipe of the user's."""
    named = [_read(path, path) for folder in folders for path in files_in(folder).values()]
    earlier = []
    for path, place in remembered.items():
        now = [file for file in named if file.name == name_of_recipe(path)]
        if not now:
            earlier.append(_read(path, place))
        elif all(file.amends and file.path != path for file in now):
            # A broken one gives way too.
            with suppress(UsageError):
                if not (before := _read(path, place)).amends:
                    earlier.append(before)
    return [*earlier, *named]


def _stacked(files: Iterable[Layer], more_to_come: bool) -> dict[str, list[Layer]]:
    stacked: dict[str, list[Layer]] = {}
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


def _combined(files: list[Layer]) -> Recipe | Stack:
    data = files[0].data
    for count, file in enumerate(files[1:], 2):
        # First without the base's tables, so that an error counts those in this file.
        _parse(_amended(_without(data, _TABLE_LISTS), file.data), files[:count])
        data = _amended(data, file.data)
    return _parse(data, files)


def _parse(data: dict[str, Any], files: list[Layer]) -> Recipe | Stack:
    name = files[0].name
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


def _without(data: dict[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}


def _amended(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        old = base.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            if key == "source":
                old = _without(old, [gone for new in value for gone in _OUTDATES.get(new, ())])
            value = _merged(old, value)
        elif key in _GROWING and isinstance(old, list) and isinstance(value, list):
            value = old + value
        merged[key] = value
    return merged


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    tables = (key for key in new if isinstance(new[key], dict) and isinstance(old.get(key), dict))
    return old | new | {key: old[key] | new[key] for key in tables}
