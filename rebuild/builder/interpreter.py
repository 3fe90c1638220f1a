"""Finds a LuaJIT and a luarocks, and copies them into a new install.

Torch7 installs itself beside its interpreter, so that must lie in the prefix, with its headers.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from rebuild import elf, files
from rebuild.plan.model import Download, Interpreter

DOWNLOAD = Download("lua", ("luajit-openresty", "luarocks>=3.8,<4"), 6)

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


def find_interpreter(fetched: Iterable[Path]) -> Interpreter | None:
    """A LuaJIT that has its headers, and any luarocks 3: that is plain Lua, and runs on it."""
    on_path = [Path(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder)]
    roots = [root for root in (*fetched, *on_path) if os.access(root, os.R_OK | os.X_OK)]
    rocks = _first(roots, "share/lua/5.*/luarocks/core/cfg.lua")
    for root in roots:
        luajit = (root / "bin/luajit").resolve()
        header = _first([root], "include/luajit-2.*/luajit.h")
        if rocks and header and elf.is_elf(luajit):
            library = _first([root], "lib*/libluajit-5.1.so.2", "lib/*/libluajit-5.1.so.2")
            jit = _first([root], "share/luajit-2.*/jit")
            return Interpreter(luajit, header.parent, library, jit, rocks.parent.parent)
    return None


def install_interpreter(interpreter: Interpreter, root: Path) -> None:
    (root / "bin").mkdir(exist_ok=True)
    (root / "lib").mkdir(exist_ok=True)
    files.copy_file(interpreter.luajit, root / "bin/luajit")
    shutil.copytree(interpreter.headers, root / "include", dirs_exist_ok=True)
    if interpreter.library:
        files.copy_file(interpreter.library, root / "lib" / interpreter.library.name)
        for alias in ("libluajit-5.1.so", "libluajit.so"):
            (root / "lib" / alias).symlink_to(interpreter.library.name)
    # From 3.12 on, luarocks needs compat53 to run on Lua 5.1.
    compat = interpreter.luarocks.with_name("compat53")
    for modules in (interpreter.modules, interpreter.luarocks, compat):
        if modules and modules.is_dir():
            shutil.copytree(modules, root / _MODULES / modules.name)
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


def _first(roots: Iterable[Path], *patterns: str) -> Path | None:
    def matches() -> Iterator[Path]:
        for root in roots:
            for pattern in patterns:
                yield from sorted(root.glob(pattern))

    return next(matches(), None)
