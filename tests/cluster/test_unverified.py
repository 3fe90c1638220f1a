from dataclasses import replace

import pytest

from rebuild.cli import cluster_reports
from rebuild.cluster.model import Node
from rebuild.cluster.node_checks import why_unverified
from rebuild.cluster.session import ClusterResult
from rebuild.verify.check import Check

LOADS = Check("nn", "loads", "passed")
RAN = Check("cunn", "sums on GPU 0", "passed")
LACKING = Check("cunn", "rows on GPU 0", "not-run", "no such call")
NO_GPU = Check("machine", "kernels", "not-run", "no GPU")


@pytest.mark.parametrize(
    ("checks", "why"),
    [
        ([LOADS], ""),
        ([LOADS, RAN, LACKING], ""),
        ([LOADS, NO_GPU], "no GPU"),
        ([LOADS, RAN, NO_GPU], "no GPU"),
        ([LOADS, LACKING], "no such call"),
    ],
)
def test_which_nodes_are_unverified(checks, why):
    assert why_unverified(checks) == why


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
