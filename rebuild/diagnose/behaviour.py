"""Faults with which programs still end well, but not with the results that Torch7 gave."""

from collections.abc import Iterator, Sequence

from rebuild.diagnose.examination import Examination, Fault
from rebuild.diagnose.finding import Finding, Helps
from rebuild.install.relink import find_relinks
from rebuild.plan.specify import missing_cures
from rebuild.recipe.model import INTERPRETER, Cure
from rebuild.system.text import listed
from rebuild.verify.check import Check
from rebuild.verify.lua_checks import cannot_start

_INCOMPATIBLE = "interpreter-incompatible"


def interpreter(exam: Examination, checks: Sequence[Check]) -> Iterator[Fault]:
    if not (failed := [check.detail for check in checks if check.status == "failed"]):
        return
    summary = "The interpreter does not behave as Torch7's did."
    if cannot_start(checks):
        summary = "The interpreter is missing, or cannot start."
    if exam.install.runs_on_luajit:
        finding = Finding(_INCOMPATIBLE, "yes", summary, "; ".join(failed), exam.repair)
        yield Fault(finding, (INTERPRETER,))
    else:
        remedy = (
            f"Put a working Lua {exam.install.lua_version} at "
            f"{exam.install.real_interpreter}; LuaJIT cannot load this install's rocks."
        )
        yield Fault(Finding(_INCOMPATIBLE, "no", summary, "; ".join(failed), remedy))


def uncured(exam: Examination) -> Iterator[Fault]:
    lacking: dict[Cure, list[str]] = {}
    for name, found in exam.packages.items():
        for cure in missing_cures(exam.book, name, found.package) if found.package else ():
            lacking.setdefault(cure, []).append(name)
    for cure, names in lacking.items():
        evidence = f"the build of {listed(names)} lacked the cure '{cure.name}'"
        finding = Finding(cure.cause, "yes", cure.without, evidence, exam.repair)
        yield Fault(finding, tuple(names))


def second_best_libraries(exam: Examination) -> tuple[list[Fault], list[Check]]:
    """Where the machine has only its own second-best build, that is a warning and no fault."""
    faults, warnings = [], []
    for relink in find_relinks(exam.install, exam.book, exam.packages):
        name, prefer = relink.library.name, relink.prefer
        summary = f"The {name} in use is not the {prefer.kind}, so {prefer.otherwise}."
        remedy = exam.repair if relink.folder else f"{exam.repair} --fetch-toolchain"
        in_reach = bool(relink.folder) or bool(exam.config.fetch_toolchain)
        if in_reach or relink.toolchain:
            helps: Helps = "yes" if relink.folder else "after-fix"
            evidence = f"{relink.binary.name} loads {relink.loaded}"
            finding = Finding("build-dependency-missing", helps, summary, evidence, remedy)
            faults.append(Fault(finding, tolerable=True, relinkable=in_reach))
        else:
            warnings.append(Check(relink.package, name, "warning", f"{summary} Run: {remedy}"))
    return faults, warnings
