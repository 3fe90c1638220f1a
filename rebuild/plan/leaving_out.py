"""Lets the rest go on, when all that has failed can be done without."""

from collections.abc import Mapping
from dataclasses import replace

from rebuild.errors import RebuildError
from rebuild.install.package_status import InstalledPackage
from rebuild.plan.inputs import Request
from rebuild.system.text import listed


def without_the_failed(
    request: Request, installed: Mapping[str, InstalledPackage], error: RebuildError
) -> Request | None:
    """None if the error stands."""
    book, failed = request.book, _blamed(error)
    if not failed or failed.keys() & request.left_out.keys():
        return None
    wanted = book.in_order(request.names)
    for name in (name for name in wanted if name not in failed and name not in installed):
        if lacking := [n for n in book.recipes[name].needs if n in failed and n not in installed]:
            failed[name] = RebuildError(f"{name} needs {listed(lacking)}", failed[lacking[0]].hint)
    # A rock that was only adopted has no claim to be built, unless it is what was asked for.
    adopted = {n for n, found in installed.items() if n in book.derived and not found.package}
    if not failed.keys() <= request.optional | (adopted - request.faults.keys()):
        return None
    return replace(request, left_out={**request.left_out, **failed})


def _blamed(error: RebuildError) -> dict[str, RebuildError]:
    """Of several failed checks of one package, the first."""
    by_checks = {
        check.package: RebuildError(
            f"{check.package} failed the check '{check.name}': {check.detail}",
            check.hint or f"'rebuild add {check.package}' shows the whole failure.",
        )
        for check in reversed(error.checks)
        if check.status == "failed"
    }
    return dict(error.failures or error.culprits) or by_checks
