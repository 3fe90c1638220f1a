"""The least work that mends what doctor found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rebuild.builder.planning import Request, make_plan, served_targets
from rebuild.builder.run import BuildResult, carry_out
from rebuild.cuda.arch import Target, merge_targets
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.targets import TargetList
from rebuild.diagnose import machine
from rebuild.diagnose.doctor import examine, is_told, lost_link
from rebuild.diagnose.finding import Finding
from rebuild.diagnose.patient import Fault, Patient
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress
from rebuild.plan.model import Plan, Step
from rebuild.plan.toolkit import NoToolkitError
from rebuild.recipe.book import RecipeBook
from rebuild.settings import Settings
from rebuild.store.history import roll_back
from rebuild.store.layout import Store
from rebuild.store.switch import exclusive, is_interrupted
from rebuild.text import listed

_SLOW = "slow-ptx-jit"


@dataclass(frozen=True)
class RepairResult:
    """`found` is what was wrong before; `remaining` is what is wrong still."""

    build: BuildResult
    found: tuple[Finding, ...] = ()
    remaining: tuple[Finding, ...] = ()

    @property
    def works(self) -> bool:
        """A slow start is no reason to keep a container from starting."""
        return all(finding.cause == _SLOW for finding in self.remaining)


def repair(
    settings: Settings, book: RecipeBook, gpus: GpuSurvey, progress: Progress, *, dry_run: bool
) -> RepairResult:
    store = Store(settings.prefix)
    if lost := lost_link(store):
        _mend_link(store, lost, progress, dry_run)
    patient = Patient(store.require_install(), settings, book, gpus)
    faults, checks = examine(patient)
    found = tuple(fault.finding for fault in faults)
    request = _request(patient, faults, progress)
    if not request:
        return RepairResult(
            BuildResult(_idle_plan(patient), store.live(), checks=tuple(checks)), found, found
        )
    if dry_run:
        unmended = tuple(
            f.finding for f in faults if not f.packages and f.finding.rebuild_helps != "yes"
        )
        return RepairResult(BuildResult(make_plan(request), store.live()), found, unmended)
    built = carry_out(request, progress)
    after, _ = examine(Patient(store.require_install(), settings, book, gpus))
    return RepairResult(built, found, tuple(fault.finding for fault in after))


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
    if causes & set(machine.CAUSES) - cured:
        faults = []
    forced = {name: f.finding.summary for f in reversed(faults) for name in f.packages}
    if faults and causes & cured:
        gpu_packages = (name for name in patient.packages if patient.book.recipes[name].gpu)
        forced |= dict.fromkeys(gpu_packages, "the driver cannot run the CUDA it was built with")
    if not forced and not patient.install.moved_from and not settings.force:
        return None
    # With nothing to rebuild, a plan that names no package only relocates.
    names = list(patient.packages) if forced or settings.force else []
    forced = {name: why[0].lower() + why[1:].rstrip(".") for name, why in forced.items()}
    request = Request(names, settings, patient.book, patient.gpus, forced, least=True)
    if not names or is_told(settings):
        return request
    try:
        return _keeping_targets(request, patient, progress)
    except RebuildError as error:
        if causes != {_SLOW}:
            raise
        progress(Event("warning", f"The install works, and stays on PTX: {error.message}"))
        return None


def _keeping_targets(request: Request, patient: Patient, progress: Progress) -> Request:
    """This machine's cards and the targets served so far; the oldest go if no toolkit has all."""
    served = list(served_targets(patient.packages.values()))
    needed = [
        next((t for t in reversed(served) if t.arch.machine_code_runs_on(arch)), Target(arch))
        for arch in patient.gpus.archs
    ]
    extra = [target for target in served if target not in needed]
    for dropped in range(len(extra) + 1):
        targets = TargetList(merge_targets([*needed, *extra[dropped:]]))
        settings = replace(
            request.settings, targets=targets, targets_from="this machine's GPUs and the install"
        )
        attempt = replace(request, settings=settings) if targets.targets else request
        try:
            make_plan(attempt)
        except NoToolkitError:
            if dropped == len(extra):
                raise
            continue
        if dropped:
            text = f"No toolkit within reach builds {listed(extra[:dropped])} too; that is dropped."
            progress(Event("warning", text))
        break
    return attempt


def _idle_plan(patient: Patient) -> Plan:
    served = served_targets(patient.packages.values())
    steps = tuple(
        Step(name, "keep", "nothing that a rebuild would mend") for name in patient.packages
    )
    toolkit = str(patient.runtime or "")
    return Plan(patient.settings.prefix, served, "the install", steps, toolkit=toolkit)
