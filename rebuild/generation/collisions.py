"""Finds a package that would take a file from another."""

from collections.abc import Mapping

from rebuild.errors import RebuildError
from rebuild.install.record import fingerprint
from rebuild.install.tree import Install
from rebuild.recipe.shipped import SHIPPED
from rebuild.rocks.catalogue import Catalogue
from rebuild.sandbox import run_time
from rebuild.scheduler.schedule import StepResult
from rebuild.scheduler.step_runner import BuildContext
from rebuild.system.text import some


def collisions(context: BuildContext, results: Mapping[str, StepResult]) -> dict[str, RebuildError]:
    """Two that were installed side by side before may still be rebuilt, or `repair` would stop."""
    packages, recipes = context.draft.packages, context.inputs.book.recipes
    install = Install(context.draft.root)
    rocks, names = install.rocks, Catalogue(context.inputs.book, install).recipes

    def is_shipped(name: str) -> bool:
        return (SHIPPED / f"{name}.toml").exists()

    def is_new(name: str) -> bool:
        if name not in results:
            return False
        if is_shipped(name):
            return name not in packages and recipes[name].rock not in rocks
        before = packages.get(name)
        now = results[name].package
        if not before or before.origin.identity != now.origin.identity:
            return True
        return bool(recipes[name].given) and before.libraries != now.libraries

    def digest(name: str, file: str) -> str | None:
        if name in results:
            return fingerprint(results[name].artifact.folder, file, results[name].artifact.built_at)
        return packages[name].files.get(file) if name in packages else None

    def is_one_copy(file: str, name: str, other: str) -> bool:
        return run_time.is_a_copy(file) and digest(name, file) == digest(other, file)

    def is_given_any(name: str) -> bool:
        return name in recipes and bool(recipes[name].given)

    def rock_of(name: str) -> str:
        return recipes[name].rock if name in recipes else name

    held = {names.get(r.name, r.name): {*(r.files or ()), *r.commands} for r in rocks.values()}
    held |= {name: held.get(name, set()) | {*package.files} for name, package in packages.items()}
    held = {n: own for n, own in held.items() if n not in (*results, *context.plan.removed)}
    failures = {}
    for step in (step for step in context.plan.work if step.name in results):
        name, brought = step.name, run_time.opened_libraries(step.specification)
        own = {*results[name].artifact.names}
        for other, theirs in held.items():
            # Any copy of a library that our table names will do. What --with gave is meant exactly.
            is_exact = is_given_any(name) or is_given_any(other)
            both = own & theirs if is_exact else (own & theirs) - brought.keys()
            both = {file for file in both if not is_one_copy(file, name, other)}
            is_allowed = rock_of(name) == rock_of(other) or (is_shipped(name) and is_shipped(other))
            if both and (is_new(name) or is_new(other)) and not is_allowed:
                newcomer, holder = (name, other) if is_new(name) else (other, name)
                failures[newcomer] = RebuildError(
                    f"{holder} and {newcomer} both install {some(sorted(both))}",
                    f"Keep one of them. To have {newcomer}, do without {holder}: "
                    f"rebuild remove {holder}",
                )
                if is_exact:
                    failures[newcomer].hint += "\nIf --with brings those, give both the same."
        held[name] = own
    return failures
