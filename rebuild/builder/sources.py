"""Decides where each package comes from, and makes the fresh copy that it is built in."""

import hashlib
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from rebuild import files
from rebuild.builder import git
from rebuild.errors import RebuildError, UsageError
from rebuild.plan.steps import SourceChoice
from rebuild.recipe.model import INTERPRETER, Limit, Recipe
from rebuild.settings import Settings
from rebuild.store.install import Install
from rebuild.store.installed import Installed
from rebuild.store.prefix import STORE_SUFFIX
from rebuild.store.record import Origin


def choose_sources(
    settings: Settings,
    recipes: Mapping[str, Recipe],
    install: Install | None,
    installed: Mapping[str, Installed],
    heap: str,
) -> tuple[Path | None, dict[str, SourceChoice]]:
    """The checkout in use, if any, and each package's source.

    Without --source, the checkout of the last build or the one beside the prefix is used, but
    only if it is what the packages that someone installed by hand came from. Otherwise it may be
    older than they are, and every package takes its pinned commit, so that all are of one date.
    """
    by_hand = {name for name, found in installed.items() if not found.package}

    def differs(name: str, checkout: Path) -> bool:
        folder = _folder_in(checkout, recipes[name])
        return bool(install and folder and not _same_lua(install, recipes[name], folder))

    checkout = at_hand = settings.source
    if checkout:
        _check_checkout(checkout, recipes)
    elif install and not settings.upstream:
        recorded = install.record.checkout if install.record else ""
        if recorded and not _is_checkout(Path(recorded), recipes):
            recorded = _moved_along(settings.prefix.parent, recipes, installed)
        linked = {name for name in by_hand if recipes[name].depends}
        linked |= {need for recipe in recipes.values() for need in recipe.depends} & by_hand
        candidate = Path(recorded) if recorded else settings.prefix.parent
        usable = recorded or linked
        at_hand = candidate if _is_checkout(candidate, recipes) else None
        if usable and at_hand:
            checkout = None if any(differs(name, candidate) for name in linked) else candidate

    choices = {}
    for name, recipe in recipes.items():
        # The interpreter need not be of one date with the rocks.
        home = at_hand if name == INTERPRETER else checkout
        folder = _folder_in(home, recipe) if home else None
        if folder and not folder.is_dir() and recipe.source.optional:
            continue
        mismatch = bool(checkout and name in by_hand and differs(name, checkout))
        unfit = _why_unfit(folder, recipe, heap) if folder and folder.is_dir() else ""
        if folder and folder.is_dir() and not unfit and (settings.source or not mismatch):
            binding = bool(settings.source) or bool(checkout and name not in by_hand)
            choices[name] = _from_folder(recipe, folder, binding=binding, differs=mismatch)
        elif recipe.source.path:
            own = _from_folder(recipe, recipe.source.path, binding=True, differs=False)
            choices[name] = replace(own, hint=f"Correct source.path in the recipe {name}.")
        else:
            package = installed[name].package if name in installed else None
            from_folder = package is not None and package.origin.kind == "folder"
            pinned = _pinned(name, recipe, binding=settings.upstream or not from_folder)
            choices[name] = replace(pinned, unfit=unfit)
    return checkout, choices


def make_work_copy(origin: Origin, target: Path, cache: Path) -> None:
    if origin.kind == "git":
        git.export_commit(origin.location, origin.identity, target, cache / "git")
        return
    for name, path in _source_files(Path(origin.location)):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target / name)
        (target / name).chmod(0o755 if os.access(path, os.X_OK) else 0o644)
    if folder_digest(target) != origin.identity:
        raise RebuildError(f"{origin} changed while it was being read", "Run the command again.")


def folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for name, path in _source_files(folder):
        digest.update(os.fsencode(f"{name}\0{files.digest_of(path)}\0"))
    return digest.hexdigest()


def _folder_in(checkout: Path, recipe: Recipe) -> Path | None:
    return checkout / recipe.source.folder if recipe.source.folder else None


def _is_checkout(folder: Path, recipes: Mapping[str, Recipe]) -> bool:
    inside = [place for recipe in recipes.values() if (place := _folder_in(folder, recipe))]
    return any(os.path.isdir(place) for place in inside)


