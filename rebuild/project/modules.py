"""Which modules a project requires, and which rock would give each."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from rebuild.errors import RebuildError, UsageError
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import from_folder
from rebuild.rocks.knowledge import is_only_guessed, known, rock_names, top_of
from rebuild.rocks.lua_source import Need
from rebuild.rocks.requires import LuaTree, OwnFile, Use
from rebuild.rocks.rockspec import Rockspec, home_of, read_rockspec, split_file_name
from rebuild.rocks.servers import ServerError
from rebuild.rocks.versions import Dependency, by_version

Status = Literal["installed", "missing", "own", "unknown"]
_SIGNS_OF_A_TOP = (".git", "README.md", "README")


@dataclass(frozen=True)
class Module:
    """`files` are those that require it. `problem` is why it cannot be had, with `hint`.

    A `conditional` one is required only inside an `if` or a function. `exposed` are the project's
    files for it that Lua reaches only after it has searched the install.
    """

    name: str
    rock: str | None
    status: Status
    optional: bool
    files: tuple[str, ...]
    conditional: bool = False
    problem: str = ""
    hint: str = ""
    exposed: tuple[OwnFile, ...] = ()

    def failing(self, error: RebuildError) -> "Module":
        return replace(self, problem=error.message, hint=error.hint)


class Project:
    """A folder, or one script of it. `resolver` comes to know the rocks that it needs."""

    def __init__(self, path: Path, resolver: Resolver) -> None:
        if not os.path.exists(path):
            raise UsageError(f"there is no folder or script {path}", "Give a project's folder.")
        self._script = None if path.is_dir() else path
        self.root = root_of(path)
        self._resolver, self._catalogue = resolver, resolver.catalogue
        self._tree = LuaTree(self.root, self._catalogue.is_known)
        self._settled: dict[str, bool] = {}
        if not (self._script or self._tree.files):
            raise UsageError(f"{path} has no Lua files", "Give a Torch7 project's folder.")

    def modules(self) -> list[Module]:
        """Each is own, unknown, or missing until the install is seen to have it."""
        if self._script:
            uses = self._tree.follow([str(self._script.relative_to(self.root))])[0]
        else:
            uses = self._tree.follow_all()
        listed = list(self._of_its_rockspec(uses))
        # What cannot be done without has the first say in versions.
        names = sorted(uses, key=lambda name: (-uses[name].need, name))
        names = [name for name in names if top_of(name) not in known().built_in or uses[name].own]
        found = [self._module(name, uses[name]) for name in names]
        # What a later one brought along may be what an earlier one lacked.
        found = [self._module(m.name, uses[m.name]) if m.status == "unknown" else m for m in found]
        rocks = {module.rock for module in found}
        found += [module for module in listed if module.problem or module.rock not in rocks]
        return sorted({module.name: module for module in found}.values(), key=lambda m: m.name)

    def _of_its_rockspec(self, uses: dict[str, Use]) -> Iterator[Module]:
        """What that lists, and the project itself if it requires what only its build gives."""
        if not (spec := self._own_rockspec):
            return
        tops = _tops_of(spec)
        inner = {"init.lua", *(file for files in spec.modules.values() for file in files)}
        for name, use in uses.items():
            if top_of(name) in tops and not self._tree.is_loadable(name):
                # If only the rock's own files require it, the scripts do without the rock.
                self._settled[name] = use.files <= inner
                if not self._settled[name] and spec.name not in self._resolver.given:
                    self._resolver.given[spec.name] = from_folder(self.root, spec)
        file = str(spec.file.relative_to(self.root))
        for need in spec.dependencies if not self._script else ():
            if need.name not in ("lua", *known().provided):
                yield self._resolved(Module(need.name, need.name, "missing", False, (file,)), need)

    @cached_property
    def _own_rockspec(self) -> Rockspec | None:
        files = [file for file in self._rockspecs if home_of(file) == self.root]
        return read_rockspec(files[-1]) if files else None

    @cached_property
    def _rockspecs(self) -> list[Path]:
        """The newest last."""
        named = ((split_file_name(os.path.basename(n)), n) for n in self._tree.everything)
        found = [
            (by_version(parts[1]), n) for parts, n in named if parts and parts[2] == "rockspec"
        ]
        return [self.root / name for _, name in sorted(found)]

    def _module(self, name: str, use: Use) -> Module:
        optional, files = use.need == Need.OPTIONAL, tuple(sorted(use.files))
        module = Module(name, None, "unknown", optional, files, use.need == Need.SOMETIMES)
        if self._is_own(name, use):
            return self._as_own(module, use.own)
        if top_of(name) in known().other_back_ends and use.need < Need.ALWAYS:
            hint = f"If you want that, run: rebuild add {top_of(name)}"
            unused = replace(module, rock=top_of(name), status="missing", optional=True)
            return replace(unused, problem="it is only for GPUs without CUDA", hint=hint)
        if why := known().unavailable.get(top_of(name)):
            return replace(module, problem=f"no rock gives {name} to th", hint=why)
        try:
            rock = self._rock_for(name)
        except RebuildError as error:
            return self._tolerated(module, error)
        if rock:
            need = Dependency(rock, guessed=is_only_guessed(name))
            return self._resolved(replace(module, rock=rock, status="missing"), need)
        return self._not_found(module)

    def _not_found(self, module: Module) -> Module:
        again = f"rebuild project {shlex.quote(str(self._script or self.root))}"
        is_there = self._catalogue.has_module(module.name)
        if namesake := not is_there and self._resolver.find_anywhere(module.name):
            problem = f"the project has no such file, and the rock {namesake} may be a stranger's"
            add = f"rebuild add {shlex.quote(namesake)}"
            hint = f"Supply the file. If that rock is meant, run '{add}', and then again: {again}"
            return replace(module, problem=problem, hint=hint)
        listed = known().modules.get(top_of(module.name).removeprefix("lib"))
        problem = f"no rocks server has {f'its rock, {listed}' if listed else 'a rock for it'}"
        hint = f"Find its repository, run 'rebuild add URL', and then again: {again}"
        status: Status = "missing" if listed else "unknown"
        return replace(module, rock=listed, status=status, problem=problem, hint=hint)

    def _is_own(self, module: str, use: Use) -> bool:
        """A file of a rock that the project carries is had by building that rock."""
        if module in self._settled:
            return self._settled[module]
        return bool(use.own) and (self._tree.is_loadable(module) or not self._rock_inside(module))

    def _as_own(self, module: Module, files: list[OwnFile]) -> Module:
        name, spec = module.name, self._own_rockspec
        # Installed, the project's own rock is no stranger in the file's place.
        is_a_rocks = self._rock_inside(name) or (spec and top_of(name) in _tops_of(spec))
        exposed = [file for file in files if file.path and not file.path.ahead and not is_a_rocks]
        module = replace(module, status="own", exposed=tuple(exposed))
        if files and not any(file.path for file in files) and name == top_of(name):
            with suppress(RebuildError):
                if rock := self._resolver.find(name):
                    add = f"rebuild add {shlex.quote(rock)}"
                    hint = f"It is taken for {files[0].name}. If the rock is meant, run: {add}"
                    return replace(module, hint=hint)
        return module

    def _rock_for(self, module: str) -> str | None:
        for name, source in self._resolver.given.items():
            if name in rock_names(module) or top_of(module) in map(top_of, source.rockspec.modules):
                return name
        if rock := self._catalogue.rock_with(module):
            return rock
        if file := self._rock_inside(module):
            spec = read_rockspec(file)
            source = from_folder(spec.build_folder() or home_of(file), spec)
            self._resolver.given[source.rockspec.name] = source
            return source.rockspec.name
        if rock := self._resolver.chosen_with(module):
            return rock
        if self._catalogue.has_module(module):
            return None
        if is_only_guessed(module) and self._tree.has_name_of(module):
            return None
        return self._resolver.find(module)

    def _rock_inside(self, module: str) -> Path | None:
        """Projects carry rocks along, often as submodules."""
        for file in reversed(self._rockspecs):
            parts = split_file_name(file.name)
            if parts and parts[0] in rock_names(module) and home_of(file) != self.root:
                return file
        return None

    def _resolved(self, module: Module, need: Dependency) -> Module:
        try:
            self._resolver.resolve(need, by="the project")
        except RebuildError as error:
            return self._tolerated(module, error)
        return module

    def _tolerated(self, module: Module, error: RebuildError) -> Module:
        """Without the servers, nothing can be said of what is missing."""
        if isinstance(error, ServerError) and not module.optional:
            raise error
        return module.failing(error)


def _tops_of(spec: Rockspec) -> set[str]:
    return {spec.name, f"lib{spec.name}", *map(top_of, spec.modules)}


def root_of(path: Path) -> Path:
    return path if os.path.isdir(path) else _top_above(path)


def _top_above(script: Path) -> Path:
    """Scripts are run from the project's top: the current folder, or the one that looks like it."""
    if script.is_relative_to(Path.cwd()) and any(map(os.path.exists, _SIGNS_OF_A_TOP)):
        return Path.cwd()
    nearest = script.parents[:3]
    tops = (f for f in nearest if any(os.path.exists(f / sign) for sign in _SIGNS_OF_A_TOP))
    return next(tops, script.parent)
