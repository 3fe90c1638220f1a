"""Carries a request out: gather, plan, fetch, make a generation, switch."""

import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.events import Event, Progress
from rebuild.generation.assemble import SOURCES_AT_ONCE, make_generation
from rebuild.install.package_status import installed_packages
from rebuild.plan.inputs import Request
from rebuild.plan.leaving_out import without_the_failed
from rebuild.plan.model import Plan, Step
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.gather import make_plan
from rebuild.resolve.live_checks import reasons_to_put_back
from rebuild.scheduler import pace
from rebuild.scheduler.step import BuildContext
from rebuild.sources.edits import Change
from rebuild.sources.work_copy import make_work_copy
from rebuild.store.draft import drafting, linked_toolchains
from rebuild.store.layout import Store
from rebuild.store.old_logins import drop_all_logins
from rebuild.store.snapshot import Snapshot
from rebuild.store.switch import exclusive, is_interrupted
from rebuild.system import files, glibc, process, resources
from rebuild.toolchain import registry
from rebuild.verify.check import Check


@dataclass(frozen=True)
class BuildResult:
    """`generation` is the one that this run made, if it has `logs`; else the live one."""

    plan: Plan
    generation: int | None = None
    switched: bool = False
    checks: tuple[Check, ...] = ()
    edits: tuple[Change, ...] = ()
    logs: Path | None = None


def carry_out(request: Request, progress: Progress, *, make_live: bool = True) -> BuildResult:
    """Without `make_live`, the verified generation is left for the caller to switch to."""
    store = Store(request.config.prefix)
    if is_interrupted(store):
        with exclusive(store):
            pass
    drop_all_logins(store, request.config.cache)
    planned_on = Snapshot(store)
    plan = make_plan(request)
    if not plan.changes_anything:
        return BuildResult(plan, store.live())
    _check_room(request, plan, store)
    with exclusive(store):
        if planned_on.change():
            plan = make_plan(request)
        while plan.toolchain.downloads:
            plan = _fetch_and_plan(request, plan, store, progress)
        if not plan.changes_anything:
            return BuildResult(plan, store.live())
        try:
            return _build_and_switch(request, plan, store, progress, make_live)
        except RebuildError as error:
            if not (again := _second_try(replace(request, left_out=plan.left_out), plan, error)):
                raise
    return carry_out(again, progress, make_live=make_live)


def fetch_needs(request: Request, plan: Plan, progress: Progress) -> None:
    """Toolchain and sources side by side, so that an unreachable repository shows at once."""
    from rebuild.toolchain.fetch import fetch

    def fill_clone(step: Step) -> None:
        assert step.source
        with tempfile.TemporaryDirectory() as scratch:
            make_work_copy(step.source, Path(scratch), request.config.fetcher)

    recipes = request.book.recipes
    from_git = [step for step in plan.work if step.source and step.source.kind == "git"]
    from_git = [step for step in from_git if not recipes[step.name].source.kept]
    clones = [partial(fill_clone, step) for step in from_git]
    claim = Store(request.config.prefix).fetch_claim
    claim.touch()
    cloning = partial(process.in_parallel, clones, SOURCES_AT_ONCE)
    oldest = min(filter(None, (request.oldest_node, glibc.this_machine())), default=None)
    fetch(plan.toolchain.downloads, progress, cloning, claim, request.config.mirror, oldest)


def _fetch_and_plan(request: Request, plan: Plan, store: Store, progress: Progress) -> Plan:
    fetch_needs(request, plan, progress)
    # One that was lost and is fetched again has forgotten who uses it.
    for root in map(store.generation, store.finished()):
        registry.register(root, linked_toolchains(root))
    plan = make_plan(request)
    if useless := next(filter(registry.is_fetched, plan.toolchain.downloads), None):
        raise RebuildError(
            f"the fetched {useless.name} is damaged, or does not run on this machine",
            f"Remove {registry.folder_of(useless)} and run again. If that does not help, install "
            "the tool with the system's package manager.",
        )
    return plan


def _build_and_switch(
    request: Request, plan: Plan, store: Store, progress: Progress, make_live: bool
) -> BuildResult:
    progress(Event("planned", plan=plan))
    started = time.monotonic()
    with drafting(store) as draft:
        context = BuildContext(request, plan, draft, progress)
        made = make_generation(context)
        if make_live:
            draft.make_live()
        else:
            draft.keep()
    plan = replace(plan, steps=made.steps)
    pace.remember(request.config, plan, time.monotonic() - started)
    return BuildResult(plan, draft.number, make_live, made.checks, made.changes, context.logs)


def _second_try(request: Request, plan: Plan, error: RebuildError) -> Request | None:
    """With the rocks that turn out not to load on a new interpreter, or without what failed."""
    live, done = Store(plan.prefix).live_install(), {step.name for step in plan.work}
    installed = installed_packages(live, request.book) if live else {}
    checks = error.checks if INTERPRETER in done and not error.failures else ()
    stranded = {
        name: f"on the new interpreter, {why}"
        for name, why in reasons_to_put_back(checks, installed, request.book).items()
        if name not in done and name not in request.left_out
    }
    if stranded:
        names, faults = [*request.names, *stranded], {**request.faults, **stranded}
        return replace(request, names=names, faults=faults)
    return without_the_failed(request, installed, error)


def _check_room(request: Request, plan: Plan, store: Store) -> None:
    live = store.live_install()
    needed = files.tree_size(live.root) * (2 if plan.adopts else 1) if live else 0
    for step, spec in ((step, step.specification) for step in plan.work if step.specification):
        share = 1 if step.action == "build" else 1 / 3
        needed += int(spec.recipe.build.disk_mb * 1e6 * share * (len(spec.targets) or 1))
        if step.action == "build" and spec.recipe.build.compiles and not request.config.jobs:
            plan.budget.check_memory(step.name, spec.memory_mb)
    resources.check_disk(store.path, needed, "the new generation")
