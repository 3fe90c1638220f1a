"""Finds a package that would take a file from another."""

from collections.abc import Mapping

from rebuild.errors import RebuildError
from rebuild.install.record import Package, fingerprint
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.shipped import is_shipped
from rebuild.rocks.catalogue import Catalogue
from rebuild.sandbox.private_install import OUR_TOOLS
from rebuild.sandbox.run_time import is_a_copy, opened_libraries
from rebuild.scheduler.schedule import StepResult
from rebuild.scheduler.step_runner import BuildContext
from rebuild.system.text import some


def collisions(context: BuildContext, results: Mapping[str, StepResult]) -> dict[str, RebuildError]:
    """Two that were installed side by side before may still be rebuilt, or `repair` would stop."""
    book, packages, install = context.book, context.draft.packages, Install(context.draft.root)
    new = {name for name, made in results.items() if _is_new(context, install, name, made.package)}
    given = {name for name, recipe in book.recipes.items() if recipe.given}
    names = Catalogue(book, install).recipes
    held = {names.get(n, n): {*(r.files or ()), *r.commands} for n, r in install.rocks.items()}
    held |= {name: held.get(name, set()) | {*package.files} for name, package in packages.items()}
    owned = {file for own in held.values() for file in own}
    held = {n: own for n, own in held.items() if n not in (*results, *context.plan.removed)}

    def digest(name: str, file: str) -> str | None:
        if name in results:
            return fingerprint(results[name].artifact.folder, file, results[name].artifact.built_at)
        return packages[name].files.get(file) if name in packages else None

    failures = {}
    for step in (step for step in context.plan.work if step.name in results):
        name, opened = step.name, opened_libraries(step.specification)
        own = {*results[name].artifact.names}
        tools = [f for f in own - owned if OUR_TOOLS.match(f) and (install.root / f).exists()]
        if tools and not is_shipped(name):
            message = f"{name} would replace the install's own {some(sorted(tools))}"
            hint = "Take that out of its rockspec, or do without it."
            failures[name] = RebuildError(message, hint)
        for other, theirs in held.items():
            # Any copy of a library that our table names will do. What --with gave is meant exactly.
            is_exact = name in given or other in given
            both = own & theirs if is_exact else (own & theirs) - opened.keys()
            both -= {f for f in both if is_a_copy(f) and digest(name, f) == digest(other, f)}
            if both and (name in new or other in new) and not _may_share(book, name, other):
                newcomer, holder = (name, other) if name in new else (other, name)
                failures[newcomer] = RebuildError(
                    f"{holder} and {newcomer} both install {some(sorted(both))}",
                    f"Keep one of them. To have {newcomer}, do without {holder}: "
                    f"rebuild remove {holder}",
                )
                if is_exact:
                    failures[newcomer].hint += "\nIf --with brings those, give both the same."
        held[name] = own
    return failures


def _is_new(context: BuildContext, install: Install, name: str, now: Package) -> bool:
    """An added rock is new again with another source, or with other libraries from --with."""
    recipe, before = context.book.recipes[name], context.draft.packages.get(name)
    if is_shipped(name):
        return not before and recipe.rock not in install.rocks
    if not before or before.origin.identity != now.origin.identity:
        return True
    return bool(recipe.given) and before.libraries != now.libraries


def _may_share(book: RecipeBook, *names: str) -> bool:
    """Two recipes of one rock may, and so may those that we ship."""
    rocks = {book.recipes[name].rock if name in book.recipes else name for name in names}
    return len(rocks) == 1 or all(map(is_shipped, names))
