"""How long a plan takes, and how far it has come, from the recipes' times. It reads no clock."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from rebuild.plan.model import Plan, WorkStep
from rebuild.recipe.model import Build

# Copying and checking a generation, or configuring and installing one package.
_FIXED_SECONDS = 1.5
# The pace that the plan assumed weighs as much as a file of this many seconds.
_ASSUMED_SECONDS = 3
# What is taken to be left of work that should have ended by now.
_OVERDUE_SHARE = 0.03
_HIGHEST_SHARE = 0.99


@dataclass(frozen=True)
class File:
    """`expected` is the recipe's time for it, or 0 for none. `took` is its cores' time so far.

    It is `due` if CMake has listed it, and `cached` if ccache had it.
    """

    expected: float
    state: Literal["due", "running", "done", "cached"] = "due"
    took: float = 0


@dataclass(frozen=True)
class Work:
    """What is known of one package's files. `is_listed`: it has no others."""

    files: Sequence[File] = ()
    is_listed: bool = False


@dataclass(frozen=True)
class Forecast:
    """Packages with no known times have no share. If only such are left, there are no seconds."""

    shares: Mapping[str, float]
    seconds_left: float | None


@dataclass(frozen=True)
class _Left:
    """In the recipe's seconds: all of a package's work, what is left of it, and how long that
    takes on any number of cores."""

    whole: float
    work: float
    chain: float


def seconds_left(plan: Plan) -> float:
    """Before it starts, at the pace of the recipes' own machine."""
    return _seconds(plan, {step.name: _left(step, Work(), 1) for step in plan.work}, 1)


def forecast(plan: Plan, begun: Mapping[str, Work], ended: Collection[str]) -> Forecast:
    """`begun` has the packages whose builds have begun, the `ended` ones too."""
    pace = pace_of((file for work in begun.values() for file in work.files), plan.pace)
    steps = [step for step in plan.work if step.name not in ended]
    left = {step.name: _left(step, begun.get(step.name, Work()), pace) for step in steps}
    timed = {step.name: left[step.name] for step in steps if _has_times(step)}
    shares = {
        name: min(1 - its.work / its.whole, _HIGHEST_SHARE)
        for name, its in timed.items()
        if name in begun
    }
    return Forecast(shares, _seconds(plan, left, pace) if timed else None)


def pace_of(files: Iterable[File], assumed: float) -> float:
    """The seconds that this run takes for each of the recipes'."""
    timed = [file for file in files if file.expected]

    def shown_by(evidence: Sequence[File]) -> float:
        took = assumed * _ASSUMED_SECONDS + sum(file.took for file in evidence)
        return took / (_ASSUMED_SECONDS + sum(file.expected for file in evidence))

    done = [file for file in timed if file.state == "done"]
    pace = shown_by(done)
    overdue = [f for f in timed if f.state == "running" and f.took > pace * f.expected]
    return shown_by(done + overdue)


def _has_times(step: WorkStep) -> bool:
    spec, is_built = step.specification, step.action == "build"
    return is_built and bool(spec.recipe.build.seconds != Build().seconds or spec.slow_files)


def _left(step: WorkStep, work: Work, pace: float) -> _Left:
    spec = step.specification
    if step.action != "build":
        return _Left(0, 0, 0)
    if not work.files:
        slowest = max(spec.slow_files.values(), default=0)
        return _Left(max(spec.seconds, slowest), max(spec.seconds, slowest), slowest)

    def rest_of(expected: float, took: float) -> float:
        return max(expected - took / pace, _OVERDUE_SHARE * expected)

    timed = [file for file in work.files if file.expected]
    named = sum(file.expected for file in timed)
    due = [file.expected for file in timed if file.state == "due"]
    running = [rest_of(file.expected, file.took) for file in timed if file.state == "running"]
    # The files with no time of their own share what the recipe's total leaves.
    times_all = work.is_listed and named and "*" in spec.slow_files
    others = 0 if times_all else max(spec.seconds - named, 0)
    others_left = rest_of(others, sum(file.took for file in work.files if not file.expected))
    # Slow files go first, so one that a quicker one has passed is waiting for the others to end.
    quickest = min((file.expected for file in timed if file.state != "due"), default=float("inf"))
    passed = max((seconds for seconds in due if seconds > quickest), default=0)
    in_line = [seconds for seconds in due if seconds <= quickest]
    chain = max([*running, *in_line], default=0) + passed
    return _Left(named + others, sum(due) + sum(running) + others_left, chain)


def _seconds(plan: Plan, left: Mapping[str, _Left], pace: float) -> float:
    """From the moment that a step can start, it takes at least its chain, and at least the work
    of all steps that cannot start earlier."""
    ends: dict[str, float] = {}
    loads = []
    for step in (step for step in plan.work if step.name in left):
        start = max((ends.get(name, 0) for name in step.waits_for), default=0)
        ends[step.name] = start
        if step.action == "build":
            load = pace * left[step.name].work / plan.budget.jobs(step.specification.memory_mb)
            ends[step.name] += _FIXED_SECONDS + max(load, pace * left[step.name].chain)
            loads.append((start, load))
    latest, remaining = max(ends.values(), default=0), 0.0
    for start, load in sorted(loads, reverse=True):
        remaining += load
        latest = max(latest, start + remaining)
    return _FIXED_SECONDS + latest
