"""Faults with which programs still end well, but not with the results that Torch7 gave."""

from collections.abc import Iterator, Sequence

from rebuild.builder.relink import find_relinks
from rebuild.diagnose.finding import Finding, Helps
from rebuild.diagnose.patient import Fault, Patient
from rebuild.plan.conditions import cures_due
from rebuild.recipe.model import INTERPRETER, Cure
from rebuild.text import listed
from rebuild.verify.check import Check
from rebuild.verify.scripts import cannot_start

_INCOMPATIBLE = "interpreter-incompatible"


def interpreter(patient: Patient, checks: Sequence[Check]) -> Iterator[Fault]:
    if not (failed := [check.detail for check in checks if check.status == "failed"]):
        return
    summary = "The interpreter does not behave as Torch7's did."
    if cannot_start(checks):
        summary = "The interpreter is missing, or cannot start."
    if patient.install.runs_on_luajit:
        finding = Finding(_INCOMPATIBLE, "yes", summary, "; ".join(failed), patient.repair)
        yield Fault(finding, (INTERPRETER,))
    else:
        remedy = (
            f"Put a working Lua {patient.install.lua_version} at "
            f"{patient.install.real_interpreter}; LuaJIT cannot load this install's rocks."
        )
        yield Fault(Finding(_INCOMPATIBLE, "no", summary, "; ".join(failed), remedy))


def missing_cures(patient: Patient) -> Iterator[Fault]:
    lacking: dict[Cure, list[str]] = {}
    for name, found in patient.packages.items():
        for cure in cures_due(patient.book, name, found.package) if found.package else ():
            if found.package and cure.name not in found.package.cures:
                lacking.setdefault(cure, []).append(name)
    for cure, names in lacking.items():
        evidence = f"the build of {listed(names)} lacked the cure '{cure.name}'"
        finding = Finding(cure.cause, "yes", cure.without, evidence, patient.repair)
        yield Fault(finding, tuple(names))


def second_best_libraries(patient: Patient) -> tuple[list[Fault], list[Check]]:
    """Where the machine has only its own second-best build, that is a warning and no fault."""
    faults, warnings = [], []
    for relink in find_relinks(patient.install, patient.book, patient.packages):
        name, prefer = relink.library.name, relink.prefer
        summary = f"The {name} in use is not the {prefer.kind}, so {prefer.otherwise}."
        remedy = patient.repair if relink.folder else f"{patient.repair} --fetch-toolchain"
        in_reach = bool(relink.folder) or patient.settings.fetch_toolchain
        if in_reach or relink.toolchain:
            helps: Helps = "yes" if relink.folder else "after-fix"
            evidence = f"{relink.binary.name} loads {relink.loaded}"
            finding = Finding("build-dependency-missing", helps, summary, evidence, remedy)
            faults.append(Fault(finding, tolerable=True, relinkable=in_reach))
        else:
            warnings.append(Check(relink.package, name, "warning", f"{summary} Run: {remedy}"))
    return faults, warnings
