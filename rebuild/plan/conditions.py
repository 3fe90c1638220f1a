"""What a recipe's conditional settings come to for given targets, toolkit and heap."""

from collections.abc import Iterable

from rebuild.cuda.arch import Target
from rebuild.cuda.releases import Version
from rebuild.plan.model import Plan
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Cure, When, in_range
from rebuild.store.record import Package


def holds_for(when: When, cuda: Version | None, targets: Iterable[Target], heap: str) -> bool:
    """All but `when.file`, which takes a source to tell."""
    chips = ((target.arch.major, target.arch.minor) for target in targets)
    return (
        (not when.cuda or bool(cuda and in_range(cuda, when.cuda)))
        and (not when.target or any(in_range(chip, when.target) for chip in chips))
        and when.lua_heap in (None, heap)
    )


def job_memory_mb(book: RecipeBook, name: str, plan: Plan) -> int:
    raised = (
        setting.memory_mb
        for setting in book.settings_of(name)
        if holds_for(setting.when, plan.toolchain.version, plan.targets, plan.lua_heap)
    )
    return max([book.recipes[name].build.memory_mb, *raised])


def cures_due(book: RecipeBook, name: str, package: Package) -> list[Cure]:
    """Those that it gets when it is built today, for the same targets with the same toolkit."""
    cuda = Version.parse(package.toolkit) if package.toolkit else None
    targets = [Target.parse(target) for target in package.targets]
    return [
        setting.cure
        for setting in book.settings_of(name)
        if setting.cure and holds_for(setting.when, cuda, targets, package.lua_heap)
    ]
