"""Where each package would come from if it were built."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.install.record import Origin, Package
from rebuild.plan.inputs import Facts
from rebuild.plan.specify import Conditions
from rebuild.recipe.model import INTERPRETER, Limit, Recipe, Source
from rebuild.sources.checkout import Checkout, Folder


@dataclass(frozen=True)
class SourceChoice:
    """`must_match`: an install from anywhere else is out of date.
    `differs`: its Lua files are not those of the package that someone installed by hand.
    `problem`: why it cannot be built from, with `hint`.
    `limits`: those of the recipe's that this version falls under.
    `unfit`: why the checkout's folder was passed over. `warning`: what to say if it is built.
    """

    origin: Origin | None
    must_match: bool = True
    differs: bool = False
    problem: str = ""
    hint: str = ""
    limits: tuple[Limit, ...] = ()
    unfit: str = ""
    warning: str = ""


def choose_sources(
    recipes: Mapping[str, Recipe], facts: Facts, heap: str, *, upstream: bool
) -> tuple[Path | None, dict[str, SourceChoice]]:
    """The checkout in use, if any, and each package's source. Optional ones may have none."""
    at_hand = None if upstream else facts.checkout
    checkout = at_hand if at_hand and _fits_the_install(at_hand, recipes, facts) else None
    named = bool(checkout and checkout.found == "named")
    choices = {}
    for name, recipe in recipes.items():
        found = facts.installed.get(name)
        by_hand, package = bool(found and not found.package), found.package if found else None
        if recipe.source.kept:
            choices[name] = SourceChoice(_origin_of_the_copy(recipe.source))
            continue
        # The interpreter need not be of one date with the rocks.
        home = at_hand if name == INTERPRETER else checkout
        folder = home.folders.get(name) if home else None
        if folder and folder.state == "missing":
            if recipe.source.optional:
                continue
            folder = None
        unfit = next(
            (s.why for s in (folder.unfit if folder else ()) if s.lua_heap in (None, heap)), ""
        )
        if folder and not unfit and (named or folder.same_lua):
            must_match = named or bool(checkout and not by_hand)
            choices[name] = replace(_from_folder(folder), must_match=must_match)
        elif recipe.source.path:
            hint = f"Correct source.path in the recipe {name}."
            choices[name] = replace(_from_folder(facts.folders[name]), hint=hint)
        elif not (upstream or named or unfit) and (former := _former_checkout(package, facts)):
            choices[name] = _lost(name, former, is_there=bool(at_hand))
        else:
            must_match = upstream or not (package and package.origin.kind == "folder")
            pinned = _pinned(name, recipe.source, Conditions(lua_heap=heap))
            choices[name] = replace(pinned, must_match=must_match, unfit=unfit)
    return checkout.path if checkout else None, choices


def _fits_the_install(checkout: Checkout, recipes: Mapping[str, Recipe], facts: Facts) -> bool:
    """One that was not named must be what the packages installed by hand came from. Otherwise it
    may be older than they are, and every package takes its pinned commit, to be of one date."""
    if checkout.found == "named":
        return True
    by_hand = {name for name, found in facts.installed.items() if not found.package}
    by_hand -= {name for name in by_hand if recipes[name].source.kept}
    linked = {name for name in by_hand if recipes[name].depends}
    linked |= {need for recipe in recipes.values() for need in recipe.depends} & by_hand
    same = all(checkout.folders[name].same_lua for name in linked & checkout.folders.keys())
    return same and (checkout.found == "recorded" or bool(linked))


def _from_folder(folder: Folder) -> SourceChoice:
    if folder.state != "filled":
        return SourceChoice(
            None,
            problem=f"the source folder {folder.path} is {folder.state}",
            hint=f"If it is a submodule, run: git -C {shlex.quote(str(folder.path.parent))} "
            "submodule update --init --recursive. Or use --upstream.",
        )
    origin = Origin(kind="folder", location=str(folder.path), identity=folder.digest)
    return SourceChoice(origin, differs=not folder.same_lua, limits=folder.limits)


def _origin_of_the_copy(source: Source) -> Origin:
    if source.git and source.commit and not source.sha256:
        return Origin(kind="git", location=source.git, identity=source.commit)
    is_archive = re.search(r"://|\.(rock|zip|tar|t?gz|t?bz2|t?xz)$", source.taken_from)
    return Origin(
        kind="archive" if is_archive else "folder",
        location=source.taken_from or str(source.kept),
        identity=source.sha256,
    )


def _former_checkout(package: Package | None, facts: Facts) -> str:
    """The checkout that it was built from, unless the user has since asked for the pins."""
    checkout = facts.install.built_from if facts.install else ""
    return checkout if package and package.origin.kind == "folder" else ""


def _lost(name: str, checkout: str, *, is_there: bool) -> SourceChoice:
    """The pinned commit would take the user's edits away."""
    why = "no longer fits the install" if is_there else "is gone"
    return SourceChoice(
        None,
        must_match=False,
        problem=f"{name} was built from the checkout {checkout}, which {why}",
        hint="Name the checkout with --source, or add --upstream to build the pinned commits.",
    )


def _pinned(name: str, source: Source, conditions: Conditions) -> SourceChoice:
    if not (source.git and source.commit):
        hint = f"Give --source a checkout with a folder {source.folder}."
        return SourceChoice(None, problem=f"{name} has no source", hint=hint)
    if (other := source.fallback) and not conditions.meet(other.unless):
        origin = Origin(kind="git", location=other.git, identity=other.commit)
        return SourceChoice(origin, warning=other.warning)
    inner = source.subfolder or ""
    return SourceChoice(
        Origin(kind="git", location=source.git, identity=source.commit, subfolder=inner)
    )
