"""Compares an install with this machine. Reads only."""

import io
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rebuild.cuda.arch import Target
from rebuild.diagnose import behaviour, damage, machine
from rebuild.diagnose.examination import Examination, Fault
from rebuild.diagnose.explain import explain_log
from rebuild.diagnose.finding import Finding, Helps
from rebuild.diagnose.gpu_code import gpu_code_faults
from rebuild.recipe.conventions import conventions
from rebuild.recipe.model import INTERPRETER
from rebuild.store.layout import Store
from rebuild.store.switch import is_interrupted
from rebuild.system.text import listed
from rebuild.verify import load
from rebuild.verify.all_checks import Verifier
from rebuild.verify.check import Check
from rebuild.verify.culprits import check_interpreter, culprits
from rebuild.verify.lua_checks import cannot_start, cure_checks, lua_checks, run_on_cpu


def examine(exam: Examination) -> tuple[list[Fault], list[Check]]:
    """Root causes first. Packages are loaded only when the files alone explain nothing."""
    broken = [*damage.moved(exam), *damage.missing_rocks(exam), *damage.missing_libraries(exam)]
    faults = [*map(Fault, _machine_findings(exam)), *broken]
    checks = []
    if not any(INTERPRETER in fault.packages for fault in faults):
        checks = check_interpreter(exam.install, exam.book, exam.config.lua_heap)
        faults += behaviour.interpreter(exam, checks)
    faults += gpu_code_faults(exam)
    # A wrong card would only fail as foretold, and PTX would take minutes.
    may_run_kernels = not faults
    faults += [*damage.shadowed(exam), *damage.private_libraries(exam)]
    faults += [*damage.different_dates(exam), *damage.mismatched_bindings(exam)]
    faults += behaviour.wrong_libraries(exam)
    curable, warnings = behaviour.second_best_libraries(exam)
    may_load = not (broken or cannot_start(checks))
    tried, of_cures = _try_packages(exam, with_kernels=may_run_kernels) if may_load else ([], [])
    uncured, unchecked = behaviour.uncured(exam, [*tried, *of_cures])
    faults += [*uncured, *failed_checks(exam, tried), *curable]
    checks += [*tried, *of_cures, *unchecked, *warnings, *_idle_gpus(exam)]
    return sorted(faults, key=lambda fault: fault.tolerable), checks


def _try_packages(exam: Examination, *, with_kernels: bool) -> tuple[list[Check], list[Check]]:
    """Whether they load and run their kernels; and the checks of their cures."""
    install, book, names = exam.install, exam.book, list(exam.packages)
    scripts = list(lua_checks(install, book, names))
    checks = run_on_cpu(install, [script for script in scripts if script.name == load.NAME])
    unusable = book.dependants(check.package for check in checks if check.status == "failed")
    usable = [name for name in names if name not in unusable]
    of_cures = run_on_cpu(install, cure_checks(install, book, usable))
    if with_kernels and all(check.status != "failed" for check in (*checks, *of_cures)):
        verifier = Verifier(install, book, [*map(Target, exam.cards)], exam.gpus)
        checks += verifier.run_on_gpus([script for script in scripts if script.on_gpu])
    return checks, of_cures


def lost_link(store: Store) -> Finding | None:
    prefix = shlex.quote(str(store.prefix))
    remedy = f"rebuild repair --prefix {prefix}"
    if is_interrupted(store):
        summary, evidence = "An adoption was cut short.", f"{store.path}/journal is there"
    elif store.live_install():
        return None
    elif finished := store.finished():
        summary = "The prefix's link is lost, but its generations are there."
        evidence = f"{store.prefix} leads nowhere; {store.path} has generation {finished[-1]}"
    elif store.prefix.is_symlink():
        summary = "The prefix is a link into a store that is gone."
        evidence = f"{store.prefix} points to {store.prefix.readlink()}, which does not exist"
        remedy = (
            f"Copy or mount {store.path} too; to ship an install, use 'rebuild export'. "
            f"Or start afresh: rebuild {conventions().usual_stack} --prefix {prefix}"
        )
    else:
        return None
    return Finding("module-not-found", "no", summary, evidence, remedy)


def _idle_gpus(exam: Examination) -> Iterator[Check]:
    if exam.gpus.gpus and not exam.uses_gpus:
        cards = listed(dict.fromkeys(gpu.name for gpu in exam.gpus.gpus))
        command = exam.command(conventions().usual_stack)
        detail = f"Nothing in this install can use the GPU ({cards}). For that, run: {command}"
        yield Check("install", "GPU code", "warning", detail)


def _machine_findings(exam: Examination) -> Iterator[Finding]:
    if exam.uses_gpus and (exam.gpus.gpus or not exam.config.own_targets):
        yield from machine.device_findings(exam.gpus)
    if set(exam.cards) & set(exam.gpus.archs):
        yield from machine.driver_findings(exam.gpus, exam.runtime, exam.repair)


def failed_checks(exam: Examination, checks: Sequence[Check]) -> Iterator[Fault]:
    """One fault for each cause among the failed checks."""
    faults: dict[str, Fault] = {}
    beyond_us = (*machine.CAUSES, "gpu-out-of-memory", *(b.cause for b in conventions().bindings))
    others = [(c.package, c) for c in checks if c.status == "failed" and c.name != load.NAME]
    for package, check in (*culprits(checks, exam.packages, exam.book).items(), *others):
        finding = _explained(check)
        if finding.cause in beyond_us:
            faults.setdefault(finding.cause, Fault(finding))
            continue
        helps: Helps = "unknown" if finding.rebuild_helps == "unknown" else "yes"
        first = Fault(finding._replace(rebuild_helps=helps, remedy=exam.repair))
        known = faults.get(finding.cause, first)
        faults[finding.cause] = replace(known, packages=(*known.packages, package))
    yield from faults.values()


def _explained(check: Check) -> Finding:
    """Its detail is read as `explain` reads a log."""
    unknown = Finding("undetermined", "unknown", "A check failed.", "", "")
    found = (f for f in explain_log(io.BytesIO(check.detail.encode())) if f.cause != unknown.cause)
    return next(found, unknown)._replace(evidence=f"{check.package}, {check.name}: {check.detail}")
