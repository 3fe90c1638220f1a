"""Builds what a project requires, and says of each script whether it is ready."""

import datetime
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild import configuration
from rebuild.configuration import Configuration
from rebuild.cuda.gpus import usable_gpus
from rebuild.events import Event, Progress, silent, task
from rebuild.install.lock_file import DEFAULT_NAME, LockFile, read_lock_file
from rebuild.project.fates import Fates
from rebuild.project.model import Advice, ModelFile, Module, Script
from rebuild.project.readme import Address
from rebuild.project.requirements import requirements_of
from rebuild.project.survey import Survey, parse_date
from rebuild.project.tree import root_of
from rebuild.project.verdicts import Judge
from rebuild.recipe.conventions import conventions
from rebuild.request import Options, StrPath
from rebuild.rocks.catalogue import Catalogue
from rebuild.sync import BuildResult, opened, sync_or_fail
from rebuild.system.logins import without_secrets


@dataclass(frozen=True)
class ProjectResult:
    """`command` runs the first main script that can run. The user `named` the main ones, or not.

    `addresses` are the rocks that come from the project's own instructions, and `former` those
    whose name meant another repository on its `date`. With `for_another_machine`, targets were
    named and no GPU is here.
    """

    build: BuildResult
    modules: tuple[Module, ...]
    scripts: tuple[Script, ...]
    models: tuple[ModelFile, ...]
    named: bool
    command: str
    date: datetime.date
    addresses: Mapping[str, Address]
    former: Mapping[str, str]
    for_another_machine: bool

    @property
    def lacking(self) -> list[Module]:
        """Those that cannot be loaded, and that a main script cannot do without."""
        return [module for module in self.modules if module.is_lacking]

    @property
    def works(self) -> bool:
        """All named scripts can run; or one of a folder's main ones can, and none lacks a rock."""
        main = [script for script in self.scripts if script.main]
        if self.named:
            return all(script.can_run for script in main)
        return any(s.can_run for s in main) and not any(s.status == "lacks" for s in main)


def build_project(
    path: StrPath | Iterable[StrPath],
    options: Options | None = None,
    *,
    date: str | datetime.date | None = None,
    dry_run: bool = False,
    progress: Progress = silent,
) -> ProjectResult:
    """Build all that a folder's main scripts, or the named ones, require.

    What can be had goes live. `date` says of which day the names of its rocks are.
    """
    config, day = configuration.resolve(options), None if date is None else parse_date(date)
    paths = [*map(configuration.absolute, [path] if isinstance(path, str | os.PathLike) else path)]
    file, gpus = lock_file_in(root_of(paths), progress), usable_gpus()
    advice, has_gpu = _advice(options or Options(), config), bool(gpus.gpus or config.targets)
    with opened(config, progress, gpus=gpus, dry_run=dry_run) as workspace:
        with task(progress, "rocks", "resolve"):
            if file:
                workspace.obey(file)
            needed = requirements_of(paths, workspace, day, advice)
        request = workspace.request(needed.recipes)
        book = workspace.load_book(request)
        optional = {*book.in_order(request.names)} - {*book.in_order([conventions().loaded_first])}
        built = sync_or_fail(workspace, replace(request, optional=frozenset(optional)))
    after, survey = Catalogue(book, workspace.store.live_install()), needed.survey
    fates = Fates(built.plan, after, workspace.resolver, dry_run, has_gpu)
    modules, side = [*map(fates.of, needed.modules)], [*map(fates.of, needed.side_modules)]
    scripts = Judge(survey, advice, has_gpu).scripts(modules, side)
    by_name = {module.name: module for module in (*_shown_of(side, survey), *modules)}
    return ProjectResult(
        build=built,
        modules=tuple(by_name[name] for name in sorted(by_name)),
        scripts=tuple(scripts),
        models=tuple(m if gpus.gpus else _for_the_cpu(m, survey.tree.root) for m in survey.models),
        named=survey.named,
        command=_command_to_run(scripts, survey, config.prefix),
        date=needed.day,
        addresses=needed.addresses,
        former=needed.former,
        for_another_machine=has_gpu and not gpus.gpus,
    )


def lock_file_in(root: Path, progress: Progress) -> LockFile | None:
    if not os.path.isfile(file := root / DEFAULT_NAME):
        return None
    progress(Event("note", f"Following {file}."))
    return read_lock_file(file)


def _advice(options: Options, config: Configuration) -> Advice:
    """What came from a variable or a file holds for the next command anyway."""
    prefix = ("--prefix", str(config.prefix)) if options.prefix else ()
    servers = map(without_secrets, config.server if options.server else ())
    return Advice(prefix, tuple(word for server in servers for word in ("--server", server)))


def _shown_of(side: Sequence[Module], survey: Survey) -> Sequence[Module]:
    """Who names scripts asks about no others."""
    if not survey.named:
        return side
    hopeless = survey.tree.trace(set(survey.main) - set(survey.served))
    return [module for module in side if module.name in hopeless.uses]


def _for_the_cpu(model: ModelFile, root: Path) -> ModelFile:
    if not model.gpu:
        return model
    file = root / model.path
    words = ("rebuild", "model", file, "--to-cpu", file.with_stem(f"{file.stem}-cpu"))
    return replace(model, hint=shlex.join(map(str, words)))


def _command_to_run(scripts: Sequence[Script], survey: Survey, prefix: Path) -> str:
    runnable = (s for s in scripts if s.main and s.can_run and not s.path.endswith(".ipynb"))
    if not (script := next(runnable, None)):
        return ""
    folder = survey.tree.root / survey.tree.start_folder(script.path)
    name = os.path.relpath(survey.tree.root / script.path, folder)
    th = (f"{prefix}/bin/th", f"./{name}" if name.startswith("-") else name)
    start = shlex.join([*script.variables, *th, *script.arguments])
    return f"cd {shlex.quote(str(folder))} && {start}"
