import shlex
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild import Nodes, Options, configuration
from rebuild.cli import cluster_reports
from rebuild.cluster.model import Node
from rebuild.cluster.refusal import Invocation
from rebuild.cluster.survey import Survey
from rebuild.cuda.arch import KNOWN_CHIPS, Arch
from rebuild.cuda.gpus import GpuSurvey


def nodes(text):
    """From words like `3.7@470`, each of which is also the node's name."""
    parts = ((word, *word.partition("@")[::2]) for word in text.split())
    return [
        Node(word, archs=(Arch.parse(arch),), gpus=GpuSurvey(driver=driver))
        for word, arch, driver in parts
    ]


def groups_of(nodes):
    return Survey(tuple(nodes)).groups


@pytest.mark.parametrize(
    ("cluster", "groups", "one_serves_all_groups"),
    [
        ("6.1 8.0", ["6.1 8.0 fetched"], True),
        ("3.7 6.1 8.0", ["3.7", "6.1 8.0 fetched"], True),
        ("3.7 6.1 8.0 12.0", ["3.7", "6.1 8.0 12.0 fetched"], False),
        ("6.1@470 6.1@580 8.0", ["6.1@470", "6.1@580 8.0 fetched"], True),
        ("3.0 3.7 8.0@470", ["3.0 3.7", "8.0@470"], False),
        ("5.2 11.0 9.0", ["5.2 fetched", "11.0 9.0 fetched"], False),
        ("12.0@470 6.1", ["6.1 fetched"], True),
    ],
)
def test_as_many_nodes_as_possible_get_a_toolkit_that_can_be_fetched(
    cluster, groups, one_serves_all_groups
):
    found = groups_of(nodes(cluster))
    assert [" ".join(g.names) + " fetched" * g.fetchable for g in found] == groups
    assert bool(Survey(tuple(nodes(cluster))).toolkits) == one_serves_all_groups


@pytest.mark.parametrize(
    ("cluster", "advice"),
    [
        ("6.1 8.0", ["To cover them all: --arch 6.1,8.0"]),
        ("3.7", ["To cover them all: --arch 3.7", "which cannot be fetched."]),
        (
            "3.7 8.0",
            ["--arch 3.7,8.0", "fetched. Without it, each of these needs its own install:"],
        ),
        ("3.7 12.0", ["serves them all. Each of these needs its own install:"]),
    ],
)
def test_the_surveys_advice(cluster, advice):
    lines = cluster_reports.survey(Survey(tuple(nodes(cluster)))).lines
    sentences = [line for line in lines if not line.startswith(" ")]
    assert all(line.endswith(end) for line, end in zip(sentences, advice, strict=True))


def test_an_old_glibc_keeps_a_node_from_the_toolkits_that_a_new_card_needs():
    old, new = nodes("6.1 12.0")
    assert [group.names for group in groups_of([old, new])] == [["6.1", "12.0"]]
    groups = groups_of([replace(old, glibc=(2, 17)), new])
    assert [(g.names, str(g.toolkits[-1])) for g in groups] == [
        (["6.1"], "12.6"),
        (["12.0"], "13.1"),
    ]


@given(st.lists(st.tuples(st.sampled_from(KNOWN_CHIPS), st.sampled_from(["", 410, 470, 535, 580]))))
def test_no_node_is_worse_off_in_its_group_than_alone(kinds):
    cluster = nodes(" ".join(f"{chip}@{driver}" for chip, driver in kinds))
    for group in groups_of(cluster):
        assert group.toolkits
        assert {groups_of([node])[0].fetchable for node in group.nodes} == {group.fetchable}


@pytest.mark.parametrize(
    ("options", "old", "new"),
    [
        ({"arch": "3.7,12.0"}, "--arch 3.7 --prefix /t-cuda11", "--arch 12.0 --prefix /t-cuda13"),
        ({"toolkit": "12.8"}, "--prefix /t-cuda11", "--prefix /t-cuda13 --toolkit 12.8"),
        (
            {"recipes": ["a b", "-c"], "force": True, "ptx": False},
            "--prefix /t-cuda11 --recipes 'a b' --recipes=-c --force",
            "--prefix /t-cuda13 --recipes 'a b' --recipes=-c --force",
        ),
    ],
)
def test_a_groups_command_drops_only_what_that_group_cannot_have(options, old, new):
    given = Options(prefix="/t", **options)
    reached, config = Nodes(slurm=True, timeout=5.0), configuration.resolve(given)
    asked = Invocation(["nn"], reached, given, config, "here", None, strict=True, dry_run=False)
    commands = asked.for_groups(groups_of(nodes("3.7 12.0")))
    assert list(map(shlex.join, commands)) == [
        f"rebuild cluster deploy nn --slurm --nodes {name} {words} --timeout 5 --strict"
        for name, words in (("3.7", old), ("12.0", new))
    ]


def test_the_planner_learns_which_nodes_are_the_oldest():
    cpu = Node("cpu", glibc=(2, 17), gpus=GpuSurvey(driver="390.1"))
    new = Node("new", archs=(Arch(8, 0),), glibc=(2, 34), gpus=GpuSurvey(driver="580.1"))
    cluster = Survey((new, Node("unasked"), *nodes("6.1@470"), cpu)).cluster
    assert (cluster.oldest_glibc, cluster.glibc_node) == ((2, 17), "cpu")
    assert (cluster.oldest_driver, cluster.driver_node) == ((11, 4), "6.1@470")