def _moved_along(
    beside: Path, recipes: Mapping[str, Recipe], installed: Mapping[str, Installed]
) -> str:
    """The checkout beside the prefix, if it holds the very sources that were built."""
    built = {
        folder: found.package.origin.identity
        for name, found in installed.items()
        if found.package and found.package.origin.kind == "folder"
        if (folder := _folder_in(beside, recipes[name]))
    }
    same = all(f.is_dir() and folder_digest(f) == identity for f, identity in built.items())
    return str(beside) if built and same else ""


def _check_checkout(folder: Path, recipes: Mapping[str, Recipe]) -> None:
    expected = [r.source.folder for n, r in recipes.items() if r.source.folder and n != INTERPRETER]
    if not folder.is_dir():
        raise UsageError(f"the source {folder} is not a folder", "Give --source a checkout.")
    if expected and not _is_checkout(folder, recipes):
        raise UsageError(
            f"{folder} is not laid out like torch/distro: it has no {expected[0]}",
            "Give --source the top of the checkout, or leave it out to use upstream.",
        )


def _from_folder(recipe: Recipe, folder: Path, *, binding: bool, differs: bool) -> SourceChoice:
    if not folder.is_dir() or not any(_source_files(folder)):
        return SourceChoice(
            None,
            problem=f"the source folder {folder} is {'empty' if folder.is_dir() else 'missing'}",
            hint=f"If it is a submodule, run: git -C {shlex.quote(str(folder.parent))} submodule "
            "update --init --recursive. Or use --upstream.",
        )
    origin = Origin(kind="folder", location=str(folder), identity=folder_digest(folder))
    limits = tuple(
        limit for limit in (recipe.gpu.limits if recipe.gpu else ()) if _shows(folder, limit)
    )
    return SourceChoice(origin, binding, differs, limits=limits)


def _shows(folder: Path, limit: Limit) -> bool:
    text = _text_of(folder / limit.file)
    return limit.has in text and not any(mended in text for mended in limit.lacks)


def _why_unfit(folder: Path, recipe: Recipe, heap: str) -> str:
    signs = (sign for sign in recipe.source.unfit if sign.lua_heap in (None, heap))
    return next((s.why for s in signs if s.lacks not in _text_of(folder / s.file)), "")


def _text_of(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""


def _pinned(name: str, recipe: Recipe, *, binding: bool) -> SourceChoice:
    source = recipe.source
    if not (source.git and source.commit):
        hint = f"Give --source a checkout with a folder {source.folder}."
        return SourceChoice(None, problem=f"{name} has no source", hint=hint)
    return SourceChoice(Origin(kind="git", location=source.git, identity=source.commit), binding)


def _same_lua(install: Install, recipe: Recipe, folder: Path) -> bool:
    """Whether every installed Lua file of a rock is in `folder`, wherever its build puts it."""
    rock = install.rocks.get(recipe.rock)
    modules = [
        install.root / file
        for file in (rock.files or () if rock else ())
        if file.endswith(".lua") and Path(file).name not in recipe.source.generated
    ]
    if not folder.is_dir():
        return not modules
    offered = {path.read_bytes() for name, path in _source_files(folder) if name.endswith(".lua")}
    return all(module.read_bytes() in offered for module in modules if module.is_file())


def _source_files(
    folder: Path, within: str = "", seen: tuple[Path, ...] = ()
) -> Iterator[tuple[str, Path]]:
    """Everything but history and what builds leave. Links are followed, so no edit can reach
    through one into the user's own files."""
    seen = (*seen, folder.resolve())
    for path in sorted(folder.iterdir()):
        name = within + path.name
        if path.name == ".git" or path.name.endswith((".o", STORE_SUFFIX)):
            continue
        if path.is_file():
            yield name, path
        elif path.is_dir() and name != "build" and not (path / "CMakeCache.txt").exists():
            real = path.resolve()
            if real not in seen and not real.parent.name.endswith(STORE_SUFFIX):
                yield from _source_files(path, name + "/", seen)
