"""Carries a plan out: fetch, copy, build, verify, switch."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rebuild import files, process
from rebuild.builder import resources
from rebuild.builder.assembly import SOURCES_AT_ONCE, Assembly
from rebuild.builder.edits import Change
from rebuild.builder.fetch import fetch, folder_of
from rebuild.builder.planning import Request, make_plan
from rebuild.builder.sources import make_work_copy
from rebuild.builder.trial import reasons_to_put_back
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress
from rebuild.plan.conditions import job_memory_mb
from rebuild.plan.model import Plan, Step
from rebuild.recipe.model import INTERPRETER
from rebuild.store import toolchains
from rebuild.store.generation import drafting, linked_toolchains
from rebuild.store.installed import installed_packages
from rebuild.store.layout import Store
from rebuild.store.prefix import check_usable
from rebuild.store.switch import exclusive, is_interrupted
from rebuild.verify.check import Check, VerificationError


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
    store = Store(request.settings.prefix)
    if is_interrupted(store):
        with exclusive(store):
            pass
    plan = make_plan(request)
    if not plan.changes_anything:
        return BuildResult(plan, store.live())
    check_usable(store.prefix)
    _check_room(request, plan, store)
    with exclusive(store):
        if plan.toolchain.downloads:
            fetch_needs(request, plan, progress)
            # One that was lost and is fetched again has forgotten who uses it.
            for root in map(store.generation, store.finished()):
                toolchains.register(root, linked_toolchains(root))
        # Again, now that the downloads are in and no one else can change the install.
        plan = make_plan(request)
        if useless := next(iter(plan.toolchain.downloads), None):
            raise RebuildError(
                f"the fetched {useless.name} is damaged, or does not run on this machine",
                f"Remove {folder_of(useless)} and run again. If that does not help, install the "
                "tool with the system's package manager.",
            )
        if not plan.changes_anything:
            return BuildResult(plan, store.live())
        try:
            return _make_generation(request, plan, store, progress, make_live)
        except VerificationError as error:
            if not (stranded := _stranded(request, plan, store, error.checks)):
                raise
        names, forced = [*request.names, *stranded], {**request.forced, **stranded}
        request = replace(request, names=names, forced=forced)
    return carry_out(request, progress, make_live=make_live)


def _stranded(
    request: Request, plan: Plan, store: Store, checks: Iterable[Check]
) -> dict[str, str]:
    """The rocks that were kept, and turn out not to load on the new interpreter."""
    live, done = store.live_install(), {step.name for step in plan.work}
    if not live or INTERPRETER not in done:
        return {}
    reasons = reasons_to_put_back(checks, installed_packages(live, request.book), request.book)
    return {
        name: f"on the new interpreter, {why}" for name, why in reasons.items() if name not in done
    }


def _make_generation(
    request: Request, plan: Plan, store: Store, progress: Progress, make_live: bool
) -> BuildResult:
    progress(Event("planned", plan=plan))
    with drafting(store) as draft:
        assembly = Assembly(request, plan, draft, progress)
        assembly.prepare()
        assembly.install_packages()
        assembly.verify()
        if make_live:
            draft.make_live()
        else:
            draft.keep()
    return BuildResult(
        replace(plan, steps=tuple(assembly.steps.values())),
        generation=draft.number,
        switched=make_live,
        checks=tuple(assembly.checks),
        edits=tuple(assembly.changes),
        logs=assembly.logs,
    )


def _check_room(request: Request, plan: Plan, store: Store) -> None:
    live = store.live_install()
    needed = files.tree_size(live.root) * (2 if plan.adopts else 1) if live else 0
    machine = resources.measure()
    for step in plan.work:
        recipe = request.book.recipes[step.name]
        share = 1 if step.action == "build" else 1 / 3
        needed += int(recipe.build.disk_mb * 1e6 * share * (len(plan.targets) if recipe.gpu else 1))
        if step.action == "build" and recipe.build.compiles and not request.settings.jobs:
            machine.check_memory(step.name, job_memory_mb(request.book, step.name, plan))
    resources.check_disk(store.path, needed, "the new generation")


def fetch_needs(request: Request, plan: Plan, progress: Progress) -> None:
    """Toolchain and sources side by side, so that an unreachable repository shows at once."""

    def fill_clone(step: Step) -> None:
        assert step.source
        with tempfile.TemporaryDirectory() as scratch:
            make_work_copy(step.source, Path(scratch), request.settings.cache)

    from_git = [step for step in plan.work if step.source and step.source.kind == "git"]
    clones = [partial(fill_clone, step) for step in from_git]
    fetch(plan.toolchain.downloads, progress, partial(process.in_parallel, clones, SOURCES_AT_ONCE))
