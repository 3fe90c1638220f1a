"""The order of the steps, with functions in the place of builds."""

import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from rebuild.errors import RebuildError
from rebuild.plan.model import Plan, WorkStep
from rebuild.scheduler.schedule import Schedule

PATIENCE = 60


def schedule_of(needs):
    step = partial(WorkStep, action="build", reason="", source=None, specification=None, key="")
    steps = tuple(step(name, waits_for=tuple(below)) for name, below in needs.items())
    return Schedule(Plan(Path("/p"), (), "", steps))


def run(needs, work=lambda name: None, probe=lambda: None):
    schedule = schedule_of(needs)

    def make(step):
        schedule.wait_for_the_probe()
        for name in step.waits_for:
            schedule.result(name)
        with schedule.room(may_wait_inside=False):
            work(step.name)
        return SimpleNamespace(artifact=step.name)

    return schedule.run(make, probe)


def failing(*names, error=None):
    def work(name="probe"):
        if name in names:
            raise error or RebuildError(f"{name} failed", "Mend it.")

    return work


def test_a_failure_stops_only_the_steps_that_need_it():
    outcomes = run({"a": "", "b": "a", "c": "b", "d": "", "e": "d", "f": ""}, failing("a", "f"))
    assert (list(outcomes.results), outcomes.blocked) == (["d", "e"], ("b", "c"))
    assert (outcomes.error().message, outcomes.error().hint) == ("a failed\nf failed", "Mend it.")


def test_a_failed_probe_stops_all():
    built = []
    with pytest.raises(RebuildError, match="probe failed"):
        run({"a": "", "b": "a"}, built.append, failing("probe"))
    assert not built


def test_an_interrupt_wakes_every_step_that_waits():
    chain = {f"{n}": [f"{n - 1}"] * (n > 0) for n in range(50)}
    with pytest.raises(KeyboardInterrupt):
        run(chain, failing("0", error=KeyboardInterrupt()))


def test_steps_that_need_nothing_of_each_other_run_at_once():
    both = threading.Barrier(2, timeout=PATIENCE)
    assert list(run({"a": "", "b": ""}, lambda name: both.wait()).results) == ["a", "b"]


def test_a_long_plan_takes_few_threads_and_keeps_its_order():
    chain, seen = {f"{n}": [f"{n - 1}"] * (n > 0) for n in range(200)}, {}
    before = threading.active_count()
    run(chain, lambda name: seen.update({name: threading.active_count() - before}))
    assert list(seen) == list(chain) and max(seen.values()) <= 12


def test_headers_may_come_before_the_package_and_else_come_with_it():
    schedule, taken, seen = schedule_of({"low": "", "other": "", "high": ""}), threading.Event(), []

    def make(step):
        if step.name == "low":
            schedule.offer_headers("low", "headers")
            assert taken.wait(PATIENCE)
        if step.name == "high":
            seen.extend(
                [schedule.headers("low"), schedule.is_done("low"), schedule.headers("other")]
            )
            taken.set()
        return SimpleNamespace(artifact=f"all of {step.name}")

    schedule.run(make, lambda: None)
    assert seen == ["headers", False, "all of other"]
