"""Fills a mirror folder with all that a build needs, for a machine that has nothing."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild import configuration
from rebuild.commands.add import adding, giving, specs_in, words_in
from rebuild.commands.project import lock_file_in
from rebuild.configuration import Configuration
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import GpuSurvey, detect_gpus
from rebuild.errors import RebuildError, UsageError
from rebuild.events import Progress, silent, task
from rebuild.install.lock_file import LockFile, is_lock_file, read_lock_file
from rebuild.install.record import Origin, Wanted
from rebuild.plan.lock import Lock
from rebuild.project.model import Module
from rebuild.project.requirements import requirements_of
from rebuild.project.tree import root_of
from rebuild.recipe.shipped import SHIPPED
from rebuild.request import Options, StrPath
from rebuild.resolve.bare_machine import left_to_the_machine, resolve_for_bare_machine
from rebuild.resolve.workspace import Workspace
from rebuild.rocks.rockspec import home_of, rockspecs_in
from rebuild.rocks.servers import users_folder
from rebuild.sources.work_copy import fetch_commits
from rebuild.system import files
from rebuild.system.download import file_name
from rebuild.system.mirror import Mirror, copy_whole, filling
from rebuild.toolchain.model import Download


@dataclass(frozen=True)
class Fetched:
    """`carry_too` are folders of the user's that the build reads, and that were not copied.

    `not_fetched` names what the other machine must have, and `lacking` the modules that a project
    cannot do without and that no rock gives.
    """

    path: Path
    size: int
    targets: tuple[Target, ...]
    toolkit: str
    toolchains: tuple[Download, ...]
    sources: dict[str, Origin]
    carry_too: tuple[str, ...]
    not_fetched: tuple[str, ...]
    lacking: tuple[Module, ...]


def fetch(
    names: StrPath | Iterable[StrPath],
    to: StrPath,
    options: Options | None = None,
    *,
    with_packages: str | Iterable[str] = (),
    progress: Progress = silent,
) -> Fetched:
    """Download into a folder all that recipes, stacks, rocks, projects or a lock file need.

    Another machine then names that folder as its `mirror`. `with_packages` are as for `add_rocks`.
    """
    from rebuild.toolchain import channel
    from rebuild.toolchain.fetch import fetch_into

    example = "rebuild fetch torch-stack --arch 8.6 --to DIR"
    if not to:
        raise UsageError("a folder is needed", f"Try: {example}")
    config, folder = configuration.resolve(options), configuration.absolute(to)
    lock_file, words = _lock_file_among(words_in(names, example), progress)
    specs = specs_in(with_packages)
    if specs and lock_file:
        raise UsageError("a lock file has its own --with", "Leave one of them out.")
    # This machine's driver counts only if its cards stand for the other's.
    gpus = GpuSurvey() if config.targets else detect_gpus()
    with filling(folder) as keeper, tempfile.TemporaryDirectory(prefix="rebuild-fetch-") as scratch:
        # An install here would spare us what the other machine lacks.
        workspace = Workspace(config, None, gpus, progress, Path(scratch), keeper=keeper)
        if lock_file:
            workspace.obey(lock_file)
        lock, lacking = _fetch_sources(workspace, words, specs)
        _keep_rockspecs(workspace, keeper)
        downloads = lock.toolchain.downloads
        with channel.opened(config.mirror, Path(scratch, "index")) as conda_forge:
            fetch_into(keeper, downloads, conda_forge, progress)
    sources = {name: source.origin for name, source in lock.sources.items() if source.origin}
    return Fetched(
        path=folder,
        size=files.tree_size(folder),
        targets=lock.conditions.targets,
        toolkit=str(lock.toolchain.version or ""),
        toolchains=downloads,
        sources={name: origin for name, origin in sources.items() if origin.kind != "folder"},
        carry_too=_own_folders(sources.values(), config),
        not_fetched=left_to_the_machine(lock, config),
        lacking=tuple(lacking),
    )


def _lock_file_among(words: list[str], progress: Progress) -> tuple[LockFile | None, list[str]]:
    """The one that is named, or that a project has; and the other words."""
    paths = {word: configuration.absolute(word) for word in words}
    named = [word for word, path in paths.items() if word.endswith(".lock") or is_lock_file(path)]
    locks = [read_lock_file(paths[word]) for word in named]
    places = (path for word, path in paths.items() if word not in named and _is_a_place(path))
    locks += filter(None, (lock_file_in(root_of([path]), progress) for path in places))
    if len(locks) > 1:
        raise UsageError("more than one lock file applies", "Fetch for each into the same folder.")
    return next(iter(locks), None), [word for word in words if word not in named]


def _fetch_sources(
    workspace: Workspace, words: Sequence[str], specs: Sequence[str]
) -> tuple[Lock, list[Module]]:
    recipes = workspace.resolver.catalogue.book.files
    paths = {word: configuration.absolute(word) for word in words if word.lower() not in recipes}
    places = {word: path for word, path in paths.items() if _is_a_place(path)}
    projects = {word: path for word, path in places.items() if _is_project(path)}
    with task(workspace.progress, "rocks", "resolve"):
        request = adding(workspace, [word for word in words if word not in projects])
        names, wanted = [*request.names], giving(workspace, request, specs).wanted
        lacking = []
        for path in projects.values():
            needed = requirements_of([path], workspace)
            names += needed.recipes
            lacking += [m for m in needed.modules if m.is_lacking and m.status != "own"]
    lock = _fetch_commits(workspace, names, wanted)
    # A folder with a rockspec may be meant for `project` as well as for `add`.
    for path in (path for word, path in places.items() if word not in projects):
        try:
            more = [*names, *requirements_of([path], workspace).recipes]
            lock, names = _fetch_commits(workspace, more, wanted), more
        except RebuildError as error:
            workspace.warn(f"{path} is fetched as a rock, and not as a project: {error.message}")
    return lock, lacking


def _fetch_commits(workspace: Workspace, names: Sequence[str], wanted: Wanted) -> Lock:
    """The workspace's fetcher copies all that it gets into the mirror."""
    lock = resolve_for_bare_machine(workspace, workspace.request(names, wanted))
    with task(workspace.progress, "sources", "fetch"):
        pinned = (
            source.origin for name, source in lock.sources.items() if name not in workspace.new
        )
        fetch_commits(pinned, workspace.acquirer.fetcher)
    return lock


