"""Makes a generation of the outcomes: merge, write down what it is, and verify."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.artifact.merge import merge
from rebuild.errors import RebuildError
from rebuild.events import task
from rebuild.generation.collisions import collisions
from rebuild.install import linking
from rebuild.install.lock_file import store_lock, stored_lock
from rebuild.install.package_status import files_of, installed_packages, loose_files, served_targets
from rebuild.install.record import fingerprint
from rebuild.install.relink import binaries_to_relink, find_relinks
from rebuild.install.rocks import read_rocks
from rebuild.install.tree import Install
from rebuild.plan.cautions import of_leaving_out
from rebuild.plan.model import Plan
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.choose import with_all_that_need
from rebuild.resolve.lock_contents import lock_file_of
from rebuild.rocks import kept
from rebuild.sandbox import luarocks, manual_build_env
from rebuild.sandbox.failure import with_likely_causes
from rebuild.scheduler.schedule import Outcomes, StepResult
from rebuild.scheduler.step_runner import BuildContext
from rebuild.sources.edits import Change
from rebuild.store import launcher
from rebuild.store.bundle_libraries import bring_libraries
from rebuild.system import deletion, files
from rebuild.system.text import listed, some
from rebuild.toolchain import registry
from rebuild.verify.all_checks import Verifier, check_carried_rocks
from rebuild.verify.check import Check
from rebuild.verify.lua_checks import SYMBOLS, lua_checks, run_on_cpu

_NEW_ROCKS = ".new-rocks"


@dataclass(frozen=True)
class GenerationResult:
    """`plan` is as carried out: without what failed, and a restore may have become a build."""

    plan: Plan
    checks: tuple[Check, ...] = ()
    changes: tuple[Change, ...] = ()


def begin(context: BuildContext) -> None:
    """The draft starts as a copy of the live install, or with only luarocks."""
    plan, draft = context.plan, context.draft
    # Or a gc for another prefix could take them away in mid-build.
    registry.register(draft.root, filter(None, map(registry.fetched_root, plan.toolchain.paths)))
    kept.set_aside(context.book, draft.work / _NEW_ROCKS)
    if context.live:
        draft.copy(context.live)
    else:
        assert plan.toolchain.luarocks
        luarocks.install(plan.toolchain.luarocks, draft.root)
        launcher.write_scripts(draft.store, draft.root)


def assemble(context: BuildContext, outcomes: Outcomes) -> GenerationResult:
    """Raises if a package has failed that cannot be done without."""
    context = replace(context, plan=_as_carried_out(context, outcomes))
    if not context.plan.changes_anything:
        return GenerationResult(context.plan)
    results = {step.name: outcomes.results[step.name] for step in context.plan.work}
    with task(context.progress, "packages", "install"):
        _merge_packages(context, results)
        _provide_for_later_builds(context)
        _relink(context)
        _write_down(context)
    with task(context.progress, "checks", "verify"):
        bring_libraries(context.draft, for_nodes=bool(context.inputs.facts.cluster))
        context.draft.finish()
        for text in context.draft.warnings:
            context.warn(text)
        checks = _verify(context, [c for made in results.values() for c in made.checks])
    changes = tuple(change for result in results.values() for change in result.changes)
    return GenerationResult(context.plan, tuple(checks), changes)


def _as_carried_out(context: BuildContext, outcomes: Outcomes) -> Plan:
    plan, inputs = context.plan, context.inputs
    failures = {
        name: with_likely_causes(error, name, inputs) for name, error in outcomes.failures.items()
    } | collisions(context, outcomes.results)
    failed = with_all_that_need(failures, inputs)
    for name in (name for name in outcomes.blocked if name not in failed):
        failed[name] = RebuildError(f"{name} needs {listed(failures, 'or')}", "Mend that first.")
    if not failed.keys() <= inputs.optional:
        raise replace(outcomes, failures=failures).error()
    built = {name for name, result in outcomes.results.items() if not result.was_restored}
    steps = (replace(s, action="build") if s.name in built else s for s in plan.steps)
    done = tuple(step for step in steps if step.name not in failed)
    plan = replace(plan, steps=done, left_out={**plan.left_out, **failed})
    warnings = [of_leaving_out(name, error, inputs) for name, error in failed.items()]
    warnings += _of_replaced_files(context, plan, outcomes)
    for text in warnings:
        context.warn(text)
    return replace(plan, warnings=(*plan.warnings, *warnings))


def _of_replaced_files(context: BuildContext, plan: Plan, outcomes: Outcomes) -> Iterator[str]:
    """Only a build shows all files of an added rock, so the plan may not have known of these."""
    live, book = context.live, context.book
    for step in (step for step in plan.work if book.recipes[step.name].general_cures):
        loose = loose_files(live, book, outcomes.results[step.name].artifact.names) if live else []
        if unnamed := [name for name in loose if name not in step.replaces]:
            text = f"{step.name} replaces what was put there by hand: {some(unnamed, 20)}."
            yield f"{text} {plan.where_it_stays}"


def _merge_packages(context: BuildContext, results: Mapping[str, StepResult]) -> None:
    draft = context.draft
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


def _relink(context: BuildContext) -> None:
    """Moves to the preferred build of each library, where that is at hand."""
    draft, planned = context.draft, [step.name for step in context.plan.steps]
    for relink in list(find_relinks(Install(draft.root), context.book, planned)):
        if relink.folder:
            for file in list(binaries_to_relink(draft.root, relink)):
                with draft.changing(file):
                    linking.search_first(draft.root, file, relink.folder, relink.toolchain)


def _provide_for_later_builds(context: BuildContext) -> None:
    """The recipes and sources of added rocks, and the environment for builds by hand."""
    draft, book = context.draft, context.book
    rocks = read_rocks(draft.root, Install(draft.root).lua_version)
    present = [n for n, r in book.recipes.items() if r.rock in rocks or n in draft.packages]
    unchanged = context.plan.left_out.keys() & draft.packages.keys()
    kept.keep(draft.root, book, present, unchanged, draft.work / _NEW_ROCKS)
    # A fetched program may need its data, and no binary's search path tells gc of that.
    used = (Path(file) for own in draft.packages.values() for file in own.libraries.values())
    registry.register(draft.root, filter(None, map(registry.fetched_root, used)))
    if spec := context.inputs.lock.manual_build_env:
        recipes = [book.recipes[name] for name in present]
        manual_build_env.install_manual_build_env(spec, draft.root, draft.by_hand, recipes)


def _write_down(context: BuildContext) -> None:
    """What the generation is meant to be, and what exactly it is made of."""
    draft, lock, wanted = context.draft, context.inputs.lock, context.inputs.request.wanted
    has_gpu_code = any(package.targets for package in draft.packages.values())
    targets = tuple(map(str, context.plan.targets)) or wanted.targets
    added = kept.read_kept(draft.root)
    wanted = wanted.edited(
        names=tuple(sorted(draft.packages)),
        targets=targets if has_gpu_code else (),
        checkout="" if lock.upstream else str(lock.checkout or wanted.checkout),
        rocks={name: wanted.rocks[name] for name in added if name in wanted.rocks},
        given={name: specs for name, specs in wanted.given.items() if name in draft.packages},
    )
    fresh, former = [step.name for step in context.plan.work], stored_lock(draft.root)
    file = lock_file_of(draft.root, draft.packages, lock.book, wanted, former, fresh)
    store_lock(file, draft.root)
    draft.wanted = wanted.edited(recipes=tuple(recipe.path for recipe in file.recipes))


def _remove_old(context: BuildContext, name: str) -> dict[str, str]:
    """A stale library would pass the checks. Returns the links to folders that went with it."""
    draft, root = context.draft, context.draft.root
    draft.packages.pop(name, None)
    others = {file for package in draft.packages.values() for file in package.files}
    old = files_of(Install(root), name, context.book.recipes.get(name)) - others
    links = {link: os.readlink(root / link) for link in files.links_above(root, old)}
    for file in (*links, *old):
        deletion.remove(root / file)
    return links


def _launch_new_interpreter(context: BuildContext) -> None:
    """A launcher that was edited by hand stays, if what it starts now is right."""
    draft, script = context.draft, "bin/luajit"
    if script in draft.by_hand:
        install, lock = Install(draft.root), context.inputs.lock
        due = lua_checks(install, lock.book, [INTERPRETER], lock.conditions.lua_heap)
        if all(check.status != "failed" for check in run_on_cpu(install, list(due))):
            return
        draft.by_hand.remove(script)
        text = f"Your {script} does not start the new interpreter, and is replaced."
        context.warn(f"{text} The old generation keeps it.")
    launcher.launch_luajit(draft.store, draft.root)


def _verify(context: BuildContext, earlier: list[Check]) -> list[Check]:
    """The plan's packages, and all that need one that changed."""
    install, book, plan = Install(context.draft.root), context.book, context.plan
    installed = installed_packages(install, book)
    planned, changed = [s.name for s in plan.steps], [s.name for s in plan.work]
    due = book.dependants(changed) | {*planned} if changed else installed.keys()
    names = [name for name in dict.fromkeys([*planned, *installed]) if name in due]
    targets = plan.targets or served_targets(installed[n] for n in names if n in installed)
    carried, done = installed.keys() - changed, {(check.package, check.name) for check in earlier}
    verifier = Verifier(install, book, targets, context.inputs.facts.gpus, carried)
    # These were compiled for an interpreter that had more functions, and will stop at one of those.
    stranded = carried & context.draft.packages.keys() if INTERPRETER in changed else set()
    checks = [*earlier]
    for check in verifier.check_packages(names):
        if check.package in stranded and (check.name, check.status) == (SYMBOLS, "warning"):
            checks.append(replace(check, status="failed"))
        elif (check.package, check.name) not in done:
            checks.append(check)
    return checks + (check_carried_rocks(install, context.live) if context.live else [])
