"""Where each package would come from if it were built."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rebuild.errors import UsageError
from rebuild.install.lock_file import LockFile, not_as_locked
from rebuild.install.record import Origin
from rebuild.plan.conditions import Conditions
from rebuild.plan.inputs import Facts, Request
from rebuild.plan.lock import SourceChoice
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER, Recipe, Source
from rebuild.sources.checkout import Checkout, Folder
from rebuild.sources.work_copy import origin_of_copy


def choose_sources(
    request: Request, book: RecipeBook, facts: Facts, *, upstream: bool
) -> tuple[Path | None, dict[str, SourceChoice]]:
    """The checkout in use, if any, and each package's source. Optional ones may have none.

    `upstream` passes over any checkout, and over what the install has pinned.
    """
    recipes = {n: book.recipes[n] for n in book.in_order([*request.names, *facts.installed])}
    wanted, at_hand = request.wanted, None if upstream else facts.checkout
    named = bool(at_hand and at_hand.found == "named")
    checkout = at_hand if at_hand and (named or _fits(at_hand, recipes, facts)) else None
    pins = {} if upstream or named else _pins_to_keep(facts.install.stored_lock, book)
    from_folders = {n for n, package in facts.built.items() if package.origin.kind == "folder"}

    def choose(name: str, source: Source) -> SourceChoice:
        if source.kept:
            return SourceChoice(origin_of_copy(source))
        if name in facts.locked:
            return _as_locked(name, facts.locked[name], facts.folders.get(name))
        # The interpreter need not be of one date with the rocks.
        folder = _folder_in(at_hand if name == INTERPRETER else checkout, name)
        signs = folder.unfit if folder else ()
        unfit = next((s.why for s in signs if s.lua_heap in (None, wanted.lua_heap)), "")
        if folder and not unfit and (named or folder.same_lua):
            return replace(_from_folder(folder), must_match=bool(checkout))
        if source.path:
            return _from_folder(facts.folders[name], f"Correct source.path in the recipe {name}.")
        if name in from_folders and wanted.checkout and not (upstream or named or unfit):
            return _lost(name, wanted.checkout, is_there=bool(at_hand))
        if name in pins:
            return SourceChoice(pins[name])
        pinned = _pinned(name, source, Conditions(lua_heap=wanted.lua_heap))
        if unfit:
            text = f"The checkout's {name} is {unfit}; it comes from {pinned.origin}."
            pinned = replace(pinned, warning=f"{text} {pinned.warning}".strip())
        return replace(pinned, must_match=upstream or name not in from_folders)

    choices = {name: choose(name, recipe.source) for name, recipe in recipes.items()}
    # A lock file or a checkout shows what its own packages can do without, and no more.
    own = facts.locked.keys() or _taken_from(checkout, choices)
    needed = {*own, *book.members(request.names), *facts.installed}
    needed |= {need for name in recipes.keys() - own for need in recipes[name].needs}
    needed |= {name for name, recipe in recipes.items() if not recipe.source.optional}
    sources = {name: choice for name, choice in choices.items() if name in needed}
    return checkout.path if checkout else None, sources


def _folder_in(checkout: Checkout | None, name: str) -> Folder | None:
    folder = checkout.folders.get(name) if checkout else None
    return folder if folder and folder.state != "missing" else None


def _pins_to_keep(stored: LockFile, book: RecipeBook) -> dict[str, Origin]:
    """A commit stays unless a recipe of the user's has, or had, a say in the source.

    The interpreter's follows from its heap, and is what `repair` changes.
    """
    forks = {*book.forked, *stored.rocks, *(r.name for r in stored.recipes if r.names_a_source)}
    pins = {name: origin for name, origin in stored.sources.items() if origin.kind == "git"}
    return {name: origin for name, origin in pins.items() if name not in (*forks, INTERPRETER)}


def _taken_from(checkout: Checkout | None, choices: Mapping[str, SourceChoice]) -> set[str]:
    """The packages that the checkout has, unless a commit takes their place."""
    commits = {n for n, choice in choices.items() if choice.origin and choice.origin.kind == "git"}
    return {name for name in choices.keys() - commits if _folder_in(checkout, name)}


def _fits(checkout: Checkout, recipes: Mapping[str, Recipe], facts: Facts) -> bool:
    """One that was not named must be what the packages installed by hand came from. Otherwise it
    may be older than they are, and every package takes its pinned commit, to be of one date."""
    by_hand = {name for name in facts.by_hand if not recipes[name].source.kept}
    linked = {name for name in by_hand if recipes[name].depends}
    linked |= {need for recipe in recipes.values() for need in recipe.depends} & by_hand
    same = all(checkout.folders[name].same_lua for name in linked & checkout.folders.keys())
    return same and (checkout.found == "recorded" or bool(linked))


def _from_folder(folder: Folder, hint: str = "") -> SourceChoice:
    if folder.state != "filled":
        problem = UsageError(
            f"the source folder {folder.path} is {folder.state}",
            hint
            or f"If it is a submodule, run: git -C {shlex.quote(str(folder.path.parent))} "
            "submodule update --init --recursive. Or use --upstream.",
        )
        return SourceChoice(None, problem=problem)
    origin = Origin(kind="folder", location=str(folder.path), identity=folder.digest)
    return SourceChoice(origin, differs=not folder.same_lua, limits=folder.limits)


def _as_locked(name: str, origin: Origin, folder: Folder | None) -> SourceChoice:
    if not folder:
        return SourceChoice(origin)
    if folder.digest != origin.identity:
        problem = not_as_locked(name, folder.path, is_there=folder.state != "missing")
        return SourceChoice(origin, problem=problem)
    here = origin.model_copy(update={"location": str(folder.path)})
    return SourceChoice(here, limits=folder.limits)


def _lost(name: str, checkout: str, *, is_there: bool) -> SourceChoice:
    """The pinned commit would take the user's edits away."""
    why = "no longer fits the install" if is_there else "is gone"
    problem = UsageError(
        f"{name} was built from the checkout {checkout}, which {why}",
        "Name the checkout with --source, or add --upstream to build the pinned commits.",
    )
    return SourceChoice(None, problem=problem)


def _pinned(name: str, source: Source, conditions: Conditions) -> SourceChoice:
    if not (source.git and source.commit):
        hint = f"Give --source a checkout with a folder {source.folder}."
        return SourceChoice(None, problem=UsageError(f"{name} has no source", hint))
    if (other := source.fallback) and not conditions.meet(other.unless):
        origin = Origin(kind="git", location=other.git, identity=other.commit)
        return SourceChoice(origin, warning=other.warning)
    inner = source.subfolder or ""
    return SourceChoice(
        Origin(kind="git", location=source.git, identity=source.commit, subfolder=inner)
    )
