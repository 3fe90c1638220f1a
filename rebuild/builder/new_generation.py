"""Makes the new generation of a plan: prepare, build side by side, merge, verify."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rebuild.builder import kit, luarocks, preflight
from rebuild.builder.collisions import require_own_files
from rebuild.builder.merge import merge
from rebuild.builder.package import PackageMaker, Site
from rebuild.builder.sandbox import Foundation
from rebuild.builder.schedule import Product, Schedule
from rebuild.builder.standing_alone import bring_libraries
from rebuild.builder.turns import serving
from rebuild.errors import RebuildError
from rebuild.events import task
from rebuild.install import linking
from rebuild.install.record import fingerprint
from rebuild.install.relink import binaries_to_relink, find_relinks
from rebuild.install.rocks import read_rocks
from rebuild.install.standing import files_of, installed_packages
from rebuild.install.tree import Install
from rebuild.plan.model import Step
from rebuild.plan.target_choice import served_targets
from rebuild.recipe.model import INTERPRETER
from rebuild.rocks import kept
from rebuild.sources.edits import Change
from rebuild.sources.work_copy import to_keep
from rebuild.store import launcher
from rebuild.system import deletion, files, process
from rebuild.toolchain import registry
from rebuild.verify.all_checks import check_carried_rocks, check_packages
from rebuild.verify.check import Check, require_passed
from rebuild.verify.lua_checks import lua_checks, run_on_cpu

SOURCES_AT_ONCE = 6


@dataclass(frozen=True)
class Made:
    """In `steps`, a restore may have turned into a build."""

    steps: tuple[Step, ...]
    checks: tuple[Check, ...]
    changes: tuple[Change, ...]


def make_generation(site: Site) -> Made:
    live = site.draft.store.live_install()
    makers = {step.name: PackageMaker(site, step) for step in site.plan.work}
    _prepare(site, live, list(makers.values()))
    try:
        products = _build(site, makers)
        with task(site.progress, "packages", "install"):
            _install(site, products)
        with task(site.progress, "checks", "verify"):
            checks = _verify(site, live, [c for made in products.values() for c in made.checks])
    except RebuildError as error:
        _name_what_was_left_out(site, error)
        raise
    built = {name for name, maker in makers.items() if not maker.restored}
    return Made(
        tuple(replace(s, action="build") if s.name in built else s for s in site.plan.steps),
        tuple(checks),
        tuple(change for product in products.values() for change in product.changes),
    )


def _name_what_was_left_out(site: Site, error: RebuildError) -> None:
    """A rock from a folder of the user's may have failed for lack of it."""
    failures = dict(error.failures)
    failed = {*failures, *(check.package for check in error.checks if check.status == "failed")}
    for name in sorted(failed & site.request.book.recipes.keys()):
        source = site.request.book.recipes[name].source
        if not (source.kept and source.kept.is_dir()):
            continue
        if (selection := to_keep(source.kept, source.taken_from)).left_out:
            for told in filter(None, (error, failures.get(name))):
                told.message += f"\n{name} was built without {selection.omissions(told.message)}."
                told.hint += (
                    "\nIf it needs one of those, put that into its folder, let others read it, "
                    "and run 'git add --force' on it."
                )


def _prepare(site: Site, live: Install | None, makers: Sequence[PackageMaker]) -> None:
    """Everything that can fail in seconds comes before anything that takes minutes."""
    plan, draft = site.plan, site.draft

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
    with task(site.progress, "sources", "prepare"):
        process.in_parallel([start, *(maker.prepare for maker in makers)], SOURCES_AT_ONCE)


def _build(site: Site, makers: Mapping[str, PackageMaker]) -> dict[str, Product]:
    root, book, schedule = site.draft.root, site.request.book, Schedule(site.plan)
    to_build = [maker for maker in makers.values() if not maker.restored]
    present = {*installed_packages(Install(root), book), *makers} if to_build else set()
    foundation = Foundation(
        root, book, (name for name in book.in_order(sorted(present)) if name in present)
    )
    with serving(site.plan.budget) as turns:
        return schedule.run(
            lambda step: makers[step.name].make(schedule, turns, foundation),
            lambda: preflight.probe(site, [m for m in to_build if m.compiles_kernels], turns),
        )


def _install(site: Site, products: Mapping[str, Product]) -> None:
    draft, book = site.draft, site.request.book
    require_own_files(site, products)
    for name in site.plan.removed:
        _remove_old(site, name)
    for name, product in products.items():
        links = _remove_old(site, name) | merge(product.artifact, draft.root)
        digests = {file: fingerprint(draft.root, file) for file in product.artifact.names}
        draft.add(name, product.package.model_copy(update={"files": digests}))
        for link, target in links.items():
            text = f"{link} was a link to {target}, which is left as it is."
            site.warn(f"{text} {name} now has a folder of its own there.")
    if INTERPRETER in products:
        _launch_new_interpreter(site)
    if products.keys() - {INTERPRETER} or site.plan.removed:
        luarocks.rewrite_manifest(draft.root, draft.work)
    _provide_for_later_builds(site)
    for relink in list(find_relinks(Install(draft.root), book, (s.name for s in site.plan.steps))):
        for file in list(binaries_to_relink(draft.root, relink)) if relink.folder else ():
            assert relink.folder
            with draft.changing(file):
                linking.search_first(draft.root, file, relink.folder, relink.toolchain)


def _provide_for_later_builds(site: Site) -> None:
    """The recipes and sources of added rocks, and the environment for builds by hand."""
    draft, book = site.draft, site.request.book
    rocks = read_rocks(draft.root, Install(draft.root).lua_version)
    present = [
        n for n, recipe in book.recipes.items() if recipe.rock in rocks or n in draft.packages
    ]
    kept.keep(
        draft.root, book, present, unchanged=site.plan.left_out.keys() & draft.packages.keys()
    )
    if site.plan.kit:
        recipes = [book.recipes[name] for name in present]
        kit.install_kit(site.plan.kit, draft.root, draft.by_hand, recipes)


def _remove_old(site: Site, name: str) -> dict[str, str]:
    """A stale library would pass the checks. Returns the links to folders that went with it."""
    draft, root = site.draft, site.draft.root
    draft.packages.pop(name, None)
    others = {file for package in draft.packages.values() for file in package.files}
    old = files_of(Install(root), name, site.request.book.recipes.get(name)) - others
    links = {link: os.readlink(root / link) for link in files.links_above(root, old)}
    for file in (*links, *old):
        deletion.remove(root / file)
    return links


def _launch_new_interpreter(site: Site) -> None:
    """A launcher that was edited by hand stays, if what it starts now is right."""
    draft, script = site.draft, "bin/luajit"
    if script in draft.by_hand:
        install = Install(draft.root)
        due = lua_checks(install, site.request.book, [INTERPRETER], site.plan.lua_heap)
        if all(check.status != "failed" for check in run_on_cpu(install, list(due))):
            return
        draft.by_hand.remove(script)
        text = f"Your {script} does not start the new interpreter, and is replaced."
        site.warn(f"{text} The old generation keeps it.")
    launcher.launch_luajit(draft.store, draft.root)


def _verify(site: Site, live: Install | None, earlier: list[Check]) -> list[Check]:
    """The plan's packages, and all that need one that changed."""
    draft, request, plan = site.draft, site.request, site.plan
    bring_libraries(draft, for_nodes=bool(request.cluster))
    draft.finish()
    for text in draft.warnings:
        site.warn(text)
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
