"""An install as one command has opened it, and what that command has fetched so far."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
from rebuild.errors import RebuildError, UsageError
from rebuild.events import Event, Progress
from rebuild.install.lock_file import LockFile, stored_lock, unpack_recipes
from rebuild.install.record import Wanted
from rebuild.install.tree import Install
from rebuild.plan.inputs import Cluster, Request
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.conventions import conventions
from rebuild.recipe.model import name_of_recipe
from rebuild.resolve.known_recipes import (
    place_of_locked,
    read_book,
    wanted_so_far,
    with_or_without_cuda,
)
from rebuild.resolve.locked_rocks import fetch_locked_rocks
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.servers import Server
from rebuild.sources.fetcher import SourceFetcher
from rebuild.store.layout import Store
from rebuild.system.mirror import Mirror
from rebuild.system.text import listed


@dataclass
class Workspace:
    """`refusal` is why the install cannot be changed now, which matters only if it has to be.

    One that `is_plain` has no store yet, and a switch would have to adopt it.
    `new` has the recipes that were derived in this command; their sources lie in `scratch`.
    `keeper` gets a copy of all that is fetched. `lock_file` is the one that is obeyed.
    """

    config: Configuration
    install: Install | None
    gpus: GpuSurvey
    progress: Progress
    scratch: Path
    dry_run: bool = False
    refusal: RebuildError | OSError | None = None
    cluster: Cluster | None = None
    is_plain: bool = False
    keeper: Mirror | None = None
    lock_file: LockFile | None = field(default=None, init=False)
    new: dict[str, Derived] = field(default_factory=dict)

    @cached_property
    def store(self) -> Store:
        return Store(self.config.prefix)

    @cached_property
    def stored_lock(self) -> LockFile:
        install = self.install
        return stored_lock(install.root) if install and install.record else LockFile()

    @cached_property
    def wanted_so_far(self) -> Wanted:
        return wanted_so_far(self.install)

    def obey(self, lock_file: LockFile) -> None:
        """Fetches its added rocks. Call it before any other rock is resolved."""
        self.lock_file = lock_file
        unpack_recipes(lock_file, self.scratch)
        locked = fetch_locked_rocks(lock_file, self.stored_lock, self.acquirer)
        self.new |= {name: derived for name, (_, derived) in locked.items()}
        self.resolver.take_as_chosen(source for source, _ in locked.values())

    @property
    def wanted(self) -> Wanted:
        """`wanted_so_far`, as the lock file and the common options edit it."""
        config, wanted = self.config, self.wanted_so_far
        if lock := self.lock_file:
            others = [path for path in wanted.recipes if name_of_recipe(path) not in lock.sources]
            rocks = {name: rock for name, rock in wanted.rocks.items() if name not in lock.sources}
            given = {name: own for name, own in wanted.given.items() if name not in lock.sources}
            has_targets = wanted.targets or self.gpus.archs
            wanted = wanted.edited(
                targets=wanted.targets if has_targets else lock.targets,
                lua_heap=lock.lua_heap,
                checkout=lock.checkout,
                recipes=(*others, *(recipe.path for recipe in lock.recipes)),
                rocks=rocks | {name: rock.added for name, rock in lock.rocks.items()},
                given=given | lock.given,
            )
        remembered = set(map(name_of_recipe, wanted.recipes))
        if unknown := [name for name in config.forget if name not in remembered]:
            raise UsageError(
                f"the install remembers no recipe of yours for {listed(unknown, 'or')}",
                f"It remembers {listed(sorted(remembered))}.",
            )
        return wanted.edited(
            lua_heap=config.lua_heap or wanted.lua_heap,
            checkout="" if config.upstream else str(config.source or wanted.checkout),
            recipes=tuple(p for p in wanted.recipes if name_of_recipe(p) not in config.forget),
        )

    def request(self, names: Iterable[str], wanted: Wanted | None = None, **more: Any) -> Request:
        """For `names`, and for those of the lock file."""
        locked = self.lock_file.sources if self.lock_file else ()
        return Request(wanted or self.wanted, list(dict.fromkeys([*locked, *names])), **more)

    def load_book(self, request: Request) -> RecipeBook:
        """Afresh each time, since `new` grows."""
        cards = self.cluster.targets if self.cluster else self.gpus.gpus
        book, has_targets = self._read_book(request.wanted), bool(self.config.targets or cards)
        return with_or_without_cuda(book, self.install, request.names, has_targets=has_targets)

    @cached_property
    def resolver(self) -> Resolver:
        catalogue = Catalogue(self._read_book(self.wanted, more_to_come=True), self.install)
        named = self.config.server or conventions().rocks_servers
        return Resolver(catalogue, self.acquirer, self.servers_at(named), named[0], self.new)

    @cached_property
    def acquirer(self) -> Acquirer:
        """A dry run leaves nothing in the cache."""
        cache = self.scratch if self.dry_run else self.config.cache
        fetcher = SourceFetcher.of(cache, self.config.mirror, self.keeper)
        return Acquirer(self.scratch, fetcher, self.warn)

    def servers_at(self, places: Sequence[str]) -> list[Server]:
        version = self.install.lua_version if self.install else "5.1"
        return [Server(p, version, self.scratch) for p in self.acquirer.fetcher.servers((*places,))]

    def warn(self, text: str) -> None:
        self.progress(Event("warning", text))

    def _read_book(self, wanted: Wanted, *, more_to_come: bool = False) -> RecipeBook:
        recipes = self.lock_file.recipes if self.lock_file else ()
        locked = {recipe.path: place_of_locked(recipe, self.scratch) for recipe in recipes}
        return read_book(
            self.install, self.config, wanted, self.new, locked, more_to_come=more_to_come
        )
