"""Gives a shell or Lua script its values. They are quoted, and so stay text."""

import os
import re
import shlex
from pathlib import Path


def filled(script: Path, /, **values: object) -> str:
    """Each blank `_name=''` gets the value `name`, on a line of its own.

    None and False leave it empty, and a list becomes words for `eval`. Without the underscore, the
    script would overwrite a variable of that name which the user has exported.
    """

    def assignment(blank: re.Match[str]) -> str:
        value = values[blank[1]]
        if isinstance(value, list):
            value = shlex.join(map(str, value))
        return f"_{blank[1]}={shlex.quote('' if value is None or value is False else str(value))}\n"

    return re.sub(r"\b_(\w+)=''\s", assignment, script.read_text())


def literal(text: str) -> str:
    """`text` as a Lua string, whatever it holds."""
    return '"' + re.sub(rb"[^\w /.,()=+-]", _escape, os.fsencode(text)).decode() + '"'


def _escape(match: re.Match[bytes]) -> bytes:
    return b"\\%03d" % match[0][0]
