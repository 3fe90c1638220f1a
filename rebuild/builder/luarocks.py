"""Calls the install's own luarocks, with only what version 2.3.0 knows."""

from collections.abc import Sequence
from pathlib import Path

from rebuild import files, process
from rebuild.builder.aside import set_aside
from rebuild.errors import RebuildError, UsageError
from rebuild.recipe.model import Recipe
from rebuild.store.install import Install
from rebuild.store.rocks import rocks_folder
from rebuild.verify.lua import literal

_ROCKSPEC_FOLDERS = (".", "rocks", "rockspec", "rockspecs")
# With fs_use_modules, luarocks would load the very luafilesystem that it may be replacing.
_SETTINGS = """\
rocks_trees = {{ {{ name = "torch", root = [[{root}]] }} }}
external_deps_dirs = {{ {libraries} "/usr/local", "/usr", "/" }}
fs_use_modules = false
"""


def make_command(install: Install, recipe: Recipe, source: Path) -> list[str]:
    """`make` builds what is here; `install` would fetch upstream again. Rockspecs also list
    rocks that LuaJIT does not need, so the order is ours to keep, not luarocks'."""
    root = install.root
    return [
        *(str(root / "bin/luarocks"), "make", f"--tree={root}", "--deps-mode=none"),
        find_rockspec(recipe, source),
        f"LUA={install.interpreter}",
        f"LUA_BINDIR={root}/bin",
        f"LUA_INCDIR={root}/include",
        f"LUA_LIBDIR={root}/lib",
    ]


def environment(root: Path, folder: Path, prefixes: Sequence[Path] = ()) -> dict[str, str]:
    """Settings with this tree alone, or the commands that rocks install would name others too."""
    settings = folder / "luarocks.lua"
    libraries = "".join(f"{literal(str(prefix))}, " for prefix in prefixes)
    files.write_text(settings, _SETTINGS.format(root=root, libraries=libraries))
    return {"LUAROCKS_CONFIG": str(settings)}


def find_rockspec(recipe: Recipe, source: Path) -> str:
    named = recipe.build.rockspec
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
    """Tells luarocks of rocks that were restored behind its back."""
    install = Install(root)
    rocks = root / rocks_folder(root, install.lua_version)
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
    with set_aside(broken, scratch / "broken-rocks"):
        result = process.run(command, env=env, cwd=scratch)
    if not result.ok:
        raise RebuildError(
            f"luarocks cannot list the restored rocks: {result.output}",
            "Run again with --force to build them instead.",
        )
