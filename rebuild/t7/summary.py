"""What a file holds and needs. None of it takes reading a tensor's elements."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rebuild.t7.objects import Function, Instance, Storage, Table, Tensor, Value, all_objects
from rebuild.t7.rules import is_listed, kernels_of, rock_of
from rebuild.t7.structure import Position, is_layer, number_text
from rebuild.t7.weights import NamedTensor, layer_settings

# Of a table with more entries than the first, the outline shows as many as the second.
_LONG_TABLE, _SHOWN_OF_LONG_TABLE = 40, 5
_LONGEST_TEXT = 60
_INTERPRETERS = {b"\x1bLJ\x01": "LuaJIT 2.0", b"\x1bLJ\x02": "LuaJIT 2.1"}


class ModelNeeds(NamedTuple):
    """`unknown_classes` are in no known rock; `bytecode` names the functions' interpreters."""

    classes: dict[str, int]
    rocks: tuple[str, ...]
    unknown_classes: tuple[str, ...]
    gpu: bool
    functions: int
    bytecode: tuple[str, ...]


class OutlineRow(NamedTuple):
    depth: int
    key: str
    text: str


def needs_of(root: Value) -> ModelNeeds:
    classes, interpreters, layers_on_gpu = Counter[str](), Counter[str](), False
    for found in all_objects(root):
        if isinstance(found, Function):
            interpreters[_interpreter(found.bytecode)] += 1
        elif not isinstance(found, Table):
            classes[found.class_name] += 1
        if isinstance(found, Instance) and is_layer(found):
            tensors = (value for value in found.fields.values() if isinstance(value, Tensor))
            layers_on_gpu |= any(tensor.kind.cuda for tensor in tensors)
    rocks = {rock for name in classes if (rock := rock_of(name))}
    on_gpu = any(is_listed(rock, "gpu_rocks") for rock in rocks)
    if layers_on_gpu:
        rocks |= kernels_of(rocks)
    return ModelNeeds(
        dict(sorted(classes.items())),
        tuple(sorted(rocks)),
        tuple(sorted(name for name in classes if not rock_of(name))),
        on_gpu or any(is_listed(name, "gpu_only") for name in classes),
        interpreters.total(),
        tuple(sorted(interpreters)),
    )


def count_parameters(tensors: Sequence[NamedTensor]) -> int:
    """What several layers share counts once."""
    learnt = (named.tensor for named in tensors if named.learnt)
    return sum(count for *_, count in {(t.storage, t.offset, t.count) for t in learnt})


def outline(top: Position, tensors: Sequence[NamedTensor]) -> Iterator[OutlineRow]:
    """Every layer, below the layer that holds it, and the values outside layers."""
    shapes = defaultdict(list)
    for named in tensors:
        shapes[named.layer].append(f"{named.name.rpartition('.')[2]} {_shape_text(named.shape)}")
    pending: list[OutlineRow | tuple[Position, int, str]] = [(top, 0, "")]
    while pending:
        if isinstance(item := pending.pop(), OutlineRow):
            yield item
            continue
        here, depth, prefix = item
        key = _short(prefix + here.key)
        if here.in_layer and not here.shows_layer:
            inner = prefix if key == "modules" else f"{key}."
            pending += [(child, depth, inner) for child in reversed(here.children)]
            continue
        text = _describe(here.value)
        if here.first:
            text += f", the same as {here.first.path or 'the whole'}"
        elif isinstance(here.value, Instance) and is_layer(here.value):
            text = "  ".join(filter(None, [text, _window(here.value), *shapes[here.value]]))
        yield OutlineRow(depth, key, text)
        shown = here.children
        if len(shown) > _LONG_TABLE and not is_layer(here.value):
            rest = [child for child in shown[_SHOWN_OF_LONG_TABLE:] if is_layer(child.value)]
            shown = shown[:_SHOWN_OF_LONG_TABLE] + rest
            if left := len(here.children) - len(shown):
                pending.append(OutlineRow(depth + 1, "", f"and {left:,} more"))
        pending += [(child, depth + 1, "") for child in reversed(shown)]


def _describe(value: Value) -> str:
    match value:
        case None:
            return "nil"
        case bool():
            return str(value).lower()
        case float() | int():
            return number_text(value)
        case str():
            return f'"{_short(value)}"'
        case Table():
            return "table" if value.entries else "empty table"
        case Function():
            return f"function for {_interpreter(value.bytecode)}"
        case Tensor():
            return f"{value.class_name}  {_shape_text(value.shape)}"
        case Storage():
            return f"{value.class_name}  {value.count}"
    return value.class_name


def _window(layer: Instance) -> str:
    """Height first, as in a weight's shape."""
    settings, parts = layer_settings(layer), []
    for word, prefix, plain in (("kernel", "k", None), ("stride", "d", 1), ("pad", "pad", 0)):
        values = [settings[prefix + axis] for axis in "THW" if prefix + axis in settings]
        if any(value != plain for value in values):
            parts.append(f"{word} {_short('x'.join(map(str, values)))}")
    if settings.get("groups", 1) != 1:
        parts.append(f"groups {_short(str(settings['groups']))}")
    return "  ".join(parts)


def _shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "empty"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."


def _interpreter(bytecode: bytes) -> str:
    if plain := re.match(rb"\x1bLua([\x50-\x54])", bytecode):
        return f"Lua 5.{plain[1][0] & 15}"
    return _INTERPRETERS.get(bytecode[:4], "an unknown interpreter")
