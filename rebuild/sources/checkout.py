"""Finds the checkout that an install may be built from, and reads its folders."""

import os
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rebuild.errors import UsageError
from rebuild.install.package_status import InstalledPackage
from rebuild.install.tree import Install
from rebuild.recipe.model import INTERPRETER, Limit, Recipe, Unfit
from rebuild.sources.work_copy import folder_digest, source_files
from rebuild.system.text import text_or_nothing


@dataclass(frozen=True)
class Folder:
    """One package's source on this machine.

    `same_lua`: it has every Lua file of the package that someone installed by hand.
    `limits` and `unfit` are those of the recipe's signs that it shows.
    """

    path: Path
    state: Literal["filled", "empty", "missing"] = "filled"
    digest: str = ""
    same_lua: bool = True
    limits: tuple[Limit, ...] = ()
    unfit: tuple[Unfit, ...] = ()


@dataclass(frozen=True)
class Checkout:
    """`found` is how: the user named it, the install was built from it, or it lies around that."""

    path: Path
    found: Literal["named", "recorded", "around"]
    folders: Mapping[str, Folder]


def find_checkout(
    named: Path | None,
    recorded: str,
    prefix: Path,
    recipes: Mapping[str, Recipe],
    install: Install | None,
    installed: Mapping[str, InstalledPackage],
) -> Checkout | None:
    def read(path: Path) -> dict[str, Folder]:
        by_hand = {name for name, found in installed.items() if not found.package}
        return {
            name: read_folder(path / folder, recipe, install if name in by_hand else None)
            for name, recipe in recipes.items()
            if (folder := recipe.source.folder)
        }

    if named:
        _require_checkout(named, recipes)
        return Checkout(named, "named", read(named))
    if recorded and _is_checkout(Path(recorded), recipes):
        return Checkout(Path(recorded), "recorded", read(Path(recorded)))
    if not install or not _is_checkout(prefix.parent, recipes):
        return None
    folders = read(prefix.parent)
    moved_along = recorded and _holds_what_was_built(folders, installed)
    return Checkout(prefix.parent, "recorded" if moved_along else "around", folders)


def read_folder(path: Path, recipe: Recipe, compared_with: Install | None = None) -> Folder:
    same_lua = not compared_with or has_the_installed_lua(
        path, compared_with, recipe.rock, recipe.source.generated
    )
    if not path.is_dir() or not any(source_files(path)):
        return Folder(path, "empty" if path.is_dir() else "missing", same_lua=same_lua)
    return Folder(
        path,
        digest=folder_digest(path),
        same_lua=same_lua,
        limits=tuple(
            sign for sign in (recipe.gpu.limits if recipe.gpu else ()) if _has_limit(path, sign)
        ),
        unfit=tuple(
            s for s in recipe.source.unfit if s.lacks not in text_or_nothing(path / s.file)
        ),
    )


def _is_checkout(path: Path, recipes: Mapping[str, Recipe]) -> bool:
    return any(os.path.isdir(path / r.source.folder) for r in recipes.values() if r.source.folder)


def _require_checkout(path: Path, recipes: Mapping[str, Recipe]) -> None:
    expected = [r.source.folder for n, r in recipes.items() if r.source.folder and n != INTERPRETER]
    hint = (
        "Name the top of a checkout, or none to use upstream. "
        "The source is set by --source, REBUILD_SOURCE or rebuild.toml."
    )
    if not path.is_dir():
        raise UsageError(f"the source {path} is not a folder", hint)
    if expected and not _is_checkout(path, recipes):
        raise UsageError(f"{path} is not laid out like torch/distro: it has no {expected[0]}", hint)


def _holds_what_was_built(
    folders: Mapping[str, Folder], installed: Mapping[str, InstalledPackage]
) -> bool:
    same = [
        folders[name].digest == found.package.origin.identity
        for name, found in installed.items()
        if name in folders and found.package and found.package.origin.kind == "folder"
    ]
    return bool(same) and all(same)


def _has_limit(path: Path, limit: Limit) -> bool:
    text = text_or_nothing(path / limit.file)
    return limit.has in text and not any(mended in text for mended in limit.lacks)


def has_the_installed_lua(
    path: Path, install: Install, name: str, generated: Container[str] = ()
) -> bool:
    """Wherever in the folder they are: a build may put them anywhere."""
    rock = install.rocks.get(name)
    modules = [
        install.root / file
        for file in (rock.files or () if rock else ())
        if file.endswith(".lua") and Path(file).name not in generated
    ]
    if not modules or not path.is_dir():
        return not modules
    offered = {file.read_bytes() for name, file in source_files(path) if name.endswith(".lua")}
    return all(module.read_bytes() in offered for module in modules if module.is_file())
