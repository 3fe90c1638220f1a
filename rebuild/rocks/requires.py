"""Follows the Lua files of a folder through each other, and gathers the modules that they name."""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rebuild.rocks.knowledge import known, top_of
from rebuild.rocks.lua_source import Load, LuaFile, Need, SearchPath, read_lua
from rebuild.system.files import require_shallow
from rebuild.system.places import STORE_SUFFIX

# Larger ones are data.
_LARGEST = 8 << 20
NATIVE = (".c", ".cc", ".cpp", ".cu", ".so")
USUAL_PATHS = tuple(map(SearchPath, ("./?.lua", "./?/init.lua", "./?.so")))

# The templates that Lua tries, from the folder's top, each with the entry that it stands for.
_Search = dict[str, SearchPath]


class OwnFile(NamedTuple):
    """`path` is the entry that leads to it. With none, it only has the module's name."""

    name: str
    path: SearchPath | None = None


@dataclass
class Use:
    """`sites` has the surest load in each file that requires it.

    `own` are the folder's files that it stands for.
    """

    need: Need = Need.OPTIONAL
    sites: dict[str, Load] = field(default_factory=dict)
    own: list[OwnFile] = field(default_factory=list)


@dataclass
class Trace:
    """What some scripts come to load. `reached` has their files, each with how surely it runs.

    `loaders` has, for each file, those that load it, and `unfound` each file's loads of files that
    are not there.
    """

    reached: dict[str, Need]
    uses: dict[str, Use] = field(default_factory=dict)
    loaders: dict[str, dict[str, Need]] = field(default_factory=dict)
    unfound: dict[str, set[Load]] = field(default_factory=dict)

    def spread(self, sites: Mapping[str, Need]) -> dict[str, tuple[Need, str]]:
        """The files that come to run one of these, each with how surely, and which one."""
        found = {file: (need, file) for file, need in sites.items()}
        pending = list(found)
        for file in pending:
            need, site = found[file]
            for loader, surely in self.loaders.get(file, {}).items():
                if loader not in found or found[loader][0] < min(need, surely):
                    found[loader] = min(need, surely), site
                    pending.append(loader)
        return found


