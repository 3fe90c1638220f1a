"""Which modules a project requires, and which rock would give each."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.project.addresses import AddressBook
from rebuild.project.model import Advice, Module
from rebuild.project.survey import Survey
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import from_folder
from rebuild.rocks.knowledge import is_only_guessed, known, listed_rock, rock_names, top_of
from rebuild.rocks.lua_source import Need
from rebuild.rocks.requires import NATIVE, OwnFile, Use
from rebuild.rocks.rockspec import Rockspec, home_of, read_rockspec, split_file_name
from rebuild.rocks.servers import ServerError
from rebuild.rocks.versions import Dependency, by_version


class ModuleFinder:
    """`resolver` comes to know the rocks that the main scripts need.

    Each module is own, unknown, or missing until the install is seen to have it.
    """

    def __init__(
        self, survey: Survey, resolver: Resolver, advice: Advice, *, for_gpu: bool = True
    ) -> None:
        self._survey, self._tree, self.root = survey, survey.tree, survey.tree.root
        self._resolver, self._catalogue = resolver, resolver.catalogue
        self._advice, self._for_gpu = advice, for_gpu
        self.addresses = AddressBook(survey.instructions.addresses, resolver)

    def modules(self) -> list[Module]:
        uses, listed = _without_built_in(self._survey.trace.uses), list(self._of_its_rockspec())
        # What cannot be done without has the first say in versions.
        names = sorted(uses, key=lambda name: (-uses[name].need, name))
        found = [self._module(name, uses[name]) for name in names]
        # What a later one brought along may be what an earlier one lacked.
        found = [self._module(m.name, uses[m.name]) if m.status == "unknown" else m for m in found]
        rocks = {module.rock for module in found}
        found += [m for m in listed if m.name not in uses and (m.problem or m.rock not in rocks)]
        found += self._of_its_models({name for m in found for name in (m.name, m.rock)})
        return sorted(found, key=lambda module: module.name)

    def side_modules(self) -> list[Module]:
        """No server is asked for them, and nothing is fetched."""
        found, uses = [], _without_built_in(self._survey.side_trace.uses)
        of_its_rock = self._of_its_own_rock(uses)
        for name, use in sorted(uses.items()):
            module = Module(name, None, "unknown", use.need, tuple(sorted(use.sites)), side=True)
            if of_its_rock.get(name) or self._is_own(name, use):
                found.append(self._as_own(module, use.own))
            elif refused := self._refused(module):
                found.append(refused)
            else:
                rock = self._catalogue.rock_with(name) or self._resolver.chosen_with(name)
                rock = rock or listed_rock(name)
                found.append(replace(module, rock=rock, status="missing" if rock else "unknown"))
        return found

    def _of_its_models(self, required: set[str | None]) -> Iterator[Module]:
        """The rocks whose classes they hold. No script fails for want of one."""
        models = self._survey.models
        for rock in sorted({rock for model in models for rock in model.rocks} - required):
            files = tuple(model.path for model in models if rock in model.rocks)
            if not self._tree.is_loadable(rock):
                module = Module(rock, None, "unknown", Need.OPTIONAL, files, is_a_rock=True)
                yield self._refused(module) or self._sought(module)

    def _of_its_rockspec(self) -> Iterator[Module]:
        """What that lists, and the project itself if it requires what only its build gives."""
        if not (spec := self._own_rockspec):
            return
        if not all(self._from_its_build.values()) and spec.name not in self._resolver.given:
            self._resolver.given[spec.name] = from_folder(self.root, spec)
        file = str(spec.file.relative_to(self.root))
        for need in spec.dependencies if not self._survey.named else ():
            if need.name not in ("lua", *known().provided):
                name, surely = need.name, Need.SOMETIMES
                module = Module(name, name, "missing", surely, (file,), is_a_rock=True)
                yield self._refused(module) or self._resolved(module, need)

    def _of_its_own_rock(self, uses: dict[str, Use]) -> dict[str, bool]:
        """The modules that only its build gives, each with whether scripts do without it.

        They do if only the rock's own files require it.
        """
        if not (spec := self._own_rockspec):
            return {}
        tops = _tops_of(spec)
        inner = {"init.lua", *(file for files in spec.modules.values() for file in files)}
        built = (name for name in uses if top_of(name) in tops and not self._tree.is_loadable(name))
        return {name: uses[name].sites.keys() <= inner for name in built}

    @cached_property
    def _from_its_build(self) -> dict[str, bool]:
        return self._of_its_own_rock(_without_built_in(self._survey.trace.uses))

    @cached_property
    def _own_rockspec(self) -> Rockspec | None:
        own = (file for file in self._rockspecs if home_of(file) == self.root)
        return next(map(read_rockspec, own), None)

    @cached_property
    def _rockspecs(self) -> dict[Path, str]:
        """Each with the name of its rock, the newest first."""
        found = []
        for name in self._tree.everything:
            if name.endswith(".rockspec") and (parts := split_file_name(os.path.basename(name))):
                found.append((by_version(parts[1]), name, parts[0]))
        return {self.root / name: rock for _, name, rock in sorted(found, reverse=True)}

    def _module(self, name: str, use: Use) -> Module:
        module = Module(name, None, "unknown", use.need, tuple(sorted(use.sites)))
        if self._is_own(name, use):
            return self._as_own(module, use.own)
        return self._refused(module) or self._sought(module)

    def _refused(self, module: Module) -> Module | None:
        """If its name alone shows that it is not to be built."""
        top = top_of(module.name)
        of_a_rock = replace(module, rock=top, status="missing")
        if why := known().unavailable.get(top):
            return module.blocked("unsupported", f"no rock gives {top} to th", why)
        if top in known().other_back_ends and module.need < Need.ALWAYS:
            hint = f"If you want that, run: {self._advice.command('add', top)}"
            return of_a_rock.blocked("not-wanted", "it is only for GPUs without CUDA", hint)
        if top in known().gpu_modules and not self._for_gpu:
            return of_a_rock.without_a_gpu()
        return None

    def _sought(self, module: Module) -> Module:
        name = module.name
        try:
            rock = self._rock_for(name)
        except RebuildError as error:
            return self._tolerated(module, error)
        if not rock:
            return self._not_found(module)
        is_vouched_for = rock in self._survey.instructions.rocks
        need = Dependency(rock, guessed=is_only_guessed(name) and not is_vouched_for)
        return self._resolved(replace(module, rock=rock, status="missing"), need)

    def _not_found(self, module: Module) -> Module:
        is_there = self._catalogue.has_module(module.name)
        if namesake := not is_there and self._resolver.find_anywhere(module.name):
            problem = f"the project has no such file, and the rock {namesake} may be a stranger's"
            add = self._advice.command("add", namesake)
            return module.blocked("absent", problem, f"Supply the file, or run: {add}")
        listed = listed_rock(module.name)
        problem = f"no rocks server has {f'its rock, {listed}' if listed else 'a rock for it'}"
        hint = f"Find its repository, and run: {self._advice.command('add', 'URL')}"
        module = replace(module, rock=listed, status="missing" if listed else "unknown")
        return module.blocked("absent", problem, hint)

    def _is_own(self, module: str, use: Use) -> bool:
        """A file of a rock that the project carries is had by building that rock."""
        if module in self._from_its_build:
            return self._from_its_build[module]
        return bool(use.own) and (self._tree.is_loadable(module) or not self._rock_inside(module))

    def _as_own(self, module: Module, files: list[OwnFile]) -> Module:
        name, spec = module.name, self._own_rockspec
        # Installed, the project's own rock is no stranger in the file's place.
        is_a_rocks = self._rock_inside(name) or (spec and top_of(name) in _tops_of(spec))
        exposed = [file for file in files if file.path and not file.path.ahead and not is_a_rocks]
        module = replace(module, status="own", exposed=tuple(exposed))
        native = [file.name for file in files if file.name.endswith(NATIVE)]
        if native and not native[0].endswith(".so"):
            return self._uncompiled(module, native[0])
        if files and not any(file.path for file in files) and name == top_of(name):
            with suppress(RebuildError):
                if not module.side and (rock := self._resolver.find(name)):
                    add = self._advice.command("add", rock)
                    hint = f"It is taken for {files[0].name}. If the rock is meant, run: {add}"
                    return replace(module, hint=hint)
        return module

    def _uncompiled(self, module: Module, source: str) -> Module:
        if source.endswith(".cu") and not self._for_gpu:
            return module.without_a_gpu()
        folders = [self.root / folder for folder in Path(source).parents]
        makefiles = (f / name for f in folders for name in ("Makefile", "makefile", "GNUmakefile"))
        in_environment = self._advice.in_build_environment
        if makefile := next(filter(os.path.isfile, makefiles), None):
            hint = f"Run: {in_environment('make', '-C', makefile.parent)}"
        else:
            hint = f"It has no Makefile. Give its own command to: {in_environment('COMMAND')}"
        return module.blocked("uncompiled", f"{source} is not compiled", hint)

    def _rock_for(self, module: str) -> str | None:
        for name, source in self._resolver.given.items():
            if name in rock_names(module) or top_of(module) in map(top_of, source.rockspec.modules):
                return name
        if rock := self._catalogue.rock_with(module):
            return rock
        if file := self._rock_inside(module):
            spec = read_rockspec(file)
            folder = spec.build_folder() or home_of(file)
            self._resolver.given[spec.name] = from_folder(folder, spec)
            return spec.name
        if rock := self._resolver.chosen_with(module):
            return rock
        if self._catalogue.has_module(module):
            return None
        if is_only_guessed(module) and self._tree.has_name_of(module):
            return None
        return self._resolver.find(module) or self._as_its_author_did(module)

    def _as_its_author_did(self, module: str) -> str | None:
        """A rock that the project's instructions name is no guess, so any server may have it."""
        named = self._survey.instructions.rocks
        rock = self._resolver.find_anywhere(module) if named else None
        return rock if rock in named else self.addresses.rock_for(module)

    def _rock_inside(self, module: str) -> Path | None:
        """Projects carry rocks along, often as submodules."""
        named = (file for file, rock in self._rockspecs.items() if rock in rock_names(module))
        return next((file for file in named if home_of(file) != self.root), None)

    def _resolved(self, module: Module, need: Dependency) -> Module:
        try:
            self._resolver.resolve(need, by="the project")
        except RebuildError as error:
            return self._tolerated(module, error)
        return module

    def _tolerated(self, module: Module, error: RebuildError) -> Module:
        """Without the servers, nothing can be said of what is missing."""
        if isinstance(error, ServerError) and module.need > Need.OPTIONAL:
            raise error
        return module.failing(error)


def _tops_of(spec: Rockspec) -> set[str]:
    return {spec.name, f"lib{spec.name}", *map(top_of, spec.modules)}


def _without_built_in(uses: dict[str, Use]) -> dict[str, Use]:
    return {n: use for n, use in uses.items() if use.own or top_of(n) not in known().built_in}
