"""Fills a mirror folder with all that a build needs, for a machine that has nothing."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rebuild.commands.add import parse_rock_argument, request_for, resolving
from rebuild.commands.project import modules_and_recipes
from rebuild.configuration import Configuration
from rebuild.cuda.arch import Target, merge_targets
from rebuild.cuda.gpus import GpuSurvey
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, task
from rebuild.generation.assemble import SOURCES_AT_ONCE
from rebuild.install.record import Origin
from rebuild.plan.provisions import Provisions, provisions
from rebuild.project.modules import Module
from rebuild.recipe.shipped import SHIPPED
from rebuild.resolve.gather import gather_sources
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.rockspec import home_of, rockspecs_in
from rebuild.rocks.servers import users_folder
from rebuild.sources.fetcher import SourceFetcher
from rebuild.system import files, process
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


def fetch_for(
    typed: Sequence[str], to: Path, config: Configuration, gpus: GpuSurvey, progress: Progress
) -> Fetched:
    from rebuild.toolchain import channel
    from rebuild.toolchain.fetch import fetch_into

    # This machine's driver counts only if its cards stand for the other's.
    gpus = GpuSurvey() if config.targets else gpus
    with filling(to) as keeper, tempfile.TemporaryDirectory(prefix="rebuild-fetch-") as name:
        scratch = Path(name)
        # An install here would spare us what the other machine lacks.
        config = replace(config, prefix=scratch / "no-install")
        with resolving(config, progress, dry_run=False, keeper=keeper) as resolver:
            stock = _Stock(resolver, keeper, config, gpus, progress, scratch)
            parts, lacking = stock.take(typed)
        downloads = tuple(dict.fromkeys(d for part in parts for d in part.downloads))
        with channel.opened(config.mirror, scratch / "index") as conda_forge:
            fetch_into(keeper, downloads, conda_forge, progress)
    sources = {name: origin for part in parts for name, origin in part.sources.items()}
    return Fetched(
        path=to,
        size=files.tree_size(to),
        targets=merge_targets([target for part in parts for target in part.targets]),
        toolkit=next((part.toolkit for part in parts if part.toolkit), ""),
        toolchains=downloads,
        sources={name: origin for name, origin in sources.items() if origin.kind != "folder"},
        carry_too=_own_folders(sources.values(), config),
        not_fetched=tuple(dict.fromkeys(n for part in parts for n in part.left_to_the_machine)),
        lacking=tuple(lacking),
    )


@dataclass(frozen=True)
class _Stock:
    """Puts sources and rocks into `keeper`. The resolver's supply copies all that it gets."""

    resolver: Resolver
    keeper: Mirror
    config: Configuration
    gpus: GpuSurvey
    progress: Progress
    scratch: Path

    def take(self, typed: Sequence[str]) -> tuple[list[Provisions], list[Module]]:
        places = {word: self._as_a_place(word) for word in typed}
        projects = {word: path for word, path in places.items() if path and _is_project(path)}
        with task(self.progress, "rocks", "resolve"):
            names = self._recipes_for([word for word in typed if word not in projects])
            lacking = []
            for path in projects.values():
                modules, needed = self._of_project(path)
                names += needed
                lacking += [m for m in modules if m.problem and not m.optional]
        parts = [self._sources_for(names)]
        # A folder with a rockspec may be meant for `project` as well as for `add`.
        for path in (p for word, p in places.items() if p and word not in projects):
            try:
                parts.append(self._sources_for([*names, *self._of_project(path)[1]]))
            except RebuildError as error:
                text = f"{path} is fetched as a rock, and not as a project: {error.message}"
                self.progress(Event("warning", text))
        self._keep_rockspecs()
        return parts, lacking

    def _as_a_place(self, word: str) -> Path | None:
        """The folder or script that a word names, unless it is a recipe's name too."""
        book, path = self.resolver.catalogue.book, Path(os.path.abspath(os.path.expanduser(word)))
        is_script = path.suffix == ".lua" and os.path.isfile(path)
        return (
            path if word.lower() not in book.files and (is_script or os.path.isdir(path)) else None
        )

    def _recipes_for(self, words: Sequence[str]) -> list[str]:
        catalogue = self.resolver.catalogue
        stacks = [word for word in words if word.lower() in catalogue.book.stacks]
        wanted = [parse_rock_argument(word, self.resolver) for word in words if word not in stacks]
        for rock in wanted:
            if (
                rock.owner
                or rock.name in self.resolver.given
                or rock.name not in catalogue.book.files
            ):
                self.resolver.resolve(rock)
        return [*stacks, *(catalogue.recipes.get(rock.name, rock.name) for rock in wanted)]

    def _of_project(self, path: Path) -> tuple[list[Module], list[str]]:
        return modules_and_recipes(path, self.resolver, self.config, self.gpus)

    def _sources_for(self, names: Sequence[str]) -> Provisions:
        request = request_for(names, self.resolver, self.config, self.gpus)
        needed = provisions(request, gather_sources(request))
        pinned = [
            partial(_export, self.resolver.acquirer.fetcher, origin)
            for name, origin in needed.sources.items()
            if origin.kind == "git" and not request.book.recipes[name].source.kept
        ]
        with task(self.progress, "sources", "fetch"):
            process.in_parallel(pinned, SOURCES_AT_ONCE)
        return needed

    def _keep_rockspecs(self) -> None:
        """They make the mirror a rocks server that has only the versions which were chosen."""
        resolver, rocks = self.resolver, self.keeper.rocks
        for offer in resolver.offers_taken():
            resolver.acquirer.fetcher.download(offer.place, self.scratch / "rock")
            if kept := self.keeper.file(offer.place):
                copy_whole(kept, rocks / users_folder(offer.owner) / file_name(offer.place))
        self.keeper.contents.modules |= resolver.guesses()


def _is_project(path: Path) -> bool:
    """As against a rock's folder, which has its rockspec at the top, or no Lua outside it."""
    if not path.is_dir():
        return True
    homes = [home_of(file) for file in rockspecs_in(path).values()]
    scripts = (path / name for name, _ in files.walk(path) if name.endswith(".lua"))
    return not homes or any(not any(map(script.is_relative_to, homes)) for script in scripts)


def _export(fetcher: SourceFetcher, origin: Origin) -> None:
    with tempfile.TemporaryDirectory() as passing:
        fetcher.export_commit(origin.location, origin.identity, Path(passing))


def _own_folders(origins: Iterable[Origin], config: Configuration) -> tuple[str, ...]:
    named = [*filter(None, [config.source]), *config.recipes]
    folders = [Path(origin.location) for origin in origins if origin.kind == "folder"]
    outside = (folder for folder in folders if not any(map(folder.is_relative_to, named)))
    return tuple(dict.fromkeys(str(f) for f in (*named, *outside) if not f.is_relative_to(SHIPPED)))
