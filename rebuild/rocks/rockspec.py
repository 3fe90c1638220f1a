"""What a rockspec says, on Linux."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rebuild.errors import RebuildError
from rebuild.recipe.model import NAME
from rebuild.rocks.lua_data import evaluate, strings, table
from rebuild.rocks.versions import Dependency, by_version
from rebuild.sources.work_copy import source_files
from rebuild.system import logins

SECONDS = 5
OWN_FOLDERS = ("rocks", "rockspec", "rockspecs")
_BUILD_FILES = ("CMakeLists.txt", "Makefile", "makefile", "init.lua")
_MEBIBYTES = 4
_FILE_NAME = re.compile(r"(.+)-([^-]+-\d+)\.(rockspec|src\.rock)")


class BadRockspecError(RebuildError):
    """It cannot be run, or lacks what luarocks needs."""


@dataclass(frozen=True)
class Rockspec:
    """`external` is luarocks' external_dependencies. `needs_luarocks_3` is for its format."""

    file: Path
    name: str
    version: str
    summary: str
    source: dict[str, Any]
    dependencies: tuple[Dependency, ...]
    external: dict[str, Any]
    build: dict[str, Any]
    needs_luarocks_3: bool = False

    @property
    def file_name(self) -> str:
        """luarocks accepts it under no other."""
        return f"{self.name}-{self.version}.rockspec"

    @property
    def source_dir(self) -> str:
        """Its folder in what is unpacked, if it names one."""
        return str(self.source.get("dir", ""))

    @property
    def needs_submodules(self) -> bool:
        """luarocks fetches them for no other."""
        return self.needs_luarocks_3 or self.source["url"].startswith("gitrec")

    @property
    def is_builtin(self) -> bool:
        """Whether luarocks builds it, as against commands, make or CMake."""
        return self.build.get("type", "builtin") in ("builtin", "module", "none")

    @property
    def modules(self) -> dict[str, list[str]]:
        """Those that it names, each with its source files. A build by commands names none."""
        install = table(self.build.get("install"))
        named = table(install.get("lua")) | table(self.build.get("modules"))
        return {
            name.removesuffix(".init"): [*map(os.path.normpath, strings(files))]
            for name, files in named.items()
        }

    def module_files(self, lua_version: str) -> Iterator[str]:
        """Where in an install luarocks is likely to put those."""
        for module, sources in self.modules.items():
            name, first = module.replace(".", "/"), "".join(sources[:1])
            if not first.endswith(".lua"):
                yield f"lib/lua/{lua_version}/{name}.so"
            elif os.path.basename(first) == "init.lua":
                yield f"share/lua/{lua_version}/{name}/init.lua"
            else:
                yield f"share/lua/{lua_version}/{name}.lua"

    def build_folder(self) -> Path | None:
        """The nearest folder at or above its own that holds the files which it builds from."""
        named = [file for sources in self.modules.values() for file in sources]
        folders = [home_of(self.file), *home_of(self.file).parents[: 2 if named else 0]]
        wanted = named or _BUILD_FILES
        return next((f for f in folders if any(os.path.isfile(f / name) for name in wanted)), None)


def read_rockspec(file: Path, label: str = "") -> Rockspec:
    try:
        with file.open("rb") as opened:
            return _from(file, evaluate(opened, _MEBIBYTES, SECONDS))
    except ValueError as error:
        raise BadRockspecError(
            f"{label or file} is not a valid rockspec: {error}",
            "Correct it, in a copy if it is not yours. It may set variables, but call no library.",
        ) from None


def split_file_name(name: str) -> tuple[str, str, str] | None:
    """The rock, its version, and `rockspec` or `src.rock`."""
    found = _FILE_NAME.fullmatch(name)
    return (found[1].lower(), found[2], found[3]) if found else None


def rockspecs_in(folder: Path) -> dict[str, Path]:
    """For each rock, the newest of the rockspecs that lie nearest to the top."""
    best: dict[str, tuple[Any, Path]] = {}
    for name, path in source_files(folder):
        if name.endswith(".rockspec"):
            rock, version, _ = split_file_name(path.name) or (path.stem.lower(), "0-0", "")
            depth = sum(part not in OWN_FOLDERS for part in name.split("/"))
            rank = -depth, by_version(version)
            if rock not in best or best[rock][0] < rank:
                best[rock] = rank, path
    return {rock: path for rock, (_, path) in best.items()}


def home_of(rockspec: Path) -> Path:
    """The folder that people would run `luarocks make` in."""
    folder = rockspec.parent
    return folder.parent if folder.name in OWN_FOLDERS else folder


def _from(file: Path, data: dict[str, Any]) -> Rockspec:
    name, version = data.get("package"), data.get("version")
    if not isinstance(name, str) or not re.fullmatch(NAME, name.lower()):
        raise ValueError("'package' is missing, or is not a rock's name")
    if not isinstance(version, str) or not re.fullmatch(r"[\w.]+-\d+", version, re.ASCII):
        raise ValueError("'version' is missing, or is not like 1.0-1")
    source = _for_linux(data.get("source"))
    if not isinstance(source.get("url"), str):
        raise ValueError("'source.url' is missing")
    needs = (_for_linux(data.get(key)) for key in ("dependencies", "build_dependencies"))
    return Rockspec(
        file=file,
        name=name.lower(),
        version=version,
        summary=" ".join(str(table(data.get("description")).get("summary", "")).split())[:200],
        source=source | {"url": logins.take(source["url"])},
        dependencies=tuple(Dependency.parse(text) for each in needs for text in strings(each)),
        external=_for_linux(data.get("external_dependencies")),
        build=_for_linux(data.get("build")),
        needs_luarocks_3=str(data.get("rockspec_format", "1.0")) >= "3",
    )


def _for_linux(value: Any) -> dict[str, Any]:
    section = {str(n): v for n, v in enumerate(value, 1)} if isinstance(value, list) else value
    section = dict(table(section))
    platforms = table(section.pop("platforms", None))
    for platform in ("unix", "linux"):
        if platform in platforms:
            section = _overridden(section, _for_linux(platforms[platform]))
    return section


def _overridden(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: _overridden(base.get(key), value) for key, value in changes.items()}
    return changes
