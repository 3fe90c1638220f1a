"""Builds what a project requires, and says what became of each module."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild import configuration
from rebuild.cuda.compat import usable_gpus
from rebuild.events import Event, Progress, silent, task
from rebuild.follow_up import sync_or_fail
from rebuild.install.lock_file import DEFAULT_NAME, LockFile, read_lock_file
from rebuild.project import hiding
from rebuild.project.modules import Module, Project, root_of
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.conventions import conventions
from rebuild.request import Options, StrPath
from rebuild.resolve.added_rocks import fetch_again
from rebuild.resolve.workspace import Workspace
from rebuild.rocks.catalogue import Catalogue
from rebuild.sources.selection import select
from rebuild.sync import BuildResult, opened


@dataclass(frozen=True)
class ProjectResult:
    build: BuildResult
    modules: tuple[Module, ...]

    @property
    def lacking(self) -> list[Module]:
        """Those that cannot be had or are hidden, and that the project cannot do without."""
        return [module for module in self.modules if module.problem and not module.optional]


def build_project(
    path: StrPath,
    options: Options | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = silent,
) -> ProjectResult:
    """Build all that a folder's Lua files, or one script, require. What can be had goes live."""
    config, place = configuration.resolve(options), configuration.absolute(path)
    file = lock_file_in(place, progress)
    with opened(config, usable_gpus(), progress, dry_run=dry_run, lock_file=file) as workspace:
        with task(progress, "rocks", "resolve"):
            modules, names = modules_and_recipes(place, workspace)
        request = workspace.request(names)
        book = workspace.book_for(request)
        order = book.in_order(request.names)
        optional = frozenset(order) - {*book.in_order([conventions().loaded_first])}
        built = sync_or_fail(workspace, replace(request, optional=optional))
    after = Catalogue(book, workspace.store.live_install())
    rocks = (book.recipes[name].rock for name in order if dry_run)
    coming = {rock: workspace.resolver.chosen_rockspec(rock) for rock in rocks}
    fates = (_fate(module, built, after, dry_run) for module in modules)
    return ProjectResult(built, tuple(hiding.checked(module, after, coming) for module in fates))


def lock_file_in(path: Path, progress: Progress) -> LockFile | None:
    if not os.path.isfile(file := root_of(path) / DEFAULT_NAME):
        return None
    progress(Event("note", f"Following {file}."))
    return read_lock_file(file)


def modules_and_recipes(path: Path, workspace: Workspace) -> tuple[list[Module], list[str]]:
    """What the project requires, and the recipes that give it."""
    project, install, known = Project(path, workspace.resolver), workspace.install, conventions()
    edited = _edited_rocks_in(project.root, workspace)
    for name in edited:
        fetch_again(name, workspace.wanted.rocks[name], workspace)
    modules = project.modules()
    book = workspace.book_for(workspace.request(()))
    recipes = {recipe.rock: name for name, recipe in book.recipes.items()}
    has_gpu_part = known.gpu_base in (
        *(install.rocks if install else ()),
        *workspace.request(()).names,
    )
    if not (workspace.config.targets or workspace.gpus.gpus or has_gpu_part):
        modules = [_on_the_cpu(m, recipes.get(m.rock or ""), book, path) for m in modules]
    needed = (recipes.get(module.rock or "") for module in modules if not module.problem)
    return modules, list(dict.fromkeys([*known.prompt, *filter(None, needed), *edited]))


def _edited_rocks_in(root: Path, workspace: Workspace) -> list[str]:
    """Those that were added from one of its folders, which has changed since."""
    recipes, locked = workspace.resolver.catalogue.book.recipes, workspace.request(()).names
    sources = {name: recipes[name].source for name in workspace.wanted.rocks if name not in locked}
    inside = {n: s for n, s in sources.items() if Path(s.taken_from).is_relative_to(root)}
    return [
        name
        for name, source in inside.items()
        if os.path.isdir(source.taken_from)
        and select(Path(source.taken_from), fetched=False).digest() != source.sha256
    ]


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
