"""Gives a new install its luarocks, and calls an install's own with only what 2.3.0 knows."""

import platform
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from rebuild.errors import RebuildError, UsageError
from rebuild.install.rocks import rocks_folder
from rebuild.install.tree import Install
from rebuild.plan.model import Specification
from rebuild.recipe.conventions import conventions
from rebuild.system import files, logins, process
from rebuild.verify.lua import literal

_ROCKSPEC_FOLDERS = (".", "rocks", "rockspec", "rockspecs")
_PATCHER = Path(__file__).with_name("apply_patches.lua")
# With fs_use_modules, luarocks would load the very luafilesystem that it may be replacing.
_SETTINGS = """\
rocks_trees = {{ {{ name = {tree}, root = [[{root}]] }} }}
external_deps_dirs = {{ {libraries} "/usr/local", "/usr", "/" }}
external_deps_subdirs = {{
   bin = "bin", include = "include", lib = {{ "lib", "lib64", "lib/{machine}-linux-gnu" }},
}}
fs_use_modules = false
"""
_MODULES = "share/lua/5.1"
_OWN_SETTINGS = """\
-- Written by rebuild.
rocks_trees = {{
   {{ name = "user", root = home .. "/.luarocks" }},
   {{ name = {tree}, root = [[{root}]] }},
}}
rocks_provided = {{ {provided} }}
rocks_servers = {{ {servers} }}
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
require("luarocks.cmd").run_command("LuaRocks", commands, "{package}.external", ...)
"""


def install(modules: Path, root: Path) -> None:
    """Copies a luarocks 3 into a new install."""
    # From 3.12 on, luarocks needs compat53 to run on Lua 5.1.
    for original in filter(Path.is_dir, (modules, modules.with_name("compat53"))):
        shutil.copytree(original, root / _MODULES / original.name)
    luarocks = root / _MODULES / "luarocks"
    files.write_text(luarocks / "core/hardcoded.lua", _BUILT_IN.format(root=root))
    known = conventions()
    settings = _OWN_SETTINGS.format(
        root=root,
        tree=literal(known.tree),
        provided=", ".join(
            f"[{literal(k)}] = {literal(v)}" for k, v in known.rocks_provided.items()
        ),
        servers=", ".join(f'"{server}"' for server in known.rocks_servers),
    )
    files.write_text(root / "etc/luarocks/config-5.1.lua", settings)
    for name, folder in (("luarocks", "cmd"), ("luarocks-admin", "admin/cmd")):
        names = " ".join(sorted(path.stem for path in (luarocks / folder).glob("*.lua")))
        program = _PROGRAM.format(names=names, package="luarocks." + folder.replace("/", "."))
        files.write_text(root / f"libexec/{name}.lua", program)
        files.write_text(
            root / "bin" / name, _COMMAND.format(root=root, name=name), executable=True
        )


def patch_commands(install: Install, spec: Specification, source: Path) -> list[list[str]]:
    rockspec = source / find_rockspec(spec, source)
    has_patches = re.search(rb"patches|extra_files", rockspec.read_bytes())
    return [[str(install.interpreter), str(_PATCHER), str(rockspec)]] if has_patches else []


def make_command(install: Install, spec: Specification, source: Path) -> list[str]:
    """`make` builds what is here; `install` would fetch upstream again. Rockspecs also list
    rocks that LuaJIT does not need, so the order is ours to keep, not luarocks'."""
    root = install.root
    return [
        *(str(root / "bin/luarocks"), "make", f"--tree={root}", "--deps-mode=none"),
        find_rockspec(spec, source),
        f"LUA={install.interpreter}",
        f"LUA_BINDIR={root}/bin",
        f"LUA_INCDIR={root}/include",
        f"LUA_LIBDIR={root}/lib",
    ]


def environment(root: Path, folder: Path, prefixes: Sequence[Path] = ()) -> dict[str, str]:
    """Settings with this tree alone, or the commands that rocks install would name others too."""
    settings = folder / "luarocks.lua"
    libraries = "".join(f"{literal(str(prefix))}, " for prefix in prefixes)
    files.write_text(
        settings,
        _SETTINGS.format(
            root=root,
            tree=literal(conventions().tree),
            libraries=libraries,
            machine=platform.machine(),
        ),
    )
    return {"LUAROCKS_CONFIG": str(settings)}


def find_rockspec(spec: Specification, source: Path) -> str:
    """One that lies beside the recipe is copied into the source."""
    recipe, named = spec.recipe, spec.recipe.build.rockspec
    # A rocks server's own counts, whatever the source has under that name.
    if named and spec.rockspec and (recipe.source.kept or not (source / named).is_file()):
        files.make_way_for(source / named)
        (source / named).write_bytes(logins.without_source_logins(spec.rockspec.read_bytes()))
    if named and (source / named).is_file():
        return named
    # Other commits have other versions in the name; `scm` sorts after the numbers.
    pattern = f"{recipe.rock}-*.rockspec"
    found = [path for folder in _ROCKSPEC_FOLDERS for path in (source / folder).glob(pattern)]
    if not found:
        raise UsageError(
            f"the source of {recipe.rock} has no {named or pattern}",
            'Set build.rockspec in its recipe, or build.kind = "cmake".',
        )
    return str(max(found, key=lambda path: path.name).relative_to(source))


def rewrite_manifest(root: Path, scratch: Path) -> None:
    """Tells luarocks of rocks that were merged behind its back."""
    install = Install(root)
    rocks = root / rocks_folder(root, install.lua_version)
    rocks.mkdir(parents=True, exist_ok=True)
    # A rock that has lost its notes, or that a killed luarocks left half done, would stop this.
    broken = [path for path in rocks.glob("*/*/") if not (path / "rock_manifest").exists()]
    env = {"PATH": process.SYSTEM_PATH, "HOME": str(scratch)} | environment(root, scratch)
    command: process.Argv = [
        root / "bin/luarocks-admin",
        "make-manifest",
        "--local-tree",
        f"--tree={root}",
        rocks,
    ]
    moved = {path: path.rename(scratch / f".broken-{n}") for n, path in enumerate(broken)}
    result = process.run(command, env=env, cwd=scratch)
    for path, place in moved.items():
        place.rename(path)
    if not result.ok:
        raise RebuildError(
            f"luarocks cannot list the rocks: {result.output}",
            "'rebuild doctor' finds a damaged rock; remove that with the install's luarocks.",
        )
