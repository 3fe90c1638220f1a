"""Changes a file's objects, in place, into ones that nn runs on the CPU."""

from rebuild.errors import RebuildError
from rebuild.system.text import printable
from rebuild.t7.dataflow import find_feeds
from rebuild.t7.layer_steps import STEPS, LayerContext, UnfaithfulError
from rebuild.t7.objects import (
    TENSOR_TYPES,
    Function,
    Instance,
    Storage,
    Table,
    Tensor,
    Value,
    all_objects,
)
from rebuild.t7.rules import LayerRule, is_listed, rule_for
from rebuild.t7.structure import is_layer, members, survey

_MOST_NAMED = 10


def convert_to_cpu(root: Value) -> Value:
    """Returns the new root, or names every layer that has no faithful conversion."""
    positions = {
        here.value: here
        for here in survey(root, only_containers=True).walk()
        if isinstance(here.value, Instance) and not here.first
    }
    root = _without_replication(root)
    instances = [found for found in all_objects(root) if isinstance(found, Instance)]
    context = LayerContext(find_feeds(instances), {})
    order = {layer: number for number, layer in enumerate(positions)}
    refused = []
    for instance in sorted(instances, key=lambda layer: order.get(layer, len(order))):
        try:
            _convert(instance, context)
        except UnfaithfulError as why:
            path = positions[instance].path if instance in positions else ""
            refused.append(printable(f"{instance.class_name}{path and f' at {path}'}: {why}"))
    if refused:
        more = [f"and {len(refused) - _MOST_NAMED} more"] if refused[_MOST_NAMED:] else []
        lines = ["these layers may give other numbers on the CPU:", *refused[:_MOST_NAMED], *more]
        hint = "Nothing was written. Run it on a GPU, or take its tensors with --weights."
        raise RebuildError("\n".join(lines), hint)
    for found in all_objects(root):
        if isinstance(found, Tensor | Storage):
            found.kind = found.kind.on_cpu
        elif isinstance(found, Instance) and is_layer(found):
            _rename_types(found)
    return root


def _without_replication(root: Value) -> Value:
    """Whatever refers to a DataParallelTable refers to its first copy instead."""

    def first_copy(value: Value) -> Value:
        seen = set()
        while isinstance(value, Instance) and value.class_name == "nn.DataParallelTable":
            if value in seen or not (copies := members(value)):
                break
            seen.add(value)
            value = copies[0]
        return value

    for found in all_objects(root := first_copy(root)):
        if isinstance(found, Table):
            for key, value in list(found.entries.items()):
                if isinstance(value, Instance):
                    found.entries[key] = first_copy(value)
                if isinstance(key, Instance) and (copy := first_copy(key)) and copy is not key:
                    found.entries[copy] = found.entries.pop(key)
        elif isinstance(found, Instance):
            found.body = [first_copy(part) for part in found.body]
        elif isinstance(found, Function):
            found.upvalues = first_copy(found.upvalues)
    return root


def _convert(layer: Instance, context: LayerContext) -> None:
    name, rule = layer.class_name, rule_for(layer.class_name)
    if is_listed(name, "gpu_only") and not rule.becomes:
        raise UnfaithfulError("nn has no layer that is known to do the same")
    tensors = (value for value in layer.fields.values() if isinstance(value, Tensor))
    if is_layer(layer) and any(tensor.kind.name == "Half" for tensor in tensors):
        raise UnfaithfulError("it computes in half precision, which nn cannot on the CPU")
    _edit_fields(layer, rule)
    for step in rule.steps:
        STEPS[step](layer, rule, context)
    if rule.becomes and layer.class_name == name:
        layer.class_name = rule.becomes.replace("*", name.partition(".")[2])
        layer.version = rule.version or layer.version


def _edit_fields(layer: Instance, rule: LayerRule) -> None:
    fields = layer.fields
    for name, allowed in rule.only.items():
        if name in fields and fields[name] not in allowed:
            raise UnfaithfulError(f"nn's layer has nothing like its {name}")
    for key, value in list(fields.items()):
        is_scratch = key in rule.scratch and isinstance(value, Tensor) and value.kind.cuda
        is_state = rule.becomes and isinstance(key, str) and is_listed(key, "cudnn_state")
        if key in rule.drop or is_scratch or is_state:
            del fields[key]
    fields.update({new: fields.pop(old) for old, new in rule.rename.items() if old in fields})
    fields.update({name: value for name, value in rule.default.items() if name not in fields})
    fields.update(rule.force.items())
    for name in rule.needs:
        if name not in fields:
            raise UnfaithfulError(f"it has no {name}")


def _rename_types(layer: Instance) -> None:
    """A layer names its tensors' type in `_type`; nn.Copy and nn.GPU do so elsewhere too."""
    for part in layer.body:
        if isinstance(part, Table):
            for key, value in part.entries.items():
                if isinstance(value, str) and value in TENSOR_TYPES:
                    part.entries[key] = TENSOR_TYPES[value].on_cpu.class_name("Tensor")
