"""Some faults show only in the checks of a new generation. Another round then deals with them."""

from collections.abc import Sequence
from dataclasses import replace

from rebuild.errors import RebuildError
from rebuild.plan.inputs import PlanInputs, Request
from rebuild.plan.model import Plan
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.choose import with_all_that_need
from rebuild.resolve.live_checks import reasons_to_put_back
from rebuild.sandbox.failure import with_likely_causes
from rebuild.verify.check import Check
from rebuild.verify.lua_checks import SYMBOLS


def next_request(inputs: PlanInputs, plan: Plan, checks: Sequence[Check]) -> Request | None:
    """After a check has failed. None if another round would not help."""
    request = inputs.request
    if stranded := _stranded(inputs, plan, checks):
        names, reasons = [*request.names, *stranded], {**request.rebuild_reasons, **stranded}
        return replace(request, names=names, rebuild_reasons=reasons, left_out=plan.left_out)
    failed = with_all_that_need(_errors(inputs, checks), inputs)
    if failed.keys() <= inputs.optional - plan.left_out.keys():
        return replace(request, left_out={**plan.left_out, **failed})
    return None


def _stranded(inputs: PlanInputs, plan: Plan, checks: Sequence[Check]) -> dict[str, str]:
    """Packages that do not load on a new interpreter are compiled for it."""
    done = {step.name for step in plan.work}
    reasons = reasons_to_put_back(checks, inputs.facts.installed, inputs.book)
    for check in checks:
        if (check.name, check.status) == (SYMBOLS, "failed"):
            reasons[check.package] = "it calls a function that is gone"
    return {
        name: f"on the new interpreter, {why}"
        for name, why in reasons.items()
        if INTERPRETER in done and name not in (*done, *plan.left_out)
    }


def _errors(inputs: PlanInputs, checks: Sequence[Check]) -> dict[str, RebuildError]:
    """Of several failed checks of one package, the first is told."""
    errors = {}
    for check in (check for check in reversed(checks) if check.status == "failed"):
        hint = check.hint or f"'rebuild add {check.package}' shows the whole failure."
        error = RebuildError(check.as_a_failure, hint)
        errors[check.package] = with_likely_causes(error, check.package, inputs)
    return errors
