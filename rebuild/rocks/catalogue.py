"""What is at hand before any server is asked: the recipes, and the rocks of the install."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from rebuild.errors import RebuildError
from rebuild.install import linking
from rebuild.install.rocks import Rock
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.conventions import conventions
from rebuild.recipe.model import Recipe
from rebuild.rocks.acquire import RockSource
from rebuild.rocks.knowledge import known, rock_names, top_of
from rebuild.rocks.lua_source import read_lua
from rebuild.rocks.rockspec import BadRockspecError, Rockspec, read_rockspec, split_file_name
from rebuild.rocks.traits import Traits
from rebuild.rocks.versions import Dependency


@dataclass(frozen=True)
class Catalogue:
    book: RecipeBook
    install: Install | None
    _traits: dict[RockSource, Traits] = field(default_factory=dict)

    @property
    def lua_version(self) -> str:
        return self.install.lua_version if self.install else "5.1"

    @property
    def installed(self) -> Mapping[str, Rock]:
        return self.install.rocks if self.install else {}

    @cached_property
    def recipes(self) -> dict[str, str]:
        """By the name of their rock."""
        return {recipe.rock: name for name, recipe in self.book.recipes.items()}

    @cached_property
    def modules(self) -> dict[str, str]:
        """The first part of each installed module's name, with its rock."""
        return {top_of(m): rock.name for rock in self.installed.values() for m in rock.modules}

    def recipe_of(self, rock: str | None) -> Recipe | None:
        return self.book.recipes[self.recipes[rock]] if rock in self.recipes else None

    def version(self, rock: str) -> str | None:
        """The one that is installed, or that its recipe would build."""
        if rock in self.installed:
            return self.installed[rock].version
        if not (recipe := self.recipe_of(rock)):
            return None
        parts = split_file_name(recipe.build.rockspec or "")
        return parts[1] if parts else "scm-1"

    def is_replaceable(self, rock: str) -> bool:
        """A recipe that someone wrote stands for one version."""
        derived = self.book.derived.get(self.recipes.get(rock, ""))
        return rock not in self.recipes or bool(derived and not derived.data.get("amend"))

    def rock_with(self, module: str) -> str | None:
        named = (name for name in rock_names(module)[:2] if name in self.recipes)
        return self.modules.get(top_of(module)) or next(named, None)

    def has_module(self, module: str) -> bool:
        """Whether the install has its file, as part of a rock or not."""
        # One library may hold all modules of a rock.
        whole = f"lib/lua/{self.lua_version}/{top_of(module)}.so"
        return bool(self.file_of(module) or self._first_file([whole]))

    def file_of(self, module: str) -> str | None:
        """The install's file that Lua would take for it."""
        name, version = module.replace(".", "/"), self.lua_version
        places = [f"share/lua/{version}/{name}.lua", f"share/lua/{version}/{name}/init.lua"]
        return self._first_file([*places, f"lib/lua/{version}/{name}.so", f"lib/{name}.so"])

    def _first_file(self, names: list[str]) -> str | None:
        root = self.install and self.install.root
        return next((name for name in names if root and os.path.isfile(f"{root}/{name}")), None)

    def is_known(self, module: str) -> bool:
        """Whether it is the interpreter's, or a rock's that needs no guessing."""
        top, tables = top_of(module), known()
        lists = tables.built_in, tables.modules, tables.unavailable, tables.taken_for_granted
        return any(top in names for names in lists) or bool(self.rock_with(module))

    def needs_of_rocks(self) -> Iterator[tuple[str, Dependency]]:
        """What each installed rock asks for, but for those whose recipes say it better."""
        for rock in filter(self.is_replaceable, self.installed):
            spec = self.installed_rockspec(rock)
            needs = spec.dependencies if spec else ()
            yield from ((rock, need) for need in needs if not self._was_left_out(rock, need.name))

    def installed_rockspec(self, name: str) -> Rockspec | None:
        if self.install and (rock := self.install.rocks.get(name)):
            for file in (self.install.root / rock.folder).glob("*.rockspec"):
                with suppress(BadRockspecError):
                    return read_rockspec(file)
        return None

    def _was_left_out(self, rock: str, need: str) -> bool:
        """Whether its rockspec lists what neither its recipe nor its code knows of."""
        recipe, needed = self.recipe_of(rock), self.recipes.get(need)
        if not (self.install and recipe and needed) or needed in recipe.needs:
            return False
        paths = (self.install.root / name for name in self.install.rocks[rock].files or ())
        code = (read_lua(p.read_bytes()) for p in paths if p.suffix == ".lua" and p.is_file())
        return all(self.rock_with(load.name) != need for file in code for load in file.loads)

    def traits(self, source: RockSource) -> Traits:
        def is_elsewhere(module: str) -> bool:
            rocks = (*rock_names(module), self.rock_with(module))
            return self.is_known(module) and source.rockspec.name not in rocks

        if source not in self._traits:
            self._traits[source] = Traits(source, is_elsewhere)
        return self._traits[source]

    def undeclared(self, source: RockSource) -> list[str]:
        """The rocks that it uses and does not list. torch/distro gave most of them to everyone."""
        found = self.traits(source)
        given_by_th = (conventions().loaded_first, *conventions().prompt)
        rocks = [*map(self.rock_with, found.required)]
        rocks += [name for name in given_by_th if name in found.tables]
        named = (rock_names(module)[0] for module in found.required)
        rocks += [rock for rock in named if rock in known().taken_for_granted]
        skipped = {conventions().gpu_base} if found.cuda == "optional" else set()
        rocks += [name for name in found.compiled_against if name not in skipped]
        for bindings in conventions().bindings:
            for major, bridge in bindings.bridges.items():
                library = f"{bindings.library}.so.{major}"
                if library in found.strings and not _machine_has(library):
                    rocks.append(bridge)
        return [rock for rock in dict.fromkeys(rocks) if rock and rock != source.rockspec.name]

    def refuse_old_bindings(self, source: RockSource) -> None:
        """Those that want a library which no bridge stands in for, and which is not here."""
        for bindings in (b for b in conventions().bindings if b.rock == source.rockspec.name):
            majors = re.findall(bindings.version, "\n".join(sorted(self.traits(source).strings)))
            is_old = majors and all(map(bindings.is_too_old, majors))
            if is_old and not _machine_has(f"{bindings.library}.so.{majors[0]}"):
                raise RebuildError(
                    f"this {bindings.rock} rock wants {bindings.title} {majors[0]}, which this "
                    "machine lacks and no bridge stands in for",
                    bindings.advice_to_replace(f"rebuild {bindings.replacement}"),
                )


def _machine_has(library: str) -> bool:
    return any(os.path.exists(folder / library) for folder in linking.system_folders())
