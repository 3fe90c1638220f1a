"""What each command says, to a person and to a script."""

from __future__ import annotations

import shlex
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rebuild.cli import parts
from rebuild.cli.output import Report
from rebuild.cli.parts import picked, strings, table
from rebuild.cli.plan_report import plan_data, plan_lines
from rebuild.errors import RebuildError
from rebuild.system.logins import hidden_in
from rebuild.system.text import listed, read_text, size, some

if TYPE_CHECKING:
    from rebuild.artifact.bundle import Bundle
    from rebuild.commands.export_import import Imported
    from rebuild.commands.fetch import Fetched
    from rebuild.commands.gc import Collected
    from rebuild.commands.lock import WrittenLock
    from rebuild.commands.queries import Diagnosis, Machine, Verification
    from rebuild.commands.repair import RepairResult
    from rebuild.cuda.coverage import InspectedFile
    from rebuild.diagnose.finding import Finding
    from rebuild.plan.model import Plan
    from rebuild.recipe.book import RecipeBook
    from rebuild.store.history import Generation, Rollback
    from rebuild.sync import BuildResult


def plan(planned: Plan, verbose: bool = False) -> Report:
    ending = [] if planned.changes_anything else ["Nothing to do."]
    return Report([*plan_lines(planned, verbose=verbose), *ending], plan_data(planned))


def build(result: BuildResult, verbose: bool = False) -> Report:
    data = plan_data(result.plan) | picked(result, "generation switched logs")
    data |= {"checks": parts.checks_data(result.checks), "edits": [*map(vars, result.edits)]}
    if not result.switched:
        return Report(plan(result.plan, verbose=verbose).lines, data)
    edits = table(("edited" if e.applied else "not edited", e.package, e) for e in result.edits)
    activate = shlex.quote(f"{result.plan.prefix}/bin/torch-activate")
    done = f"Generation {result.generation} is live. To use it: . {activate}"
    return Report([*edits, *parts.check_lines(result.checks), done], data)


def locked(result: WrittenLock) -> Report:
    sources = [{"name": name, **origin.model_dump()} for name, origin in result.sources.items()]
    lines = [f"Locked {len(sources)} packages in {result.path}."]
    lines += [f"warning: {text}" for text in result.warnings]
    return Report(lines, {"path": result.path, "sources": sources, "warnings": result.warnings})


def fetched(done: Fetched) -> Report:
    rows = [
        ("targets", ", ".join(strings(done.targets))),
        ("toolchains", ", ".join(download.name for download in done.toolchains)),
        ("sources", ", ".join(done.sources)),
        *(("carry too", folder) for folder in done.carry_too),
        *(("lacking", f"{module.name}: {module.problem}") for module in done.lacking),
    ]
    lines = [*table(row for row in rows if row[1])]
    if done.not_fetched:
        lines.append(f"warning: the other machine must have its own {listed(done.not_fetched)}.")
    lines.append(
        f"{shlex.quote(str(done.path))} holds {size(done.size)}. On the other machine, "
        "build with the same options, and give --mirror a copy of it."
    )
    data = picked(done, "path targets carry_too not_fetched") | {
        "bytes": done.size,
        "toolkit": {"version": done.toolkit or None},
        "toolchains": [picked(download, "name licence") for download in done.toolchains],
        "sources": [{"name": name, **origin.model_dump()} for name, origin in done.sources.items()],
        "lacking": [picked(module, "name problem hint") for module in done.lacking],
    }
    if not done.lacking:
        return Report(lines, data)
    names = some((module.name for module in done.lacking), 10)
    hint = "Find each one's repository, and name its URL too. All else is in the folder."
    return Report(lines, data, RebuildError(f"nothing was fetched for {names}", hint))


def repair(result: RepairResult) -> Report:
    built = build(result.build)
    data = built.data | parts.findings_data(result.found)
    data |= parts.findings_data(result.remaining, "remaining")
    lines = list(built.lines) if result.build.plan.changes_anything else []
    if not result.found and not lines:
        lines = [f"{result.build.plan.prefix} is healthy. Nothing to do."]
        lines += parts.warning_lines(result.build.checks)
    elif not result.remaining and not lines:
        lines = [f"{result.build.plan.prefix} is mended."]
    failure = None
    if not result.works:
        first = result.blocking[0]
        failure = RebuildError(f"not mended: {first.summary}", first.remedy.partition("\n")[0])
    return Report([*lines, *parts.finding_lines(result.remaining)], data, failure)


