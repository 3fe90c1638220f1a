"""Fills one new generation with the packages of a plan, and checks it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rebuild import process
from rebuild.builder import luarocks, preflight, resources
from rebuild.builder.aside import without_folder_links
from rebuild.builder.cache import Entry, PackageCache
from rebuild.builder.edits import Change, apply_changes
from rebuild.builder.failure import BuildError
from rebuild.builder.luarocks_setup import install_luarocks
from rebuild.builder.package import build_package, restore_package
from rebuild.builder.planning import Request
from rebuild.builder.relink import apply_relink, find_relinks
from rebuild.builder.runtime import copy_runtime
from rebuild.builder.sources import make_work_copy
from rebuild.builder.workshop import Workshop
from rebuild.cuda.arch import Target
from rebuild.events import Event, Progress, task
from rebuild.plan.conditions import cures_due, job_memory_mb
from rebuild.plan.model import Plan, Step
from rebuild.plan.targets import served_targets
from rebuild.recipe.model import INTERPRETER
from rebuild.store import deletion, linking, scripts, toolchains
from rebuild.store.generation import Draft
from rebuild.store.install import Install
from rebuild.store.installed import installed_packages
from rebuild.store.record import Package, fingerprint
from rebuild.verify import binaries, flags, log
from rebuild.verify.check import Check, require_passed
from rebuild.verify.install import check_carried_rocks, check_packages
from rebuild.verify.scripts import lua_checks, run_on_cpu

SOURCES_AT_ONCE = 6


class Assembly:
    """`checks` and `changes` grow as it goes; a step may turn from a restore into a build."""

    def __init__(self, request: Request, plan: Plan, draft: Draft, progress: Progress) -> None:
        self.request, self.plan, self.draft, self.progress = request, plan, draft, progress
        self.steps = {step.name: step for step in plan.steps}
        self.checks: list[Check] = []
        self.changes: list[Change] = []
        self.cache = PackageCache(request.settings.cache)
        self.live = draft.store.live_install()
        self.logs = draft.store.logs(draft.number)
        self.machine = resources.measure()
        self.shops = {step.name: self._workshop(step.name) for step in plan.work}
        self.entries: dict[str, Entry] = {}

    def prepare(self) -> None:
        """Everything that can fail in seconds comes before anything that takes minutes."""
        # Or a gc for another prefix could take them away in mid-build.
        toolchains.register(self.draft.root, self._fetched_tools())
        for step in (step for step in self.plan.work if step.action == "restore"):
            if entry := self.cache.get(step.key):
                self.entries[step.name] = entry
            else:
                self.progress(Event("warning", f"The cached {step.name} is damaged; building it."))
                self.steps[step.name] = replace(step, action="build")
        to_build = [step for step in self.steps.values() if step.action == "build"]
        with task(self.progress, "sources", "prepare"):
            sources = [partial(self._ready_source, step) for step in to_build]
            process.in_parallel([self._start_generation, *sources], SOURCES_AT_ONCE)
        for change in (change for change in self.changes if not change.applied):
            text = f"{change.package}: no anchor in {change.file}; edit skipped ({change.why})."
            self.progress(Event("warning", text))

    def install_packages(self) -> None:
        """The probes run beside the packages that come before GPU code, and stop those too."""
        work = [step for step in self.steps.values() if step.action != "keep"]
        gpu = [step for step in work if step.action == "build" and self.shops[step.name].recipe.gpu]
        if gpu:
            first = work.index(gpu[0])
            early, work = work[:first], work[first:]
            process.in_parallel([partial(self._probe, gpu), partial(self._install, early)], 2)
        self._install(work)
        for relink in list(find_relinks(Install(self.draft.root), self.request.book, self.steps)):
            if relink.folder:
                apply_relink(self.draft, relink)

    def verify(self) -> None:
        draft, request = self.draft, self.request
        with task(self.progress, "checks", "verify"):
            if request.self_contained or (draft.root / linking.RUNTIME_FOLDER).exists():
                copy_runtime(draft.root)
            draft.finish()
            for text in draft.warnings:
                self.progress(Event("warning", text))
            install = Install(draft.root)
            done = {(check.package, check.name) for check in self.checks}
            checks = check_packages(install, request.book, *self._to_check(install), request.gpus)
            self.checks += [check for check in checks if (check.package, check.name) not in done]
            if self.live:
                self.checks += check_carried_rocks(install, self.live)
            require_passed(self.checks)

    def _to_check(self, install: Install) -> tuple[list[str], Sequence[Target]]:
        """The plan's packages and all that need one that changed, with their targets."""
        book = self.request.book
        installed = installed_packages(install, book)
        changed = [step.name for step in self.plan.work]
        due = book.dependants(changed) | self.steps.keys() if changed else installed.keys()
        names = [name for name in dict.fromkeys([*self.steps, *installed]) if name in due]
        served = served_targets(installed[name] for name in names if name in installed)
        return names, self.plan.targets or served

    def _probe(self, steps: Sequence[Step]) -> None:
        with task(self.progress, "toolchain", "probe"):
            shops = {step.name: self.shops[step.name] for step in steps}
            preflight.probe(shops, self.logs)

    def _install(self, steps: Sequence[Step]) -> None:
        unlisted = False
        for step in steps:
            shop = self.shops[step.name]
            if unlisted and step.action == "build":
                luarocks.rewrite_manifest(self.draft.root, self.draft.work)
            unlisted = step.action == "restore" and step.name != INTERPRETER
            with task(self.progress, step.name, step.action):
                if step.action == "restore":
                    self._restore(step, shop)
                else:
                    self._build(step, shop)
                deletion.remove(shop.folder)
                if step.name == INTERPRETER:
                    self._launch_new_interpreter()
        if unlisted:
            luarocks.rewrite_manifest(self.draft.root, self.draft.work)

    def _launch_new_interpreter(self) -> None:
        """A launcher that was edited by hand stays, if what it starts now is right."""
        draft, launcher = self.draft, "bin/luajit"
        if launcher in draft.by_hand:
            install = Install(draft.root)
            due = lua_checks(install, self.request.book, [INTERPRETER], self.plan.lua_heap)
            checks = run_on_cpu(install, list(due))
            if all(check.status != "failed" for check in checks):
                return
            draft.by_hand.remove(launcher)
            text = f"Your {launcher} does not start the new interpreter, and is replaced."
            self.progress(Event("warning", f"{text} The old generation keeps it."))
        scripts.launch_luajit(draft.store, draft.root)

    def _start_generation(self) -> None:
        draft = self.draft
        if self.live:
            draft.copy(self.live)
        else:
            assert self.plan.toolchain.luarocks
            install_luarocks(self.plan.toolchain.luarocks, draft.root)
            scripts.write_scripts(draft.store, draft.root)
        if self.plan.checkout or self.plan.upstream:
            draft.checkout = str(self.plan.checkout or "")

    def _ready_source(self, step: Step) -> None:
        shop = self.shops[step.name]
        assert step.source
        make_work_copy(step.source, shop.source, shop.cache)
        pinned = step.source.kind == "git"
        self.changes.extend(apply_changes(step.name, shop.settings, shop.source, pinned=pinned))
        if shop.recipe.build.kind == "luarocks":
            luarocks.find_rockspec(shop.recipe, shop.source)

    def _build(self, step: Step, shop: Workshop) -> None:
        name, file = step.name, self.logs / f"{step.name}.log"
        try:
            with without_folder_links(name, shop.recipe, self.draft, self.progress):
                installed = build_package(name, shop, self.draft, file, self.progress)
        except BuildError as error:
            if shop.recipe.gpu and flags.GATE_MESSAGE in error.log.read_text(errors="replace"):
                require_passed([*self.checks, flags.check_flags(name, shop.folder, shop.targets)])
            raise
        if shop.recipe.gpu:
            self.checks += [
                log.check_log(name, file, shop.targets),
                flags.check_flags(name, shop.folder, shop.targets),
                binaries.check_exact(name, Install(shop.root).gpu_code(shop.recipe), shop.targets),
            ]
            require_passed(self.checks)
        edits = [str(c) for c in self.changes if c.package == name and c.applied]
        package = self._record(step, shop, installed, edits)
        tools = tuple(map(str, shop.library_folders))
        try:
            self.cache.put(Entry(package=package, root=str(shop.root), tools=tools), shop.root)
        except OSError as error:
            self.progress(Event("warning", f"{name} was not cached: {error.strerror}."))

    def _restore(self, step: Step, shop: Workshop) -> None:
        entry = self.entries[step.name]
        coming = list(entry.package.files)
        with without_folder_links(step.name, shop.recipe, self.draft, self.progress, coming):
            restore_package(step.name, shop, self.draft, self.cache, entry)
        self._record(step, shop, coming, entry.package.edits)
        for edit in entry.package.edits:
            file, _, why = edit.partition(": ")
            self.changes.append(Change(step.name, file, why, applied=True))

    def _record(
        self, step: Step, shop: Workshop, installed: Sequence[str], edits: Sequence[str]
    ) -> Package:
        assert step.source
        toolkit = shop.toolchain.toolkit if shop.recipe.gpu else None
        compiler = shop.toolchain.compiler if shop.recipe.build.compiles else None
        book = self.request.book
        package = Package(
            key=step.key,
            recipe=book.digests[step.name],
            recipe_file=str(book.files[step.name]),
            origin=step.source,
            targets=tuple(map(str, shop.targets)) if toolkit else (),
            toolkit=str(toolkit.version) if toolkit else "",
            toolkit_path=str(toolkit.path) if toolkit else "",
            compiler=f"gcc {compiler.release}" if compiler else "",
            lua_heap=shop.lua_heap if book.minds_the_heap(step.name) else "",
            edits=tuple(edits),
            files={name: fingerprint(shop.root, name) for name in installed},
        )
        cures = tuple(cure.name for cure in cures_due(book, step.name, package))
        package = package.model_copy(update={"cures": cures})
        self.draft.add(step.name, package)
        return package

    def _workshop(self, name: str) -> Workshop:
        book, settings = self.request.book, self.request.settings
        return Workshop(
            recipe=book.recipes[name],
            root=self.draft.root,
            folder=self.draft.work / name,
            toolchain=self.plan.toolchain,
            targets=self.plan.targets,
            lua_heap=self.plan.lua_heap,
            jobs=settings.jobs or self.machine.jobs(job_memory_mb(book, name, self.plan)),
            cache=settings.cache,
            all_settings=book.settings_of(name),
        )

    def _fetched_tools(self) -> list[Path]:
        chain = self.plan.toolchain
        used = [
            chain.make,
            chain.ccache,
            chain.luarocks,
            chain.compiler.cc if chain.compiler else None,
        ]
        used += [chain.toolkit.path if chain.toolkit else None, *chain.libraries.values()]
        return [root for path in used if path and (root := toolchains.fetched_root(path))]
