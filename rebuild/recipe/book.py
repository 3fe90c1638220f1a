"""All known recipes and stacks, and the order they build in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from shlex import quote
from typing import Any, Literal, NamedTuple

from rebuild.errors import UsageError, did_you_mean
from rebuild.recipe.conventions import conventions, general_cures
from rebuild.recipe.model import INTERPRETER, Recipe, Setting, Stack


@dataclass(frozen=True)
class Derived:
    """A recipe that was made from a rockspec. `data` is what its `file` holds.

    Until an install keeps it there is no such file, its source is a folder, and `rockspec` says
    where its rockspec is.
    """

    file: Path
    data: dict[str, Any]
    rockspec: Path | None = None


class Layer(NamedTuple):
    """A file with a whole recipe, or with an amendment. It is `read` from a copy if it is gone."""

    name: str
    whose: Literal["shipped", "derived", "user"]
    path: Path
    read: Path
    data: dict[str, Any]

    @property
    def amends(self) -> bool:
        return self.data.get("amend") is True


@dataclass(frozen=True)
class RecipeBook:
    """`layers` has, for each name, the last whole recipe and the amendments after it.

    `contents` stands for what each header, patch or rockspec beside a recipe holds.
    `rockspecs` are those rockspecs.
    """

    recipes: Mapping[str, Recipe]
    stacks: Mapping[str, Stack]
    layers: Mapping[str, Sequence[Layer]]
    contents: Mapping[Path, Sequence[str]]
    rockspecs: Mapping[str, Path]
    derived: Mapping[str, Derived]

    @cached_property
    def files(self) -> dict[str, Path]:
        return {name: layers[-1].read for name, layers in self.layers.items()}

    @cached_property
    def users_files(self) -> dict[str, dict[Path, Path]]:
        """Each by its own path, and with the file that was read for it."""
        return {
            name: {layer.path: layer.read for layer in layers if layer.whose == "user"}
            for name, layers in self.layers.items()
        }

    @cached_property
    def forked(self) -> set[str]:
        """Those that have another source than we ship."""
        return {layer.name for layer in self._changes() if "source" in layer.data}

    @cached_property
    def pinned(self) -> set[str]:
        """Those that have the source that we ship, and no edits but ours."""
        settings = ((x.name, s) for x in self._changes() for s in x.data.get("settings", ()))
        edited = {name for name, setting in settings if setting.keys() & {"edits", "patches"}}
        return self.recipes.keys() - self.forked - edited

    def _changes(self) -> list[Layer]:
        return [x for layers in self.layers.values() for x in layers if x.whose != "shipped"]

    def name_of(self, typed: str) -> str:
        if typed.lower() in self.files:
            return typed.lower()
        hint = f"{did_you_mean(typed, self.files)}'rebuild recipes' lists them. "
        hint += f"For a rock that has no recipe, run: rebuild add {quote(typed)}"
        if "/" in typed or typed in (".", "..") or typed.endswith((".lua", ".rockspec")):
            hint = "To build what a project needs, or to install a rock, run one of these:"
            hint += f"\nrebuild project {quote(typed)}\nrebuild add {quote(typed)}"
        raise UsageError(f"there is no recipe or stack '{typed}'", hint)

    def without_optional_cuda(self) -> "RecipeBook":
        """For an install that has no GPU packages."""
        base, recipes = conventions().gpu_base, dict(self.recipes)
        for name, recipe in self.recipes.items():
            if recipe.gpu and recipe.gpu.optional:
                depends = tuple(need for need in recipe.depends if need != base)
                recipes[name] = recipe.model_copy(update={"gpu": None, "depends": depends})
        return replace(self, recipes=recipes)

    def in_order(self, names: Iterable[str]) -> list[str]:
        """These recipes, the members of these stacks, and all that they need; needs first."""
        done: dict[str, None] = {}
        roots = [self.name_of(name) for name in names]
        for root in [INTERPRETER, *roots] if roots else ():
            path = {root: iter(self._entry(root).needs)}
            while path:
                name = next(reversed(path))
                need = next(path[name], None)
                if need is None:
                    done[name] = None
                    del path[name]
                else:
                    self._check_edge(name, need, path)
                    if need not in done:
                        path[need] = iter(self._entry(need).needs)
        return [name for name in done if name in self.recipes]

    def compiled_against(self, name: str) -> list[str]:
        """Everything that `name` is compiled against, directly or not; the lowest first."""
        reached = {name}
        order = self.in_order([name])
        for dependent in reversed(order):
            if dependent in reached:
                reached.update(self.recipes[dependent].depends)
        return [other for other in order[:-1] if other in reached]

    def dependants(self, names: Iterable[str]) -> set[str]:
        """`names`, and every recipe that needs one of them, directly or not."""
        reached = set(names)
        for name in self.in_order(self.recipes):
            if not reached.isdisjoint([INTERPRETER, *self.recipes[name].needs]):
                reached.add(name)
        return reached

    def settings_of(self, name: str) -> list[Setting]:
        """The settings that a recipe inherits, then its own."""
        recipe = self.recipes[name]
        return self.settings_for(recipe, self.compiled_against(name) if recipe.gpu else ())

    def settings_for(self, recipe: Recipe, below: Sequence[str] = ()) -> list[Setting]:
        cures = general_cures() if recipe.general_cures else ()
        if not recipe.gpu:
            return [*(setting for setting in cures if not setting.when.cuda), *recipe.settings]
        givers = dict.fromkeys([*below, conventions().gpu_base] if recipe.general_cures else below)
        inherited = [s for name in givers for s in self.recipes[name].settings if s.inherited]
        return [*inherited, *cures, *recipe.settings]

    def members(self, names: Iterable[str]) -> set[str]:
        """The recipes among `names` and in the stacks among them, without what those need."""
        found = list(map(self.name_of, names))
        for name in found:
            found += self.stacks[name].stack if name in self.stacks else ()
        return set(found) & self.recipes.keys()

    def _entry(self, name: str) -> Recipe | Stack:
        return self.recipes.get(name) or self.stacks[name]

    def _where(self, name: str, need: str) -> str:
        recipe = self.recipes.get(name)
        key = "stack" if not recipe else "depends" if need in recipe.depends else "lua_depends"
        return f"{self.files[name]}: key '{key}'"

    def _check_edge(self, name: str, need: str, path: Mapping[str, object]) -> None:
        where = self._where(name, need)
        if need not in self.files:
            raise UsageError(
                f"{where}: there is no recipe '{need}'",
                f"{did_you_mean(need, self.files)}Recipes of your own go in a --recipes folder.",
            )
        if name in self.recipes and need in self.stacks:
            raise UsageError(f"{where}: '{need}' is a stack", "Name the recipes themselves.")
        if need in path:
            cycle = [*list(path)[list(path).index(need) :], need]
            # The file that closes the circle may well be a shipped one, so name them all.
            edges = "".join(f"\n  {self._where(a, b)}: {b}" for a, b in pairwise(cycle))
            raise UsageError(
                f"{where}: a cycle: {' -> '.join(cycle)}", f"Remove one of these:{edges}"
            )
