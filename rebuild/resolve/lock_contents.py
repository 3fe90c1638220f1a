"""Writes down what an install is made of, as a lock file."""

import os
import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import cast

from rebuild.install.lock_file import (
    OURS,
    Contents,
    LockedLibrary,
    LockedRecipe,
    LockedRock,
    LockFile,
    encoded,
)
from rebuild.install.record import AddedRock, Origin, Package, Wanted
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.given import package_of
from rebuild.recipe.loader import files_named_by
from rebuild.recipe.model import Heap, Library
from rebuild.resolve.locked_rocks import digest_of_files
from rebuild.rocks.kept import read_kept
from rebuild.sources import packing
from rebuild.system import logins
from rebuild.system.text import read_text
from rebuild.toolchain import registry

_SOURCE_URL = re.compile(r"\b(git|url)\s*=\s*\S+")


def lock_file_of(
    root: Path,
    packages: Mapping[str, Package],
    book: RecipeBook,
    wanted: Wanted,
    former: LockFile,
    fresh: Collection[str] = (),
) -> LockFile:
    """For an install with these packages. What is not `fresh` stays as the `former` lock has it."""
    packages = {name: packages[name] for name in sorted(packages) if name in book.recipes}
    stays = (former.sources.keys() & packages.keys()) - {*fresh}
    libraries, recipes = {}, []
    for name, package in packages.items():
        for library in book.recipes[name].libraries:
            before = former.libraries.get(library.name) if name in stays else None
            if locked := before or locked_library(library, package.libraries.get(library.name)):
                libraries[library.name] = locked
        if name in stays:
            recipes += [r for r in former.recipes if r.name == name and r.path in wanted.recipes]
        else:
            paths = (p for p in book.users_files[name] if name in fresh or str(p) in wanted.recipes)
            recipes += [_recipe(book, name, path) for path in paths]
    rocks = {}
    for name, derived in read_kept(root).items():
        if name in stays and name in former.rocks:
            rocks[name] = former.rocks[name]
        elif name in packages:
            rocks[name] = _rock(derived, wanted.rocks.get(name) or AddedRock(asked=name))
    on_gpu = [package for package in packages.values() if package.targets]
    return LockFile(
        lua_heap=cast(Heap, wanted.lua_heap),
        targets=on_gpu[0].targets if on_gpu else (),
        toolkit=on_gpu[0].toolkit if on_gpu else "",
        checkout=wanted.checkout,
        sources={name: _source(book, name, package.origin) for name, package in packages.items()},
        given={name: wanted.given[name] for name in packages if name in wanted.given},
        libraries=dict(sorted(libraries.items())),
        rocks=rocks,
        recipes=tuple(recipes),
    )


def _source(book: RecipeBook, name: str, origin: Origin) -> Origin:
    """Code that comes with rebuild has no place on this machine, and is always today's."""
    is_ours = book.recipes[name].source.path and name not in book.forked
    return origin.model_copy(update={"location": OURS}) if is_ours else origin


def locked_library(library: Library, file: str | None) -> LockedLibrary | None:
    """None for one of the machine's own."""
    toolchain = registry.fetched_root(Path(file)) if file else None
    names = {package_of(spec) for spec in library.conda} or {library.name}
    held = registry.packages_in(toolchain) if toolchain else ()
    packages = tuple(package for package in held if package.partition("=")[0] in names)
    return LockedLibrary(asked=library.conda, packages=packages) if packages else None


def _recipe(book: RecipeBook, name: str, path: Path) -> LockedRecipe:
    place = book.users_files[name][path]
    named = (file for file in sorted(files_named_by(book, name)) if place.parent in file.parents)
    beside = {str(file.relative_to(place.parent)): file.read_bytes() for file in named}
    text = read_text(place)
    return LockedRecipe(
        path=str(path),
        text=logins.hidden_in(text),
        files={file: _public(contents) for file, contents in beside.items()},
        lacks_secrets=any(map(_needs_secrets, [text.encode(), *beside.values()])),
    )


def _rock(derived: Derived, added: AddedRock) -> LockedRock:
    folder, data = derived.file.parent, derived.data
    rockspec = (folder / data["build"]["rockspec"]).read_bytes()
    with tempfile.TemporaryDirectory() as scratch:
        packing.unpack(folder / data["source"]["kept"], Path(scratch))
        digest = digest_of_files(Path(scratch))
    return LockedRock(
        added=added,
        files=digest,
        rockspec=_public(rockspec),
        recipe={key: value for key, value in data.items() if key != "source"},
        lacks_secrets=_needs_secrets(rockspec),
    )


def _public(contents: bytes) -> Contents:
    return encoded(os.fsencode(logins.hidden_in(os.fsdecode(contents))))


def _needs_secrets(contents: bytes) -> bool:
    """A source's own login is not needed: git finds one by itself."""
    text = _SOURCE_URL.sub("", os.fsdecode(contents))
    return logins.hidden_in(text) != text
