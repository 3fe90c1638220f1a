"""How long a plan takes, from the recipes' weights."""

from collections.abc import Mapping

from rebuild.plan.model import Plan, Step

# Copying and checking a generation, or configuring and installing one package.
_FIXED_SECONDS = 1.5
# The part of the estimate that counts as done at the usual pace, so that a start cannot mislead.
_INERTIA = 0.1


def seconds_left(plan: Plan, done: Mapping[str, float] | None = None) -> float:
    """At the pace of the recipes' own machine. `done` has the share of each step that is done.

    From the moment that a step can start, it takes at least its slowest file, and at least the
    work of all steps that cannot start earlier.
    """
    ends: dict[str, float] = {}
    loads = []
    for step in plan.work:
        left = 1 - (done or {}).get(step.name, 0)
        load, alone = (left * seconds for seconds in _seconds(step, plan))
        start = max((ends[name] for name in step.waits_for), default=0)
        ends[step.name] = start + alone
        loads.append((start, load))
    latest, remaining = max(ends.values(), default=0), 0.0
    for start, load in sorted(loads, reverse=True):
        remaining += load
        latest = max(latest, start + remaining)
    return _FIXED_SECONDS + latest


def corrected(plan: Plan, done: Mapping[str, float], elapsed: float) -> float:
    """The seconds left, at the pace that this run has shown so far."""
    whole, left = seconds_left(plan), seconds_left(plan, done)
    assumed = _INERTIA * whole
    return left * (elapsed + plan.pace * assumed) / (whole - left + assumed)


def _seconds(step: Step, plan: Plan) -> tuple[float, float]:
    """How long it would fill the machine, and how long it takes with the machine to itself."""
    if step.action != "build" or not (spec := step.specification):
        return 0, 0.1
    build, targets = spec.recipe.build, len(spec.targets) or 1
    load = build.seconds / plan.budget.jobs(spec.memory_mb)
    return load * targets, _FIXED_SECONDS + max([load, *build.slow_files.values()]) * targets
