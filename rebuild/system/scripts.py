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


def with_locals(script: Path, /, **values: object) -> str:
    """A Lua script, below a local variable for each of `values`."""
    head = "".join(f"local {name} = {_in_lua(value)}\n" for name, value in values.items())
    return f"-- Written by rebuild.\n{head}{script.read_text()}"


def literal(text: str) -> str:
    """`text` as a Lua string, whatever it holds."""
    escaped = re.sub(rb"[^\w /.,()=+-]", lambda odd: b"\\%03d" % odd[0][0], os.fsencode(text))
    return f'"{escaped.decode()}"'


def _in_lua(value: object) -> str:
    if isinstance(value, dict):
        return "{\n" + "".join(f"   [{literal(k)}] = {_in_lua(value[k])},\n" for k in value) + "}"
    if isinstance(value, list | tuple):
        return "{ " + ", ".join(map(_in_lua, value)) + " }"
    # An install's path is plain, and gets no escapes, so that relocation finds it.
    return f"[[{value}]]" if isinstance(value, Path) else literal(str(value))
