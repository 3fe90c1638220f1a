"""Divides nodes that no one CUDA toolkit serves into groups, each for an install of its own."""

from collections.abc import Callable, Iterable, Sequence

from rebuild.cluster.model import Node, NodeList
from rebuild.cuda import releases
from rebuild.cuda.releases import Version
from rebuild.resolve.toolkit_fit import FETCHABLE


class Group(NodeList):
    @property
    def names(self) -> list[str]:
        return [node.name for node in self.nodes]

    @property
    def toolkits(self) -> tuple[Version, ...]:
        """The CUDA releases that serve all of the nodes, oldest first."""
        return common_toolkits(self.nodes)

    @property
    def fetchable(self) -> bool:
        return bool(_fetchable(self.nodes[0]))

    def describe_toolkits(self) -> str:
        return f"{span(self.toolkits)}, {'can' if self.fetchable else 'cannot'} be fetched"


def toolkit_groups(nodes: Iterable[Node]) -> list[Group]:
    """Every GPU node that a fetched toolkit can serve is in a group with such a toolkit.

    Within that rule the groups are the fewest. A node that no release serves is in none.
    """
    served = [node for node in nodes if node.archs and _serving(node)]
    without = _fewest((node for node in served if not _fetchable(node)), _serving)
    return without + _fewest(filter(_fetchable, served), _fetchable)


def common_toolkits(nodes: Iterable[Node]) -> tuple[Version, ...]:
    each = {_serving(node) for node in nodes if node.archs}
    return tuple(r for r in releases.RELEASES if all(r in fits for fits in each))


def span(toolkits: Sequence[Version]) -> str:
    """`CUDA 11.0 to 11.8`."""
    return f"CUDA {toolkits[0]}" + (f" to {toolkits[-1]}" if len(toolkits) > 1 else "")


def _fewest(nodes: Iterable[Node], fitting: Callable[[Node], Sequence[Version]]) -> list[Group]:
    """Each node's releases are a range, so the one that ends first must start a group."""
    groups: list[tuple[Version, list[Node]]] = []
    for node in sorted(nodes, key=lambda node: fitting(node)[-1]):
        if not groups or groups[-1][0] not in fitting(node):
            groups.append((fitting(node)[-1], []))
        groups[-1][1].append(node)
    return [Group(tuple(members)) for _, members in groups]


def _fetchable(node: Node) -> tuple[Version, ...]:
    return tuple(release for release in _serving(node) if release in FETCHABLE)


def _serving(node: Node) -> tuple[Version, ...]:
    return releases.releases_serving(node.archs, node.driver_cuda, node.glibc)
