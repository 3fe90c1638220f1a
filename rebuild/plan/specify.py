"""Resolves a recipe into the specification of one build, and a key for all that it can see."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from rebuild.install.record import Origin
from rebuild.plan import arch_flags
from rebuild.plan.conditions import Conditions
from rebuild.plan.inputs import Facts, PlanInputs
from rebuild.plan.model import Specification
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER, PLACEHOLDER, Setting, When
from rebuild.system.files import digest_text
from rebuild.toolchain.model import Toolchain, Tools

# The keys of a recipe that decide what its build gives, besides its settings.
_DECIDING: dict[str, set[str] | bool] = {
    "rock": True,
    "general_cures": True,
    "depends": True,
    "source": {"subfolder"},
    "build": {
        "kind",
        "rockspec",
        "make",
        "install",
        "links",
        "exports",
        "lto",
        "compiler_at_run_time",
    },
    "gpu": {"libraries", "compress", "host_optimisation"},
}
_ONLY_FOR_PEOPLE: dict[str, Any] = {
    "cure": True,
    "memory_mb": True,
    "edits": {"__all__": {"why", "check"}},
}
Builds = Mapping[str, tuple[Origin, Specification]]


def recipe_digest(
    book: RecipeBook, name: str, conditions: Conditions, *, with_lua_edits: bool = True
) -> str:
    """Defaults are left out, so that a release that adds a key rebuilds nothing."""
    recipe, settings = book.recipes[name], _settings_data(book, name, conditions, optional=False)
    keys = recipe.model_dump(include=_DECIDING, exclude_defaults=True)
    deciding = [
        {key: value for key, value in keys.items() if value or key != "source"},
        [setting for setting in settings if with_lua_edits or not _only_edits_lua(setting)],
        [
            (library.header, library.link, library.conda, list(map(str, library.prefixes)))
            + ("opened",) * library.opened
            + (library.program,) * bool(library.program)
            for library in recipe.libraries
            # Such a one counts in the cache key, and only where it is found.
            if not library.if_present
        ],
        book.rockspecs.get(name),
    ]
    return digest_text(json.dumps(deciding, sort_keys=True, default=book.contents.get))


def _optional_digest(book: RecipeBook, name: str, conditions: Conditions) -> str:
    """Of the settings that change what is built, but are no reason to build it again."""
    data = _settings_data(book, name, conditions, optional=True)
    return digest_text(json.dumps(data, sort_keys=True, default=book.contents.get)) if data else ""


def _only_edits_lua(setting: dict[str, Any]) -> bool:
    edits = setting["edits"] if setting.keys() == {"edits"} else ()
    return bool(edits) and all(edit["file"].endswith(".lua") for edit in edits)


def _settings_data(
    book: RecipeBook, name: str, conditions: Conditions, *, optional: bool
) -> list[dict[str, Any]]:
    return [
        setting.model_dump(exclude=_ONLY_FOR_PEOPLE, exclude_defaults=True)
        for setting in resolved_settings(book.settings_of(name), conditions)
        if setting.optional == optional
    ]


def specify(
    book: RecipeBook, name: str, conditions: Conditions, toolchain: Toolchain, tools: Tools
) -> Specification:
    recipe = book.recipes[name]
    gpu, compiler = recipe.gpu, toolchain.compiler if recipe.build.compiles else None
    toolkit = toolchain.toolkit if gpu else None
    minds_the_heap = any(setting.when.lua_heap for setting in book.settings_of(name))
    extras = toolchain.toolkit_extras.items()
    return Specification(
        recipe=recipe,
        settings=resolved_settings(book.settings_of(name), conditions),
        digest=recipe_digest(book, name, conditions),
        targets=conditions.targets if gpu else (),
        lua_heap=conditions.lua_heap if minds_the_heap else "",
        rockspec=book.rockspecs.get(name),
        toolkit=toolkit,
        compiler=compiler,
        compiler_digest=tools.compiler_digests.get(compiler, "") if compiler else "",
        lto=recipe.build.lto and compiler in tools.with_lto,
        make=toolchain.make,
        # Only GPU code is slow enough to be worth caching by the file. Before CUDA 10.2, nvcc
        # cannot list a file's headers while it compiles it.
        ccache=toolchain.ccache if toolkit and toolkit.version >= (10, 2) else None,
        libraries=tuple(filter(None, map(toolchain.libraries.get, recipe.libraries))),
        toolkit_extras={library: at for library, at in extras if gpu and library in gpu.libraries},
    )


def resolved_settings(settings: Iterable[Setting], conditions: Conditions) -> tuple[Setting, ...]:
    values = arch_flags.placeholders(conditions.targets)
    holding = (filled(setting, values) for setting in settings if conditions.meet(setting.when))
    return tuple(s.model_copy(update={"when": When(file=s.when.file)}) for s in holding)


def filled(setting: Setting, values: Mapping[str, str]) -> Setting:
    """A placeholder that is not among `values` stays."""

    def fill(template: str) -> str:
        return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)

    changes = {
        "env": {key: fill(value) for key, value in setting.env.items()},
        "cmake": {key: fill(value) for key, value in setting.cmake.items()},
        "nvcc_flags": tuple(map(fill, setting.nvcc_flags)),
        "c_flags": tuple(map(fill, setting.c_flags)),
        "cxx_flags": tuple(map(fill, setting.cxx_flags)),
    }
    return setting.model_copy(update=changes)


def cache_keys(inputs: PlanInputs, builds: Builds) -> dict[str, str]:
    """No path goes into a key: the same tools at another place build the same thing."""
    facts = inputs.facts
    system, around = facts.tools.system, (_lua(builds, facts), facts.install.loose_files)
    keys: dict[str, str] = {}
    # Each package with all below it: an edited header reaches what is compiled far above.
    lineage: dict[str, str] = {}
    for name in inputs.lock.sources:
        below = [lineage.get(need) for need in inputs.book.recipes[name].needs]
        if name in builds:
            origin, spec = builds[name]
            recipe = spec.digest + _optional_digest(inputs.book, name, inputs.lock.conditions)
            keys[name] = digest_text(
                (name, origin.identity, recipe, list(map(str, spec.targets)), below),
                facts.shims,
                None if name == INTERPRETER else around,
                spec.compiler and (system, spec.compiler.version, spec.compiler_digest, spec.lto),
                spec.toolkit and spec.toolkit.build,
                [library.identity for library in spec.libraries],
            )
            lineage[name] = digest_text(keys[name], "", below)
        elif found := facts.installed.get(name):
            key = found.package and found.package.key
            lineage[name] = digest_text(key, found.edits_digest, below)
    return keys


def _lua(builds: Builds, facts: Facts) -> object:
    """The interpreter's headers follow from its source, and are the same for either heap."""
    install, found = facts.install, facts.installed.get(INTERPRETER)
    tree = install.lua_version, install.has_luarocks_2
    if INTERPRETER in builds:
        return tree, builds[INTERPRETER][0].identity, ""
    if found and found.package:
        return tree, found.package.origin.identity, found.edits_digest
    return tree, install.lua_headers
