"""The order of `sync`, on a real store. The steps are played, so that no compiler is needed."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from rebuild import sync as module
from rebuild.cuda.gpus import GpuSurvey
from rebuild.errors import RebuildError
from rebuild.events import silent
from rebuild.generation.assemble import GenerationResult
from rebuild.plan.inputs import Cluster
from rebuild.resolve.choose import resolve_tools
from rebuild.store.layout import Store
from rebuild.store.switch import exclusive
from rebuild.verify.check import Check
from tests.plan import machines
from tests.support import write


@pytest.fixture
def played(tmp_path, monkeypatch):
    """`failing` names the packages that fail a check, and `rounds` holds what each round built."""
    state = SimpleNamespace(installed=None, failing=set(), rounds=[], store=Store(tmp_path / "p"))
    state.arch = "6.1"

    def resolve(workspace, request):
        fields = {"optional": request.optional, "left_out": request.left_out}
        names = " ".join(request.names)
        return resolve_tools(machines.inputs(state.installed, names, state.arch, **fields))

    def assemble(context, outcomes):
        state.rounds.append(built := [step.name for step in context.plan.work])
        write(context.draft.root / "bin/luajit", "")
        context.draft.finish()
        checks = (Check(name, "loads", "failed", "no") for name in built if name in state.failing)
        return GenerationResult(context.plan, tuple(checks))

    def run(names="nn", *, dry_run=False, cluster=None, how=module.sync_or_fail, **more):
        config = replace(machines.inputs().config, prefix=tmp_path / "p", cache=tmp_path / "c")
        with module.opened(
            config, silent, gpus=GpuSurvey(), dry_run=dry_run, cluster=cluster
        ) as workspace:
            request = workspace.request(names.split(), **more)
            return how(workspace, request)

    monkeypatch.setattr(module, "resolve", resolve)
    monkeypatch.setattr(module, "run_steps", lambda context, begin: None)
    monkeypatch.setattr(module, "assemble", assemble)
    state.run = run
    return state


def test_a_verified_generation_goes_live(played):
    result = played.run()
    assert (result.generation, result.switched, played.store.live()) == (1, True, 1)


def test_the_switch_is_left_to_a_deployment(played):
    assert not played.run(cluster=Cluster()).switched
    assert (played.store.finished(), played.store.live()) == ([1], None)


def test_a_dry_run_writes_nothing(played, tmp_path):
    assert played.run(dry_run=True).plan.changes_anything
    assert list(tmp_path.iterdir()) == [] and played.rounds == []


def test_a_failed_check_leaves_no_generation(played):
    played.failing = {"nn"}
    with pytest.raises(RebuildError, match="nn"):
        played.run()
    assert (played.store.finished(), played.store.live(), len(played.rounds)) == ([], None, 1)


def test_the_lack_of_a_toolkit_is_a_value_and_nothing_is_built(played):
    played.arch = "3.5"
    result = played.run("cutorch", how=module.sync)
    assert "3.5" in result.failure.message
    assert (result.checks, played.rounds, played.store.finished()) == ((), [], [])


def test_an_optional_package_that_fails_is_left_out_by_a_second_sync(played):
    played.failing = {"graph"}
    result = played.run("nngraph", optional=frozenset({"graph", "nngraph"}))
    first, second = played.rounds
    assert {*first} - {*second} == result.plan.left_out.keys() == {"graph", "nngraph"}
    assert played.store.finished() == [played.store.live()]


def test_a_busy_store_matters_only_if_there_is_work(played):
    played.installed = machines.after(played.run().plan)
    with exclusive(played.store):
        assert not played.run().switched
        with pytest.raises(RebuildError, match="is locked by"):
            played.run("nngraph")
