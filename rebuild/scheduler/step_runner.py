"""Makes one step's artifact: by a build in a sandbox, or out of the cache."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rebuild.artifact.cache import PackageCache
from rebuild.artifact.merge import Artifact
from rebuild.cuda.coverage import read_gpu_code
from rebuild.events import Event, Progress, task
from rebuild.install import linking
from rebuild.install.tree import Install, own_libraries
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.model import Plan, Specification, WorkStep
from rebuild.recipe.model import INTERPRETER, Setting
from rebuild.sandbox import luarocks, own_build
from rebuild.sandbox.environment import Environment
from rebuild.sandbox.failure import BuildError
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
from rebuild.verify import binaries, flags, log
from rebuild.verify.check import Check, require_passed

_MAKE_HAS_FAILED = "*** Waiting for unfinished jobs"


@dataclass(frozen=True)
class BuildContext:
    """What all builds for one generation share."""

    inputs: PlanInputs
    plan: Plan
    draft: Draft
    progress: Progress

    @property
    def logs(self) -> Path:
        return self.draft.store.logs(self.draft.number)

    def warn(self, text: str) -> None:
        self.progress(Event("warning", text))

    def environment(
        self, spec: Specification, held: Sequence[Setting], box: Sandbox
    ) -> Environment:
        jobs = self.plan.budget.jobs(spec.memory_mb)
        return Environment(spec, held, box.root, box.folder, jobs, self.inputs.config.cache)


class StepRunner:
    """`prepare` does all that can fail in seconds. `restored` is set if it found the artifact."""

    def __init__(self, context: BuildContext, step: WorkStep, schedule: Schedule) -> None:
        self.context, self.step, self.schedule = context, step, schedule
        self.name, self.spec = step.name, step.specification
        self.below = context.inputs.book.in_order([self.name])[:-1]
        self.folder = context.draft.work / self.name
        self.box = Sandbox(self.folder / "sandbox")
        self.cache = PackageCache(context.inputs.config.cache)
        self.restored: StepResult | None = None
        self.settings: list[Setting] = []
        self.changes: list[Change] = []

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
        self._copy_source()
        # Older versions lack the anchor along with the fault, and a cure's check tells which it is.
        checked = {s.cure.name for s in self.settings if s.cure and s.cure.check}
        for change in (c for c in self.changes if not c.applied and c.cure not in checked):
            text = f"{self.name}: no anchor in {change.file}; edit skipped ({change.why})."
            self.context.warn(text)

    def make(self, job_server: JobServer, base_tree: BaseTree) -> StepResult:
        if self.restored:
            with task(self.context.progress, self.name, "restore"):
                return self.restored
        if self.spec.recipe.gpu:
            self.schedule.wait_for_the_probe()
        schedule, build = self.schedule, partial(self._build, job_server, base_tree)
        late = [name for name in self.step.links_after if not schedule.is_done(name)]
        try:
            return build(late)
        except BuildError as error:
            self._add_hints(error, base_tree)
            if not late or schedule.is_stopped:
                raise
            # It may need more than headers of what it was built beside. If not, this error stands.
            for name in late:
                schedule.result(name)
            deletion.remove(self.box.folder)
            self.box = Sandbox(self.box.folder)
            self._copy_source()
            with suppress(BuildError):
                return build([], "-again")
            raise

    def _add_hints(self, error: BuildError, base_tree: BaseTree) -> None:
        """A sandbox holds less than the install."""
        said, own_files = error.message.lower(), [*self.context.inputs.book.users_files[self.name]]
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
        self.settings = [
            s for s in self.spec.settings if not s.when.file or any(source.glob(s.when.file))
        ]
        pinned = origin.identity in self.spec.recipe.source.commits and not kept
        self.changes = apply_changes(self.name, self.settings, source, pinned=pinned)
        if self.spec.recipe.build.kind == "luarocks":
            luarocks.find_rockspec(self.spec, source)

    def _build(
        self, job_server: JobServer, base_tree: BaseTree, late: Sequence[str], attempt: str = ""
    ) -> StepResult:
        """`late` are the packages that only its link waits for."""
        context, box, spec, schedule = self.context, self.box, self.spec, self.schedule
        planned = {step.name for step in context.plan.work}
        coming = [name for name in self.below if name in planned]
        inputs = [base_tree.with_only({*self.below} - planned)]
        inputs += [schedule.result(name).artifact for name in coming if name not in late]
        recipes = context.inputs.book.recipes
        inputs += [schedule.headers(name) for name in late if recipes[name].build.headers]
        file, place = (
            context.logs / f"{self.name}{attempt}.log",
            context.plan.steps.index(self.step),
        )
        with (
            schedule.room(may_wait_inside=bool(late)),
            task(context.progress, self.name, "build"),
            job_server.client(spec, place, not late, self._offer_headers) as client,
        ):
            self._populate_sandbox(inputs, new_interpreter=INTERPRETER in coming)
            arrived = self._add_when_done(late, job_server, client)
            env = context.environment(spec, self.settings, box).set_up(client)
            on_line = partial(self._on_line, job_server, client)
            try:
                own_build.run_build(self.name, spec, box, env, file, on_line)
            except BuildError:
                if spec.targets and flags.GATE_MESSAGE in file.read_text(errors="replace"):
                    require_passed([flags.check_flags(self.name, box.folder, spec.targets)])
                raise
            finally:
                # They add to this sandbox, which must not go before they have.
                for event in arrived:
                    event.wait()
                for name in late:
                    schedule.result(name)
            names = own_build.collect_installed_files(self.name, spec, box, env, file)
            checks = self._check(names, file)
            artifact = box.hand_over(names, self.folder / "artifact")
            deletion.remove(box.folder)
        return self._finish(artifact, checks)

    def _populate_sandbox(self, inputs: Sequence[Artifact], *, new_interpreter: bool) -> None:
        box, draft = self.box, self.context.draft
        for artifact in inputs:
            box.add(artifact)
        if (runtime := draft.root / linking.RUNTIME_FOLDER).is_dir():
            box.share(linking.RUNTIME_FOLDER, runtime)
        if new_interpreter:
            launcher.launch_luajit(draft.store, box.root)
        box.seal(pattern for setting in self.settings for pattern in setting.hide)

    def _add_when_done(
        self, late: Sequence[str], job_server: JobServer, client: JobClient
    ) -> list[threading.Event]:
        arrived, box = {name: threading.Event() for name in late}, self.box

        def add(name: str) -> None:
            try:
                box.add(self.schedule.result(name).artifact)
            except (BlockedError, OSError):
                job_server.give_up(client)
            arrived[name].set()
            if all(event.is_set() for event in arrived.values()):
                job_server.allow_links(client)

        for name in late:
            self.schedule.when_done(name, partial(add, name))
        return list(arrived.values())

    def _offer_headers(self) -> None:
        folder, wanted = self.folder / "headers", self.spec.recipe.build.headers
        names = [] if folder.exists() else own_build.copy_matches(self.box.source, wanted, folder)
        if names:
            headers = Artifact(folder, tuple(names), str(self.box.root))
            self.schedule.offer_headers(self.name, headers)

    def _on_line(self, job_server: JobServer, client: JobClient, line: str) -> None:
        if _MAKE_HAS_FAILED in line:
            job_server.dismiss_waiting(client)
        self.context.progress(Event("output", line, self.name))

    def _check(self, names: Sequence[str], file: Path) -> list[Check]:
        spec, root = self.spec, self.box.root
        if not (gpu := spec.recipe.gpu):
            return []
        libraries = Install(root).matching(gpu.files) if gpu.files else own_libraries(root, names)
        code = list(map(read_gpu_code, libraries))
        checks = [binaries.check_exact(self.name, code, spec.targets, required=bool(gpu.files))]
        # With the fixes for old rocks, what a build says of architectures is not what nvcc gets.
        if gpu.files and not spec.recipe.general_cures:
            checks[:0] = [
                log.check_log(self.name, file, spec.targets),
                flags.check_flags(self.name, self.box.folder, spec.targets),
            ]
        require_passed(checks)
        return checks

    def _finish(self, artifact: Artifact, checks: Sequence[Check]) -> StepResult:
        """Notes which edits and cures it got, and caches it."""
        edits = [str(change) for change in self.changes if change.applied]
        cures = {setting.cure.name for setting in self.settings if setting.cure}
        cures -= {change.cure for change in self.changes if not change.applied}
        package = self.step.package(edits, skipped={*self.spec.cures} - cures)
        try:
            cache_entries.keep(self.cache, self.spec, artifact, package)
        except OSError as error:
            self.context.warn(f"{self.name} was not cached: {error.strerror}.")
        return StepResult(artifact, package, tuple(checks), tuple(self.changes))
