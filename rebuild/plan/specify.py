"""Resolves a recipe into the specification of one build, and gives that its cache key."""

import json
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from rebuild.cuda.arch import KNOWN_CHIPS, Target
from rebuild.cuda.releases import Version
from rebuild.install.record import Origin, Package
from rebuild.plan import arch_flags
from rebuild.plan.inputs import Facts
from rebuild.plan.model import Specification
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER, PLACEHOLDER, Cure, Setting, When, in_range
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
_ONLY_FOR_PEOPLE: dict[str, Any] = {"cure": True, "memory_mb": True, "edits": {"__all__": {"why"}}}


@dataclass(frozen=True)
class Conditions:
    """What `when` is held against."""

    targets: tuple[Target, ...] = ()
    cuda: Version | None = None
    lua_heap: str = "small"
    processor: str = platform.machine()

    def meet(self, when: When) -> bool:
        # PTX runs on every later card too.
        later = (c for c in KNOWN_CHIPS for t in self.targets if t.ptx and t.serves(c))
        chips = ((a.major, a.minor) for a in chain((t.arch for t in self.targets), later))
        return (
            (not when.cuda or bool(self.cuda and in_range(self.cuda, when.cuda)))
            and (not when.target or any(in_range(chip, when.target) for chip in chips))
            and when.lua_heap in (None, self.lua_heap)
            and when.processor in ("", self.processor)
        )


def recipe_digest(book: RecipeBook, name: str, conditions: Conditions) -> str:
    """Defaults are left out, so that a release that adds a key rebuilds nothing."""
    recipe = book.recipes[name]
    keys = recipe.model_dump(include=_DECIDING, exclude_defaults=True)
    deciding = [
        {key: value for key, value in keys.items() if value or key != "source"},
        [
            setting.model_dump(exclude=_ONLY_FOR_PEOPLE, exclude_defaults=True)
            for setting in resolved_settings(book.settings_of(name), conditions)
        ],
        [
            (library.header, library.link, library.conda, list(map(str, library.prefixes)))
            + ("opened",) * library.opened
            for library in recipe.libraries
            # Such a one counts in the cache key, and only where it is found.
            if not library.if_present
        ],
        book.rockspecs.get(name),
    ]
    return digest_text(json.dumps(deciding, sort_keys=True, default=book.contents.get))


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


def due_cures(book: RecipeBook, name: str, package: Package | None) -> list[Cure]:
    """Those that it would get if it were built today, for the same targets and toolkit."""
    conditions = Conditions()
    if package:
        cuda = Version.parse(package.toolkit) if package.toolkit else None
        conditions = Conditions(tuple(map(Target.parse, package.targets)), cuda, package.lua_heap)
    return [s.cure for s in book.settings_of(name) if s.cure and conditions.meet(s.when)]


def missing_cures(book: RecipeBook, name: str, package: Package) -> list[Cure]:
    """Those that its build never tried."""
    tried = (*package.cures, *package.skipped_cures)
    return [cure for cure in due_cures(book, name, package) if cure.name not in tried]


def cache_keys(
    book: RecipeBook,
    order: Sequence[str],
    builds: Mapping[str, tuple[Origin, Specification]],
    facts: Facts,
) -> dict[str, str]:
    """No path goes into a key: the same tools at another place build the same thing."""
    lua, system = _lua(builds, facts), facts.tools.system if facts.tools else ()
    keys: dict[str, str] = {}
    # Each package with all below it: an edited header reaches what is compiled far above.
    lineage: dict[str, str] = {}
    for name in order:
        below = [lineage.get(need) for need in book.recipes[name].depends]
        if name in builds:
            origin, spec = builds[name]
            keys[name] = digest_text(
                (name, origin.identity, spec.digest, list(map(str, spec.targets)), below),
                None if name == INTERPRETER else lua,
                spec.compiler and (system, spec.compiler.version, spec.compiler_digest, spec.lto),
                spec.toolkit and spec.toolkit.build,
                [library.identity for library in spec.libraries],
            )
            lineage[name] = digest_text(keys[name], "", below)
        elif found := facts.installed.get(name):
            key = found.package and found.package.key
            lineage[name] = digest_text(key, found.edits_digest, below)
    return keys


def _lua(builds: Mapping[str, tuple[Origin, Specification]], facts: Facts) -> object:
    """The interpreter's headers follow from its source, and are the same for either heap."""
    live, found = facts.install, facts.installed.get(INTERPRETER)
    tree = (live.lua_version, live.has_luarocks_2) if live else ("5.1", False)
    if INTERPRETER in builds:
        return tree, builds[INTERPRETER][0].identity, ""
    if found and found.package:
        return tree, found.package.origin.identity, found.edits_digest
    return tree, live and live.lua_headers


def resolved_settings(settings: Iterable[Setting], conditions: Conditions) -> tuple[Setting, ...]:
    values = arch_flags.placeholders(conditions.targets)

    def fill(template: str) -> str:
        return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)

    def resolved(setting: Setting) -> Setting:
        changes = {
            "when": When(file=setting.when.file),
            "env": {key: fill(value) for key, value in setting.env.items()},
            "cmake": {key: fill(value) for key, value in setting.cmake.items()},
            "nvcc_flags": tuple(map(fill, setting.nvcc_flags)),
            "c_flags": tuple(map(fill, setting.c_flags)),
            "cxx_flags": tuple(map(fill, setting.cxx_flags)),
        }
        return setting.model_copy(update=changes)

    return tuple(resolved(s) for s in settings if conditions.meet(s.when))
