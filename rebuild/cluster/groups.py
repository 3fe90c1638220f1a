"""Divides nodes that no one CUDA toolkit serves into groups, each for an install of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from rebuild.cluster.model import Node, oldest_driver_of, targets_of
from rebuild.cuda import releases
from rebuild.cuda.arch import Arch, Target
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import TargetList
from rebuild.resolve.toolkit_choice import Choice, choose_toolkit
from rebuild.resolve.toolkit_fit import ToolkitRequirements


@dataclass(frozen=True)
class Group:
    """`toolkits` are the CUDA releases that serve all of `nodes`, oldest first."""

    nodes: tuple[Node, ...]
    toolkits: tuple[Version, ...]
    fetchable: bool

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.nodes]

    @property
    def targets(self) -> tuple[Target, ...]:
        return targets_of(self.nodes)

    @property
    def reach(self) -> str:
        return f"{span(self.toolkits)}, {'can' if self.fetchable else 'cannot'} be fetched"

    @property
    def oldest_driver(self) -> Version | None:
        return oldest_driver_of(self.nodes)


def toolkit_groups(nodes: Iterable[Node]) -> list[Group]:
    """Every GPU node that a fetched toolkit can serve is in a group with such a toolkit.

    Within that rule the groups are the fewest. A node that no release serves is in none.
    """
    served = [node for node in nodes if node.archs and _serving(node)]
    offered = {fits: tuple(filter(_can_be_fetched, fits)) for fits in set(map(_serving, served))}
    fetching = [(node, offered[_serving(node)]) for node in served]
    others = [(node, _serving(node)) for node, fits in fetching if not fits]
    return [
        Group(tuple(members), common_toolkits(members), fetchable)
        for fetchable, fitting in ((False, others), (True, [f for f in fetching if f[1]]))
        for members in _fewest(fitting)
    ]


def common_toolkits(nodes: Iterable[Node]) -> tuple[Version, ...]:
    each = {_serving(node) for node in nodes if node.archs}
    return tuple(r for r in releases.RELEASES if all(r in fits for fits in each))


def span(toolkits: Sequence[Version]) -> str:
    """`CUDA 11.0 to 11.8`."""
    return f"CUDA {toolkits[0]}" + (f" to {toolkits[-1]}" if len(toolkits) > 1 else "")


def _fewest(fitting: Iterable[tuple[Node, tuple[Version, ...]]]) -> list[list[Node]]:
    """Each node's releases are a range, so the one that ends first must start a group."""
    groups: list[tuple[Version, list[Node]]] = []
    for node, fits in sorted(fitting, key=lambda pair: pair[1][-1]):
        if not groups or groups[-1][0] not in fits:
            groups.append((fits[-1], []))
        groups[-1][1].append(node)
    return [members for _, members in groups]


def _serving(node: Node) -> tuple[Version, ...]:
    return _releases_for(node.archs, node.driver_cuda, node.glibc)


@cache
def _releases_for(
    archs: tuple[Arch, ...], driver: Version | None, glibc: tuple[int, ...]
) -> tuple[Version, ...]:
    return tuple(
        release
        for release in releases.RELEASES
        if set(archs) <= set(releases.chips_of(release))
        and (not driver or releases.runs_machine_code(driver, release))
        and (not glibc or releases.runs_on_glibc(release, glibc))
    )


@cache
def _can_be_fetched(release: Version) -> bool:
    """The planner is asked, so that a group is never promised what it would refuse."""
    needs = ToolkitRequirements(TargetList(()), version=str(release), may_fetch=True)
    return isinstance(choose_toolkit(needs, [], []), Choice)
