"""A plan: what will be done, with what, and why."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler
from rebuild.cuda.releases import Version
from rebuild.cuda.toolkits import Toolkit
from rebuild.plan import spelling
from rebuild.recipe.model import Library
from rebuild.store.record import Origin

Action = Literal["build", "restore", "keep"]


@dataclass(frozen=True)
class Step:
    """`replaces` lists files that were edited by hand, and that this step would overwrite."""

    name: str
    action: Action
    reason: str
    source: Origin | None = None
    replaces: tuple[str, ...] = ()
    key: str = ""


@dataclass(frozen=True)
class Download:
    """One part of a toolchain, to be had from conda-forge."""

    name: str
    specs: tuple[str, ...]
    about_mb: int = 20
    licence: str = ""


@dataclass(frozen=True)
class Toolchain:
    """A part that is None is not needed, or is still among the `downloads`.

    `libraries` gives each C library's prefix; None where the compiler finds it unaided.
    `second_best` are those of which the preferred build is not to be had.
    """

    toolkit: Toolkit | None = None
    compiler: Compiler | None = None
    make: Path | None = None
    ccache: Path | None = None
    luarocks: Path | None = None
    libraries: dict[str, Path | None] = field(default_factory=dict)
    second_best: tuple[Library, ...] = ()
    downloads: tuple[Download, ...] = ()

    @property
    def version(self) -> Version | None:
        """The toolkit's."""
        return self.toolkit.version if self.toolkit else None


@dataclass(frozen=True)
class Plan:
    """`toolkit` is the CUDA version that the GPU packages are, or will be, built with.

    `records_changes`: nodes get changes by hand only as part of a new generation.
    `relinks` says which packages get another build of a library.
    """

    prefix: Path
    targets: tuple[Target, ...]
    targets_from: str
    steps: tuple[Step, ...]
    toolchain: Toolchain = field(default_factory=Toolchain)
    toolkit: str = ""
    toolkit_path: str = ""
    checkout: Path | None = None
    upstream: bool = False
    lua_heap: str = "small"
    relinks: tuple[str, ...] = ()
    adopts: bool = False
    relocates: bool = False
    copies_runtime: bool = False
    records_changes: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def env(self) -> dict[str, str]:
        return spelling.environment(self.targets)

    @property
    def work(self) -> list[Step]:
        return [step for step in self.steps if step.action != "keep"]

    @property
    def changes_anything(self) -> bool:
        chores = (self.relinks, self.relocates, self.copies_runtime, self.records_changes)
        return bool(self.work) or any(chores)
