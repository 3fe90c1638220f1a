"""Faults with which programs still end well, but not with the results that Torch7 gave."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rebuild import migrations
from rebuild.diagnose.examination import Examination, Fault
from rebuild.diagnose.finding import Finding, Helps
from rebuild.install.relink import find_relinks
from rebuild.plan.conditions import due_cures, missing_cures
from rebuild.recipe.model import INTERPRETER, Cure, Library
from rebuild.rocks.knowledge import library_for
from rebuild.toolchain import registry
from rebuild.toolchain.libraries import is_accepted
from rebuild.verify.check import Check
from rebuild.verify.lua_checks import cannot_start

_LACKING = "build-dependency-missing"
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


def uncured(exam: Examination, checks: Sequence[Check]) -> tuple[list[Fault], list[Check]]:
    """A cure's check decides where it has run on the CPU; elsewhere the record does.

    A cure that found no anchor may not be needed, so without its check nothing is known of it.
    """
    lacking: dict[Cure, dict[str, str]] = {}
    unchecked = []
    for name, found in exam.packages.items():
        package = migrations.upgraded(found.package) if found.package else None
        recipe = exam.book.recipes[name]
        untried = missing_cures(exam.book, name, package) if package else []
        for cure in due_cures(exam.book, name, package):
            result = next((c for c in checks if c.package == name and _shows(c, cure)), None)
            status = result.status if result else "not-run"
            on_cpu = any(check.name == cure.check and not check.gpu for check in recipe.checks)
            if result and on_cpu and status == "failed":
                lacking.setdefault(cure, {})[name] = f"{name}, {cure.check}: {result.detail}"
            elif cure in untried and not (on_cpu and status == "passed"):
                evidence = f"the build of {name} lacked the cure '{cure.name}'"
                lacking.setdefault(cure, {})[name] = evidence
            elif package and cure.name in package.skipped_cures and status == "not-run":
                text = "its source lacks the place for this cure, and no check of it could run here"
                unchecked.append(Check(name, f"the cure '{cure.name}'", "not-run", text))
    faults = []
    for cure, shown in lacking.items():
        finding = Finding(cure.cause, "yes", cure.without, "; ".join(shown.values()), exam.repair)
        faults.append(Fault(finding, tuple(shown)))
    return faults, unchecked


def _shows(check: Check, cure: Cure) -> bool:
    """The name of a check on a GPU ends with the card's."""
    return check.name == cure.check or check.name.startswith(f"{cure.check} on ")


def wrong_libraries(exam: Examination) -> Iterator[Fault]:
    """Fetched before the table knew that their version gives wrong results."""
    for name, package in exam.install.packages.items():
        for library in exam.book.recipes[name].libraries if name in exam.packages else ():
            table = None if library.accepted or library.given else library_for(library.name)
            file = package.libraries.get(library.name)
            if not (table and file and (toolchain := registry.fetched_root(Path(file)))):
                continue
            today = Library.model_validate(table)
            if today.accepted and not is_accepted(today, toolchain / "include"):
                summary = f"{name} may give wrong results with its {library.name}."
                evidence = f"it uses {file}; {today.accepted.otherwise}"
                remedy = f"Install a right {library.name}, then run: {exam.command('add')} {name}"
                yield Fault(Finding(_LACKING, "after-fix", summary, evidence, f"{remedy} --force"))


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
            finding = Finding(_LACKING, helps, summary, evidence, remedy)
            faults.append(Fault(finding, tolerable=True, relinkable=in_reach))
        else:
            warnings.append(Check(relink.package, name, "warning", f"{summary} Run: {remedy}"))
    return faults, warnings
