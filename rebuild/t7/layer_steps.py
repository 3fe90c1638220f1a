"""The steps that layers.toml names. Each changes a layer, or says why nn would differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rebuild.t7 import objects
from rebuild.t7.dataflow import Feed, last_layer
from rebuild.t7.objects import Instance, Key, Storage, Table, Tensor, Value, Variance
from rebuild.t7.rules import LayerRule, is_listed

MOST_GROUPS = 10_000
_LONGEST_CHAIN = 100


class UnfaithfulError(Exception):
    """The argument says why the layer has no equal in nn."""


@dataclass
class LayerContext:
    """What a step may know beside its layer. `variances` keeps shared statistics shared."""

    feeds: dict[Instance, list[Feed]]
    variances: dict[tuple[object, ...], Tensor]


def split_padding(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    if padding := layer.fields.pop("padding", None):
        layer.fields.update(padW=padding, padH=padding)


def use_variance(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    fields = layer.fields
    old, eps = fields.get("running_std"), fields.get("eps")
    if layer.version < 2 and isinstance(old, Tensor) and isinstance(eps, float):
        view = (old.storage, old.offset, old.shape, old.strides, eps)
        if old.count and old.storage and old.count <= old.storage.count:
            storage = Storage(old.kind, old.count, Variance(old, eps))
            fields["running_var"] = context.variances.setdefault(
                view, Tensor.dense(storage, old.shape)
            )
            del fields["running_std"]
            layer.version = 2
    if rule.becomes and "running_var" not in fields:
        raise UnfaithfulError("it has no running variance")


def full_weight_shape(layer: Instance, rule: LayerRule) -> tuple[int, ...]:
    """The shape that the layer's settings give its weight, which may be stored flat."""
    first, second, *kernel = (_whole(layer, name) for name in rule.weight)
    groups = _whole(layer, "groups") if rule.becomes and "groups" in layer.fields else 1
    shape, weight = (first, second // groups, *kernel), layer.fields.get("weight")
    if not isinstance(weight, Tensor) or first % groups or second % groups:
        raise UnfaithfulError("it has no weight that fits its settings")
    if weight.shape not in (shape, (first, math.prod(shape[1:]))):
        raise UnfaithfulError("its weight's shape does not fit its settings")
    return shape


def shape_weight(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    shape = full_weight_shape(layer, rule)
    _require_contiguous(layer)
    for name in ("weight", "gradWeight"):
        tensor = layer.fields.get(name)
        if not isinstance(tensor, Tensor) or not tensor.storage:
            continue
        if tensor.contiguous and tensor.shape == (shape[0], math.prod(shape[1:])):
            layer.fields[name] = Tensor.dense(tensor.storage, shape, tensor.offset)


def split_groups(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    """Planes are counted from the end, so that batches and single images both work."""
    if (groups := _whole(layer, "groups")) == 1:
        return
    if groups > MOST_GROUPS:
        raise UnfaithfulError(f"it has more than {MOST_GROUPS:,} groups")
    inputs, outputs = (_whole(layer, name) // groups for name in ("nInputPlane", "nOutputPlane"))
    branches = []
    for group in range(groups):
        fields = layer.fields | {"nInputPlane": inputs, "nOutputPlane": outputs, "groups": 1}
        for name in ("weight", "bias", "gradWeight", "gradBias"):
            whole = fields.pop(name, None)
            if not isinstance(whole, Tensor):
                continue
            if whole.storage and whole.contiguous and whole.shape[:1] == (outputs * groups,):
                start = whole.offset + group * whole.count // groups
                fields[name] = Tensor.dense(whole.storage, (outputs, *whole.shape[1:]), start)
            elif name == "bias":
                raise UnfaithfulError("its bias's shape does not fit its settings")
            else:
                fields[name] = Tensor(whole.kind)
        convolution = _new(layer, layer.class_name, fields)
        narrow: dict[Key, Value] = {"dimension": -3, "index": group * inputs + 1, "length": inputs}
        branches.append(_sequence(layer, _new(layer, "nn.Narrow", narrow), convolution))
    split = _new(layer, "nn.ConcatTable", {"modules": Table.of(*branches)})
    split.fields["output"] = Table()
    join = _new(layer, "nn.JoinTable", {"dimension": 1, "nInputDims": 3, "size": _sizes()})
    join.fields["gradInput"] = Table()
    _become(layer, _sequence(layer, split, join))


def pad_frames(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    fields = layer.fields
    frame, weight = _whole(layer, "inputFrameSize"), fields["weight"]
    shape = (_whole(layer, "outputFrameSize"), frame * _whole(layer, "kW"))
    if not isinstance(weight, Tensor) or weight.shape != shape:
        raise UnfaithfulError("its weight's shape does not fit its settings")
    _require_contiguous(layer)
    padding = _whole(layer, "padH", least=0)
    del fields["padH"]
    if padding:
        common: dict[Key, Value] = {"dim": 1, "nInputDim": 2, "value": 0, "index": 1}
        pads = (
            _new(layer, "nn.Padding", common | {"pad": side, "outputSize": _sizes()})
            for side in (-padding, padding)
        )
        _become(layer, _sequence(layer, *pads, _new(layer, layer.class_name, fields)))


def check_windows(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    for axis in rule.axes:
        kernel, stride = _whole(layer, f"k{axis}"), _whole(layer, f"d{axis}")
        padding = _whole(layer, f"pad{axis}", least=0)
        if 2 * padding > kernel:
            raise UnfaithfulError("nn allows no padding of more than half the window")
        if layer.fields.get("ceil_mode") and stride + padding > kernel:
            raise UnfaithfulError("rounding up can give it a window outside the image")


def choose_divisor(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    fields = layer.fields
    if "ceil_mode" not in fields and (fields["padW"] or fields["padH"]):
        raise UnfaithfulError("it has no ceil_mode, so only some versions of cudnn pad it")
    if fields.setdefault("ceil_mode", False) and (fields["dW"], fields["dH"]) != (1, 1):
        raise UnfaithfulError("it rounds up, and nn may divide a window at the edge differently")
    fields["count_include_pad"] = "EXCLUDE" not in str(fields.get("mode"))


def require_odd_size(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    if _whole(layer, "size") % 2 == 0:
        raise UnfaithfulError("its size is even, and nn centres such a window differently")


def leave_input_alone(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    """nn's cannot work in place, which matters if another layer reads the same input."""
    if not layer.fields.pop("inplace", False):
        return
    for feeder, shared in context.feeds.get(layer, []):
        source = last_layer(feeder)
        owned = source and is_listed(source.class_name, "own_output")
        if shared or not (source and owned) or source.fields.get("inplace"):
            raise UnfaithfulError("it overwrites an input that others may read, and nn's does not")
    for name in ("output", "gradInput"):
        if isinstance(alias := layer.fields.get(name), Tensor):
            layer.fields[name] = Tensor(alias.kind)


def require_flat_input(layer: Instance, rule: LayerRule, context: LayerContext) -> None:
    if not _is_flat(layer, context, set()):
        raise UnfaithfulError(
            "nothing shows that its input is a vector or a batch of vectors; "
            "on images it normalises over a whole sample, and nn's over the planes"
        )


STEPS: dict[str, Callable[[Instance, LayerRule, LayerContext], None]] = {
    step.__name__: step
    for step in (
        check_windows,
        choose_divisor,
        leave_input_alone,
        pad_frames,
        require_flat_input,
        require_odd_size,
        shape_weight,
        split_groups,
        split_padding,
        use_variance,
    )
}


def _is_flat(layer: Instance, context: LayerContext, seen: set[Instance]) -> bool:
    """Whether a layer that keeps its input's shape gets at most two dimensions, in each use."""
    if layer in seen or len(seen) > _LONGEST_CHAIN:
        return False
    seen.add(layer)
    feeds, output = context.feeds.get(layer, []), layer.fields.get("output")
    if len(feeds) <= 1 and isinstance(output, Tensor) and output.shape:
        return len(output.shape) <= 2
    return bool(feeds) and all(_gives_flat(last_layer(f.layer), context, seen) for f in feeds)


def _gives_flat(layer: Instance | None, context: LayerContext, seen: set[Instance]) -> bool:
    if not layer:
        return False
    if is_listed(layer.class_name, "reshapers"):
        return isinstance(size := layer.fields.get("size"), Storage) and size.count == 1
    if is_listed(layer.class_name, "same_shape"):
        return _is_flat(layer, context, seen)
    return is_listed(layer.class_name, "flat_output")


def _whole(layer: Instance, name: str, least: int = 1) -> int:
    value = layer.fields.get(name)
    if isinstance(value, float | int) and least <= value < 1 << 31 and value == int(value):
        return int(value)
    raise UnfaithfulError(f"it has no valid {name}")


def _require_contiguous(layer: Instance) -> None:
    for name in ("weight", "bias"):
        if isinstance(tensor := layer.fields.get(name), Tensor) and not tensor.contiguous:
            raise UnfaithfulError(f"its {name} is not contiguous, which cudnn overlooks")


def _new(model: Instance, class_name: str, fields: dict[Key, Value]) -> Instance:
    """A layer of the same type and mode as `model`, with buffers of its own."""
    weight = model.fields["weight"]
    assert isinstance(weight, Tensor)
    common: dict[Key, Value] = {
        "_type": weight.class_name,
        "output": Tensor(weight.kind),
        "gradInput": Tensor(weight.kind),
    }
    if "train" in model.fields:
        common["train"] = model.fields["train"]
    return Instance(class_name.replace("cudnn.", "nn."), 1, [Table(fields | common)])


def _sequence(model: Instance, *layers: Instance) -> Instance:
    return _new(model, "nn.Sequential", {"modules": Table.of(*layers)})


def _become(layer: Instance, other: Instance) -> None:
    """In place, because a graph reaches a layer by several ways."""
    layer.class_name, layer.version, layer.body = other.class_name, other.version, other.body


def _sizes() -> Storage:
    return Storage(objects.STORAGE_TYPES["torch.LongStorage"])
