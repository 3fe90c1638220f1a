"""Mends a copy of an install, when the install itself is read-only."""

from dataclasses import replace
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
from rebuild.diagnose.repair import RepairResult, repair
from rebuild.events import Progress
from rebuild.plan.inputs import Request
from rebuild.plan.model import Plan
from rebuild.resolve import choose
from rebuild.resolve.gather import gather
from rebuild.resolve.known_recipes import recipes_for
from rebuild.store import copying
from rebuild.store.layout import Store
from rebuild.system.lock import locked


def repair_copy(
    config: Configuration, into: Path, gpus: GpuSurvey, progress: Progress, *, dry_run: bool
) -> RepairResult:
    """`into` is the copy's prefix. A copy that is current and needs nothing is only read."""
    source, store, own = Store(config.prefix), Store(into), replace(config, prefix=into)
    original = copying.describe(source)
    if copying.is_copy(store, original):
        foreseen = repair(own, recipes_for(own), gpus, progress, dry_run=True)
        if dry_run or not foreseen.build.plan.changes_anything:
            return foreseen
    copying.check_place(store, source)
    if dry_run:
        return _foresee(config, into, gpus, progress)
    store.create()
    # Many jobs may start at once with one home. The first mends the copy for all of them.
    with locked(store.path / "copy.lock", str(into), wait=True):
        if is_new := not copying.is_copy(store, original):
            copying.copy_install(source, original, store, progress)
        result = repair(own, recipes_for(own), gpus, progress, dry_run=False)
    return _as_copied(result, into, switched=True) if is_new else result


def _foresee(
    config: Configuration, into: Path, gpus: GpuSurvey, progress: Progress
) -> RepairResult:
    """There is no copy to look at yet, but it will have the faults of the original."""
    book = recipes_for(config)
    result = repair(config, book, gpus, progress, dry_run=True, foresee=_plan_as_if_copied)
    result = replace(result, build=replace(result.build, generation=None))
    return _as_copied(result, into, switched=False)


def _plan_as_if_copied(request: Request) -> Plan:
    facts = gather(request)
    assert facts.install
    return choose.plan(request, replace(facts, install=replace(facts.install, is_plain=False)))


def _as_copied(result: RepairResult, into: Path, *, switched: bool) -> RepairResult:
    plan = replace(result.build.plan, prefix=into, relocates=True)
    return replace(result, build=replace(result.build, plan=plan, switched=switched))
