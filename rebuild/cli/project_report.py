"""What `project` says, to a person and to a script."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rebuild.cli import parts, reports
from rebuild.cli.output import Report
from rebuild.cli.parts import table
from rebuild.errors import RebuildError
from rebuild.system.text import listed, some

if TYPE_CHECKING:
    from rebuild.commands.project import ProjectResult
    from rebuild.project.model import Module, Script

# Without -v: the rows of a section, and the names in a row.
_ROWS, _NAMES = 6, 12
_MODULE_KEYS = "name rock status optional planned files problem hint"


def project_report(result: ProjectResult, verbose: bool = False) -> Report:
    built = reports.build(result.build, verbose=verbose)
    is_a_plan = result.build.plan.changes_anything and not result.build.switched
    main = [script for script in result.scripts if script.main]
    side = [
        script for script in result.scripts if not script.main and (verbose or not result.named)
    ]
    sections = {
        "Rocks": [*_rock_rows(result, verbose), *_source_rows(result)],
        "Saved models": _shortened(list(_model_rows(result, verbose)), verbose),
        "Side scripts": _shortened(list(_side_rows(side, verbose)), verbose),
        f"Main scripts{', once that is built' * is_a_plan}": [*map(_script_row, main)],
    }
    lines = [*built.lines] if verbose or is_a_plan else _build_lines(result, built)
    for title, rows in sections.items():
        lines += ["", title, *table(rows)] if rows else []
    if result.for_another_machine:
        lines.append("This machine has no GPU: what uses one is ready for the targets, not here.")
    if result.command:
        lines.append(f"{'Then run' if is_a_plan else 'Run'}: {result.command}")
    return Report(lines, built.data | _data(result), _failure(result, main))


def _build_lines(result: ProjectResult, built: Report) -> list[str]:
    """Without the checks that passed, which would fill the screen."""
    checks, plan = result.build.checks, result.build.plan
    if not result.build.switched:
        return [*(f"warning: {text}" for text in plan.warnings), "Nothing to do."]
    return [*parts.warning_lines(checks), parts.check_lines(checks)[-1], built.lines[-1]]


def _rock_rows(result: ProjectResult, verbose: bool) -> Iterator[tuple[str, str]]:
    """A rock is one entry, however many of its modules are required."""
    modules = [module for module in result.modules if verbose or not module.side]
    there = [module for module in modules if not module.obstacle]
    groups = {
        "installed": [module for module in there if module.status == "installed"],
        "will be built": [module for module in there if module.planned],
        "own": [module for module in there if module.status == "own" and verbose],
    }
    blocked = [module for module in modules if module.obstacle]
    if not verbose:
        groups["need a GPU"] = [module for module in blocked if module.obstacle == "no-gpu"]
        blocked = [module for module in blocked if module.obstacle != "no-gpu"]
        groups["done without"] = [module for module in blocked if module.optional]
        blocked = [module for module in blocked if not (module.optional or module.status == "own")]
    for title, group in groups.items():
        if names := [*dict.fromkeys(map(_entry_of, group))]:
            yield title, listed(names) if verbose else some(names, _NAMES)
    for name, module in {_entry_of(module): module for module in reversed(blocked)}.items():
        why = module.problem.partition("\n")[0]
        title = "done without" if module.optional else "cannot be had"
        yield title, _sentences(f"{name}, for {some(module.files, 2)}: {why}", module.hint)
    yield from (("own", f"{module.name}: {module.hint}") for module in there if module.hint)


def _entry_of(module: Module) -> str:
    return module.rock or module.name.replace("/", ".").partition(".")[0] or module.name


def _source_rows(result: ProjectResult) -> Iterator[tuple[str, str]]:
    for rock, address in result.addresses.items():
        yield "source", f"{rock}: {address.place}, as {address.file} says"
    for rock, repository in result.former.items():
        yield "source", f"{rock}: {repository}, which had that name on {result.date}"


def _model_rows(result: ProjectResult, verbose: bool) -> Iterator[tuple[str, str]]:
    for model in result.models:
        if model.hint:
            yield model.path, f"It needs a GPU. For a copy that does not, run: {model.hint}"
        elif verbose:
            yield model.path, f"It needs {listed(model.rocks)}."


def _side_rows(scripts: Sequence[Script], verbose: bool) -> Iterator[tuple[str, str, str]]:
    """The ready ones share a row."""
    if verbose:
        yield from map(_script_row, scripts)
        return
    if ready := [script.path for script in scripts if script.status == "ready"]:
        yield "ready", ready[0], f"also {some(ready[1:])}" if ready[1:] else ""
    yield from (_script_row(script) for script in scripts if script.status != "ready")


def _script_row(script: Script) -> tuple[str, str, str]:
    return script.status, script.path, _sentences(script.why, script.hint)


def _sentences(fact: str, step: str) -> str:
    return f"{fact}. {step}" if step else fact


def _shortened(rows: Sequence[Sequence[str]], verbose: bool) -> Sequence[Sequence[str]]:
    if verbose or len(rows) <= _ROWS:
        return rows
    rest = f"and {len(rows) - _ROWS + 1} more, which -v shows"
    return [*rows[: _ROWS - 1], [*[""] * (len(rows[0]) - 1), rest]]


def _data(result: ProjectResult) -> dict[str, Any]:
    addresses = result.addresses.items()
    return {
        "modules": [parts.picked(module, _MODULE_KEYS) for module in result.modules],
        "scripts": [vars(script) for script in result.scripts],
        "models": [vars(model) for model in result.models],
        "addresses": [{"rock": r, "url": a.place, "file": a.file} for r, a in addresses],
        "date": result.date.isoformat(),
        "command": result.command or None,
    }


def _failure(result: ProjectResult, main: Sequence[Script]) -> RebuildError | None:
    if result.works:
        return None
    stopped = [script for script in main if not script.can_run]
    first = next((script for script in stopped if script.status == "lacks"), stopped[0])
    return RebuildError(f"{first.path} cannot run: {first.why}", first.hint)
