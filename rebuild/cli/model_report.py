"""The `model` command."""

import shlex
from argparse import Namespace
from typing import Any

from rebuild.cli.output import Report
from rebuild.cli.parts import picked
from rebuild.commands import model
from rebuild.errors import RebuildError, UsageError
from rebuild.system.text import listed, size, some
from rebuild.t7.summary import ModelNeeds

_DEEPEST_INDENT = 30


def run(given: Namespace) -> Report:
    file, force = given.model, bool(given.force)
    outputs = [out for out in (given.to_cpu, given.weights) if out is not None]
    if len({model.check_output(file, out, force).resolve() for out in outputs}) < len(outputs):
        raise UsageError("--to-cpu and --weights name the same file", "Give each its own.")
    found = model.inspect_model(file)
    lines, data = [] if outputs else _description(found, file), _data(found)
    if given.to_cpu is not None:
        written = model.convert_model_to_cpu(file, given.to_cpu, force=force)
        needs = model.model_needs(written.path)
        lines += [f"Wrote {written.path} ({_size(written.size)}).", *_needs_lines(needs)]
        if found.ascii:
            lines.append("It is binary, so load it without 'ascii'.")
        data["to_cpu"] = {"path": written.path, "bytes": written.size, **needs._asdict()}
    if given.weights is not None:
        try:
            written = model.export_model_weights(file, given.weights, force=force)
        except RebuildError as failure:
            return Report(lines, data, failure)
        count = _counted(len(found.tensors), "tensor")
        lines.append(f"Wrote {count} to {written.path} ({_size(written.size)}, safetensors).")
        data["weights"] = {"path": written.path, "bytes": written.size}
    return Report(lines, data)


def _description(found: model.SavedModel, file: str) -> list[str]:
    form = "ASCII: load it with torch.load(FILE, 'ascii')" if found.ascii else "binary"
    if found.long_bytes == 4:
        form += ", with the 4-byte longs of Windows and 32-bit systems"
    lines = [
        "  " * min(depth, _DEEPEST_INDENT) + (f"{key}: {text}" if key else text)
        for depth, key, text in found.outline
    ]
    lines += ["", f"File:       {_size(found.size)}, {form}", f"Parameters: {found.parameters:,}"]
    lines += _needs_lines(found.needs)
    if found.needs.gpu or found.long_bytes == 4:
        word = shlex.quote(f"./{file}" if file.startswith("-") else file)
        lines += ["", f"For a copy that loads on any CPU: rebuild model {word} --to-cpu cpu.t7"]
    return lines


def _needs_lines(needs: ModelNeeds) -> list[str]:
    lines = [
        f"GPU:        {'needed' if needs.gpu else 'not needed'}",
        f"Rocks:      {listed(needs.rocks) if needs.rocks else 'none'}",
    ]
    if needs.unknown_classes:
        names = some(needs.unknown_classes, 10)
        lines.append(f"Also needs: the code that defines {names}, probably the project's own")
    functions = f"{needs.functions:,}, for {listed(needs.bytecode)}" if needs.functions else "none"
    return [*lines, f"Functions:  {functions}"]


def _data(found: model.SavedModel) -> dict[str, Any]:
    about = picked(found, "path ascii long_bytes parameters") | found.needs._asdict()
    return about | {"bytes": found.size, "tensors": [tensor._asdict() for tensor in found.tensors]}


def _size(count: int) -> str:
    return size(count) if count >= 1000 else _counted(count, "byte")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
