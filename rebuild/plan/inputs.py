"""What a command asks for, and all that is known of the install and the machine."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rebuild.configuration import Configuration
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.errors import RebuildError
from rebuild.install.lock_file import LockFile
from rebuild.install.package_status import InstalledPackage
from rebuild.install.record import Origin, Package, Wanted
from rebuild.install.relink import Relink
from rebuild.plan.lock import Lock
from rebuild.recipe.book import RecipeBook
from rebuild.sources.checkout import Checkout, Folder
from rebuild.system.glibc import Glibc, Host
from rebuild.system.resources import Resources
from rebuild.toolchain.model import Tools


@dataclass(frozen=True)
class Cluster:
    """Other machines that must run the install, and may not see this one's fetched toolchains.

    `glibc_node` and `driver_node` name a node that has the oldest glibc, and the oldest driver.
    """

    targets: tuple[Target, ...] = ()
    oldest_driver: Version | None = None
    oldest_glibc: tuple[int, int] | None = None
    glibc_node: str = ""
    driver_node: str = ""

    @property
    def oldest_node(self) -> Host | None:
        name = f"the node {self.glibc_node}" if self.glibc_node else "a node"
        return Host(self.oldest_glibc, name) if self.oldest_glibc else None


@dataclass(frozen=True)
class Request:
    """The install shall be as `wanted`. Of its packages, `names` are brought up to date.

    With `mend_only`, none is built merely because its source or its recipe has moved on.
    Those in `rebuild_reasons` are built in any case. If only `optional` ones fail, the others
    still go live; those in `left_out` are known to fail.
    """

    wanted: Wanted
    names: Sequence[str] = ()
    mend_only: bool = False
    rebuild_reasons: Mapping[str, str] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    left_out: Mapping[str, RebuildError] = field(default_factory=dict)


@dataclass(frozen=True)
class InstallFacts:
    """With no install, the defaults hold."""

    # Those that stay; and those that go, each with its edited files.
    packages: Mapping[str, InstalledPackage] = field(default_factory=dict)
    unwanted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    exists: bool = False
    is_plain: bool = False
    generation: Path | None = None
    # Empty unless we built it.
    stored_lock: LockFile = field(default_factory=LockFile)
    # The packages that must be put back, each with the reason.
    broken: Mapping[str, str] = field(default_factory=dict)
    # The files of no package that each new rock would overwrite.
    in_the_way: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Read only for a cluster.
    glibc_needed: Mapping[str, Glibc | None] = field(default_factory=dict)
    # What every build sees: its Lua, the headers of one that we did not build, and a digest of all
    # that belongs to no package.
    lua_version: str = "5.1"
    has_luarocks_2: bool = False
    lua_headers: tuple[str, ...] = ()
    loose_files: str = ""
    # The reasons for a new generation that need no build.
    relinks: tuple[Relink, ...] = ()
    was_moved: bool = False
    needs_own_libraries: bool = False
    has_changes_for_nodes: bool = False


@dataclass(frozen=True)
class Facts:
    """`folders` are those that recipes or the `lock_file` name. `cached` holds cache keys.

    `tools` is empty until they matter: finding them starts compilers. `shims` stands for those that
    every build gets. `pace` is the seconds that this machine took for each that was estimated.
    """

    install: InstallFacts = field(default_factory=InstallFacts)
    gpus: GpuSurvey = field(default_factory=GpuSurvey)
    cluster: Cluster | None = None
    checkout: Checkout | None = None
    folders: Mapping[str, Folder] = field(default_factory=dict)
    lock_file: LockFile | None = None
    # The rocks that need it, each with the reason.
    small_heap: Mapping[str, str] = field(default_factory=dict)
    tools: Tools = field(default_factory=Tools)
    shims: str = ""
    cached: Container[str] = frozenset()
    machine: Resources = field(default_factory=lambda: Resources(1, 1 << 40))
    pace: float = 1

    @property
    def installed(self) -> Mapping[str, InstalledPackage]:
        return self.install.packages

    @cached_property
    def built(self) -> Mapping[str, Package]:
        """The record of each installed package that we built."""
        return {name: found.package for name, found in self.installed.items() if found.package}

    @property
    def by_hand(self) -> set[str]:
        return self.installed.keys() - self.built.keys()

    @property
    def locked(self) -> Mapping[str, Origin]:
        return self.lock_file.to_fetch if self.lock_file else {}

    @property
    def oldest_node(self) -> Host | None:
        return self.cluster.oldest_node if self.cluster else None

    @property
    def cuda(self) -> Version | None:
        """What the install's GPU code was built with."""
        return next((p.cuda for p in self.built.values() if p.toolkit), None)

    @property
    def toolkit_path(self) -> str:
        return next((p.toolkit_path for p in self.built.values() if p.toolkit), "")


@dataclass(frozen=True)
class PlanInputs:
    """All that a package is judged by."""

    request: Request
    config: Configuration
    facts: Facts
    lock: Lock

    def with_lock(self, **choices: Any) -> "PlanInputs":
        return replace(self, lock=replace(self.lock, **choices))

    @property
    def book(self) -> RecipeBook:
        return self.lock.book

    @property
    def to_update(self) -> list[str]:
        """What the request names and all that this needs, as far as it can be had."""
        order, lock = self.book.in_order(self.request.names), self.lock
        return [name for name in order if name in lock.sources and name not in lock.left_out]

    @property
    def forced(self) -> set[str]:
        return self.book.members(self.request.names) if self.config.force else set()

    @property
    def optional(self) -> frozenset[str]:
        """A rock that was only adopted has no claim to be built, unless it was asked for."""
        adopted = self.facts.by_hand & self.book.derived.keys()
        return self.request.optional | (adopted - self.request.rebuild_reasons.keys())

    @property
    def driver_limit(self) -> Version | None:
        """The oldest driver that the build was said to be for."""
        cluster = self.facts.cluster
        drivers = (self.config.driver, cluster.oldest_driver if cluster else None)
        return min(filter(None, drivers), default=None)
