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
from rebuild.rocks.rockspec import OWN_FOLDERS
from rebuild.sandbox.programs import SCRIPTS, write_script
from rebuild.system import files, logins, process, scripts

_LUA_FOLDERS = {"LUA_BINDIR": "bin", "LUA_INCDIR": "include", "LUA_LIBDIR": "lib"}
_PATCHER = SCRIPTS / "apply-patches.lua"
_MODULES = "share/lua/5.1"


def install(modules: Path, root: Path) -> None:
    """Copies a luarocks 3 into a new install."""
    # From 3.12 on, luarocks needs compat53 to run on Lua 5.1.
    for original in filter(Path.is_dir, (modules, modules.with_name("compat53"))):
        shutil.copytree(original, root / _MODULES / original.name)
    luarocks, known = root / _MODULES / "luarocks", conventions()
    _write_lua(luarocks / "core/hardcoded.lua", "hardcoded", root=root)
    lists = {"provided": known.rocks_provided, "servers": known.rocks_servers}
    _write_lua(root / "etc/luarocks/config-5.1.lua", "config", root=root, tree=known.tree, **lists)
    for name, folder in (("luarocks", "cmd"), ("luarocks-admin", "admin/cmd")):
        main, parent = root / f"libexec/{name}.lua", "luarocks." + folder.replace("/", ".")
        names = sorted(path.stem for path in (luarocks / folder).glob("*.lua"))
        _write_lua(main, "main", names=names, parent=parent)
        write_script(root / "bin" / name, "luarocks-command", root=root, main=main)


def commands(spec: Specification, root: Path, source: Path) -> list[list[str]]:
    """`make` builds what is here; `install` would fetch upstream again. Rockspecs also list
    rocks that LuaJIT does not need, so the order is ours to keep, not luarocks'."""
    rockspec, lua = find_rockspec(spec, source), Install(root).interpreter
    make = [str(root / "bin/luarocks"), "make", f"--tree={root}", "--deps-mode=none", rockspec]
    make += [f"LUA={lua}", *(f"{name}={root}/{folder}" for name, folder in _LUA_FOLDERS.items())]
    if re.search(rb"patches|extra_files", (source / rockspec).read_bytes()):
        return [[str(lua), str(_PATCHER), str(source / rockspec)], make]
    return [make]


def environment(root: Path, folder: Path, prefixes: Sequence[Path] = ()) -> dict[str, str]:
    """Settings with this tree alone, or the commands that rocks install would name others too."""
    settings, places = folder / "luarocks.lua", [*map(str, prefixes), "/usr/local", "/usr", "/"]
    libraries = {"prefixes": places, "multiarch": f"lib/{platform.machine()}-linux-gnu"}
    _write_lua(settings, "build-config", root=root, tree=conventions().tree, **libraries)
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
    found = [path for folder in (".", *OWN_FOLDERS) for path in (source / folder).glob(pattern)]
    if not found:
        raise UsageError(
            f"the source of {recipe.rock} has no {named or pattern}",
            'Set build.rockspec in its recipe, or build.kind = "cmake".',
        )
    return str(max(found, key=lambda path: path.name).relative_to(source))


def rewrite_manifest(root: Path, scratch: Path) -> None:
    """Tells luarocks of rocks that were merged behind its back."""
    rocks = root / rocks_folder(root, Install(root).lua_version)
    rocks.mkdir(parents=True, exist_ok=True)
    # A rock that has lost its notes, or that a killed luarocks left half done, would stop this.
    broken = [path for path in rocks.glob("*/*/") if not (path / "rock_manifest").exists()]
    env = {"PATH": process.SYSTEM_PATH, "HOME": str(scratch)} | environment(root, scratch)
    arguments = ("make-manifest", "--local-tree", f"--tree={root}", rocks)
    moved = {path: path.rename(scratch / f".broken-{n}") for n, path in enumerate(broken)}
    result = process.run([root / "bin/luarocks-admin", *arguments], env=env, cwd=scratch)
    for path, place in moved.items():
        place.rename(path)
    if not result.ok:
        raise RebuildError(
            f"luarocks cannot list the rocks: {result.output}",
            "'rebuild doctor' finds a damaged rock; remove that with the install's luarocks.",
        )


def _write_lua(path: Path, script: str, **values: object) -> None:
    files.write_text(path, scripts.with_locals(SCRIPTS / f"luarocks-{script}.lua", **values))
