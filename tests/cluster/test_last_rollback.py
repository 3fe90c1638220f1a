import pytest

from rebuild.cluster.notes import LastRollback
from rebuild.store.layout import Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "torch")
    store.create()
    store.note_switch(1, 2, 1)
    LastRollback(store).remember({"a": False, "b": False})
    return store


@pytest.mark.parametrize(
    ("runs", "named", "unfinished"),
    [
        ([], "ab", True),
        ([{"a": "ok", "b": "unreachable"}], "b", True),
        ([{"a": "ok", "b": "unreachable"}], "a", True),
        ([{"a": "ok", "b": "failed"}, {"b": "ok"}], "ab", False),
        ([{"a": "ok", "b": "ok"}], "a", False),
        ([{"a": "ok", "b": "ok"}], "ac", True),
    ],
)
def test_when_a_second_run_finishes_the_first(store, runs, named, unfinished):
    for run in runs:
        LastRollback(store).remember({name: status == "ok" for name, status in run.items()})
    assert LastRollback(store).is_unfinished(list(named)) == unfinished


def test_a_later_switch_leaves_nothing_to_finish(store):
    store.note_switch(3)
    assert not LastRollback(store).is_unfinished(["a"])
