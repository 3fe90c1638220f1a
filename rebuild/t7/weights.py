"""Picks the tensors that are worth keeping, and writes them in the safetensors format."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from rebuild.errors import RebuildError
from rebuild.t7.layer_steps import LayerContext, UnfaithfulError, full_weight_shape, use_variance
from rebuild.t7.objects import Instance, Storage, Table, Tensor
from rebuild.t7.rules import is_listed, rock_of, rule_for
from rebuild.t7.structure import Position, entries_of, is_layer

# The most that the format's readers accept.
_LARGEST_HEADER = 100_000_000
_METADATA = "__metadata__"


class NamedTensor(NamedTuple):
    """`layer` holds it, if any does; `learnt` tells a parameter from statistics and data."""

    name: str
    shape: tuple[int, ...]
    tensor: Tensor
    layer: Instance | None = None
    learnt: bool = False


def named_tensors(top: Position) -> list[NamedTensor]:
    """Parameters, running statistics, and whatever is outside layers."""
    found, context = [], LayerContext({}, {})
    for here in top.walk():
        value = here.value
        if isinstance(value, Storage):
            value = Tensor.dense(value, (value.count,))
        if isinstance(value, Tensor):
            found.append(NamedTensor(here.path or "tensor", value.shape or (0,), value))
        elif isinstance(value, Instance) and is_layer(value) and not here.first:
            found += _layer_tensors(value, here.path, context)
    names = _distinct([named.name for named in found], _METADATA)
    return [named._replace(name=name) for named, name in zip(found, names, strict=True)]


def _layer_tensors(layer: Instance, path: str, context: LayerContext) -> Iterator[NamedTensor]:
    rule = rule_for(layer.class_name)
    copy = Instance(layer.class_name, layer.version, [Table(dict(layer.fields))])
    if "use_variance" in rule.steps:
        with suppress(UnfaithfulError):
            use_variance(copy, rule, context)
    for key, tensor in entries_of(copy):
        if not isinstance(tensor, Tensor) or not tensor.count:
            continue
        has_gradient = f"grad{key[:1].upper()}{key[1:]}" in copy.fields
        learnt = is_listed(key, "parameters") or (
            has_gradient and key.lower() not in ("input", "output")
        )
        unknown = not rock_of(layer.class_name) and not is_listed(key, "buffers")
        if learnt or unknown or is_listed(key, "constants"):
            shape = tensor.shape
            if key == "weight" and rule.weight:
                with suppress(UnfaithfulError):
                    shape = full_weight_shape(copy, rule)
            yield NamedTensor(f"{path}.{key}" if path else key, shape, tensor, layer, learnt)


def _distinct(names: list[str], *reserved: str) -> Iterator[str]:
    """The keys 1 and '1' give the same path, and so do 'a.b' and 'b' in 'a'."""
    taken, repeats = set(reserved), Counter[str]()
    for name in names:
        distinct = name
        while distinct in taken:
            repeats[name] += 1
            distinct = f"{name}#{repeats[name] + 1}"
        taken.add(distinct)
        yield distinct


def layer_settings(layer: Instance) -> dict[str, bool | float | str]:
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in entries_of(layer)
        if isinstance(value, str | bool) or (isinstance(value, float) and math.isfinite(value))
        if not key.startswith("_") and not is_listed(key, "cudnn_state")
    }


def layer_metadata(
    top: Position, numbers_in: Callable[[Storage], list[int]]
) -> dict[str, dict[str, object]]:
    """Each layer's class and settings, by its path."""
    layers = [here for here in top.walk() if here.shows_layer]
    described: dict[str, dict[str, object]] = {}
    for here, path in zip(layers, _distinct([here.path for here in layers]), strict=True):
        layer = here.value
        assert isinstance(layer, Instance)
        if here.first:
            described[path] = {"class": layer.class_name, "same_as": here.first.path}
            continue
        described[path] = {**layer_settings(layer), "class": layer.class_name}
        size = layer.fields.get("size")
        is_shape = isinstance(size, Storage) and size.kind.name == "Long"
        if is_shape and is_listed(layer.class_name, "reshapers"):
            assert isinstance(size, Storage)
            described[path]["size"] = numbers_in(size)
    return described


def write_safetensors(
    tensors: list[NamedTensor],
    metadata: dict[str, str],
    out: BinaryIO,
    copy_tensor: Callable[[Tensor, BinaryIO], None],
) -> None:
    """The safetensors package's writer needs all tensors in memory at once; this one streams."""
    # The widest go first, so that each starts at a multiple of its width.
    tensors = sorted(tensors, key=lambda named: -named.tensor.kind.width)
    header: dict[str, object] = {_METADATA: metadata}
    start = 0
    for name, shape, tensor, *_ in tensors:
        end = start + tensor.count * tensor.kind.width
        dtype = f"{tensor.kind.dtype[0].upper()}{8 * tensor.kind.width}"
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (start, end)}
        start = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _LARGEST_HEADER:
        raise RebuildError(
            f"its {len(tensors):,} tensors are more than a safetensors file can name",
            "Read it with the PyPI package torchfile, after --to-cpu.",
        )
    out.write(len(text).to_bytes(8, "little") + text)
    for named in tensors:
        copy_tensor(named.tensor, out)
