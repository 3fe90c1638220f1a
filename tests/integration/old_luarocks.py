"""A luarocks 2 inside a prefix, with the scripts and settings files that torch/distro gives it.

2.3.0 itself is not to be had. The real 2.4.2 takes its place where `.ci/fetch-luarocks-2` has run,
and the fetched luarocks 3 elsewhere. Either is behind a script that dies on any flag 2.3.0 lacks,
and neither applies a rockspec's patches in `make`.
"""

import shutil

from tests.support import PROJECT, write

REAL = PROJECT / ".tools/luarocks-2/usr/share/lua/5.1/luarocks"

_SCRIPT = """\
#!{prefix}/bin/{lua}
package.path = [[{modules}/?.lua;{modules}/?/init.lua;]]..package.path
local known = " all bin deps-mode force keep local local-tree lr-cpath lr-path mversion nodeps "
   .. "only-server pack-binary-rock porcelain server timeout to tree verbose version "
local words = {{...}}
for _, word in ipairs(words) do
   local flag = word:match("^%-%-([^=]+)")
   if flag and not known:find(" " .. flag .. " ", 1, true) then
      io.stderr:write("Error: Invalid argument: unknown flag --", flag, ". See --help.\\n")
      os.exit(1)
   end
end
require("luarocks.cfg")
"""
_START_2 = """\
require("luarocks.loader")
commands = {{}}
for name in ("{commands}"):gmatch("%S+") do
   commands[name] = "luarocks." .. (name == "path" and "path_cmd" or name)
end
require("luarocks.command_line").run_command(...)
"""
_START_3 = """\
words[#words + 1] = "LUA_LIBDIR=" .. require("luarocks.site_config").LUA_LIBDIR
require("luarocks.build").apply_patches = function() return true end
local commands = {{}}
for name in ("{commands}"):gmatch("%S+") do commands[name] = "{package}." .. name end
require("luarocks.cmd").run_command("LuaRocks", commands, "{package}.external", unpack(words))
"""
_SITE_CONFIG = """\
module("luarocks.site_config")
LUAROCKS_PREFIX=[[{prefix}/]]
LUA_INCDIR=[[{prefix}/include]]
LUA_LIBDIR=[[{prefix}/lib]]
LUA_BINDIR=[[{prefix}/bin]]
LUA_INTERPRETER = [[{lua}]]
LUAROCKS_SYSCONFDIR=[[{prefix}/etc/luarocks]]
LUAROCKS_ROCKS_TREE=[[{prefix}/]]
LUAROCKS_ROCKS_SUBDIR=[[lib/luarocks/rocks]]
"""
_FROM_SITE_CONFIG = """\
local site = require("luarocks.site_config")
return {
   SYSCONFDIR = site.LUAROCKS_SYSCONFDIR, LUA_DIR = site.LUAROCKS_PREFIX,
   LUA = site.LUA_BINDIR .. "/" .. site.LUA_INTERPRETER, LUA_BINDIR = site.LUA_BINDIR,
   LUA_INCDIR = site.LUA_INCDIR, LUA_LIBDIR = site.LUA_LIBDIR,
}
"""
_CONFIG = """\
fs_use_modules = false
rocks_subdir = "lib/luarocks/rocks"
rocks_trees = {{
   home..[[/.luarocks]],
   {{
      root = "{prefix}", bin_dir = "{prefix}/bin",
      lib_dir = "{prefix}/lib/lua/{version}", lua_dir = "{modules}",
   }},
}}
rocks_servers = {{}}
"""


def install(fetched, prefix, lua, version):
    """`fetched` is the toolchain that holds luarocks 3."""
    modules = prefix / "share/lua" / version
    values = {"prefix": prefix, "lua": lua, "version": version, "modules": modules}
    write(prefix / "etc/luarocks/config.lua", _CONFIG.format(**values))
    if REAL.is_dir():
        shutil.copytree(REAL, modules / "luarocks")
    else:
        _disguise_luarocks_3(prefix, modules, fetched)
    write(modules / "luarocks/site_config.lua", _SITE_CONFIG.format(**values))
    for name, package, commands in (
        ("luarocks", "luarocks.cmd", "list make path remove show"),
        ("luarocks-admin", "luarocks.admin.cmd", "make_manifest"),
    ):
        script = _SCRIPT + (_START_2 if REAL.is_dir() else _START_3)
        script = script.format(package=package, commands=commands, **values)
        write(prefix / "bin" / name, script, executable=True)


def _disguise_luarocks_3(prefix, modules, fetched):
    for name in ("luarocks", "compat53"):
        shutil.copytree(next(fetched.glob(f"share/lua/5.*/{name}")), modules / name)
    write(modules / "luarocks/cfg.lua", 'return require("luarocks.core.cfg")\n')
    write(modules / "luarocks/core/hardcoded.lua", _FROM_SITE_CONFIG)
    (prefix / f"etc/luarocks/config-{modules.name}.lua").symlink_to("config.lua")
