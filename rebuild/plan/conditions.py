"""Which of a recipe's settings and cures hold."""

import platform
from dataclasses import dataclass
from itertools import chain

from rebuild.cuda.arch import KNOWN_CHIPS, Target
from rebuild.cuda.releases import Version
from rebuild.install.record import Package
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Cure, When, in_range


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


def due_cures(book: RecipeBook, name: str, package: Package | None) -> list[Cure]:
    """Those that it would get if it were built today, for the same targets and toolkit."""
    conditions = Conditions()
    if package:
        targets = tuple(map(Target.parse, package.targets))
        conditions = Conditions(targets, package.cuda, package.lua_heap)
    return [s.cure for s in book.settings_of(name) if s.cure and conditions.meet(s.when)]


def missing_cures(book: RecipeBook, name: str, package: Package) -> list[Cure]:
    """Those that its build never tried."""
    tried = (*package.cures, *package.skipped_cures)
    return [cure for cure in due_cures(book, name, package) if cure.name not in tried]
