"""Text files as people save them, and text as people read it."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rebuild.errors import UsageError

LARGEST_TOML = 1 << 20

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file, whatever its byte-order mark and line ends."""
    import tomllib

    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_TOML + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    if len(data) > LARGEST_TOML:
        raise UsageError(f"{path} is larger than 1 MiB", "Check that it is the right file.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig")))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8", "Save it as UTF-8.") from error
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply", "Flatten its tables.") from error
    except ValueError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}", 'Text needs straight quotes: key = "value".'
        ) from error


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that it cannot drive a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def listed(items: Iterable[object], last: str = "and") -> str:
    """`a, b and c`."""
    *head, tail = [str(item) for item in items] or ["nothing"]
    return f"{', '.join(head)} {last} {tail}" if head else tail


def some(items: Iterable[object], limit: int = 3) -> str:
    """`a, b, c and 4 more`."""
    items = list(items)
    return listed(items if len(items) <= limit else [*items[:limit], f"{len(items) - limit} more"])


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
