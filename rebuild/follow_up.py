"""Some faults show only in the checks of a new generation. A second sync then deals with them."""

from dataclasses import replace

from rebuild.errors import RebuildError
from rebuild.plan.inputs import PlanInputs, Request
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.choose import with_all_that_need
from rebuild.resolve.live_checks import reasons_to_put_back
from rebuild.resolve.workspace import Workspace
from rebuild.sandbox.failure import with_likely_causes
from rebuild.sync import BuildResult, sync
from rebuild.verify.check import Check, VerificationError
from rebuild.verify.lua_checks import SYMBOLS


def sync_or_fail(workspace: Workspace, request: Request, *, make_live: bool = True) -> BuildResult:
    return require_verified(sync_with_follow_up(workspace, request, make_live=make_live))


def sync_with_follow_up(
    workspace: Workspace, request: Request, *, make_live: bool = True
) -> BuildResult:
    """Each round takes the finished packages from the cache."""
    result = sync(workspace, request, make_live=make_live)
    while _failed(result) and (again := _with_the_stranded(result) or _without_the_failed(result)):
        result = sync(workspace, again, make_live=make_live)
    return result


def require_verified(result: BuildResult) -> BuildResult:
    if not (failed := _failed(result)):
        return result
    raise with_likely_causes(VerificationError(result.checks), failed[0].package, _inputs(result))


def _with_the_stranded(result: BuildResult) -> Request | None:
    """Packages that do not load on a new interpreter are compiled for it."""
    inputs, done = _inputs(result), {step.name for step in result.plan.work}
    reasons = reasons_to_put_back(result.checks, inputs.facts.installed, inputs.book)
    reasons |= {
        c.package: "it calls a function that is gone" for c in _failed(result) if c.name == SYMBOLS
    }
    stranded = {
        name: f"on the new interpreter, {why}"
        for name, why in reasons.items()
        if INTERPRETER in done and name not in (*done, *result.plan.left_out)
    }
    request = inputs.request
    return (
        replace(
            request,
            names=[*request.names, *stranded],
            rebuild_reasons={**request.rebuild_reasons, **stranded},
            left_out=result.plan.left_out,
        )
        if stranded
        else None
    )


def _without_the_failed(result: BuildResult) -> Request | None:
    """Of several failed checks of one package, the first is told."""
    inputs, errors = _inputs(result), {}
    for check in reversed(_failed(result)):
        error = RebuildError(
            f"{check.package} failed the check '{check.name}': {check.detail}",
            check.hint or f"'rebuild add {check.package}' shows the whole failure.",
        )
        errors[check.package] = with_likely_causes(error, check.package, inputs)
    failed, earlier = with_all_that_need(errors, inputs), result.plan.left_out
    if failed.keys() & earlier.keys() or not failed.keys() <= result.plan.optional:
        return None
    return replace(inputs.request, left_out={**earlier, **failed})


def _failed(result: BuildResult) -> list[Check]:
    return [check for check in result.checks if check.status == "failed"]


def _inputs(result: BuildResult) -> PlanInputs:
    assert result.inputs
    return result.inputs
