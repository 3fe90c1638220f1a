"""Reads what luarocks installed from its files: 2.3 and 3.x cannot list each other's trees."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_READER = Path(__file__).with_name("manifest.lua")
_MODULE = re.compile(r"(?:share|lib)/lua/[^/]+/(.+?)(?:(?:/init)?\.lua|\.so)")
_RUNS_LUA = re.compile(rb"#!.*\b(q?lua[\w.-]*|th|torch)\b")


@dataclass(frozen=True)
class Rock:
    """`files` maps each deployed module to its MD5 as installed. None: no manifest says."""

    name: str
    version: str
    folder: str
    files: dict[str, str] | None
    commands: tuple[str, ...] = ()

    @property
    def modules(self) -> list[str]:
        found = (_MODULE.fullmatch(file) for file in self.files or ())
        return [module[1].replace("/", ".") for module in found if module]


def main_modules(rock: str, modules: Iterable[str]) -> list[str]:
    """Those that a user of the rock would require. Others may be scripts, or its inner parts."""
    names = sorted({*modules})
    depth = min((module.count(".") for module in names), default=0)
    tops = [module for module in names if module.count(".") == depth]
    # Torch7's rocks keep their C half in libNAME, which their Lua half loads.
    tops = [module for module in tops if not module.startswith("lib")] or tops
    last = {module: module.rpartition(".")[2].lower() for module in tops}
    related = [module for module in tops if last[module] in rock or rock in last[module]]
    return [module for module in tops if last[module] == rock] or related or tops


def is_lua_script(command: Path) -> bool:
    """As against a binary, or a script for another interpreter."""
    with command.open("rb") as file:
        head = file.read(256)
    return bool(_RUNS_LUA.match(head)) if head.startswith(b"#!") else b"\0" not in head


def rocks_folder(root: Path, lua_version: str) -> str:
    """Where the install's own luarocks keeps its notes."""
    older, newer = "lib/luarocks/rocks", f"lib/luarocks/rocks-{lua_version}"
    is_luarocks_2 = (root / f"share/lua/{lua_version}/luarocks/cfg.lua").exists()
    if is_luarocks_2 or ((root / older).is_dir() and not (root / newer).is_dir()):
        return older
    return newer


def read_rocks(root: Path, lua_version: str) -> dict[str, Rock]:
    """Each rock, in the version that was installed last."""
    folders = (p for p in root.glob(f"{rocks_folder(root, lua_version)}/*/*") if p.is_dir())
    return {
        folder.parent.name: _read_rock(root, folder, lua_version)
        for folder in sorted(folders, key=_installed_at)
    }


def listed_rocks(root: Path, lua_version: str) -> set[str]:
    """The rocks that the tree's manifest claims, whether or not they are there."""
    values = _read_manifest(root / rocks_folder(root, lua_version) / "manifest")
    return {path.split("/")[1] for path in values if path.startswith("repository/")}


def _installed_at(folder: Path) -> int:
    """A copy keeps the time of a file, but not that of a folder."""
    manifest = folder / "rock_manifest"
    return manifest.stat().st_mtime_ns if manifest.is_file() else 0


def _read_rock(root: Path, folder: Path, lua_version: str) -> Rock:
    identity = folder.parent.name, folder.name, str(folder.relative_to(root))
    if not (values := _read_manifest(folder / "rock_manifest")):
        return Rock(*identity, None)
    deployed = {"lua": f"share/lua/{lua_version}", "lib": f"lib/lua/{lua_version}"}
    files, commands = {}, []
    for path, md5 in values.items():
        _, kind, rest = (*path.split("/", 2), "", "")[:3]
        if not md5 or ".." in rest.split("/"):
            continue
        if kind in deployed and rest:
            files[f"{deployed[kind]}/{rest}"] = md5
        elif kind == "bin" and rest:
            commands.append(f"bin/{rest}")
    return Rock(*identity, files, tuple(commands))


def _read_manifest(file: Path) -> dict[str, str]:
    """Its strings by their paths; a table is "". Empty for one that luarocks cannot read either."""
    from lupa.lua51 import LuaError, LuaRuntime

    lua = LuaRuntime(encoding=None, max_memory=256 << 20)
    try:
        values = lua.execute(_READER.read_bytes(), file.read_bytes()) if file.is_file() else {}
    except LuaError:
        return {}
    return {os.fsdecode(k): os.fsdecode(v) if type(v) is bytes else "" for k, v in values.items()}
