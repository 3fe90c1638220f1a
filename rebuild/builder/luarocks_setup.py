"""Finds a luarocks 3, and copies it into a new install. It is plain Lua, and runs on any."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from rebuild import files
from rebuild.plan.model import Download

DOWNLOAD = Download("luarocks", ("luarocks>=3.8,<4",), 3)

_CORE = "share/lua/5.*/luarocks/core/cfg.lua"
_MODULES = "share/lua/5.1"
_SETTINGS = """\
-- Written by rebuild.
rocks_trees = {{
   {{ name = "user", root = home .. "/.luarocks" }},
   {{ name = "torch", root = [[{root}]] }},
}}
-- LuaJIT has an FFI of its own, and this rock does not compile against it.
rocks_provided = {{ luaffi = "scm-1" }}
rocks_servers = {{ "https://raw.githubusercontent.com/torch/rocks/master", "https://luarocks.org" }}
"""
_BUILT_IN = """\
-- Written by rebuild.
return {{
   SYSCONFDIR = [[{root}/etc/luarocks]],
   LUA = [[{root}/bin/luajit]],
   LUA_INTERPRETER = "luajit",
   LUA_DIR = [[{root}]],
   LUA_BINDIR = [[{root}/bin]],
   LUA_INCDIR = [[{root}/include]],
   LUA_LIBDIR = [[{root}/lib]],
}}
"""
_COMMAND = """\
#!/bin/sh
# Written by rebuild. luarocks 3.13 keeps LUA_LIBDIR only when it comes as an argument.
exec {root}/bin/luajit {root}/libexec/{name}.lua "$@" LUA_LIBDIR={root}/lib
"""
_PROGRAM = """\
-- Written by rebuild.
require("luarocks.core.cfg")
local commands = {{}}
for name in ("{names}"):gmatch("%S+") do commands[name] = "{package}." .. name end
require("luarocks.cmd").run_command("LuaRocks for Torch7", commands, "{package}.external", ...)
"""


def find_luarocks(fetched: Iterable[Path]) -> Path | None:
    """The folder of its modules."""
    on_path = [Path(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder)]
    roots = (root for root in (*fetched, *on_path) if os.access(root, os.R_OK | os.X_OK))
    cores = (core for root in roots for core in sorted(root.glob(_CORE)))
    return next((core.parent.parent for core in cores), None)


def install_luarocks(modules: Path, root: Path) -> None:
    # From 3.12 on, luarocks needs compat53 to run on Lua 5.1.
    for original in filter(Path.is_dir, (modules, modules.with_name("compat53"))):
        shutil.copytree(original, root / _MODULES / original.name)
    luarocks = root / _MODULES / "luarocks"
    files.write_text(luarocks / "core/hardcoded.lua", _BUILT_IN.format(root=root))
    files.write_text(root / "etc/luarocks/config-5.1.lua", _SETTINGS.format(root=root))
    for name, folder in (("luarocks", "cmd"), ("luarocks-admin", "admin/cmd")):
        names = " ".join(sorted(path.stem for path in (luarocks / folder).glob("*.lua")))
        program = _PROGRAM.format(names=names, package="luarocks." + folder.replace("/", "."))
        files.write_text(root / f"libexec/{name}.lua", program)
        files.write_text(
            root / "bin" / name, _COMMAND.format(root=root, name=name), executable=True
        )
