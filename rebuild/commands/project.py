"""Builds what a project requires, and says what became of each module."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.commands.add import plan_or_build, request_for, resolving
from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
from rebuild.events import Progress, task
from rebuild.project import hiding
from rebuild.project.modules import Module, Project
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.conventions import conventions
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.catalogue import Catalogue
from rebuild.store.layout import Store
from rebuild.sync import BuildResult


@dataclass(frozen=True)
class ProjectResult:
    build: BuildResult
    modules: tuple[Module, ...]

    @property
    def lacking(self) -> list[Module]:
        """Those that cannot be had or are hidden, and that the project cannot do without."""
        return [module for module in self.modules if module.problem and not module.optional]


def build_project(
    path: Path, config: Configuration, gpus: GpuSurvey, progress: Progress, dry_run: bool
) -> ProjectResult:
    with resolving(config, progress, dry_run=dry_run) as resolver:
        with task(progress, "rocks", "resolve"):
            modules, names = modules_and_recipes(path, resolver, config, gpus)
        request = request_for(names, resolver, config, gpus)
        order = request.book.in_order(names)
        request = replace(
            request,
            faults={name: why for name, why in request.faults.items() if name in order},
            optional=frozenset(order) - {*request.book.in_order([conventions().loaded_first])},
        )
        built = plan_or_build(request, progress, dry_run)
    after = Catalogue(request.book, Store(config.prefix).live_install())
    rocks = (request.book.recipes[name].rock for name in order if dry_run)
    coming = {rock: resolver.chosen_rockspec(rock) for rock in rocks}
    fates = (_fate(module, built, after, dry_run) for module in modules)
    return ProjectResult(built, tuple(hiding.checked(module, after, coming) for module in fates))


def modules_and_recipes(
    path: Path, resolver: Resolver, config: Configuration, gpus: GpuSurvey
) -> tuple[list[Module], list[str]]:
    """What the project requires, and the recipes that give it."""
    modules = Project(path, resolver).modules()
    install, known = resolver.catalogue.install, conventions()
    book = request_for((), resolver, config, gpus).book
    recipes = {recipe.rock: name for name, recipe in book.recipes.items()}
    if not (config.targets or gpus.gpus or (install and known.gpu_base in install.rocks)):
        modules = [_on_the_cpu(m, recipes.get(m.rock or ""), book, path) for m in modules]
    needed = (recipes.get(module.rock or "") for module in modules if not module.problem)
    return modules, list(dict.fromkeys([*known.prompt, *filter(None, needed)]))


def _on_the_cpu(module: Module, recipe: str | None, book: RecipeBook, path: Path) -> Module:
    """What a project requires only when it is told to use a GPU, it can do without."""
    if not recipe or not any(book.recipes[name].gpu for name in book.in_order([recipe])):
        return module
    return replace(
        module,
        optional=module.optional or module.conditional,
        problem="it needs a GPU, and this machine has none",
        hint=f"To build it for another: rebuild project {shlex.quote(str(path))} --arch TARGETS",
    )


def _fate(module: Module, built: BuildResult, after: Catalogue, dry_run: bool) -> Module:
    if module.status == "own":
        return module
    is_listed_only = module.name == module.rock and module.files[0].endswith(".rockspec")
    has_rock = bool(after.install and module.rock in after.install.rocks)
    if (has_rock and not module.problem) if is_listed_only else after.has_module(module.name):
        return replace(module, status="installed", problem="", hint="")
    if error := built.plan.left_out.get(after.recipes.get(module.rock or "", "")):
        return module.failing(error)
    if module.problem or dry_run:
        return module
    hint = "It may be in another version of that rock, or in a fork: rebuild add URL#REF"
    return replace(module, problem=f"the rock {module.rock} has no such module", hint=hint)
