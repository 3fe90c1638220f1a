"""The least work that mends what doctor found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rebuild.builder.planning import Request, make_plan
from rebuild.builder.run import BuildResult, carry_out
from rebuild.cuda.arch import Arch, Target, merge_targets
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.targets import TargetList
from rebuild.diagnose import machine
from rebuild.diagnose.doctor import examine, failed_checks, is_told, lost_link, wanted_archs
from rebuild.diagnose.finding import Finding
from rebuild.diagnose.patient import Fault, Patient
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress
from rebuild.plan.model import Plan, Step
from rebuild.plan.targets import served_targets
from rebuild.plan.toolkit import NoToolkitError
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.settings import Settings
from rebuild.store.history import roll_back
from rebuild.store.layout import Store
from rebuild.store.switch import exclusive, is_interrupted
from rebuild.text import listed
from rebuild.verify.check import VerificationError


@dataclass(frozen=True)
class RepairResult:
    """`found` is what was wrong before; `remaining` is what is wrong still.

    It `works` if all that remains can be lived with, as a slow start can.
    """

    build: BuildResult
    found: tuple[Finding, ...] = ()
    remaining: tuple[Finding, ...] = ()
    works: bool = True


def repair(
    settings: Settings, book: RecipeBook, gpus: GpuSurvey, progress: Progress, *, dry_run: bool
) -> RepairResult:
    store = Store(settings.prefix)
    if lost := lost_link(store):
        _mend_link(store, lost, progress, dry_run)
    patient = Patient(store.require_install(), settings, book, gpus)
    faults, checks = examine(patient)
    request = _request(patient, faults, progress)
    if not request:
        built, left = BuildResult(_idle_plan(patient), store.live(), checks=tuple(checks)), faults
    elif dry_run:
        built = BuildResult(make_plan(request), store.live())
        left = [
            fault
            for fault in faults
            if not (fault.packages or fault.relinkable or fault.finding.rebuild_helps == "yes")
        ]
    else:
        built, hidden, left = _mend(patient, faults, request, progress)
        faults += hidden
    return RepairResult(
        built,
        found=(*filter(None, [lost]), *(fault.finding for fault in faults)),
        remaining=tuple(fault.finding for fault in left),
        works=all(fault.tolerable for fault in left),
    )


def _mend(
    patient: Patient, faults: list[Fault], request: Request, progress: Progress
) -> tuple[BuildResult, list[Fault], list[Fault]]:
    """The build, the faults that came to light on the way, and those that are left.

    An install that cannot load hides what only running it shows, so there may be a second round.
    """

    def afresh() -> Patient:
        install = Store(patient.settings.prefix).require_install()
        return replace(patient, install=install)

    try:
        first = carry_out(request, progress)
    except VerificationError as error:
        hidden = _untouched(failed_checks(patient, error.checks), make_plan(request))
        if not (hidden and (again := _request(patient, [*faults, *hidden], progress))):
            raise
        return carry_out(again, progress), hidden, examine(afresh())[0]
    mended = afresh()
    left, _ = examine(mended)
    hidden = _untouched(left, first.plan)
    if not (hidden and (again := _request(mended, left, progress))):
        return first, [], left
    second = carry_out(again, progress)
    earlier = {step.name: step for step in first.plan.work}
    steps = (earlier.get(s.name, s) if s.action == "keep" else s for s in second.plan.steps)
    plan = replace(second.plan, steps=tuple(steps))
    built = replace(second, plan=plan, edits=first.edits + second.edits)
    return built, hidden, examine(afresh())[0]


def _untouched(faults: Iterable[Fault], plan: Plan) -> list[Fault]:
    """Those in packages that the plan leaves as they are; building another twice cures nothing."""
    done = {step.name for step in plan.work}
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


def _request(patient: Patient, faults: Sequence[Fault], progress: Progress) -> Request | None:
    settings = patient.settings
    causes = {fault.finding.cause for fault in faults}
    # An older toolkit does cure an old driver, but that move is the user's to ask for.
    cured = {"driver-insufficient"} if settings.toolkit else set()
    archs = wanted_archs(patient)
    if causes & set(machine.CAUSES) - cured:
        # Cards that cannot be used are no guide for a build, but the rest can still be mended.
        on_gpu = {name for name in patient.packages if patient.book.recipes[name].gpu}
        faults = [f for f in faults if not archs or on_gpu.isdisjoint(f.packages)]
        archs, cured = [], set()
    forced = {name: f.finding.summary for f in reversed(faults) for name in f.packages}
    if causes & cured:
        gpu_packages = (name for name in patient.packages if patient.book.recipes[name].gpu)
        forced |= dict.fromkeys(gpu_packages, "the driver cannot run the CUDA it was built with")
    has_work = forced or settings.force or any(fault.relinkable for fault in faults)
    if not has_work and not patient.install.moved_from:
        return None
    # An interpreter that was adopted, and works, outlasts even --force.
    adopted = set() if patient.install.interpreter_package else {INTERPRETER} - forced.keys()
    # With nothing to rebuild, a plan that names no package only relocates.
    names = [name for name in patient.packages if has_work and name not in adopted]
    forced = {name: _as_reason(why) for name, why in forced.items()}
    request = Request(names, settings, patient.book, patient.gpus, forced, least=True)
    # Named targets that are served already are no reason to compile the GPU code again.
    for_gpus = settings.force or any(patient.book.recipes[name].gpu for name in forced)
    if not names or (is_told(settings) and for_gpus):
        return request
    try:
        return _keeping_targets(request, patient, archs, progress)
    except RebuildError as error:
        if not faults or not all(fault.tolerable for fault in faults):
            raise
        progress(Event("warning", f"The install works, and stays on PTX: {error.message}"))
        return None


def _as_reason(sentence: str) -> str:
    """A name such as LookupTable keeps its capital."""
    first, space, rest = sentence.rstrip(".").partition(" ")
    return (first.lower() if first.istitle() else first) + space + rest


def _keeping_targets(
    request: Request, patient: Patient, archs: Sequence[Arch], progress: Progress
) -> Request:
    """The cards `archs`, and as many of the targets served so far as one toolkit builds."""
    served = served_targets(patient.packages.values())
    has_gpu_code = any(patient.book.recipes[name].gpu for name in patient.packages)
    kept = [
        next((t for t in reversed(served) if t.arch.machine_code_runs_on(arch)), Target(arch))
        for arch in (archs if has_gpu_code else ())
    ]
    origin = patient.settings.targets_from if is_told(patient.settings) else "this machine's GPUs"

    def planned(targets: Sequence[Target]) -> Request:
        settings = replace(
            request.settings,
            targets=TargetList(merge_targets(targets)),
            targets_from=f"{origin} and the install" if archs else "the install",
        )
        attempt = replace(request, settings=settings) if targets else request
        make_plan(attempt)
        return attempt

    try:
        return planned([*kept, *served])
    except NoToolkitError as error:
        for_all = error
    try:
        attempt, dropped = planned(kept), []
    except NoToolkitError:
        # With the flag it would keep them all, so that is the download to announce.
        if for_all.fetching_helps:
            raise for_all from None
        raise
    for target in (target for target in reversed(served) if target not in kept):
        try:
            attempt = planned([*kept, target])
            kept.append(target)
        except NoToolkitError:
            dropped.append(target)
    text = f"No toolkit within reach builds {listed(sorted(dropped))} too; that is dropped."
    progress(Event("warning", text))
    return attempt


def _idle_plan(patient: Patient) -> Plan:
    served = served_targets(patient.packages.values())
    steps = tuple(
        Step(name, "keep", "nothing that a rebuild would mend") for name in patient.packages
    )
    toolkit = str(patient.runtime or "")
    return Plan(patient.settings.prefix, served, "the install", steps, toolkit=toolkit)