def _keep_rockspecs(workspace: Workspace, keeper: Mirror) -> None:
    """They make the mirror a rocks server that has only the versions which were chosen."""
    for offer in workspace.resolver.offers_taken():
        workspace.acquirer.fetcher.download(offer.place, workspace.scratch / "rock")
        if kept := keeper.file(offer.place):
            copy_whole(kept, keeper.rocks / users_folder(offer.owner) / file_name(offer.place))
    keeper.contents.modules |= workspace.resolver.guesses()


def _is_a_place(path: Path) -> bool:
    return os.path.isdir(path) or (path.suffix == ".lua" and os.path.isfile(path))


def _is_project(path: Path) -> bool:
    """As against a rock's folder, which has its rockspec at the top, or no Lua outside it."""
    if not path.is_dir():
        return True
    homes = [home_of(file) for file in rockspecs_in(path).values()]
    scripts = (path / name for name, _ in files.walk(path) if name.endswith(".lua"))
    return not homes or any(not any(map(script.is_relative_to, homes)) for script in scripts)


def _own_folders(origins: Iterable[Origin], config: Configuration) -> tuple[str, ...]:
    named = [*filter(None, [config.source]), *config.recipes]
    folders = [Path(origin.location) for origin in origins if origin.kind == "folder"]
    outside = (folder for folder in folders if not any(map(folder.is_relative_to, named)))
    return tuple(dict.fromkeys(str(f) for f in (*named, *outside) if not f.is_relative_to(SHIPPED)))