class LuaTree:
    """`is_elsewhere` tells of a module that is known to be a rock's.

    A script is started in the top folder or in its own, and finds the files there and on the paths
    that it adds. Not every path can be read, and builds move files; so a module that is not
    elsewhere is also taken for a file whose path ends like its name, wherever that lies.

    `names` is for a rock's source, and maps modules to files outright.
    """

    def __init__(
        self,
        root: Path,
        is_elsewhere: Callable[[str], bool],
        names: Mapping[str, str] | None = None,
    ) -> None:
        self.root, self._is_elsewhere, self._names = root, cache(is_elsewhere), names or {}
        self.everything = list(_files_in(root))
        self.files = [name for name in self.everything if name.endswith(".lua")]
        self._listed = set(self.everything)
        self._native_by_stem = {Path(n).stem: n for n in sorted(self._listed) if n.endswith(NATIVE)}
        self._by_ending: dict[str, list[str]] = {}
        self._by_folder: dict[str, list[str]] = {}
        for name in sorted(self.files, key=lambda name: name.count("/")):
            parts = name.split("/")
            for n in range(len(parts)):
                self._by_ending.setdefault("/".join(parts[n:]), []).append(name)
            self._by_folder.setdefault(posixpath.dirname(name), []).append(name)
        self.read = cache(self._read)

    def trace(self, scripts: Iterable[str]) -> Trace:
        trace = Trace(reached := dict.fromkeys(scripts, Need.ALWAYS))
        pending = [(name, posixpath.dirname(name), _Search()) for name in reached]
        for name, start, inherited in pending:
            search = self._search(name, start, inherited)
            for load in self.read(name).loads:
                need, found = min(reached[name], load.need), self._found(load, name, search)
                if load.kind == "module":
                    use = trace.uses.setdefault(load.name, Use())
                    use.need = max(use.need, need)
                    use.own += [file for file in found if file not in use.own]
                    use.sites[name] = max(use.sites.get(name, load), load, key=lambda x: x.need)
                elif load.kind == "file" and not found:
                    trace.unfound.setdefault(name, set()).add(load)
                for target in (file.name for file in found if not file.name.endswith(NATIVE)):
                    loaders = trace.loaders.setdefault(target, {})
                    loaders[name] = max(loaders.get(name, load.need), load.need)
                    if target not in reached or reached[target] < need:
                        reached[target] = need
                        pending.append((target, start, search))
                    # Some projects set their paths in a file of its own.
                    search = self._search(target, start, search)
        return trace

    def loaded_by(self, name: str) -> list[OwnFile]:
        """The files that this one loads itself, if it is started as a script."""
        search = self._search(name, posixpath.dirname(name), {})
        return [file for load in self.read(name).loads for file in self._found(load, name, search)]

    def is_loadable(self, module: str) -> bool:
        """Whether Lua finds it as it lies, when it is started in the folder."""
        stem = posixpath.normpath(_as_path(module))
        return any(map(self._is_lua, (f"{stem}.lua", f"{stem}/init.lua")))

    def has_name_of(self, module: str) -> bool:
        """Whether the first part of a dotted name is a module of the folder, or holds some."""
        top = top_of(module)
        return top != module and (
            any(posixpath.basename(folder) == top for folder in self._by_folder)
            or bool(self._found(Load("module", top, Need.ALWAYS), "", {}))
        )

    def _read(self, name: str) -> LuaFile:
        try:
            return read_lua(self._code_of(name))
        except OSError:
            return LuaFile()

    def _code_of(self, name: str) -> bytes:
        with open(f"{self.root}/{name}", "rb") as file:
            return file.read(_LARGEST)

    def _is_lua(self, name: str) -> bool:
        return name.endswith(".lua") and self._is_file(name)

    def _is_file(self, name: str) -> bool:
        return name in self._listed

    def _lua_files_in(self, folder: str) -> list[str]:
        return self._by_folder.get(folder, [])

    def _search(self, name: str, start: str, inherited: _Search) -> _Search:
        """Once this file has run, in a script that lies in the folder `start`."""
        added = self.read(name).paths
        if self._names or (inherited and not added):
            return inherited
        search = dict(inherited)
        for path in (*(() if inherited else USUAL_PATHS), *added):
            for folder in ("", start, posixpath.dirname(name)):
                template = posixpath.normpath(posixpath.join(folder, path.template))
                if path.ahead or template not in search:
                    search[template] = path
        return dict(sorted(search.items(), key=lambda item: not item[1].ahead))

    def _found(self, load: Load, user: str, search: _Search) -> list[OwnFile]:
        if load.kind != "module" or load.name in self._names:
            names = [name for name in self._by_name(load, user) if name != user]
            return [*map(OwnFile, names if load.kind == "prefix" else names[:1])]
        if load.name in known().built_in:
            return []
        stem, is_elsewhere = _as_path(load.name), self._is_elsewhere(load.name)

        def may_be(name: str) -> bool:
            """A file that requires its own name means a rock."""
            loads = (x for x in self.read(name).loads if x[:2] == load[:2])
            return not any(is_elsewhere or x.need in (Need.OPTIONAL, Need.ALWAYS) for x in loads)

        for template, path in search.items():
            if path.ahead or load.name not in known().always_installed:
                name = posixpath.normpath(template.replace("?", stem))
                if not name.endswith(".so") and self._is_lua(name) and may_be(name):
                    return [OwnFile(name, path)]
                if name.endswith(".so") and (native := self._library_or_source(name)):
                    return [OwnFile(native, path)]
        if is_elsewhere:
            return []
        last, by_stem = posixpath.basename(stem), self._native_by_stem
        native = by_stem.get(last) or by_stem.get(last.removeprefix("lib"))
        named = next(filter(may_be, self._by_name(load, user)), native)
        return [OwnFile(named)] if named else []

    def _library_or_source(self, library: str) -> str | None:
        """A project's make turns `cv.cpp` into `libcv.so`."""
        folder, name = posixpath.split(library.removesuffix(".so"))
        stems = (name, name.removeprefix("lib")) if name.startswith("lib") else ()
        sources = (posixpath.join(folder, stem + ending) for stem in stems for ending in NATIVE)
        return next(filter(self._is_file, (library, *sources)), None)

    def _by_name(self, load: Load, user: str) -> list[str]:
        """The files that it may mean wherever they lie, the likeliest first."""
        here = posixpath.dirname(user)
        if load.kind == "prefix":
            folder = posixpath.normpath(posixpath.dirname(_as_path(load.name + "x")) or "?")
            nearby = posixpath.normpath(posixpath.join(here, folder))
            return self._lua_files_in(folder) or self._lua_files_in(nearby)
        if load.kind == "module" and load.name in self._names:
            return [*filter(self._is_lua, [self._names[load.name]])]
        stem = _as_path(load.name.removesuffix(".lua"))
        written = [load.name] if load.kind == "file" else [f"{stem}.lua", f"{stem}/init.lua"]
        by_path = [posixpath.normpath(name.lstrip("/")) for name in written]
        beside = [posixpath.normpath(posixpath.join(here, name)) for name in by_path]
        exact = [*beside, *by_path] if load.kind == "file" else [*by_path, *beside]
        # Installed, the folder's own files lie below the name of its rock.
        is_inner = bool(self._names) and "/" in stem
        endings = [*by_path, *(name.partition("/")[2] for name in by_path if is_inner)]
        found = filter(self._is_lua, exact)
        return [*found, *(name for ending in endings for name in self._by_ending.get(ending, ()))]


def _as_path(module: str) -> str:
    """People write `a.b`, `a/b` and `../a/b`."""
    name = module.lstrip("./")
    return module[: len(module) - len(name)] + name.replace(".", "/")


def _files_in(root: Path) -> Iterator[str]:
    """Without what is hidden, and without an install of Torch7 that lies inside."""
    for folder, folders, names in os.walk(root):
        within = os.path.relpath(folder, root)
        require_shallow(f"{within}/", root)
        is_checkout = os.path.isdir(f"{folder}/exe/luajit-rocks")
        if within != "." and (is_checkout or os.path.isdir(f"{folder}/lib/luarocks")):
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if f[0] != "." and not f.endswith(STORE_SUFFIX))
        for name in sorted(names):
            if name[0] != "." and os.path.isfile(f"{folder}/{name}"):
                yield name if within == "." else f"{within}/{name}"
