from dataclasses import replace

import pytest

from rebuild.cli import cluster_reports
from rebuild.cluster.model import Node
from rebuild.cluster.node_checks import KernelCheck, why_unverified
from rebuild.cluster.session import ClusterResult
from rebuild.verify.check import Check

LOADS = Check("nn", "loads", "passed")
RAN = KernelCheck("cunn", "sums on GPU 0", "passed")
LACKING = KernelCheck("cunn", "rows on GPU 0", "not-run", "no such call")
NO_GPU = KernelCheck("machine", "kernels", "not-run", "no GPU")
USERS_OWN = Check("filters", "kernels", "passed")


@pytest.mark.parametrize(
    ("jobs", "why"),
    [
        ([[LOADS]], ""),
        ([[LOADS, RAN, LACKING]], ""),
        ([[LOADS, NO_GPU]], "no GPU"),
        ([[LOADS, RAN], [LOADS, NO_GPU]], "no GPU"),
        ([[LOADS, LACKING]], "no such call"),
        ([[LOADS, RAN], [LOADS, LACKING]], "no such call"),
        ([[USERS_OWN, RAN]], ""),
    ],
)
def test_which_nodes_are_unverified(jobs, why):
    assert why_unverified(jobs) == why


def test_the_row_and_the_summary_say_it_and_the_status_stays():
    good = Node("a")
    report = cluster_reports.outcome(
        ClusterResult((good, replace(good, name="b", unverified=True)), ())
    )
    assert [line.split()[:2] for line in report.lines[1:3]] == [["a", "ok"], ["b", "unverified"]]
    assert report.lines[-1] == "Nodes: 1 ok, 1 unverified."
    assert [(n["status"], n["unverified"]) for n in report.data["nodes"]] == [
        ("ok", False),
        ("ok", True),
    ]
    assert not report.failure
