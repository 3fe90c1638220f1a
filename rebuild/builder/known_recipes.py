"""The recipes that apply to an install."""

import os
from contextlib import suppress
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.loader import load_recipes
from rebuild.settings import Settings
from rebuild.store.layout import Store


def recipes_for(settings: Settings) -> RecipeBook:
    """The shipped and the named ones, and the user's own that its packages were built from."""
    book = load_recipes(settings.recipes)
    # A damaged record is reported by whatever needs it; a recipe that has broken is done without.
    with suppress(RebuildError):
        install = Store(settings.prefix).live_install()
        packages = install.record.packages if install and install.record else {}
        remembered = {
            name: Path(package.recipe_file)
            for name, package in packages.items()
            if name not in book.files and os.path.isfile(package.recipe_file)
        }
        if remembered:
            return load_recipes(settings.recipes, also=remembered)
    return book
