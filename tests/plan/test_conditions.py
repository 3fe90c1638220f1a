from pathlib import Path

import pytest

from rebuild.plan.conditions import cures_due, job_memory_mb
from rebuild.plan.model import Plan
from rebuild.recipe.loader import load_recipes
from rebuild.store.record import Origin, Package
from tests.support import targets_in

BOOK = load_recipes()


@pytest.mark.parametrize(
    ("targets", "cutorch", "cunn"),
    [
        ("5.2 6.1", [], []),
        ("6.1 7.0", [], ["sorted-embedding"]),
        ("9.0a", [], ["sorted-embedding"]),
        ("7.5 12.0+PTX", ["register-cap"], ["register-cap", "sorted-embedding"]),
    ],
)
def test_the_cures_that_targets_call_for(targets, cutorch, cunn):
    origin = Origin(kind="git", location="", identity="")
    package = Package(key="", recipe="", origin=origin, targets=targets.split(), toolkit="12.9")
    due = [[cure.name for cure in cures_due(BOOK, name, package)] for name in ("cutorch", "cunn")]
    assert due == [cutorch, cunn]


@pytest.mark.parametrize(
    ("name", "targets", "megabytes"),
    [
        ("cutorch", "9.0", 1250),
        ("cutorch", "10.0", 2100),
        ("cunn", "9.0 12.0", 2100),
        ("torch", "12.0", 600),
    ],
)
def test_a_job_for_blackwell_takes_more_memory(name, targets, megabytes):
    assert job_memory_mb(BOOK, name, Plan(Path(), targets_in(targets), "", ())) == megabytes
