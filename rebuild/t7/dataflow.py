"""Which layer's output each layer receives, as far as sequences and graphs show it."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rebuild.t7.objects import Instance, Table
from rebuild.t7.structure import instances_in, members


class Feed(NamedTuple):
    """`layer` is None where it is not known. `shared` says that others get the same output."""

    layer: Instance | None
    shared: bool = False


def find_feeds(instances: Sequence[Instance]) -> dict[Instance, list[Feed]]:
    """One feed for each place where a layer is used."""
    feeds: dict[Instance, list[Feed]] = defaultdict(list)
    parents: dict[Instance, list[Instance]] = defaultdict(list)
    nodes = []
    for instance in instances:
        if instance.class_name == "nngraph.Node":
            nodes.append(instance)
            for child in _children(instance):
                parents[child].append(instance)
        elif instance.class_name == "nn.Sequential":
            for before, layer in itertools.pairwise([None, *members(instance)]):
                assert layer
                feeds[layer].append(Feed(before))
        elif instance.class_name != "nn.gModule":
            for layer in members(instance):
                feeds[layer].append(Feed(None))
    # A graph holds its nodes twice, once with the edges reversed; only the forward ones count.
    forward = {
        node
        for graph in instances
        if graph.class_name == "nn.gModule"
        for node in instances_in(graph.fields.get("forwardnodes"))
    }
    for node in nodes:
        if node in forward and (module := _module(node)):
            match [parent for parent in parents[node] if parent in forward]:
                case [parent]:
                    shared = len(_children(parent)) > 1
                    feeds[module].append(Feed(_module(parent), shared))
                case _:
                    feeds[module].append(Feed(None))
    return feeds


def last_layer(layer: Instance | None) -> Instance | None:
    """The one whose output is that of `layer`, which may be a sequence."""
    seen = set()
    while layer and layer.class_name == "nn.Sequential" and layer not in seen:
        seen.add(layer)
        layer = next(reversed(members(layer)), None)
    return layer


def _children(node: Instance) -> list[Instance]:
    return instances_in(node.fields.get("children"))


def _module(node: Instance) -> Instance | None:
    data = node.fields.get("data")
    module = data.entries.get("module") if isinstance(data, Table) else None
    return module if isinstance(module, Instance) else None
