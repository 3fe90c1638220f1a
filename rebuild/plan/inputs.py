"""What the planner is asked for, and all that it knows. `builder.gather` collects the facts."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from rebuild.configuration import Configuration
from rebuild.cuda.arch import Arch, Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.errors import RebuildError
from rebuild.install.package_status import InstalledPackage
from rebuild.install.relink import Relink
from rebuild.recipe.book import RecipeBook
from rebuild.sources.checkout import Checkout, Folder
from rebuild.system.glibc import Glibc, Host
from rebuild.system.resources import Resources
from rebuild.toolchain.model import Tools


@dataclass(frozen=True)
class Repair:
    """A build that mends faults: nothing is built merely because its source or recipe moved on.

    The install keeps its targets, and gains `cards`.
    """

    cards: tuple[Arch, ...] = ()


@dataclass(frozen=True)
class Cluster:
    """A build for other machines, which may not see this one's fetched toolchains.

    `glibc_node` and `driver_node` name a node that has the oldest glibc, and the oldest driver.
    """

    targets: tuple[Target, ...] = ()
    oldest_driver: Version | None = None
    oldest_glibc: tuple[int, int] | None = None
    glibc_node: str = ""
    driver_node: str = ""


@dataclass(frozen=True)
class Request:
    """`faults` names packages that must be built, each with the reason.

    When `adding`, the install keeps its targets. `removed` are recipes or rocks that must go.
    Those that are `dispensable` end up `left_out` if they fail, and the others still go live.
    """

    names: Sequence[str]
    config: Configuration
    book: RecipeBook
    gpus: GpuSurvey = field(default_factory=GpuSurvey)
    faults: Mapping[str, str] = field(default_factory=dict)
    repair: Repair | None = None
    cluster: Cluster | None = None
    adding: bool = False
    removed: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()
    left_out: Mapping[str, RebuildError] = field(default_factory=dict)

    @property
    def oldest_node(self) -> Host | None:
        if not (self.cluster and self.cluster.oldest_glibc):
            return None
        name = self.cluster.glibc_node
        return Host(self.cluster.oldest_glibc, f"the node {name}" if name else "a node")


@dataclass(frozen=True)
class LiveInstall:
    """`broken` has the packages that do not run, each with the reason.

    `lua_headers` stands for an interpreter that we did not build. `glibc_needed` is read only
    for a cluster.
    """

    packages: Mapping[str, InstalledPackage]
    broken: Mapping[str, str] = field(default_factory=dict)
    relinks: tuple[Relink, ...] = ()
    built_from: str = ""
    lua_heap: str = "small"
    lua_version: str = "5.1"
    has_luarocks_2: bool = False
    lua_headers: tuple[str, ...] = ()
    is_plain: bool = False
    was_moved: bool = False
    leans_on_toolchains: bool = False
    leans_on_private_files: bool = False
    was_changed_by_hand: bool = False
    glibc_needed: Mapping[str, Glibc | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Facts:
    """`folders` are those that recipes name themselves. `cached` holds cache keys.

    `tools` is None until `needs_tools` says that they matter: finding them starts compilers.
    `pace` is the seconds that this machine took for each that was estimated.
    """

    install: LiveInstall | None = None
    checkout: Checkout | None = None
    folders: Mapping[str, Folder] = field(default_factory=dict)
    tools: Tools | None = None
    cached: Container[str] = frozenset()
    machine: Resources = field(default_factory=lambda: Resources(1, 1 << 40))
    pace: float = 1

    @property
    def installed(self) -> Mapping[str, InstalledPackage]:
        return self.install.packages if self.install else {}
