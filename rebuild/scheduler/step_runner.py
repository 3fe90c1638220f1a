"""Makes one step's artifact: by a build in a sandbox, or out of the cache."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rebuild.artifact.cache import PackageCache
from rebuild.artifact.merge import Artifact
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, task
from rebuild.install import linking
from rebuild.install.tree import Install
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.model import Plan, WorkStep
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.sandbox import luarocks
from rebuild.sandbox.environment import set_up
from rebuild.sandbox.failure import BuildError
from rebuild.sandbox.own_build import OwnBuild, copy_matches
from rebuild.sandbox.private_install import BaseTree, Sandbox
from rebuild.scheduler import cache_entries
from rebuild.scheduler.job_server import JobClient, JobServer
from rebuild.scheduler.schedule import BlockedError, Schedule, StepResult
from rebuild.sources.edits import Change, apply_changes
from rebuild.sources.work_copy import make_work_copy
from rebuild.store import launcher
from rebuild.store.draft import Draft
from rebuild.system import deletion
from rebuild.system.text import some
from rebuild.verify.check import Check

_MAKE_HAS_FAILED = "*** Waiting for unfinished jobs"


@dataclass(frozen=True)
class BuildContext:
    """What all builds for one generation share. The `draft` is to take the place of `live`."""

    inputs: PlanInputs
    plan: Plan
    live: Install | None
    draft: Draft
    progress: Progress

    @property
    def book(self) -> RecipeBook:
        return self.inputs.book

    @property
    def logs(self) -> Path:
        return self.draft.store.logs(self.draft.number)

    def warn(self, text: str) -> None:
        self.progress(Event("warning", text))


class StepRunner:
    """`prepare` does all that can fail in seconds. `restored` is set if it found the artifact.

    Of the packages `below` it, those that are `coming` are made in this run. Once the source is
    copied, `spec` has only the settings that hold for it.
    """

    def __init__(self, context: BuildContext, step: WorkStep, schedule: Schedule) -> None:
        self.context, self.step, self.schedule = context, step, schedule
        self.name, self.spec = step.name, step.specification
        self.below = context.book.in_order([self.name])[:-1]
        planned = {each.name for each in context.plan.work}
        self.coming = [name for name in self.below if name in planned]
        self.folder = context.draft.work / self.name
        self.box = Sandbox(self.folder / "sandbox")
        self.cache = PackageCache(context.inputs.config.cache)
        self.restored: StepResult | None = None
        self.changes: list[Change] = []
        self._failure: RebuildError | None = None

    @property
    def compiles_kernels(self) -> bool:
        recipe, sources = self.spec.recipe, self.box.source.rglob("*.cu")
        return recipe.must_hold_kernels or bool(recipe.gpu and any(sources))

    def prepare(self) -> None:
        if self.step.action == "restore":
            self.restored = cache_entries.restore(self.cache, self.step, self.folder / "artifact")
            if self.restored:
                return
            self.context.warn(f"The cached {self.name} is damaged or gone; building it.")
        try:
            self._copy_source()
        except RebuildError as error:
            if self.name not in self.context.inputs.optional:
                raise
            self._failure = error
        # Older versions lack the anchor along with the fault, and a cure's check tells which it is.
        checked = {s.cure.name for s in self.spec.settings if s.cure and s.cure.check}
        for change in (c for c in self.changes if not c.applied and c.cure not in checked):
            text = f"{self.name}: no anchor in {change.file}; edit skipped ({change.why})."
            self.context.warn(text)

    def make(self, job_server: JobServer, base_tree: BaseTree) -> StepResult:
        if self._failure:
            raise self._failure
        if self.restored:
            with task(self.context.progress, self.name, "restore"):
                return self.restored
        if self.spec.recipe.gpu:
            self.schedule.wait_for_the_probe()
        late = [name for name in self.step.links_after if not self.schedule.is_done(name)]
        try:
            return self._build(job_server, base_tree, late, f"{self.name}.log")
        except BuildError as error:
            self._add_hints(error, base_tree)
            if not late or self.schedule.is_stopped:
                raise
            # It may need more than headers of what it was built beside. If not, this error stands.
            deletion.remove(self.box.folder)
            self.box = Sandbox(self.box.folder)
            self._copy_source()
            with suppress(BuildError):
                return self._build(job_server, base_tree, [], f"{self.name}-again.log")
            raise

    def _add_hints(self, error: BuildError, base_tree: BaseTree) -> None:
        """A sandbox holds less than the install."""
        said, own_files = error.message.lower(), [*self.context.book.users_files[self.name]]
        unseen = [name for name in base_tree.packages if name not in (*self.below, self.name)]
        if own_files and unseen and not self.spec.recipe.general_cures:
            named = [name for name in unseen if re.search(rf"\b{re.escape(name)}\b", said)]
            error.hint = (
                f"Its build does not see {some(named or unseen, 20)}. If it needs one, add that to "
                f"'depends' in {own_files[-1]}. {error.hint}"
            )
        if links := base_tree.unclaimed_links:
            text = f"{self.name} was built without the linked {some(links)}."
            self.context.warn(f"{text} If it needs that, set env.LUA_PATH in its recipe.")

    def _copy_source(self) -> None:
        source, origin = self.box.source, self.step.source
        kept = self.spec.recipe.source.kept
        make_work_copy(origin, source, self.context.inputs.config.fetcher, kept)
        for name in self.spec.recipe.source.stale:
            (source / name).unlink(missing_ok=True)
        settings = self.step.specification.settings
        holding = (s for s in settings if not s.when.file or any(source.glob(s.when.file)))
        self.spec = replace(self.spec, settings=tuple(holding))
        pinned = origin.identity in self.spec.recipe.source.commits and not kept
        self.changes = apply_changes(self.name, self.spec.settings, source, pinned=pinned)
        if self.spec.recipe.build.kind == "luarocks":
            luarocks.find_rockspec(self.spec, source)

    def _build(
        self, job_server: JobServer, base_tree: BaseTree, late: Sequence[str], log: str
    ) -> StepResult:
        """`late` are the packages that only its link waits for."""
        context, step, box, spec = self.context, self.step, self.box, self.spec
        inputs, place = self._wait_for_inputs(base_tree, late), context.plan.steps.index(step)
        with (
            self.schedule.room(may_wait_inside=bool(late)),
            task(context.progress, self.name, "build"),
            job_server.client(step.specification, place, not late, self._offer_headers) as client,
        ):
            self._populate_sandbox(inputs)
            with self._adding_when_done(late, job_server, client):
                env = set_up(spec, box.root, box.folder, client, context.inputs.config.cache)
                build = OwnBuild(self.name, spec, box, env, context.logs / log)
                build.run(partial(self._on_line, job_server, client))
            names = build.collect_installed_files()
            checks = build.check_gpu_code(names)
            artifact = box.hand_over(names, self.folder / "artifact")
            deletion.remove(box.folder)
        return self._finish(artifact, checks)

    def _wait_for_inputs(self, base_tree: BaseTree, late: Sequence[str]) -> list[Artifact]:
        recipes, schedule = self.context.book.recipes, self.schedule
        return [
            base_tree.with_only({*self.below} - {*self.coming}),
            *(schedule.result(name).artifact for name in self.coming if name not in late),
            *(schedule.headers(name) for name in late if recipes[name].build.headers),
        ]

    def _populate_sandbox(self, inputs: Sequence[Artifact]) -> None:
        box, draft = self.box, self.context.draft
        for artifact in inputs:
            box.add(artifact)
        if (runtime := draft.root / linking.RUNTIME_FOLDER).is_dir():
            box.share(linking.RUNTIME_FOLDER, runtime)
        if INTERPRETER in self.coming:
            launcher.launch_luajit(draft.store, box.root)
        box.seal(pattern for setting in self.spec.settings for pattern in setting.hide)

    @contextmanager
    def _adding_when_done(
        self, late: Sequence[str], job_server: JobServer, client: JobClient
    ) -> Iterator[None]:
        """Lets the build link once all have arrived. If one fails, this step is blocked."""
        arrived = {name: threading.Event() for name in late}

        def add(name: str) -> None:
            try:
                self.box.add(self.schedule.result(name).artifact)
            except (BlockedError, OSError):
                job_server.give_up(client)
            arrived[name].set()
            if all(event.is_set() for event in arrived.values()):
                job_server.allow_links(client)

        for name in late:
            self.schedule.when_done(name, partial(add, name))
        try:
            yield
        finally:
            # They add to this sandbox, which must not go before they have.
            for event in arrived.values():
                event.wait()
            for name in late:
                self.schedule.result(name)

    def _offer_headers(self) -> None:
        folder, wanted = self.folder / "headers", self.spec.recipe.build.headers
        names = [] if folder.exists() else copy_matches(self.box.source, wanted, folder)
        if names:
            headers = Artifact(folder, tuple(names), str(self.box.root))
            self.schedule.offer_headers(self.name, headers)

    def _on_line(self, job_server: JobServer, client: JobClient, line: str) -> None:
        if _MAKE_HAS_FAILED in line:
            job_server.dismiss_waiting(client)
        self.context.progress(Event("output", line, self.name))

    def _finish(self, artifact: Artifact, checks: Sequence[Check]) -> StepResult:
        """Notes which edits and cures it got, and caches it."""
        edits = [str(change) for change in self.changes if change.applied]
        cures = {*self.spec.cures} - {change.cure for change in self.changes if not change.applied}
        package = self.step.package(edits, skipped={*self.step.specification.cures} - cures)
        try:
            cache_entries.keep(self.cache, self.spec, artifact, package)
        except OSError as error:
            self.context.warn(f"{self.name} was not cached: {error.strerror}.")
        return StepResult(artifact, package, tuple(checks), tuple(self.changes))
