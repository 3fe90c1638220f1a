"""What became of each module, once the build is done or planned.

A rock may hide a project's own file. As in Torch7, th searches the install's Lua files, then the
current folder's, then the install's libraries, and then the current folder's.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from rebuild.plan.model import Plan
from rebuild.project.model import Module
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.knowledge import known, top_of
from rebuild.rocks.requires import OwnFile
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
            return unless_hidden(module, self.after, self._coming)
        if module.obstacle == "hidden":
            return replace(module, status="installed")
        module = self._built(module)
        if not (module.obstacle or self.has_gpu) and self._starts_cuda(module):
            return module.without_a_gpu()
        return module

    def _built(self, module: Module) -> Module:
        after, rock = self.after, module.rock or ""
        has_rock = rock in after.installed and not module.obstacle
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
        recipe = self.after.recipe_of(module.rock)
        return top_of(module.name) in known().gpu_modules or bool(recipe and recipe.load.needs_gpu)

    @cached_property
    def _coming(self) -> dict[str, Rockspec | None]:
        steps = self.plan.work if self.dry_run else ()
        rocks = (self.after.book.recipes[step.name].rock for step in steps)
        return {rock: self.resolver.chosen_rockspec(rock) for rock in rocks}


def unless_hidden(
    module: Module, catalogue: Catalogue, coming: Mapping[str, Rockspec | None]
) -> Module:
    """`coming` are the rocks that are yet to be built, each with its rockspec if that is known."""
    hider = _installed(module.name, catalogue) or _to_come(module.name, coming)
    if not hider or top_of(module.name) in known().always_installed:
        return module
    rock, is_lua = hider
    for file in (file for file in module.exposed if is_lua or not file.name.endswith(".lua")):
        who = f"the rock {rock}" if rock else f"the install's {catalogue.file_of(module.name)}"
        problem = f"{who} hides the project's {file.name}: th searches the install first"
        return module.blocked("hidden", problem, _way_out(file, rock, is_lua))
    return module


def _installed(module: str, catalogue: Catalogue) -> tuple[str, bool] | None:
    """The rock, if the file is one's, and whether the module is written in Lua."""
    if not (file := catalogue.file_of(module)):
        return None
    owners = (rock.name for rock in catalogue.installed.values() if file in (rock.files or ()))
    return next(owners, ""), file.endswith(".lua")


def _to_come(module: str, coming: Mapping[str, Rockspec | None]) -> tuple[str, bool] | None:
    for rock, spec in coming.items():
        modules = (spec and spec.modules) or {rock: ["init.lua"]}
        if files := modules.get(module.replace("/", ".")):
            return rock, files[0].endswith(".lua")
    return None


def _way_out(file: OwnFile, rock: str, hider_is_lua: bool) -> str:
    ways = "Rename the file"
    ways += f", or run 'rebuild remove {shlex.quote(rock)}' if nothing needs that rock" * bool(rock)
    # No path puts a library before a Lua file.
    if file.path and hider_is_lua == file.name.endswith(".lua"):
        variable = "package.path" if hider_is_lua else "package.cpath"
        line = f"{variable} = '{file.path.template};' .. {variable}"
        return f"{ways}. Or begin the script with: {line}"
    return f"{ways}."