def diagnosis(found: Diagnosis) -> Report:
    data = {"prefix": found.prefix, "checks": parts.checks_data(found.checks)}
    data |= parts.findings_data(found.findings)
    if found.findings:
        failure = RebuildError(f"{found.prefix} has a fault: {found.findings[0].cause}")
        return Report(parts.finding_lines(found.findings), data, failure)
    unrun = {f"Not checked: {check.detail}." for check in found.checks if check.status == "not-run"}
    warnings = parts.warning_lines(found.checks)
    return Report([f"{found.prefix} is healthy.", *warnings, *sorted(unrun)], data)


def explanation(findings: Sequence[Finding]) -> Report:
    lines = parts.finding_lines(findings) or ["No failure was found in this log."]
    return Report(lines, parts.findings_data(findings))


def verification(result: Verification) -> Report:
    heading = f"{result.prefix}, for {listed(result.targets)} (from {result.targets_from}):"
    data = picked(result, "prefix targets passed") | {"checks": parts.checks_data(result.checks)}
    failed = [check for check in result.checks if check.status == "failed"]
    hint = "'rebuild doctor' says why, and what helps."
    if all(check.of_suite for check in failed):
        hint = (
            "Each failed three times, with the message above. If the test itself is wrong, "
            "amend its recipe's suite.known_wrong."
        )
    failure = RebuildError(f"failed: {some(f'{c.package} ({c.name})' for c in failed)}", hint)
    return Report([heading, *parts.check_lines(result.checks)], data, failure if failed else None)


def inspection(found: Sequence[InspectedFile]) -> Report:
    lines, data = [], []
    for file in found:
        code, verdicts = file.code, {str(arch): how for arch, how in file.verdicts.items()}
        lines += [f"{code.path}: {code.describe()}", *(f"  {a}: {v}" for a, v in verdicts.items())]
        data += [
            picked(code, "path sass ptx") | {"verdicts": verdicts, "error": code.error or None}
        ]
    failing = [file.code for file in found if file.fails]
    hint = "For Torch7: rebuild repair"
    if all(code.is_nvidias for code in failing):
        hint = "NVIDIA ships that compiled. Use a release of it that knows the card."
    failure = RebuildError(f"would not run: {some(code.path.name for code in failing)}", hint)
    return Report(lines or ["No GPU code found."], {"files": data}, failure if failing else None)


def machine(found: Machine) -> Report:
    survey = found.gpus
    limit = f"runs CUDA up to {survey.driver_cuda}" if survey.driver_cuda else "CUDA limit unknown"
    driver = f"{survey.driver}, {limit}" if survey.driver else "none"
    toolkits = [
        (f"CUDA {t.version}", t.path, f"builds {min(t.chips)} to {max(t.chips)}" if t.chips else "",
         "" if "cublas" in t.libraries else "has no cuBLAS")
        for t in found.toolkits
    ]  # fmt: skip
    sections: dict[str, Sequence[Sequence[object]]] = {
        "GPUs": [(gpu.index, gpu.name, gpu.arch or "unknown") for gpu in survey.gpus],
        "Driver": [(driver, survey.problem)],
        "Toolkits": toolkits,
        "Compilers": [(f"gcc {compiler.release}", compiler.cc) for compiler in found.compilers],
    }
    lines = [
        line for title, rows in sections.items() for line in (title, *(table(rows) or ["  none"]))
    ]
    data = {
        "gpus": [picked(gpu, "index name arch") for gpu in survey.gpus],
        "driver": {
            "version": survey.driver or None,
            "cuda": survey.driver_cuda,
            "problem": survey.problem or None,
        },
        "toolkits": [
            picked(t, "path version") | {"archs": t.chips, "libraries": sorted(t.libraries)}
            for t in found.toolkits
        ],
        "compilers": [{"path": c.cc, "version": c.release} for c in found.compilers],
    }
    return Report(lines, data)


