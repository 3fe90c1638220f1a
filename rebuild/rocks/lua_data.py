"""Reads files that are Lua programs, and are meant only to set variables."""

import json
from typing import IO, Any

from rebuild.rocks import evaluator
from rebuild.system import process


def evaluate(file: IO[bytes], mebibytes: int, seconds: float) -> dict[str, Any]:
    """The variables that it sets. It can reach no file and no command. Raises ValueError."""
    text = file.read((mebibytes << 20) + 1)
    if len(text) > mebibytes << 20:
        raise ValueError(f"it is larger than {mebibytes} MiB")
    result = process.run_python(evaluator.__name__, stdin=text, timeout=seconds)
    if result.timed_out:
        raise ValueError(f"it was still running after {seconds:g} s")
    if not result.ok:
        raise ValueError(result.stderr.strip().rpartition("\n")[2][:300] or "it crashed Lua")
    return table(json.loads(result.stdout))


def table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def strings(value: Any) -> list[str]:
    """Every string in a value, however deep."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in strings(item)]
    return [value] if isinstance(value, str) else []
