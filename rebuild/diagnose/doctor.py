"""Compares an install with this machine. Reads only."""

import io
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.cuda.arch import Arch, Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.diagnose import behaviour, machine, tree
from rebuild.diagnose.explain import explain_log
from rebuild.diagnose.finding import Finding, Helps
from rebuild.diagnose.gpu_code import gpu_code_faults
from rebuild.diagnose.patient import Fault, Patient
from rebuild.plan.spelling import ARCH_LIST
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.settings import Settings
from rebuild.store.layout import Store
from rebuild.store.switch import is_interrupted
from rebuild.verify import load
from rebuild.verify.check import Check
from rebuild.verify.culprits import check_interpreter, culprits
from rebuild.verify.install import run_on_gpus
from rebuild.verify.scripts import cannot_start, lua_checks, run_on_cpu


@dataclass(frozen=True)
class Diagnosis:
    """`findings` is empty when the install is healthy; `checks` are those that were tried."""

    prefix: Path
    findings: tuple[Finding, ...]
    checks: tuple[Check, ...] = ()


def diagnose(settings: Settings, book: RecipeBook, gpus: GpuSurvey) -> Diagnosis:
    store = Store(settings.prefix)
    if finding := lost_link(store):
        return Diagnosis(store.prefix, (finding,))
    faults, checks = examine(Patient(store.require_install(), settings, book, gpus))
    return Diagnosis(store.prefix, tuple(fault.finding for fault in faults), tuple(checks))


def examine(patient: Patient) -> tuple[list[Fault], list[Check]]:
    """Root causes first. Packages are loaded only when the files alone explain nothing."""
    faults = [*map(Fault, _machine_findings(patient)), *tree.moved(patient)]
    faults += [*tree.missing_rocks(patient), *tree.missing_libraries(patient)]
    cannot_load = any(fault.finding.cause not in machine.CAUSES for fault in faults)
    checks = []
    if not any(INTERPRETER in fault.packages for fault in faults):
        checks = check_interpreter(patient.install, patient.book, patient.settings.lua_heap)
        faults += behaviour.interpreter(patient, checks)
    archs = wanted_archs(patient)
    faults += gpu_code_faults(patient, archs)
    # A wrong card would only fail as foretold, and PTX would take minutes.
    may_run_kernels = not faults
    faults += [*behaviour.missing_cures(patient), *tree.shadowed(patient)]
    faults += [*tree.different_dates(patient), *tree.cudnn(patient)]
    curable, warnings = behaviour.second_best_libraries(patient)
    if not (cannot_load or cannot_start(checks)):
        tried = _try_packages(patient, archs, with_kernels=may_run_kernels)
        faults += failed_checks(patient, tried)
        checks += tried
    return sorted([*faults, *curable], key=lambda fault: fault.tolerable), [*checks, *warnings]


def _try_packages(patient: Patient, archs: Sequence[Arch], *, with_kernels: bool) -> list[Check]:
    scripts = list(lua_checks(patient.install, patient.book, list(patient.packages)))
    checks = run_on_cpu(patient.install, [s for s in scripts if s.name == load.NAME])
    if with_kernels and all(check.status == "passed" for check in checks):
        on_gpu = [script for script in scripts if script.on_gpu]
        targets = [Target(arch) for arch in archs]
        checks += run_on_gpus(patient.install, on_gpu, targets, patient.gpus, built=False)
    return checks


def is_told(settings: Settings) -> bool:
    """Whether the user named the targets for us. The old variable may be an image's leftover."""
    return settings.targets is not None and settings.targets_from != ARCH_LIST


def wanted_archs(patient: Patient) -> list[Arch]:
    named = patient.settings.targets
    if named and is_told(patient.settings):
        release = patient.install.toolkit if named.everything else None
        return sorted({target.arch.chip for target in named.spelled_out(release)})
    return patient.gpus.archs


def lost_link(store: Store) -> Finding | None:
    prefix = shlex.quote(str(store.prefix))
    if is_interrupted(store):
        evidence = f"{store.path}/journal is there"
        summary, remedy = "An adoption was cut short.", f"rebuild repair --prefix {prefix}"
    elif store.live_install():
        return None
    elif finished := store.finished():
        summary = "The prefix's link is lost, but its generations are there."
        evidence = f"{store.prefix} leads nowhere; {store.path} has generation {finished[-1]}"
        remedy = f"rebuild repair --prefix {prefix}"
    elif store.prefix.is_symlink():
        summary = "The prefix is a link into a store that is gone."
        evidence = f"{store.prefix} points to {store.prefix.readlink()}, which does not exist"
        remedy = (
            f"Copy or mount {store.path} too; to ship an install, use 'rebuild export'. "
            f"Or start afresh: rebuild torch-stack --prefix {prefix}"
        )
    else:
        return None
    return Finding("module-not-found", "no", summary, evidence, remedy)


def _machine_findings(patient: Patient) -> Iterator[Finding]:
    uses_gpus = patient.install.gpu_libraries or any(
        patient.book.recipes[n].gpu for n in patient.packages
    )
    if uses_gpus and not is_told(patient.settings):
        yield from machine.device_findings(patient.gpus)
    if set(wanted_archs(patient)) & set(patient.gpus.archs):
        yield from machine.driver_findings(patient.gpus, patient.runtime, patient.repair)


def failed_checks(patient: Patient, checks: Sequence[Check]) -> Iterator[Fault]:
    """One fault for each cause among the failed checks."""
    faults: dict[str, Fault] = {}
    others = [(c.package, c) for c in checks if c.status == "failed" and c.name != load.NAME]
    for package, check in (*culprits(checks, patient.packages, patient.book).items(), *others):
        evidence = f"{check.package}, {check.name}: {check.detail}"
        unknown = Finding("undetermined", "unknown", "A check failed.", "", patient.repair)
        explained = explain_log(io.BytesIO(check.detail.encode()))
        finding = next((f for f in explained if f.cause != unknown.cause), unknown)
        mendable = finding.cause not in (*machine.CAUSES, "gpu-out-of-memory", "cudnn-mismatch")
        if mendable:
            helps: Helps = "unknown" if finding.cause == "undetermined" else "yes"
            finding = finding._replace(rebuild_helps=helps, remedy=patient.repair)
        known = faults.get(finding.cause, Fault(finding._replace(evidence=evidence)))
        faults[finding.cause] = replace(known, packages=known.packages + (package,) * mendable)
    yield from faults.values()
