"""What became of each module, once the build is done or planned."""

from dataclasses import dataclass, replace
from functools import cached_property

from rebuild.plan.model import Plan
from rebuild.project import hiding
from rebuild.project.model import Module
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.knowledge import known, top_of
from rebuild.rocks.rockspec import Rockspec


@dataclass(frozen=True)
class Fates:
    """`after` has the install as it is now. In a dry run, the plan's work is yet to come.

    `has_gpu` also holds if the user named the targets, and so builds for another machine.
    """

    plan: Plan
    after: Catalogue
    resolver: Resolver
    dry_run: bool
    has_gpu: bool

    def of(self, module: Module) -> Module:
        if module.status == "own":
            return hiding.checked(module, self.after, self._coming)
        if module.obstacle == "hidden":
            return replace(module, status="installed")
        module = self._built(module)
        if not (module.obstacle or self.has_gpu) and self._starts_cuda(module):
            return module.without_a_gpu()
        return module

    def _built(self, module: Module) -> Module:
        after, rock = self.after, module.rock or ""
        has_rock = bool(after.install and rock in after.install.rocks) and not module.obstacle
        if has_rock if module.is_a_rock else after.has_module(module.name):
            return replace(module, status="installed", obstacle=None, problem="", hint="")
        if error := self.plan.left_out.get(after.recipes.get(rock, "")):
            return module.failing(error)
        if module.obstacle:
            return module
        if rock in self._coming:
            return replace(module, planned=True)
        if module.side and not has_rock:
            return module.blocked("absent", "nothing is built for a side script", "")
        hint = "It may be in another version of that rock, or in a fork: rebuild add URL#REF"
        return module.blocked("absent", f"the rock {rock} has no such module", hint)

    def _starts_cuda(self, module: Module) -> bool:
        recipe = self.after.book.recipes.get(self.after.recipes.get(module.rock or "", ""))
        return top_of(module.name) in known().gpu_modules or bool(recipe and recipe.load.needs_gpu)

    @cached_property
    def _coming(self) -> dict[str, Rockspec | None]:
        steps = self.plan.work if self.dry_run else ()
        rocks = (self.after.book.recipes[step.name].rock for step in steps)
        return {rock: self.resolver.chosen_rockspec(rock) for rock in rocks}
