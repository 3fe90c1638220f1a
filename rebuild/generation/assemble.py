"""Makes the new generation of a plan: prepare, build side by side, merge, verify."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rebuild.artifact.merge import merge
from rebuild.errors import RebuildError
from rebuild.events import task
from rebuild.generation.collisions import require_own_files
from rebuild.install import linking
from rebuild.install.package_status import files_of, installed_packages
from rebuild.install.record import fingerprint
from rebuild.install.relink import binaries_to_relink, find_relinks
from rebuild.install.rocks import read_rocks
from rebuild.install.tree import Install
from rebuild.plan.model import Step
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.target_choice import served_targets
from rebuild.rocks import kept
from rebuild.sandbox import luarocks, manual_build_env
from rebuild.sandbox.private_install import BaseTree
from rebuild.scheduler import preflight
from rebuild.scheduler.job_server import serving
from rebuild.scheduler.schedule import Schedule, StepResult
from rebuild.scheduler.step import BuildContext, StepRunner
from rebuild.sources.edits import Change
from rebuild.sources.work_copy import to_keep
from rebuild.store import launcher
from rebuild.store.bundle_libraries import bring_libraries
from rebuild.system import deletion, files, process
from rebuild.toolchain import registry
from rebuild.verify.all_checks import check_carried_rocks, check_packages
from rebuild.verify.check import Check, require_passed
from rebuild.verify.lua_checks import lua_checks, run_on_cpu

SOURCES_AT_ONCE = 6


@dataclass(frozen=True)
class GenerationResult:
    """In `steps`, a restore may have turned into a build."""

    steps: tuple[Step, ...]
    checks: tuple[Check, ...]
    changes: tuple[Change, ...]


def make_generation(context: BuildContext) -> GenerationResult:
    live = context.draft.store.live_install()
    runners = {step.name: StepRunner(context, step) for step in context.plan.work}
    _prepare(context, live, list(runners.values()))
    try:
        results = _build(context, runners)
        with task(context.progress, "packages", "install"):
            _install(context, results)
        with task(context.progress, "checks", "verify"):
            checks = _verify(context, live, [c for made in results.values() for c in made.checks])
    except RebuildError as error:
        _name_what_was_left_out(context, error)
        raise
    built = {name for name, runner in runners.items() if not runner.restored}
    return GenerationResult(
        tuple(replace(s, action="build") if s.name in built else s for s in context.plan.steps),
        tuple(checks),
        tuple(change for result in results.values() for change in result.changes),
    )


def _name_what_was_left_out(context: BuildContext, error: RebuildError) -> None:
    """A rock from a folder of the user's may have failed for lack of it."""
    failures = dict(error.failures)
    failed = {*failures, *(check.package for check in error.checks if check.status == "failed")}
    for name in sorted(failed & context.request.book.recipes.keys()):
        source = context.request.book.recipes[name].source
        if not (source.kept and source.kept.is_dir()):
            continue
        if (selection := to_keep(source.kept, source.taken_from)).left_out:
            for told in filter(None, (error, failures.get(name))):
                told.message += f"\n{name} was built without {selection.omissions(told.message)}."
                told.hint += (
                    "\nIf it needs one of those, put that into its folder, let others read it, "
                    "and run 'git add --force' on it."
                )


def _prepare(context: BuildContext, live: Install | None, runners: Sequence[StepRunner]) -> None:
    """Everything that can fail in seconds comes before anything that takes minutes."""
    plan, draft = context.plan, context.draft

    def start() -> None:
        if live:
            draft.copy(live)
        else:
            assert plan.toolchain.luarocks
            luarocks.install(plan.toolchain.luarocks, draft.root)
            launcher.write_scripts(draft.store, draft.root)
        if plan.checkout or plan.upstream:
            draft.checkout = str(plan.checkout or "")

    # Or a gc for another prefix could take them away in mid-build.
    registry.register(draft.root, filter(None, map(registry.fetched_root, plan.toolchain.paths)))
    with task(context.progress, "sources", "prepare"):
        process.in_parallel([start, *(runner.prepare for runner in runners)], SOURCES_AT_ONCE)


def _build(context: BuildContext, runners: Mapping[str, StepRunner]) -> dict[str, StepResult]:
    root, book, schedule = context.draft.root, context.request.book, Schedule(context.plan)
    to_build = [runner for runner in runners.values() if not runner.restored]
    present = {*installed_packages(Install(root), book), *runners} if to_build else set()
    base_tree = BaseTree(
        root, book, (name for name in book.in_order(sorted(present)) if name in present)
    )
    with serving(context.plan.budget) as job_server:
        return schedule.run(
            lambda step: runners[step.name].make(schedule, job_server, base_tree),
            lambda: preflight.probe(
                context, [m for m in to_build if m.compiles_kernels], job_server
            ),
        )


