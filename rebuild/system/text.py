"""Text files as people save them, and text as people read it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rebuild.errors import UsageError

if TYPE_CHECKING:
    from pathlib import Path

LARGEST_TOML = 1 << 20

# A key of over 32 parts. The time and memory that tomllib needs grow with the square of that.
_ENDLESS_KEY = r"""(?m)(?:^|[{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')\s*+\.\s*+){32}"""
_CONTROL = re.compile(
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def read_text(path: Path, limit: int = LARGEST_TOML) -> str:
    """A small text file, whatever its byte-order mark and line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    if len(data) > limit:
        raise UsageError(
            f"{path} is larger than {limit >> 20} MiB", "Check that it is the right file."
        )
    try:
        return re.sub(r"\r\n?", "\n", data.decode(encoding_of(data)).lstrip("\ufeff"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8", "Save it as UTF-8.") from error


def text_or_nothing(path: Path) -> str:
    """For a file that we only look into, and that need not be there."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def read_toml(path: Path, limit: int = LARGEST_TOML) -> dict[str, Any]:
    import tomllib

    text = read_text(path, limit)
    too_deep = UsageError(f"{path} is nested too deeply", "Flatten its tables.")
    if re.search(_ENDLESS_KEY, text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise too_deep from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}", _toml_hint(text)) from error


def _toml_hint(text: str) -> str:
    """Text that was pasted from a web page brings things that are easy to overlook."""
    if "\n<<<<<<< " in f"\n{text}":
        return "It has the conflict markers of a merge. Keep one side of each."
    if odd := re.search("[\xa0\u200b\u202f]|```", text):
        line = text.count("\n", 0, odd.start()) + 1
        what = "a Markdown fence" if odd[0] == "```" else "a no-break or invisible space"
        return f"Line {line} has {what}; retype it."
    return 'Check that it is the right file, and whole. Text needs straight quotes: key = "value".'


def encoding_of(data: bytes) -> str:
    """UTF-16, whose line ends have zero bytes, or else UTF-8. Any other would be a guess."""
    if b"\0" not in data:
        return "utf_8"
    from charset_normalizer import from_bytes

    # It takes colour codes, and half a character at the end, for signs of a wrong encoding.
    sample = data[: len(data) // 2 * 2].replace(b"\x1b", b" ")
    choices = ["utf_8", "latin_1", "utf_16_le", "utf_16_be"]
    found = from_bytes(sample, cp_isolation=choices, threshold=10).best()
    return found.encoding if found and found.encoding.startswith("utf_16") else "utf_8"


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that it cannot drive a terminal.

    It stays one line, too.
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def listed(items: Iterable[object], last: str = "and") -> str:
    """`a, b and c`."""
    *head, tail = [str(item).replace("\n", "\\n") for item in items] or ["nothing"]
    return f"{', '.join(head)} {last} {tail}" if head else tail


def some(items: Iterable[object], limit: int = 3) -> str:
    """`a, b, c and 4 more`."""
    items = list(items)
    return listed(items if len(items) <= limit else [*items[:limit], f"{len(items) - limit} more"])


def size(count: float) -> str:
    if count < 1e6:
        return f"{count / 1e3:.0f} kB"
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"


def roughly(seconds: float) -> str:
    """An estimate, with no more digits than it deserves."""
    return f"{max(5, 5 * round(seconds / 5))} s" if seconds < 55 else f"{seconds / 60:.0f} min"