def recipes(book: RecipeBook) -> Report:
    stacks = [(name, stack.summary) for name, stack in sorted(book.stacks.items())]
    singles = [(name, entry.summary) for name, entry in sorted(book.recipes.items())]
    data = {
        kind: [{"name": n, "summary": summary, "file": book.files[n]} for n, summary in rows]
        for kind, rows in (("stacks", stacks), ("recipes", singles))
    }
    return Report(["Stacks", *table(stacks), "Recipes", *table(singles)], data)


def recipe(book: RecipeBook, typed: str) -> Report:
    name = book.name_of(typed)
    entry, order = book.recipes.get(name) or book.stacks[name], book.in_order([name])
    file, derived = book.files[name], book.derived.get(name)
    lines = [f"# {file}", f"# builds, in order: {', '.join(order)}"]
    if name in book.recipes and (given := book.recipes[name].given):
        lines.append(f"# gets from conda-forge: {' '.join(map(shlex.quote, given))}")
    if derived:
        from rebuild.rocks.kept import text_of

        lines += text_of(derived).splitlines()
        lines += ["", f"# Amended by {file}:"] if derived.file != file else []
    if not derived or derived.file != file:
        lines += [f"{'# ' * bool(derived)}{line}" for line in read_text(file).splitlines()]
    data = {"name": name, "file": book.files[name], "order": order, "recipe": entry.model_dump()}
    return Report(list(map(hidden_in, lines)), data)


def generations(found: Sequence[Generation]) -> Report:
    def notes(generation: Generation) -> str:
        changed = len(generation.changed_by_hand)
        marks = {"live": generation.live, "adopted": generation.adopted}
        marks[f"{changed} changed by hand"] = changed > 0
        return ", ".join(mark for mark, applies in marks.items() if applies)

    rows = [
        (
            g.number,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(g.created)),
            " ".join(strings(g.targets)),
            f"CUDA {g.toolkit}" if g.toolkit else "",
            size(g.size),
            notes(g),
        )
        for g in found
    ]
    lines = table(rows) or ["No generations. They appear with the first build; is --prefix right?"]
    return Report(lines, {"generations": [*map(vars, found)]})


def rollback(done: Rollback, *, way_back: bool = True) -> Report:
    here = f"--prefix {shlex.quote(str(done.prefix))}"
    lines = [f"Generation {done.generation} is live."]
    left = {"rocks": done.rocks_left_behind, "changes by hand": done.files_left_behind}
    lines += [f"Left behind, {what}: {some(names, 20)}." for what, names in left.items() if names]
    if done.moved_from:
        lines.append(
            f"It was built at {done.moved_from}. To make it work here: rebuild repair {here}"
        )
    if way_back and done.left not in (None, done.generation):
        lines.append(f"To return: rebuild rollback {done.left} {here}")
    return Report(lines, vars(done))


def collection(done: Collected, dry_run: bool) -> Report:
    gone = "would remove" if dry_run else "removed"
    rows = [
        (verb, item.path, size(item.size), item.reason)
        for verb, items in ((gone, done.removed), ("kept", done.kept))
        for item in items
    ]
    freed = sum(item.size for item in done.removed)
    data = {"removed": [*map(vars, done.removed)], "kept": [*map(vars, done.kept)], "bytes": freed}
    return Report([*table(rows), f"{gone.capitalize()} {size(freed)}."], data)


def export(done: Bundle) -> Report:
    manifest = done.manifest
    glibc = "{}.{}".format(*manifest.glibc)
    lines = [
        f"{done.path}: {size(done.path.stat().st_size)} ({size(manifest.size)} unpacked), for "
        f"{listed(manifest.targets or ['the CPU'])}; needs {manifest.machine} and glibc {glibc}.",
        *(f"warning: left out {name}, which leads outside the install." for name in done.left_out),
    ]
    data = {"path": done.path, "bytes": manifest.size, "targets": manifest.targets}
    return Report(lines, data | {"glibc": glibc, "left_out": done.left_out})


def imported(done: Imported) -> Report:
    data = vars(done) | {"checks": parts.checks_data(done.checks)}
    ending = f"Generation {done.generation} is live at {done.prefix}."
    ending += "" if done.switched else " It is this bundle already."
    return Report([*parts.check_lines(done.checks), ending], data)
