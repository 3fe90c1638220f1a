"""What an install was last meant to be, and the recipes that apply to it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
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
    book = read_book(install, config, wanted_so_far(install), new={}, locked={})
    return with_or_without_cuda(book, install, (), has_targets=False)


def wanted_so_far(install: Install | None) -> Wanted:
    """Rocks that were installed by hand count as wanted too."""
    if not install:
        return Wanted()
    stored, kept = migrations.wanted_of(install), read_kept(install.root)
    rocks = {name: migrations.added_rock(name, one.data) for name, one in kept.items()}
    return stored.edited(
        names=tuple(sorted({*stored.names, *install.rocks, *install.listed_rocks})),
        rocks={name: stored.rocks.get(name, added) for name, added in rocks.items()},
    )


def read_book(
    install: Install | None,
    config: Configuration,
    wanted: Wanted,
    new: Mapping[str, Derived],
    locked: Mapping[str, Path],
    *,
    more_to_come: bool = False,
) -> RecipeBook:
    """With recipes for the rocks that torch/distro installed from the checkout around it, too.

    `new` are the recipes of rocks that it does not keep yet. `locked` has the place of each recipe
    of the user's that a lock file brings. With `more_to_come`, rocks are yet to be resolved, so an
    amendment may still lack its recipe.
    """
    remembered = {
        Path(path): place
        for path in wanted.recipes
        if name_of_recipe(path) not in config.forget
        if (place := locked.get(path) or _place_of(path, install))
    }
    kept = read_kept(install.root) if install else {}
    derived = {name: one for name, one in kept.items() if name in wanted.rocks} | dict(new)
    load = partial(load_recipes, config.recipes, remembered)
    try:
        if install and (checkout := _checkout_around(install, config)):
            from rebuild.rocks.adoption import derive_from_checkout

            # Only a book tells which rocks have no recipe, and so are adopted.
            derived |= derive_from_checkout(checkout, install, load(derived, more_to_come=True))
        return with_given(load(derived, more_to_come=more_to_come), wanted.given)
    except UsageError as error:
        for path in (path for path, place in remembered.items() if str(place) in error.message):
            error.hint += f" To do without it, add --forget {name_of_recipe(path)} to a build."
        raise


def place_of_locked(recipe: LockedRecipe, copies: Path) -> Path:
    """The lock file's copy, unless that lacks secrets which the same file here has."""
    here = Path(recipe.path)
    is_here = recipe.lacks_secrets and os.path.isfile(here)
    if is_here and logins.hidden_in(read_text(here)) == recipe.text:
        return here
    return copy_of_recipe(copies, recipe.path)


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


def _place_of(path: str, install: Install | None) -> Path | None:
    """Each recipe of the user's is read where it was, so that edits count; or else its copy is."""
    places = (Path(path), copy_of_recipe(install.root, path)) if install else ()
    return next(filter(os.path.isfile, places), None)


def _checkout_around(install: Install, config: Configuration) -> Path | None:
    around = install.first_prefix(config.prefix).parent
    is_checkout = any(os.path.isdir(around / folder) for folder in conventions().checkout_folders)
    return around if is_checkout else None
