"""Runs the live install, to find the reasons for a build that its files do not show."""

from collections.abc import Iterable, Mapping

from rebuild.install.linking import missing_libraries
from rebuild.install.package_status import InstalledPackage
from rebuild.install.tree import Install
from rebuild.plan.inputs import Request
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.system.text import listed
from rebuild.verify.check import Check
from rebuild.verify.culprits import check_interpreter, culprits, try_loading
from rebuild.verify.lua_checks import cannot_start, cure_checks, run_on_cpu

# People also keep their data in a prefix.
_LOADED_FROM = ("bin", "lib", "share/lua")


def find_broken(
    request: Request, book: RecipeBook, install: Install, installed: Mapping[str, InstalledPackage]
) -> dict[str, str]:
    """What does not run, each with the reason. What is to be replaced anyway is not tried."""
    wanted = book.in_order(request.names)
    broken = {
        name: f"it was built against {listed(lost)}, now gone"
        for name in wanted
        if name in installed and not install.moved_from
        if (lost := _lost_libraries(install, installed[name]))
    }
    going = {*request.rebuild_reasons, *broken}
    going |= {name for name, found in installed.items() if found.missing or found.damaged}
    if not wanted or INTERPRETER in going:
        return broken
    checks = check_interpreter(install, book, request.wanted.lua_heap)
    if wrong := next((check for check in checks if check.status == "failed"), None):
        how = "cannot start" if cannot_start(checks) else "does not behave as Torch7's did"
        broken[INTERPRETER] = f"it {how}: {wrong.detail}"
    if cannot_start(checks) or install.moved_from or _is_as_verified(install, installed):
        return broken
    absent = (n for n in wanted if n not in installed and not book.recipes[n].source.optional)
    doubtful = book.dependants({*going, *absent})
    tried = [name for name in wanted if name in installed and name not in doubtful]
    broken |= reasons_to_put_back(try_loading(install, book, tried), installed, book)
    loading = [name for name in tried if name not in book.dependants(broken.keys() - {INTERPRETER})]
    cured = run_on_cpu(install, cure_checks(install, book, loading))
    return broken | {
        c.package: f"it fails the check '{c.name}'" for c in cured if c.status == "failed"
    }


def reasons_to_put_back(
    checks: Iterable[Check], installed: Mapping[str, InstalledPackage], book: RecipeBook
) -> dict[str, str]:
    return {
        name: f"{'it' if name == check.package else check.package} does not load: {check.detail}"
        for name, check in culprits(checks, installed, book).items()
    }


def _lost_libraries(install: Install, found: InstalledPackage) -> list[str]:
    binaries = (name for name in (found.package.files if found.package else ()) if ".so" in name)
    return sorted({need for name in binaries for need in missing_libraries(install.root / name)})


def _is_as_verified(install: Install, installed: Mapping[str, InstalledPackage]) -> bool:
    """Whether we built all of it, and no one has touched what it loads since its checks."""
    ours = all(found.package and not found.edited for found in installed.values())
    if not (ours and install.record):
        return False
    return not any(name.startswith(_LOADED_FROM) for name in install.ever_changed_by_hand())
