"""Runs a rockspec or a manifest in a Lua that has no library at all, and prints its variables.

`lua_data` starts this as a process of its own, which it can end.
"""

import json
import sys
from pathlib import Path
from typing import Any

_MEMORY = 512 << 20
_DEEPEST = 30
_RUN = Path(__file__).with_suffix(".lua")


def main() -> None:
    from lupa.lua51 import LuaError, LuaRuntime, lua_type

    def plain(value: Any, depth: int) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if lua_type(value) != "table":
            return None if lua_type(value) else value
        if depth > _DEEPEST:
            sys.exit("its tables are nested too deeply")
        table = {str(plain(k, _DEEPEST)): plain(v, depth + 1) for k, v in value.items()}
        in_order = [str(place) for place in range(1, len(table) + 1)]
        return [table[key] for key in in_order] if table and table.keys() == {*in_order} else table

    text = sys.stdin.buffer.read().removeprefix(b"\xef\xbb\xbf")
    if text.startswith(b"\x1b"):
        sys.exit("it is compiled code")
    text = b"--" + text if text.startswith(b"#!") else text
    lua = LuaRuntime(
        encoding=None, register_eval=False, register_builtins=False, max_memory=_MEMORY
    )
    try:
        variables, trouble = lua.execute(_RUN.read_bytes(), text)
    except LuaError as error:
        sys.exit(str(error) or "not enough memory")
    if trouble:
        sys.exit(trouble.decode(errors="replace").replace("line:", "line ", 1))
    json.dump(plain(variables, 0), sys.stdout)
