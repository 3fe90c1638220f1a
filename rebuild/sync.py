"""The one path of every command that builds: resolve, compare, run the steps, assemble, switch."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rebuild import migrations
from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey, usable_gpus
from rebuild.errors import RebuildError
from rebuild.events import Progress
from rebuild.generation.assemble import assemble, begin
from rebuild.plan.compare import compare
from rebuild.plan.inputs import Cluster, PlanInputs, Request
from rebuild.plan.model import Plan, Planned
from rebuild.resolve.follow_up import next_request
from rebuild.resolve.resolution import fetch_tools, resolve
from rebuild.resolve.workspace import Workspace
from rebuild.sandbox.failure import with_likely_causes
from rebuild.scheduler.run import run_steps
from rebuild.scheduler.step_runner import BuildContext
from rebuild.sources.edits import Change
from rebuild.store.draft import drafting
from rebuild.store.layout import Store
from rebuild.store.prefix import check_usable
from rebuild.store.switch import exclusive, is_interrupted, switch
from rebuild.system import files, resources
from rebuild.verify.check import Check, VerificationError


@dataclass(frozen=True)
class BuildResult:
    """`generation` is the one that this run made, if it has `logs`; else the live one.

    With a `failure` it made none: one of the `checks` has failed, or, if there are no checks, no
    toolkit builds the targets.
    """

    plan: Plan
    generation: int | None = None
    switched: bool = False
    checks: tuple[Check, ...] = ()
    edits: tuple[Change, ...] = ()
    logs: Path | None = None
    failure: RebuildError | None = None


@contextmanager
def opened(
    config: Configuration,
    progress: Progress,
    *,
    gpus: GpuSurvey | None = None,
    dry_run: bool = False,
    cluster: Cluster | None = None,
) -> Iterator[Workspace]:
    """Holds the store's lock from before the install is read until after the switch.

    An install that is read-only or busy may still turn out to need nothing.
    This machine's cards count unless it builds for a cluster.
    """
    gpus = gpus or (GpuSurvey() if cluster else usable_gpus())
    store, refusal = Store(config.prefix), None
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="rebuild-")))
        try:
            if dry_run or not is_interrupted(store):
                check_usable(store.prefix)
            if not dry_run:
                held.enter_context(exclusive(store))
                migrations.drop_all_logins(map(store.generation, store.finished()), config.cache)
        except (RebuildError, OSError) as error:
            refusal = error
        live, plain = store.live_install(), store.is_plain()
        yield Workspace(config, live, gpus, progress, scratch, dry_run, refusal, cluster, plain)


def sync(workspace: Workspace, request: Request) -> BuildResult:
    """A round after failed checks takes the finished packages from the cache."""
    while True:
        inputs, plan = _plan(workspace, request)
        if workspace.dry_run or inputs.lock.no_toolkit or not plan.changes_anything:
            return BuildResult(plan, workspace.store.live(), failure=inputs.lock.no_toolkit)
        result = _carry_out(workspace, inputs, plan)
        if not (result.failure and (again := next_request(inputs, result.plan, result.checks))):
            return result
        request = again


def sync_or_fail(workspace: Workspace, request: Request) -> BuildResult:
    result = sync(workspace, request)
    if result.failure:
        raise result.failure
    return result


def _plan(workspace: Workspace, request: Request) -> tuple[PlanInputs, Plan]:
    """One that is to be carried out has its tools at hand."""
    inputs = resolve(workspace, request)
    plan = compare(inputs)
    if plan.changes_anything and not inputs.lock.no_toolkit:
        if workspace.refusal:
            raise workspace.refusal
        if not workspace.dry_run:
            _require_room(workspace, plan)
            while plan.toolchain.downloads:
                inputs = fetch_tools(workspace, inputs, plan)
                plan = compare(inputs)
    return inputs, plan


def _carry_out(workspace: Workspace, inputs: PlanInputs, plan: Plan) -> BuildResult:
    store = workspace.store
    workspace.progress(Planned(plan=plan))
    with drafting(store) as draft:
        context = BuildContext(inputs, plan, workspace.install, draft, workspace.progress)
        outcomes = run_steps(context, partial(begin, context))
        made = assemble(context, outcomes)
        if failed := next((check for check in made.checks if check.status == "failed"), None):
            failure = with_likely_causes(VerificationError(made.checks), failed.package, inputs)
            return BuildResult(made.plan, store.live(), checks=made.checks, failure=failure)
        if not made.plan.changes_anything:
            return BuildResult(made.plan, store.live())
        draft.keep()
        # For a cluster the deployment switches, once its nodes have checked the generation.
        if switched := not workspace.cluster:
            switch(store, draft.number, draft.original)
    return BuildResult(made.plan, draft.number, switched, made.checks, made.changes, context.logs)


def _require_room(workspace: Workspace, plan: Plan) -> None:
    live, store = workspace.install, workspace.store
    needed = files.tree_size(live.root) * (2 if workspace.is_plain else 1) if live else 0
    for step in plan.work:
        spec, share = step.specification, 1 if step.action == "build" else 1 / 3
        needed += int(spec.recipe.build.disk_mb * 1e6 * share * (len(spec.targets) or 1))
        if step.action == "build" and spec.recipe.build.compiles and not workspace.config.jobs:
            plan.budget.check_memory(step.name, spec.memory_mb)
    plan.budget.check_processes()
    resources.check_disk(store.path, needed, "the new generation")
