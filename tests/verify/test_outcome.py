"""What a check's output and exit status amount to."""

import pytest

from rebuild.verify.lua import read_outcome

DIED = "it ran, and then died as it exited"


@pytest.mark.parametrize(
    ("end", "status", "result", "detail"),
    [
        ("passed", 0, "passed", ""),
        ("passed", -11, "failed", f"{DIED} (Segmentation fault)"),
        ("passed", 139, "failed", f"{DIED} (exit status 139)"),
        (
            "passed\nerror in a finaliser",
            1,
            "failed",
            f"{DIED} (exit status 1) error in a finaliser",
        ),
        ("not-run too old", 0, "not-run", "too old"),
        ("not-run too old", -6, "failed", f"{DIED} (Aborted)"),
        ("failed 1 is not 2", -11, "failed", "1 is not 2"),
    ],
)
def test_the_end_marker_counts_only_with_a_clean_exit(end, status, result, detail):
    outcome = read_outcome(f"\n::rebuild:: end {end}\n", status)
    assert (outcome.status, outcome.detail) == (result, detail)
