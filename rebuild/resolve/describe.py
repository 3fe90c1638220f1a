"""Writes down what an install is made of, and says where a new lock departs from a lock file."""

import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from rebuild.install.lock_file import (
    OURS,
    LockedLibrary,
    LockedRecipe,
    LockedRock,
    LockFile,
    encoded,
)
from rebuild.install.record import AddedRock, Origin, Package, Wanted
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.reasons import find_reasons
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.given import package_of
from rebuild.recipe.loader import files_named_by
from rebuild.recipe.model import Library
from rebuild.resolve.locked_rocks import digest_of_files
from rebuild.rocks.kept import read_kept
from rebuild.sources import packing
from rebuild.system import logins
from rebuild.system.text import listed, read_text, some
from rebuild.toolchain import registry


def lock_file_of(
    root: Path,
    packages: Mapping[str, Package],
    book: RecipeBook,
    wanted: Wanted,
    former: LockFile | None = None,
    fresh: Collection[str] = (),
) -> LockFile:
    """For an install with these packages. What is not `fresh` stays as the `former` lock has it."""
    packages = {name: packages[name] for name in sorted(packages) if name in book.recipes}
    former = former or LockFile()
    stays = former.sources.keys() - {*fresh}
    libraries, recipes = {}, []
    for name, package in packages.items():
        for library in book.recipes[name].libraries:
            before = former.libraries.get(library.name) if name in stays else None
            if locked := before or _library(library, package.libraries.get(library.name)):
                libraries[library.name] = locked
        if name in stays:
            recipes += [r for r in former.recipes if r.name == name and r.path in wanted.recipes]
        else:
            paths = (p for p in book.users_files[name] if name in fresh or str(p) in wanted.recipes)
            recipes += [_recipe(book, name, path) for path in paths]
    on_gpu = [package for package in packages.values() if package.targets]
    return LockFile.model_validate(
        {
            "lua_heap": wanted.lua_heap,
            "targets": on_gpu[0].targets if on_gpu else (),
            "toolkit": on_gpu[0].toolkit if on_gpu else "",
            "checkout": wanted.checkout,
            "sources": {
                name: _source(book, name, package.origin) for name, package in packages.items()
            },
            "given": {name: wanted.given[name] for name in packages if name in wanted.given},
            "libraries": dict(sorted(libraries.items())),
            "rocks": {
                name: (name in stays and former.rocks.get(name))
                or _rock(derived, wanted.rocks.get(name) or AddedRock(asked=name))
                for name, derived in read_kept(root).items()
                if name in packages
            },
            "recipes": recipes,
        }
    )


def departures(inputs: PlanInputs, file: LockFile, live: LockFile | None) -> Iterator[str]:
    """Where the install will not be as the file has it."""
    lock, installed, built = inputs.lock, inputs.facts.installed, find_reasons(inputs)
    targets = tuple(map(str, lock.conditions.targets))
    if file.targets and (targets, str(lock.conditions.cuda)) != (file.targets, file.toolkit):
        yield (
            f"The lock file was built for {listed(file.targets)} with CUDA {file.toolkit}, and "
            f"this install is for {listed(targets)} with CUDA {lock.conditions.cuda}."
        )
    if lock.conditions.lua_heap != file.lua_heap:
        yield f"The lock file has the {file.lua_heap} heap, and this install gets the other."
    for name in (name for name in file.sources if name in lock.sources):
        for library in inputs.book.recipes[name].libraries:
            have = live.libraries.get(library.name) if live and name not in built else None
            found = lock.toolchain.libraries.get(library)
            have = have or _library(library, str(found.file) if found else None)
            is_coming = any(d.name == library.name for d in lock.toolchain.downloads)
            if (want := file.libraries.get(library.name)) and want != have and not is_coming:
                hint = "" if inputs.config.fetch_toolchain else " Add --fetch-toolchain to get it."
                yield f"{name} does not get the lock file's {listed(want.packages)}.{hint}"
        origin = lock.sources[name].origin
        if (
            file.sources[name].location == OURS
            and origin
            and origin.identity != file.sources[name].identity
        ):
            yield f"{name} comes with rebuild, and the lock file has another version of it."
        locked = {recipe.path for recipe in file.recipes}
        for path, place in inputs.book.users_files[name].items():
            if path == place or str(path) not in locked:
                yield f"{name} follows {path}, and not only the lock file."
        if name not in built and (edited := installed[name].edited):
            yield f"Your edits to {some(edited)} stay, and the lock file has none."
    if file.by_hand:
        yield f"The lock file cannot bring what was installed by hand: {some(file.by_hand, 12)}."
    if others := [name for name in installed if name not in file.sources]:
        yield f"The install keeps what the lock file does not name: {some(others, 12)}."


def _source(book: RecipeBook, name: str, origin: Origin) -> Origin:
    """Code that comes with rebuild has no place on this machine, and is always today's."""
    is_ours = book.recipes[name].source.path and name not in book.forked
    return origin.model_copy(update={"location": OURS}) if is_ours else origin


def _library(library: Library, file: str | None) -> LockedLibrary | None:
    """None for one of the machine's own."""
    toolchain = registry.fetched_root(Path(file)) if file else None
    names = {package_of(spec) for spec in library.conda} or {library.name}
    held = registry.packages_in(toolchain) if toolchain else ()
    packages = tuple(package for package in held if package.partition("=")[0] in names)
    return LockedLibrary(asked=library.conda, packages=packages) if packages else None


def _recipe(book: RecipeBook, name: str, path: Path) -> LockedRecipe:
    place = book.users_files[name][path]
    beside = (
        file for file in sorted(files_named_by(book, name)) if file.is_relative_to(place.parent)
    )
    return LockedRecipe(
        path=str(path),
        text=logins.hidden_in(read_text(place)),
        files={
            str(file.relative_to(place.parent)): encoded(
                logins.without_source_logins(file.read_bytes())
            )
            for file in beside
        },
    )


def _rock(derived: Derived, added: AddedRock) -> LockedRock:
    folder, data = derived.file.parent, derived.data
    with tempfile.TemporaryDirectory() as scratch:
        packing.unpack(folder / data["source"]["kept"], Path(scratch))
        digest = digest_of_files(Path(scratch))
    return LockedRock(
        added=added,
        files=digest,
        rockspec=encoded((folder / data["build"]["rockspec"]).read_bytes()),
        recipe={key: value for key, value in data.items() if key != "source"},
    )
