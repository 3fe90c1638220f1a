import pytest

from rebuild.cuda.gpus import shareable_memory
from rebuild.recipe.model import Suite
from rebuild.verify.lua import LuaOutcome, read_outcome
from rebuild.verify.suites import SuiteLimits, verdict
from tests.support import write

SUITE = Suite(
    list="", run="", needs={"LAPACK": "no lapack"}, known_wrong={"bad": "why"}, memory_mb=3000
)
PASSED, FAILED = LuaOutcome("passed"), LuaOutcome("failed", "off by 2")


@pytest.mark.parametrize(
    ("name", "outcomes", "expected"),
    [
        ("test", [PASSED], ("passed", "")),
        ("test", [FAILED] * 3, ("failed", "off by 2")),
        ("test", [FAILED, FAILED, PASSED], ("warning", "passed only in run 3; at first: off by 2")),
        ("test", [LuaOutcome("failed", output="no lapack")], ("not-run", "needs LAPACK")),
        ("bad", [], ("not-run", "known to be wrong: why")),
    ],
)
def test_what_a_tests_runs_amount_to(name, outcomes, expected):
    assert verdict(name, outcomes, SUITE) == expected


@pytest.mark.parametrize(("jobs", "gigabytes", "at_once"), [(16, 80, 16), (16, 8, 2), (16, 0, 1)])
def test_tests_run_side_by_side_within_memory(jobs, gigabytes, at_once):
    assert SuiteLimits(300, jobs, gigabytes * 10**9).at_once(SUITE) == at_once


@pytest.mark.parametrize(
    ("answer", "free"),
    [("8000, Default", 8000 << 20), ("8000, Exclusive_Process", 0), ("[N/A], Default", 0)],
)
def test_a_card_is_shared_only_if_it_says_that_it_can_be(tmp_path, monkeypatch, answer, free):
    write(tmp_path / "nvidia-smi", f"#!/bin/sh\necho '{answer}'\n", executable=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert shareable_memory("0") == free


def test_a_crash_is_reported_without_colours():
    outcome = read_outcome("\x1b[0;36m1/1\x1b[0m remainder [\x1b[0;36mWAIT\x1b[0m]", -8)
    assert outcome.detail == "it stopped early (Floating point exception) 1/1 remainder [WAIT]"
