"""The recipes that apply to an install."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.errors import RebuildError, UsageError
from rebuild.install.record import Package
from rebuild.install.tree import Install
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.conventions import conventions
from rebuild.recipe.loader import load_recipes
from rebuild.recipe.model import INTERPRETER
from rebuild.recipe.shipped import SHIPPED
from rebuild.rocks.kept import read_kept
from rebuild.store.layout import Store


def recipes_for(
    config: Configuration, names: Sequence[str] = (), *, has_gpus: bool = False
) -> RecipeBook:
    """For the live install, once `names` are built in it."""
    install = None
    # What is wrong with a store is reported by whatever needs it.
    with suppress(RebuildError):
        install = Store(config.prefix).live_install()
    book = recipes_of(install, config)
    return with_or_without_cuda(book, install, names, has_targets=has_gpus or bool(config.targets))


def recipes_of(
    install: Install | None,
    config: Configuration,
    new: Mapping[str, Derived] | None = None,
    dropped: Collection[str] = (),
) -> RecipeBook:
    """The shipped and the named ones, the user's own that it was built from, and the derived.

    `new` are derived ones that it does not keep yet, and `dropped` ones that it shall not.
    """
    packages = {}
    with suppress(RebuildError):
        packages = install.record.packages if install and install.record else {}
    remembered = {
        name: file
        for name, package in packages.items()
        if os.path.isfile(file := Path(package.recipe_file)) and _was_own(name, package)
    }
    kept = read_kept(install.root) if install else {}
    derived = {name: one for name, one in kept.items() if name not in dropped} | dict(new or {})
    try:
        book = load_recipes(config.recipes, remembered, derived)
    except UsageError as error:
        if any(str(file) in error.message for file in remembered.values()):
            error.hint += " The install was built with that recipe; to do without, move it away."
        raise
    around = (install.first_prefix(config.prefix) if install else config.prefix).parent
    if install and (adopted := _from_the_checkout(around, install, book)):
        return load_recipes(config.recipes, remembered, derived | adopted)
    return book


def with_or_without_cuda(
    book: RecipeBook, install: Install | None, names: Sequence[str], *, has_targets: bool
) -> RecipeBook:
    """A rock that can do without CUDA has it if the install has, or can have, GPU packages."""
    base, plain = conventions().gpu_base, book.without_optional_cuda()
    optional = [name for name in book.recipes if plain.recipes[name] is not book.recipes[name]]
    if not optional or (install and base in (*install.rocks, *install.listed_rocks)):
        return book
    wanted = plain.in_order(names)
    return book if base in wanted or (has_targets and {*optional} & {*wanted}) else plain


def _from_the_checkout(checkout: Path, install: Install, book: RecipeBook) -> dict[str, Derived]:
    if not any(os.path.isdir(checkout / folder) for folder in conventions().checkout_folders):
        return {}
    from rebuild.rocks.adoption import derive_from_checkout

    return derive_from_checkout(checkout, install, book)


def _was_own(name: str, package: Package) -> bool:
    """Release 0.1 did not note that. It shipped no interpreter, and all else that we ship."""
    if package.own_recipe is not None:
        return package.own_recipe
    return name == INTERPRETER or not (SHIPPED / f"{name}.toml").exists()
