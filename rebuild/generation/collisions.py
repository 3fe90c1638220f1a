"""Finds a package that would take a file from another."""

from collections.abc import Mapping

from rebuild.errors import RebuildError
from rebuild.install.tree import Install
from rebuild.recipe.shipped import SHIPPED
from rebuild.sandbox import run_time
from rebuild.scheduler.schedule import StepResult
from rebuild.scheduler.step_runner import BuildContext
from rebuild.system.text import some


def collisions(context: BuildContext, results: Mapping[str, StepResult]) -> dict[str, RebuildError]:
    """Two that were installed side by side before may still be rebuilt, or `repair` would stop."""
    packages, recipes = context.draft.packages, context.inputs.book.recipes
    rocks = Install(context.draft.root).rocks
    names = {recipe.rock: name for name, recipe in recipes.items()}

    def is_shipped(name: str) -> bool:
        return (SHIPPED / f"{name}.toml").exists()

    def is_new(name: str) -> bool:
        if name not in results:
            return False
        if is_shipped(name):
            return name not in packages and recipes[name].rock not in rocks
        before = packages.get(name)
        return not before or before.origin.identity != results[name].package.origin.identity

    def rock_of(name: str) -> str:
        return recipes[name].rock if name in recipes else name

    held = {names.get(r.name, r.name): {*(r.files or ()), *r.commands} for r in rocks.values()}
    held |= {name: held.get(name, set()) | {*package.files} for name, package in packages.items()}
    held = {n: own for n, own in held.items() if n not in (*results, *context.plan.removed)}
    failures = {}
    for step in (step for step in context.plan.work if step.name in results):
        assert step.specification
        name, brought = step.name, run_time.opened_libraries(step.specification)
        own = {*results[name].artifact.names} - brought.keys()
        for other, theirs in held.items():
            is_allowed = rock_of(name) == rock_of(other) or (is_shipped(name) and is_shipped(other))
            if (both := own & theirs) and (is_new(name) or is_new(other)) and not is_allowed:
                newcomer, holder = (name, other) if is_new(name) else (other, name)
                failures[newcomer] = RebuildError(
                    f"{holder} and {newcomer} both install {some(sorted(both))}",
                    f"Keep one of them. To have {newcomer}, do without {holder}: "
                    f"rebuild remove {holder}",
                )
        held[name] = own
    return failures
