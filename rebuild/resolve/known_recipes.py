"""The recipes that apply to an install."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rebuild import migrations
from rebuild.configuration import Configuration
from rebuild.errors import RebuildError, UsageError
from rebuild.install.lock_file import LockedRecipe, copy_of_recipe
from rebuild.install.record import Wanted
from rebuild.install.tree import Install
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.conventions import conventions
from rebuild.recipe.given import with_given
from rebuild.recipe.loader import load_recipes
from rebuild.recipe.model import name_of_recipe
from rebuild.rocks.kept import read_kept
from rebuild.store.layout import Store
from rebuild.system import logins
from rebuild.system.text import read_text


def recipes_for(config: Configuration) -> RecipeBook:
    """For the live install as it is."""
    install = None
    # What is wrong with a store is reported by whatever needs it.
    with suppress(RebuildError):
        install = Store(config.prefix).live_install()
    return recipes_of(install, config)


def recipes_of(install: Install | None, config: Configuration) -> RecipeBook:
    wanted = Wanted()
    with suppress(RebuildError):
        wanted = migrations.wanted_of(install) if install else wanted
    kept = read_kept(install.root) if install else {}
    remembered = remembered_files(install, wanted.recipes, config.forget)
    book = with_given(load_book(install, config, remembered, kept), wanted.given)
    return with_or_without_cuda(book, install, (), has_targets=False)


def remembered_files(
    install: Install | None, paths: Sequence[str], without: Collection[str]
) -> dict[Path, Path]:
    """Each recipe of the user's is read where it was, so that edits count; or else its copy is."""
    places = {
        Path(path): Path(path) if os.path.isfile(path) else copy_of_recipe(install.root, path)
        for path in paths
        if install and name_of_recipe(path) not in without
    }
    return {path: place for path, place in places.items() if os.path.isfile(place)}


def place_of_locked(recipe: LockedRecipe, copies: Path) -> Path:
    """The lock file's copy, unless that lacks secrets which the same file here has."""
    here = Path(recipe.path)
    is_here = recipe.lacks_secrets and os.path.isfile(here)
    if is_here and logins.hidden_in(read_text(here)) == recipe.text:
        return here
    return copy_of_recipe(copies, recipe.path)


def load_book(
    install: Install | None,
    config: Configuration,
    remembered: Mapping[Path, Path],
    derived: Mapping[str, Derived],
    *,
    more_to_come: bool = False,
) -> RecipeBook:
    """With recipes for the rocks that torch/distro installed from the checkout around it, too."""
    try:
        book = load_recipes(config.recipes, remembered, derived, more_to_come=more_to_come)
    except UsageError as error:
        for path in (path for path, place in remembered.items() if str(place) in error.message):
            error.hint += f" To do without it, add --forget {name_of_recipe(path)} to a build."
        raise
    around = (install.first_prefix(config.prefix) if install else config.prefix).parent
    if install and (adopted := _from_the_checkout(around, install, book)):
        derived = {**derived, **adopted}
        return load_recipes(config.recipes, remembered, derived, more_to_come=more_to_come)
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
