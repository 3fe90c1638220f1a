"""What is wanted, resolved: the exact recipe, source and tools of each package."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rebuild.cuda.arch import Target
from rebuild.errors import RebuildError
from rebuild.install.record import Origin
from rebuild.plan.conditions import Conditions
from rebuild.plan.model import Specification
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Limit
from rebuild.toolchain.model import Toolchain


@dataclass(frozen=True)
class SourceChoice:
    """`must_match`: what we built from anywhere else is out of date.

    `differs`: it was named, and lacks Lua files of the package that someone installed by hand.
    `problem`: why it cannot be built from. `warning`: what to say if it is built.
    `limits`: those of the recipe's that this version falls under.
    """

    origin: Origin | None
    must_match: bool = True
    differs: bool = False
    problem: RebuildError | None = None
    warning: str = ""
    limits: tuple[Limit, ...] = ()


@dataclass(frozen=True)
class Lock:
    """`sources` is in install order. With `upstream` and no `checkout`, the pins were asked for.

    It `has_targets` if a GPU package is concerned. `toolkit` is the path of the one that GPU code
    must have. `no_toolkit` says why none fits, and `left_out` why a package cannot be had.
    """

    book: RecipeBook
    sources: Mapping[str, SourceChoice]
    conditions: Conditions
    checkout: Path | None = None
    upstream: bool = False
    has_targets: bool = False
    targets_from: str = ""
    toolkit: str = ""
    no_toolkit: RebuildError | None = None
    toolchain: Toolchain = field(default_factory=Toolchain)
    manual_build_env: Specification | None = None
    left_out: Mapping[str, RebuildError] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.conditions.targets if self.has_targets else ()
