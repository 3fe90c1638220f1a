"""Runs the live install, to find the reasons for a build that its files do not show."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from rebuild.errors import RebuildError
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.store.install import Install
from rebuild.store.installed import Installed
from rebuild.verify.check import Check
from rebuild.verify.culprits import check_interpreter, culprits, try_loading
from rebuild.verify.scripts import cannot_start


def find_broken(
    install: Install,
    book: RecipeBook,
    installed: Mapping[str, Installed],
    wanted: Sequence[str],
    forced: Collection[str],
    heap: str,
) -> dict[str, str]:
    """What does not run, each with the reason. What is to be replaced anyway is not tried."""
    going = {*forced, *(n for n, found in installed.items() if found.missing or found.damaged)}
    if not wanted or INTERPRETER in going:
        return {}
    checks = check_interpreter(install, book, heap)
    broken = {}
    if wrong := next((check for check in checks if check.status == "failed"), None):
        how = "cannot start" if cannot_start(checks) else "does not behave as Torch7's did"
        broken[INTERPRETER] = f"it {how}: {wrong.detail}"
    if cannot_start(checks) or install.moved_from or _is_as_verified(install, installed):
        return broken
    doubtful = book.dependants({*going, *(name for name in wanted if name not in installed)})
    tried = [name for name in wanted if name not in doubtful]
    return broken | reasons_to_put_back(try_loading(install, book, tried), installed, book)


def reasons_to_put_back(
    checks: Iterable[Check], installed: Mapping[str, Installed], book: RecipeBook
) -> dict[str, str]:
    return {
        name: f"{'it' if name == check.package else check.package} does not load: {check.detail}"
        for name, check in culprits(checks, installed, book).items()
    }


def require_replaceable_interpreter(install: Install, why: str) -> None:
    if not install.runs_on_luajit:
        raise RebuildError(
            f"LuaJIT cannot take the place of this install's Lua {install.lua_version} ({why})",
            f"Mend {install.real_interpreter} by hand, or build a new install with --prefix.",
        )


def _is_as_verified(install: Install, installed: Mapping[str, Installed]) -> bool:
    """Whether we built all of it, and no one has touched it since it passed its checks."""
    ours = all(found.package for found in installed.values())
    return bool(ours and install.record and not install.record.by_hand) and (
        not install.changed_by_hand()
    )
