"""A node's real scripts, run by this machine's sh, against the lock that builds take."""

import socket
import subprocess
import time

import pytest

from rebuild.cluster import remote
from rebuild.cluster.model import Answer
from rebuild.errors import RebuildError
from rebuild.store.layout import Store
from rebuild.store.switch import exclusive
from tests.support import write

CHANGES = {
    "deploy": lambda store: remote.list_files(store, 60),
    "discard": remote.discard,
    "rollback": lambda store: remote.roll_back(store, "", ""),
    "gc": lambda store: remote.remove_generations(store, [1], dry_run=False),
}


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "torch")
    write(store.generation(1) / "bin/luajit", "")
    store.adoption_mark(1).touch()
    return store


def on_node(script):
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert not done.stderr
    return Answer.read(done.stdout, "")


def may_build(store):
    try:
        with exclusive(store):
            return True
    except RebuildError as error:
        said = f"{error.message}. {error.hint}"
    assert "is locked by a deployment from" in said and "lock.lease" in said
    return False


@pytest.mark.parametrize("last", ["discard", "rollback", "gc"])
def test_the_lock_outlasts_a_step_and_the_same_machine_takes_it_over(store, last):
    for _ in range(2):
        assert on_node(CHANGES["deploy"](store)).status == "ok"
        assert not may_build(store)
    assert on_node(CHANGES[last](store)).status == "ok"
    assert may_build(store)


@pytest.mark.parametrize("change", CHANGES)
def test_a_build_on_the_node_keeps_every_change_out(store, change):
    with exclusive(store):
        answer = on_node(CHANGES[change](store))
    assert answer.status == "failed" and "is locked by process" in answer.detail
    assert store.generation(1).exists() and not store.prefix.exists()
    assert may_build(store)


@pytest.mark.parametrize("change", CHANGES)
def test_a_deployment_from_another_machine_does_too(store, change, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(socket, "gethostname", lambda: "login 2 $(id)")
        on_node(CHANGES["deploy"](store))
    assert "locked by a deployment from login 2 $(id);" in on_node(CHANGES[change](store)).detail
    assert not may_build(store)


@pytest.mark.parametrize(
    ("age", "rest", "holds"),
    [
        (0, " 3600 other\n", True),
        (-60, " 3600 other\n", True),
        (4000, " 3600 other\n", False),
        (-4000, " 3600 other\n", False),
        (0, " x[$(id)] other\n", False),
        (0, " 36", False),
    ],
)
def test_sh_and_python_agree_on_when_a_lease_has_run_out(store, age, rest, holds):
    write(store.path / "lock.lease", f"{int(time.time()) - age}{rest}")
    assert may_build(store) != holds
    assert on_node(CHANGES["deploy"](store)).status == ("failed" if holds else "ok")
    assert not may_build(store)
