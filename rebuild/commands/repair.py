"""The least work that mends what doctor found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild import configuration
from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey, usable_gpus
from rebuild.diagnose import machine
from rebuild.diagnose.doctor import examine, failed_checks, lost_link
from rebuild.diagnose.examination import Examination, Fault
from rebuild.diagnose.finding import Finding
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, silent
from rebuild.install.package_status import served_targets
from rebuild.plan.compare import NEW_PLACE
from rebuild.plan.model import Plan, Step
from rebuild.recipe.model import INTERPRETER
from rebuild.request import Options, StrPath
from rebuild.resolve.known_recipes import recipes_of
from rebuild.resolve.target_choice import THE_INSTALL
from rebuild.store import copying
from rebuild.store.history import roll_back
from rebuild.store.layout import Store
from rebuild.store.prefix import ReadOnlyError
from rebuild.store.switch import exclusive, is_interrupted
from rebuild.sync import BuildResult, opened, sync
from rebuild.system.lock import locked


@dataclass(frozen=True)
class RepairResult:
    """`found` is what was wrong before; `remaining` is what is wrong still.

    It `works` if all that remains can be lived with, as a slow start can. `blocking` is the rest.
    """

    build: BuildResult
    found: tuple[Finding, ...] = ()
    remaining: tuple[Finding, ...] = ()
    blocking: tuple[Finding, ...] = ()

    @property
    def works(self) -> bool:
        return not self.blocking


def repair(
    options: Options | None = None,
    *,
    into: StrPath | None = None,
    gpu_optional: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
) -> RepairResult:
    """The least work that mends what `doctor` finds; none if it is healthy or none would help.

    With `into`, the install is only read, and a copy at that prefix is mended.
    With `gpu_optional`, it `works` on a machine where no GPU is visible.
    """
    mender = _Mender(configuration.resolve(options), usable_gpus(), progress, dry_run)
    if into is None:
        result = mender.in_place()
    else:
        result = mender.in_a_copy(configuration.prefix_named(into, "--into"))
    blocking = (f for f in result.blocking if not (gpu_optional and f.cause == machine.NO_DEVICE))
    return replace(result, blocking=tuple(blocking))


@dataclass(frozen=True)
class _Mender:
    """`for_a_copy`: a dry run on an install that stands for its copy."""

    config: Configuration
    gpus: GpuSurvey
    progress: Progress
    dry_run: bool
    for_a_copy: bool = False

    def in_place(self) -> RepairResult:
        store = Store(self.config.prefix)
        if lost := lost_link(store):
            _mend_link(store, lost, self.progress, self.dry_run)
        exam = self._examination()
        found, checks = examine(exam)
        hidden: list[Fault] = []
        left = found
        if not (built := self._sync(exam, found)):
            built = BuildResult(_idle_plan(exam), store.live(), checks=tuple(checks))
        elif not self.dry_run:
            built, hidden, left = self._follow_up(exam, found, built)
        elif built.plan.changes_anything:
            left = [fault for fault in found if not _is_mendable(fault)]
        return RepairResult(
            built,
            found=(*filter(None, [lost]), *(fault.finding for fault in (*found, *hidden))),
            remaining=tuple(fault.finding for fault in left),
            blocking=tuple(fault.finding for fault in left if not fault.tolerable),
        )

    def in_a_copy(self, into: Path) -> RepairResult:
        source, store = Store(self.config.prefix), Store(into)
        own = replace(self, config=replace(self.config, prefix=into))
        original = copying.describe(source)
        if copying.is_copy(store, original):
            # One that needs nothing is only read: it may be read-only too, and no job should wait.
            foreseen = replace(own, dry_run=True).in_place()
            if self.dry_run or not foreseen.build.plan.changes_anything:
                return foreseen
        copying.check_place(store, source)
        if self.dry_run:
            # There is no copy to look at yet, but it will have the faults of the original.
            return _as_copied(replace(self, for_a_copy=True).in_place(), into, switched=False)
        store.create()
        # Many jobs may start at once with one home. The first mends the copy for all of them.
        with locked(store.path / "copy.lock", str(into), wait=True):
            if is_new := not copying.is_copy(store, original):
                copying.copy_install(source, original, store, self.progress)
            result = own.in_place()
        return _as_copied(result, into, switched=True) if is_new else result

    def _examination(self) -> Examination:
        install = Store(self.config.prefix).require_install()
        return Examination(install, self.config, recipes_of(install, self.config), self.gpus)

    def _follow_up(
        self, exam: Examination, faults: list[Fault], first: BuildResult
    ) -> tuple[BuildResult, list[Fault], list[Fault]]:
        """The whole build, the faults that came to light on the way, and those that are left.

        An install that cannot load hides what only running it shows, so there may be a second sync.
        """
        if first.failure:
            hidden = _untouched(failed_checks(exam, first.checks), first.plan)
            left = [*faults, *hidden]
        else:
            exam = self._examination()
            left, _ = examine(exam)
            hidden = _untouched(left, first.plan)
        second = self._sync(exam, left) if hidden else None
        if failure := (second or first).failure:
            raise failure
        if not second:
            return first, [], left
        left, _ = examine(self._examination())
        return second if first.failure else _together(first, second), hidden, left

    def _sync(self, exam: Examination, faults: Sequence[Fault]) -> BuildResult | None:
        """None if there is nothing that a new generation would mend."""
        config, gpus, causes = self.config, self.gpus, {fault.finding.cause for fault in faults}
        on_gpu = [name for name in exam.packages if exam.book.recipes[name].gpu]
        # An older toolkit does suit an old driver, but that move is the user's to ask for.
        cured = causes & {"driver-insufficient"} if config.toolkit else set()
        if (causes - cured) & set(machine.CAUSES) and exam.cards:
            # Cards that cannot be used are no guide for a build, but the rest can still be mended.
            faults = [fault for fault in faults if {*on_gpu}.isdisjoint(fault.packages)]
            gpus, cured = GpuSurvey(), set()
        reasons = {n: _as_reason(f.finding.summary) for f in reversed(faults) for n in f.packages}
        reasons |= dict.fromkeys(
            on_gpu if cured else (), "the driver cannot run the CUDA it was built with"
        )
        has_work = reasons or config.force or config.forget or any(f.relinkable for f in faults)
        if not (has_work or exam.install.moved_from):
            return None
        # An interpreter that was adopted, and works, outlasts even --force.
        adopted = set() if exam.install.interpreter_package else {INTERPRETER} - reasons.keys()
        # With nothing to rebuild, a plan that names no package only relocates.
        names = [name for name in exam.packages if has_work and name not in adopted]
        # What is only added must not stand in the way of the rest.
        added = frozenset(reasons) - exam.packages.keys()
        with opened(config, self.progress, gpus=gpus, dry_run=self.dry_run) as workspace:
            if self.for_a_copy:
                # That will be ours to change, and will lie in a store.
                workspace.refusal, workspace.is_plain = None, False
            elif isinstance(refusal := workspace.refusal, ReadOnlyError):
                refusal.hint = f"Mend a copy: {exam.repair} --into DIR. {refusal.hint}"
            request = workspace.request(
                [*names, *sorted(added)], mend_only=True, rebuild_reasons=reasons, optional=added
            )
            result = sync(workspace, request)
        if result.checks or not result.failure:
            return result
        if not faults or not all(fault.tolerable for fault in faults):
            raise result.failure
        workspace.warn(f"The install works, and stays on PTX: {result.failure.message}")
        return None


def _together(first: BuildResult, second: BuildResult) -> BuildResult:
    earlier = {step.name: step for step in first.plan.work}
    steps = (earlier.get(s.name, s) if s.action == "keep" else s for s in second.plan.steps)
    plan = replace(second.plan, steps=tuple(steps))
    return replace(second, plan=plan, edits=first.edits + second.edits)


def _is_mendable(fault: Fault) -> bool:
    return bool(fault.packages) or fault.relinkable or fault.finding.rebuild_helps == "yes"


def _as_copied(result: RepairResult, into: Path, *, switched: bool) -> RepairResult:
    """As told of the copy, which is itself a change even if nothing needs mending."""
    plan, generation = result.build.plan, result.build.generation if switched else None
    plan = replace(plan, prefix=into, chores=tuple(dict.fromkeys([NEW_PLACE, *plan.chores])))
    build = replace(result.build, plan=plan, generation=generation, switched=switched)
    return replace(result, build=build)


def _untouched(faults: Iterable[Fault], plan: Plan) -> list[Fault]:
    """Those in packages that the plan leaves as they are; building another twice mends nothing."""
    done = {*(step.name for step in plan.work), *plan.left_out}
    return [fault for fault in faults if fault.packages and done.isdisjoint(fault.packages)]


def _mend_link(store: Store, lost: Finding, progress: Progress, dry_run: bool) -> None:
    if dry_run or not store.finished():
        raise RebuildError(f"{lost.summary} {lost.evidence}", lost.remedy)
    if is_interrupted(store):
        with exclusive(store):
            progress(Event("note", "Finished the adoption that was cut short."))
    if not store.live_install():
        finished = store.finished()
        once_live = [entry.generation for entry in store.history() if entry.generation in finished]
        number = roll_back(store, (once_live or finished)[-1]).generation
        progress(Event("note", f"{store.prefix} points to generation {number} again."))


def _as_reason(sentence: str) -> str:
    """A name such as LookupTable keeps its capital."""
    first, space, rest = sentence.rstrip(".").partition(" ")
    return (first.lower() if first.istitle() else first) + space + rest


def _idle_plan(exam: Examination) -> Plan:
    served = served_targets(exam.packages.values())
    steps = tuple(Step(name, "keep", "nothing that a rebuild would mend") for name in exam.packages)
    toolkit = str(exam.runtime or "")
    return Plan(exam.config.prefix, served, THE_INSTALL, steps, toolkit=toolkit)