def _install(context: BuildContext, results: Mapping[str, StepResult]) -> None:
    draft, book = context.draft, context.request.book
    require_own_files(context, results)
    for name in context.plan.removed:
        _remove_old(context, name)
    for name, result in results.items():
        links = _remove_old(context, name) | merge(result.artifact, draft.root)
        digests = {file: fingerprint(draft.root, file) for file in result.artifact.names}
        draft.add(name, result.package.model_copy(update={"files": digests}))
        for link, target in links.items():
            text = f"{link} was a link to {target}, which is left as it is."
            context.warn(f"{text} {name} now has a folder of its own there.")
    if INTERPRETER in results:
        _launch_new_interpreter(context)
    if results.keys() - {INTERPRETER} or context.plan.removed:
        luarocks.rewrite_manifest(draft.root, draft.work)
    _provide_for_later_builds(context)
    for relink in list(
        find_relinks(Install(draft.root), book, (s.name for s in context.plan.steps))
    ):
        for file in list(binaries_to_relink(draft.root, relink)) if relink.folder else ():
            assert relink.folder
            with draft.changing(file):
                linking.search_first(draft.root, file, relink.folder, relink.toolchain)


def _provide_for_later_builds(context: BuildContext) -> None:
    """The recipes and sources of added rocks, and the environment for builds by hand."""
    draft, book = context.draft, context.request.book
    rocks = read_rocks(draft.root, Install(draft.root).lua_version)
    present = [
        n for n, recipe in book.recipes.items() if recipe.rock in rocks or n in draft.packages
    ]
    kept.keep(
        draft.root, book, present, unchanged=context.plan.left_out.keys() & draft.packages.keys()
    )
    if context.plan.kit:
        recipes = [book.recipes[name] for name in present]
        manual_build_env.install_manual_build_env(
            context.plan.kit, draft.root, draft.by_hand, recipes
        )


def _remove_old(context: BuildContext, name: str) -> dict[str, str]:
    """A stale library would pass the checks. Returns the links to folders that went with it."""
    draft, root = context.draft, context.draft.root
    draft.packages.pop(name, None)
    others = {file for package in draft.packages.values() for file in package.files}
    old = files_of(Install(root), name, context.request.book.recipes.get(name)) - others
    links = {link: os.readlink(root / link) for link in files.links_above(root, old)}
    for file in (*links, *old):
        deletion.remove(root / file)
    return links


def _launch_new_interpreter(context: BuildContext) -> None:
    """A launcher that was edited by hand stays, if what it starts now is right."""
    draft, script = context.draft, "bin/luajit"
    if script in draft.by_hand:
        install = Install(draft.root)
        due = lua_checks(install, context.request.book, [INTERPRETER], context.plan.lua_heap)
        if all(check.status != "failed" for check in run_on_cpu(install, list(due))):
            return
        draft.by_hand.remove(script)
        text = f"Your {script} does not start the new interpreter, and is replaced."
        context.warn(f"{text} The old generation keeps it.")
    launcher.launch_luajit(draft.store, draft.root)


def _verify(context: BuildContext, live: Install | None, earlier: list[Check]) -> list[Check]:
    """The plan's packages, and all that need one that changed."""
    draft, request, plan = context.draft, context.request, context.plan
    bring_libraries(draft, for_nodes=bool(request.cluster))
    draft.finish()
    for text in draft.warnings:
        context.warn(text)
    install = Install(draft.root)
    installed = installed_packages(install, request.book)
    planned, changed = [s.name for s in plan.steps], [s.name for s in plan.work]
    due = request.book.dependants(changed) | {*planned} if changed else installed.keys()
    names = [name for name in dict.fromkeys([*planned, *installed]) if name in due]
    targets = plan.targets or served_targets(installed[n] for n in names if n in installed)
    done = {(check.package, check.name) for check in earlier}
    carried = installed.keys() - changed
    later = check_packages(install, request.book, names, targets, request.gpus, carried=carried)
    checks = [*earlier, *(check for check in later if (check.package, check.name) not in done)]
    checks += check_carried_rocks(install, live) if live else []
    require_passed(checks)
    return checks
