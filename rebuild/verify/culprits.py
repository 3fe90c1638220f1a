"""Which packages are at fault when an install does not run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rebuild.install.package_status import InstalledPackage
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.verify import load
from rebuild.verify.check import Check
from rebuild.verify.lua_checks import lua_checks, run_on_cpu


def check_interpreter(install: Install, book: RecipeBook, heap: str | None) -> list[Check]:
    """Holds it to Torch7's behaviour, whoever built it."""
    scripts = list(lua_checks(install, book, [INTERPRETER], heap or install.lua_heap))
    # After a move the launcher names the old place, which is not the interpreter's fault.
    return run_on_cpu(install, scripts, through_launcher=not install.moved_from)


def try_loading(install: Install, book: RecipeBook, names: Sequence[str]) -> list[Check]:
    """Whether they load at all. That a user's link leads out of the install is no matter here."""
    scripts = [s for s in lua_checks(install, book, names) if s.name == load.NAME]
    return run_on_cpu(install, [replace(script, may_load_strays=True) for script in scripts])


def culprits(
    checks: Iterable[Check], installed: Mapping[str, InstalledPackage], book: RecipeBook
) -> dict[str, Check]:
    """The packages to put back, each with the failed load check that shows it.

    A package also fails to load when one below it is broken, and that one may load well enough.
    """
    failed = {c.package: c for c in checks if c.name == load.NAME and c.status == "failed"}
    found: dict[str, Check] = {}
    for name, check in failed.items():
        below = [other for other in book.in_order([name])[1:-1] if other in installed]
        if failed.keys().isdisjoint(below):
            edits = {n: installed[n].edited for n in (*below, name) if n in installed}
            found |= dict.fromkeys(_likeliest(name, edits, check.detail, book), check)
    return found


def _likeliest(
    name: str, edits: Mapping[str, Sequence[str]], error: str, book: RecipeBook
) -> list[str]:
    """Of those edited by hand: the ones that the error names, or else the nearest to `name`."""
    edited = [other for other, files in edits.items() if files]
    # Lua shortens a long path from the front.
    named = [n for n in edited if any("/".join(f.split("/")[-2:]) in error for f in edits[n])]
    covered = {below for other in edited for below in book.in_order([other])[:-1]}
    return named or [other for other in edited if other not in covered] or [name]
