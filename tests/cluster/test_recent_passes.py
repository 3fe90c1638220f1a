import time
from dataclasses import replace

import pytest

from rebuild.cluster.model import Node
from rebuild.cluster.notes import RecentPasses
from rebuild.store.layout import Store

GOOD, DOWN = Node("good", listing="1 2"), Node("down", "unreachable")


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "torch")
    store.path.mkdir()
    RecentPasses(store, "checks", [GOOD, DOWN]).remember(
        [replace(GOOD, detail="kernels not run", unverified=True)]
    )
    return store


def test_an_earlier_pass_says_so_and_keeps_what_was_not_run(store):
    (node,) = RecentPasses(store, "checks", [GOOD, DOWN]).recall().values()
    assert (node.name, node.status, node.unverified) == ("good", "ok", True)
    assert node.detail.endswith("not checked again; kernels not run")


@pytest.mark.parametrize(
    ("checks", "probed"),
    [
        ("other checks", [GOOD, DOWN]),
        ("checks", [replace(GOOD, listing="3 4"), DOWN]),
        ("checks", [replace(GOOD, status="unreachable"), DOWN]),
        ("checks", [GOOD]),
    ],
)
def test_what_voids_a_pass(store, checks, probed):
    assert RecentPasses(store, checks, probed).recall() == {}


def test_repeating_a_run_does_not_keep_a_pass_alive(store, monkeypatch):
    start, recalled = time.time(), []
    for minutes in (40, 80):
        monkeypatch.setattr(time, "time", lambda later=start + minutes * 60: later)
        recent = RecentPasses(store, "checks", [GOOD, DOWN])
        recalled.append(list(recent.recall()))
        recent.remember([])
    assert recalled == [["good"], []]


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b'{"good": 1}'])
def test_a_damaged_note_means_a_fresh_check(store, content):
    (store.path / "last-verify").write_bytes(content)
    assert RecentPasses(store, "checks", [GOOD, DOWN]).recall() == {}
