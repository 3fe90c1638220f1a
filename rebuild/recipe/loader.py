"""Reads the shipped recipes and the user's, one TOML file each."""

import hashlib
import json
import os
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

from rebuild.errors import UsageError
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.conventions import conventions, general_cures
from rebuild.recipe.model import INTERPRETER, NAME, Gpu, Recipe, Stack
from rebuild.recipe.shipped import SHIPPED
from rebuild.system.files import digest_of, digest_text
from rebuild.system.logins import without_source_logins
from rebuild.system.text import read_toml
from rebuild.system.validation import validate

_HEADER_SUFFIXES = (".h", ".hpp", ".cuh")
_TABLE_LISTS = ("libraries", "settings", "checks")
# An amendment adds to these lists, and replaces every other value.
_GROWING = ("depends", "lua_depends", "stack", *_TABLE_LISTS)
# These describe one source, and do not outlast an amendment that names another.
_COPY = ("kept", "taken_from", "sha256", "stale", "fallback")


def load_recipes(
    folders: Iterable[Path] = (),
    also: Mapping[str, Path] | None = None,
    derived: Mapping[str, Derived] | None = None,
) -> RecipeBook:
    """The shipped recipes, overridden by those in `folders`; a later folder wins.

    `also` holds single files of the user's own, by name. They win over a shipped namesake, and
    over one of the `derived`.
    """
    shipped, derived = files_in(SHIPPED), dict(derived or {})
    written: dict[str, tuple[dict[str, Any], list[Path]]] = {}
    named = list(map(files_in, folders))
    # A file that is named now takes the place of one that is remembered, even if that is broken.
    remembered = {n: file for n, file in (also or {}).items() if not any(n in f for f in named)}
    users = [(n, file, read_toml(file)) for f in (remembered, *named) for n, file in f.items()]
    for name, file, data in (
        *((name, file, read_toml(file)) for name, file in shipped.items()),
        *((name, one.file, one.data) for name, one in derived.items()),
        *users,
    ):
        if data.get("amend") is not True:
            written[name] = data, [file]
        elif name in written:
            base, files = _without(written[name][0], ["still_good"]), [file, *written[name][1]]
            # First without the base's tables, so that an error counts those in this file.
            _parse(name, _amended(_without(base, _TABLE_LISTS), data), files)
            written[name] = _amended(base, data), files
        else:
            raise UsageError(
                f"{file}: key 'amend': there is no recipe '{name}' to amend",
                "Name the file like the recipe that it changes, or remove the key.",
            )
    derived = {name: one for name, one in derived.items() if one.file in written[name][1]}
    entries = {name: _parse(name, data, files) for name, (data, files) in written.items()}
    recipes = {
        name: _with_cuda(entry, surveyed=name in derived)
        for name, entry in entries.items()
        if isinstance(entry, Recipe)
    }
    stacks = {name: entry for name, entry in entries.items() if isinstance(entry, Stack)}
    settings = [setting for recipe in recipes.values() for setting in recipe.settings]
    settings += general_cures()
    rockspecs = {
        name: beside
        for name, recipe in recipes.items()
        for file in reversed(written[name][1])
        if recipe.build.rockspec and (beside := file.parent / recipe.build.rockspec).is_file()
    }
    rockspecs |= {
        name: one.rockspec
        for name, one in derived.items()
        if one.rockspec and recipes[name].build.rockspec == one.data["build"]["rockspec"]
    }
    used = {
        file
        for s in settings
        for file in (*s.nvcc_headers, *s.c_headers, *s.header_folders, *s.patches)
    }
    contents = {file: _contents(file) for file in used}
    # A derived recipe's rockspec gets its proper name only when it is kept.
    contents |= {
        file: [os.path.basename(str(recipes[name].build.rockspec)), _rockspec_digest(file)]
        for name, file in rockspecs.items()
    }
    changed = {*derived, *(name for name, _, data in users if _changes_the_code(data))}
    book = RecipeBook(
        recipes,
        stacks,
        files={name: files[0] for name, (_, files) in written.items()},
        digests={name: _digest(recipe, contents) for name, recipe in recipes.items()},
        contents=contents,
        rockspecs=rockspecs,
        own=frozenset({name for name, _, _ in users} - shipped.keys() | (also or {}).keys()),
        derived=derived,
        pinned=frozenset(
            name
            for name, (_, files) in written.items()
            if name in shipped and files[-1] == shipped[name] and name not in changed
        ),
    )
    book.in_order(book.files)
    return book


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
        name = file.stem.lower()
        if file.suffix.lower() != ".toml" or name[0] == "." or name in ("rebuild", "pyproject"):
            continue
        if not re.fullmatch(NAME, name):
            raise UsageError(f"{file}: not a recipe's name", "Use letters, digits and . _ + -")
        if found.setdefault(name, file) != file:
            raise UsageError(f"{file} and {found[name]} name the same recipe", "Remove one.")
    return found


def _parse(name: str, data: dict[str, Any], files: list[Path]) -> Recipe | Stack:
    if "stack" in data and name != INTERPRETER:
        return validate(Stack, data, files[0])
    context = [*(file.parent for file in files), SHIPPED]
    return validate(Recipe, {"rock": name, **data}, files[0], context)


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


def _changes_the_code(data: dict[str, Any]) -> bool:
    edits = (setting.keys() & {"edits", "patches"} for setting in data.get("settings", ()))
    return "source" in data or any(edits)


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


def _digest(recipe: Recipe, contents: Mapping[Path, list[str]]) -> str:
    """Defaults are left out, so that a release that adds a key rebuilds nothing."""
    deciding = recipe.model_dump(
        include={
            "rock": True,
            "depends": True,
            "build": {"kind", "rockspec", "exports"},
            "gpu": {"libraries"},
            "settings": True,
        },
        exclude_defaults=True,
    )
    return digest_text(json.dumps(deciding, sort_keys=True, default=contents.get))


def _rockspec_digest(file: Path) -> str:
    """Of what an install keeps of it."""
    return hashlib.sha256(without_source_logins(file.read_bytes())).hexdigest()


def _contents(file: Path) -> list[str]:
    """A header or patch counts by what it says, not by where it lies."""
    files = with_neighbours(file) if file.suffix in _HEADER_SUFFIXES else [file]
    files = headers_in(file) if file.is_dir() else files
    return [file.name, *(digest_of(path) for path in files)]
