"""Divides nodes that no one CUDA toolkit serves into groups, each for an install of its own."""

from collections.abc import Callable, Iterable, Sequence

from rebuild.cluster.model import Node
from rebuild.cuda import releases
from rebuild.cuda.releases import Version
from rebuild.resolve.toolkit_fit import FETCHABLE


def toolkit_groups(nodes: Iterable[Node]) -> list[list[Node]]:
    """Every GPU node that a fetched toolkit can serve is in a group with such a toolkit.

    Within that rule the groups are the fewest. A node that no release serves is in none.
    """
    served = _served(nodes)
    without = _fewest((node for node in served if not _fetchable(node)), _serving)
    return without + _fewest(filter(_fetchable, served), _fetchable)


def common_toolkits(nodes: Iterable[Node]) -> tuple[Version, ...]:
    """The CUDA releases that serve the nodes of all groups, oldest first."""
    each = set(map(_serving, _served(nodes)))
    return tuple(r for r in releases.RELEASES if all(r in fits for fits in each))


def span(toolkits: Sequence[Version]) -> str:
    """`CUDA 11.0 to 11.8`."""
    return f"CUDA {toolkits[0]}" + (f" to {toolkits[-1]}" if len(toolkits) > 1 else "")


def _fewest(
    nodes: Iterable[Node], fitting: Callable[[Node], Sequence[Version]]
) -> list[list[Node]]:
    """Each node's releases are a range, so the one that ends first must start a group."""
    groups: list[tuple[Version, list[Node]]] = []
    for node in sorted(nodes, key=lambda node: fitting(node)[-1]):
        if not groups or groups[-1][0] not in fitting(node):
            groups.append((fitting(node)[-1], []))
        groups[-1][1].append(node)
    return [members for _, members in groups]


def _served(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if node.archs and _serving(node)]


def _fetchable(node: Node) -> tuple[Version, ...]:
    return tuple(release for release in _serving(node) if release in FETCHABLE)


def _serving(node: Node) -> tuple[Version, ...]:
    return releases.releases_serving(node.archs, node.driver_cuda, node.glibc)
