"""The share and the time left: in tables, and in a simulated build of upstream's shape."""

from dataclasses import replace

import pytest

from rebuild.plan.estimate import File, Work, forecast, pace_of
from rebuild.plan.model import Specification
from rebuild.recipe.model import Build
from tests.benchmarks.sleepers import compile_times
from tests.plan.machines import BOOK, TOOLS, plan
from tests.scheduler.simulation import simulate, worst_error

TIMED = {"seconds": 400, "slow_files": {"slow.c": 100}}
ALL_TIMED = {"seconds": 400, "slow_files": {"slow.c": 100, "*": 10}}
DONE, DUE = File(100, "done", 100), File(100)


@pytest.mark.parametrize(
    ("files", "assumed", "pace"),
    [
        ([], 3, 3),
        ([File(300, "done", 600)], 1, 2),
        ([File(300, "done", 150), File(900, "cached", 1)], 1, 0.5),
        ([File(300, "done", 300), File(0, "done", 900), File(300)], 1, 1),
        ([File(300, "running", 100)], 1, 1),
        ([File(300, "running", 900)], 1, 3),
    ],
)
def test_the_pace_is_that_of_the_files_that_were_compiled_or_are_overdue(files, assumed, pace):
    assert pace_of(files, assumed) == pytest.approx(pace, rel=0.02)


def only_torch(build, cores=2, lto=False):
    whole = plan(names="torch", jobs=cores)
    step, recipe = (
        whole.steps[-1],
        BOOK.recipes["torch"].model_copy(update={"build": Build(**build)}),
    )
    spec = replace(step.specification, recipe=recipe, lto=lto)
    return replace(whole, steps=(replace(step, specification=spec),))


@pytest.mark.parametrize(
    ("build", "work", "share", "seconds"),
    [
        (TIMED, Work(), 0, 200),
        # All that has asked so far is done, and most of the package is not.
        (TIMED, Work([DONE]), 0.25, 150),
        (TIMED, Work([File(100, "done", 200)]), 0.25, 296),
        (TIMED, Work([File(100, "cached", 0.1)]), 0.25, 150),
        (TIMED, Work([DONE, File(0, "done", 100)]), 0.5, 100),
        (ALL_TIMED, Work([File(100, "running", 40)], is_listed=True), 0.4, 60),
        (ALL_TIMED, Work([DONE], is_listed=True), 0.99, 0),
        # This checkout lacks the slow file.
        (ALL_TIMED, Work([File(10, "done", 10), File(10)], is_listed=True), 0.5, 10),
        # A file that a quicker one has passed comes after the others.
        (ALL_TIMED, Work([File(50, "running", 0), DUE], is_listed=True), 0, 150),
        ({"seconds": 100}, Work([File(0, "running", 30)]), 0.3, 35),
        ({"seconds": 100}, Work([File(0, "running", 900)]), 0.97, 1.5),
    ],
)
def test_the_share_is_of_all_the_work_that_is_known(build, work, share, seconds):
    said = forecast(only_torch(build), {"torch": work}, ())
    assert said.shares == {"torch": pytest.approx(share, abs=0.005)}
    assert said.seconds_left == pytest.approx(seconds + 3, abs=1)


def test_a_package_with_no_known_times_has_no_share_and_no_time_left():
    said = forecast(only_torch({}), {"torch": Work([File(0, "done", 50)], is_listed=True)}, ())
    assert (said.shares, said.seconds_left) == ({}, None)


def test_link_time_optimisation_spreads_a_slow_file_over_the_cores():
    left = [forecast(only_torch(TIMED, 20, lto), {}, ()).seconds_left for lto in (False, True)]
    assert left == [103, 23]


def error_with(times, cores):
    """The rig has no link-time optimisation, and finds its interpreter ready."""
    whole = plan(arch="7.5", jobs=cores, tools=replace(TOOLS, with_lto=frozenset()))
    steps = (replace(whole.steps[0], action="restore"), *whole.steps[1:])
    seconds, said = simulate(replace(whole, steps=steps), times)
    return worst_error([(now, each.seconds_left) for now, each in said], seconds)


@pytest.mark.parametrize("cores", [2, 16])
@pytest.mark.parametrize("slowness", [0.5, 1, 2])
def test_the_time_left_is_within_a_quarter_from_a_tenth_of_the_build_on(cores, slowness):
    times = {
        package: {name: seconds * slowness for name, seconds in files.items()}
        for package, files in compile_times().items()
    }
    assert error_with(times, cores) <= 0.25


@pytest.mark.parametrize("cores", [2, 16])
def test_it_is_within_a_half_where_the_edits_for_fewer_kernels_do_not_apply(cores):
    assert error_with(compile_times(fewer_kernels=False), cores) <= 0.5


def test_files_that_ccache_has_do_not_make_the_machine_seem_fast():
    """As after Ctrl-C: torch and nn are restored, and cutorch's slow files had been compiled."""
    whole, times = plan(arch="7.5", jobs=2), compile_times()
    steps = [
        step if step.specification.targets else replace(step, action="restore")
        for step in whole.steps
    ]
    hits = {name: 0 if seconds > 45 else seconds for name, seconds in times["cutorch"].items()}
    seconds, said = simulate(replace(whole, steps=steps), {"cutorch": hits, "cunn": times["cunn"]})
    assert worst_error([(now, each.seconds_left) for now, each in said], seconds) <= 0.25


@pytest.mark.parametrize("package", ["torch", "image", "nn", "cutorch", "cunn"])
def test_the_recipes_have_the_times_of_the_table(package):
    spec, files = Specification(BOOK.recipes[package], (), ""), compile_times()[package]
    assert {name: spec.seconds_for(name.rpartition("/")[2]) for name in files} == files
    assert spec.seconds == pytest.approx(sum(files.values()), rel=0.01, abs=2)
