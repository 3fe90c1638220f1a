"""The least work that mends what doctor found."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
from rebuild.diagnose import machine
from rebuild.diagnose.doctor import examine, failed_checks, lost_link
from rebuild.diagnose.examination import Examination, Fault
from rebuild.diagnose.finding import Finding
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress
from rebuild.plan.inputs import Repair, Request
from rebuild.plan.model import Plan, Step
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.gather import make_plan
from rebuild.resolve.target_choice import served_targets
from rebuild.resolve.toolkit_refusal import NoToolkitError
from rebuild.store.history import roll_back
from rebuild.store.layout import Store
from rebuild.store.prefix import ReadOnlyError
from rebuild.store.switch import exclusive, is_interrupted
from rebuild.sync import BuildResult, carry_out
from rebuild.verify.check import VerificationError


@dataclass(frozen=True)
class RepairResult:
    """`found` is what was wrong before; `remaining` is what is wrong still.

    It `works` if all that remains can be lived with, as a slow start can. `blocking` is the rest.
    """

    build: BuildResult
    found: tuple[Finding, ...] = ()
    remaining: tuple[Finding, ...] = ()
    works: bool = True
    blocking: tuple[Finding, ...] = ()

    def without_needing_a_gpu(self) -> "RepairResult":
        blocking = tuple(finding for finding in self.blocking if finding.cause != machine.NO_DEVICE)
        return replace(self, works=not blocking, blocking=blocking)


def repair(
    config: Configuration,
    book: RecipeBook,
    gpus: GpuSurvey,
    progress: Progress,
    *,
    dry_run: bool,
    foresee: Callable[[Request], Plan] = make_plan,
) -> RepairResult:
    """`foresee` makes the plan of a dry run."""
    store = Store(config.prefix)
    if lost := lost_link(store):
        _mend_link(store, lost, progress, dry_run)
    exam = Examination(store.require_install(), config, book, gpus)
    faults, checks = examine(exam)
    built, left = BuildResult(_idle_plan(exam), store.live(), checks=tuple(checks)), faults
    request = _request(exam, faults)
    try:
        if request and dry_run:
            built = BuildResult(foresee(request), store.live())
            if built.plan.changes_anything:
                left = [fault for fault in faults if not _is_mendable(fault)]
        elif request:
            built, hidden, left = _mend(exam, faults, request, progress)
            faults = [*faults, *hidden]
    except ReadOnlyError as error:
        error.hint = f"Mend a copy: {exam.repair} --into DIR. {error.hint}"
        raise
    except NoToolkitError as error:
        if not faults or not all(fault.tolerable for fault in faults):
            raise
        progress(Event("warning", f"The install works, and stays on PTX: {error.message}"))
    return RepairResult(
        built,
        found=(*filter(None, [lost]), *(fault.finding for fault in faults)),
        remaining=tuple(fault.finding for fault in left),
        works=all(fault.tolerable for fault in left),
        blocking=tuple(fault.finding for fault in left if not fault.tolerable),
    )


def _is_mendable(fault: Fault) -> bool:
    return bool(fault.packages) or fault.relinkable or fault.finding.rebuild_helps == "yes"


def _mend(
    exam: Examination, faults: list[Fault], request: Request, progress: Progress
) -> tuple[BuildResult, list[Fault], list[Fault]]:
    """The build, the faults that came to light on the way, and those that are left.

    An install that cannot load hides what only running it shows, so there may be a second round.
    """

    def afresh() -> Examination:
        install = Store(exam.config.prefix).require_install()
        return replace(exam, install=install)

    plans: list[Plan] = []

    def noting_plans(event: Event) -> None:
        plans.extend(filter(None, [event.plan]))
        progress(event)

    try:
        first = carry_out(request, noting_plans)
    except VerificationError as error:
        hidden = _untouched(failed_checks(exam, error.checks), plans[-1])
        if not (hidden and (again := _request(exam, [*faults, *hidden]))):
            raise
        return carry_out(again, progress), hidden, examine(afresh())[0]
    mended = afresh()
    left, _ = examine(mended)
    hidden = _untouched(left, first.plan)
    if not (hidden and (again := _request(mended, left))):
        return first, [], left
    second = carry_out(again, progress)
    earlier = {step.name: step for step in first.plan.work}
    steps = (earlier.get(s.name, s) if s.action == "keep" else s for s in second.plan.steps)
    plan = replace(second.plan, steps=tuple(steps))
    built = replace(second, plan=plan, edits=first.edits + second.edits)
    return built, hidden, examine(afresh())[0]


def _untouched(faults: Iterable[Fault], plan: Plan) -> list[Fault]:
    """Those in packages that the plan leaves as they are; building another twice cures nothing."""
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


def _request(exam: Examination, faults: Sequence[Fault]) -> Request | None:
    config, cards = exam.config, exam.cards
    causes = {fault.finding.cause for fault in faults}
    on_gpu = [name for name in exam.packages if exam.book.recipes[name].gpu]
    # An older toolkit does cure an old driver, but that move is the user's to ask for.
    cured = {"driver-insufficient"} if config.toolkit else set()
    if causes & set(machine.CAUSES) - cured:
        # Cards that cannot be used are no guide for a build, but the rest can still be mended.
        faults = [fault for fault in faults if not cards or {*on_gpu}.isdisjoint(fault.packages)]
        cards, cured = [], set()
    reasons = {name: _as_reason(f.finding.summary) for f in reversed(faults) for name in f.packages}
    if causes & cured:
        reasons |= dict.fromkeys(on_gpu, "the driver cannot run the CUDA it was built with")
    has_work = reasons or config.force or any(fault.relinkable for fault in faults)
    if not has_work and not exam.install.moved_from:
        return None
    # An interpreter that was adopted, and works, outlasts even --force.
    adopted = set() if exam.install.interpreter_package else {INTERPRETER} - reasons.keys()
    # With nothing to rebuild, a plan that names no package only relocates.
    names = [name for name in exam.packages if has_work and name not in adopted]
    # What is only added must not stand in the way of the rest.
    added = frozenset(reasons) - exam.packages.keys()
    repair = Repair(tuple(cards))
    names += sorted(added)
    return Request(names, config, exam.book, exam.gpus, reasons, repair, optional=added)


def _as_reason(sentence: str) -> str:
    """A name such as LookupTable keeps its capital."""
    first, space, rest = sentence.rstrip(".").partition(" ")
    return (first.lower() if first.istitle() else first) + space + rest


def _idle_plan(exam: Examination) -> Plan:
    served = served_targets(exam.packages.values())
    steps = tuple(Step(name, "keep", "nothing that a rebuild would mend") for name in exam.packages)
    toolkit = str(exam.runtime or "")
    return Plan(exam.config.prefix, served, "the install", steps, toolkit=toolkit)
