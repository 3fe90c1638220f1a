"""The recipes that apply to an install."""

import os
from contextlib import suppress
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.errors import RebuildError, UsageError
from rebuild.install.record import Package
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.loader import SHIPPED, load_recipes
from rebuild.recipe.model import INTERPRETER
from rebuild.store.layout import Store


def recipes_for(config: Configuration) -> RecipeBook:
    """The shipped and the named ones, and the user's own that its packages were built from."""
    packages = {}
    # A damaged record is reported by whatever needs it.
    with suppress(RebuildError):
        install = Store(config.prefix).live_install()
        packages = install.record.packages if install and install.record else {}
    remembered = {
        name: file
        for name, package in packages.items()
        if os.path.isfile(file := Path(package.recipe_file)) and _was_own(name, package)
    }
    try:
        return load_recipes(config.recipes, also=remembered)
    except UsageError as error:
        if any(str(file) in error.message for file in remembered.values()):
            error.hint += " The install was built with that recipe; to do without, move it away."
        raise


def _was_own(name: str, package: Package) -> bool:
    """Release 0.1 did not note that. It shipped no interpreter, and all else that we ship."""
    if package.own_recipe is not None:
        return package.own_recipe
    return name == INTERPRETER or not (SHIPPED / f"{name}.toml").exists()
