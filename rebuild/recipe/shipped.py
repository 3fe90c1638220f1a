"""Where the shipped recipes are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds the recipes inside the package; a checkout holds them beside it.
SHIPPED = next(
    folder
    for folder in (_PACKAGE / "shipped-recipes", _PACKAGE.parent / "recipes")
    if folder.is_dir()
)


def is_shipped(name: str) -> bool:
    return os.path.exists(SHIPPED / f"{name}.toml")
