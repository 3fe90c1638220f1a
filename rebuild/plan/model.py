"""A plan: what will be done, with what, and why."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler
from rebuild.cuda.toolkits import Toolkit
from rebuild.errors import RebuildError
from rebuild.events import Event
from rebuild.install.record import Origin, Package
from rebuild.plan import arch_flags
from rebuild.recipe.model import Recipe, Setting
from rebuild.system.places import STORE_SUFFIX
from rebuild.system.resources import Resources
from rebuild.toolchain.model import FoundLibrary, Toolchain

Action = Literal["build", "restore", "keep"]


@dataclass(frozen=True)
class Specification:
    """All that one build gets besides its source and the packages below it.

    `settings` are those that hold, with their placeholders filled. Only `{prefix}` and
    `when.file` are left, since they take the sandbox and the source to tell.
    `digest` stands for the recipe's part in all this, and is recorded to tell when that changes.
    """

    recipe: Recipe
    settings: tuple[Setting, ...]
    digest: str
    targets: tuple[Target, ...] = ()
    lua_heap: str = ""
    rockspec: Path | None = None
    toolkit: Toolkit | None = None
    compiler: Compiler | None = None
    compiler_digest: str = ""
    lto: bool = False
    make: Path | None = None
    ccache: Path | None = None
    libraries: tuple[FoundLibrary, ...] = ()
    toolkit_extras: Mapping[str, Path] = field(default_factory=dict)

    @property
    def env(self) -> dict[str, str]:
        return arch_flags.environment(self.targets)

    @property
    def memory_mb(self) -> int:
        return max([self.recipe.build.memory_mb, *(s.memory_mb for s in self.settings)])

    @property
    def seconds(self) -> float:
        return self.recipe.build.seconds * (len(self.targets) or 1)

    @property
    def slow_files(self) -> dict[str, float]:
        """For all targets. Link-time optimisation moves the files' work into the link."""
        times = {} if self.lto else self.recipe.build.slow_files
        return {pattern: seconds * (len(self.targets) or 1) for pattern, seconds in times.items()}

    def seconds_for(self, file: str) -> float:
        """0 if the recipe has no time for it."""
        return next((s for pattern, s in self.slow_files.items() if fnmatchcase(file, pattern)), 0)

    @property
    def cures(self) -> tuple[str, ...]:
        return tuple(setting.cure.name for setting in self.settings if setting.cure)

    @property
    def library_prefixes(self) -> list[Path]:
        found = (library.prefix for library in self.libraries)
        return [*filter(None, found), *self.toolkit_extras.values()]

    @property
    def library_folders(self) -> list[Path]:
        """Where the libraries that it links against lie, besides the install's own."""
        return [
            *(self.toolkit.library_folders if self.toolkit else ()),
            *(library.folder for library in self.libraries if library.prefix),
            *(prefix / "lib" for prefix in self.toolkit_extras.values()),
            *filter(None, [self.compiler.library_folder] if self.compiler else []),
        ]


@dataclass(frozen=True)
class Step:
    """`replaces` lists files that were edited by hand, and that this step would overwrite.

    It starts when the steps `waits_for` are done, and links when those in `links_after` are.
    """

    name: str
    action: Action
    reason: str
    source: Origin | None = None
    replaces: tuple[str, ...] = ()
    specification: Specification | None = None
    waits_for: tuple[str, ...] = ()
    links_after: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class WorkStep(Step):
    """One that builds or restores. `is_as_shipped`: its source is the one that our recipe names."""

    source: Origin
    specification: Specification
    key: str
    is_as_shipped: bool = False

    def package(self, edits: Iterable[str] = (), skipped: Collection[str] = ()) -> Package:
        """What the record says of it once it is done, but for its files. `skipped` are cures."""
        spec = self.specification
        return Package(
            key=self.key,
            specification=spec.digest,
            origin=self.source,
            targets=tuple(map(str, spec.targets)),
            toolkit=str(spec.toolkit.version) if spec.toolkit else "",
            toolkit_path=str(spec.toolkit.path) if spec.toolkit else "",
            compiler=f"gcc {spec.compiler.release}" if spec.compiler else "",
            compiler_digest=spec.compiler_digest,
            lua_heap=spec.lua_heap,
            edits=tuple(edits),
            cures=tuple(cure for cure in spec.cures if cure not in skipped),
            skipped_cures=tuple(cure for cure in spec.cures if cure in skipped),
            libraries={library.name: str(library.file) for library in spec.libraries},
        )


@dataclass(frozen=True)
class Plan:
    """`toolkit` is the CUDA version that the GPU packages are, or will be, built with.

    `chores` are the reasons for a new generation that need no build; `relinks` are some of them.
    `left_out` has the packages that failed and are done without, which only optional ones may be.
    `budget` is what all compilers together may use; `pace` is as in `Facts`.
    `live_generation` is None until the install has a store.
    """

    prefix: Path
    targets: tuple[Target, ...]
    targets_from: str
    steps: tuple[Step, ...]
    toolchain: Toolchain = field(default_factory=Toolchain)
    toolkit: str = ""
    toolkit_path: str = ""
    checkout: Path | None = None
    budget: Resources = field(default_factory=lambda: Resources(1, 1 << 40))
    pace: float = 1
    chores: tuple[str, ...] = ()
    relinks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    left_out: Mapping[str, RebuildError] = field(default_factory=dict)
    live_generation: Path | None = None

    @property
    def where_it_stays(self) -> str:
        """Of work by hand that the new generation will not have."""
        place = self.live_generation or f"{self.prefix}{STORE_SUFFIX}"
        return f"The old generation keeps it, in {place}."

    @property
    def env(self) -> dict[str, str]:
        return arch_flags.environment(self.targets)

    @property
    def work(self) -> list[WorkStep]:
        return [step for step in self.steps if isinstance(step, WorkStep)]

    @property
    def changes_anything(self) -> bool:
        return bool(self.work or self.removed or self.chores)


@dataclass(frozen=True, kw_only=True)
class Planned(Event):
    """The plan that is about to be carried out."""

    kind: Literal["planned"] = "planned"
    plan: Plan
