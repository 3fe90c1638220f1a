"""Writes a command's report, or its error: results to stdout, everything else to stderr."""

import io
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rebuild.errors import RebuildError
from rebuild.text import printable

SCHEMA = 1


class Report(NamedTuple):
    """The same result for a person and for a script. With `failure` the exit status is 1."""

    lines: Sequence[str]
    data: dict[str, Any]
    failure: RebuildError | None = None


def show(report: Report, as_json: bool) -> int:
    if as_json:
        error = {"error": _error_data(report.failure)} if report.failure else {}
        _print_json(report.data | error)
    else:
        _print(report.lines, sys.stdout)
    if report.failure:
        _print_error(report.failure)
    return 1 if report.failure else 0


def show_error(error: RebuildError, as_json: bool) -> int:
    lines, data = _attachments(error)
    if as_json:
        _print_json({"error": _error_data(error)} | data)
    elif "checks" in data:
        _print(lines, sys.stdout)
    _print_error(error)
    if "findings" in data:
        _print(["", *lines], sys.stderr)
    return error.exit_status


def table(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[str(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _attachments(error: RebuildError) -> tuple[list[str], dict[str, Any]]:
    """A failed verification brings its checks; a failed build ends with its explanation."""
    from rebuild.cli import parts

    if checks := getattr(error, "checks", None):
        return parts.check_lines(checks), {"checks": parts.checks_data(checks)}
    if log := getattr(error, "log", None):
        from rebuild.diagnose.explain import explain_log

        # The general advice for an unknown cause is about scripts, not builds.
        unknown = "Read the log from its first error; -j 1 keeps the lines in order."
        findings = [
            finding._replace(remedy=unknown) if finding.cause == "undetermined" else finding
            for finding in explain_log(log)
        ]
        return parts.finding_lines(findings), {"log": str(log), **parts.findings_data(findings)}
    return [], {}


def _error_data(error: RebuildError) -> dict[str, str]:
    return {"message": error.message, "hint": error.hint}


def _print_error(error: RebuildError) -> None:
    _print([f"error: {error.message}", *([error.hint] if error.hint else [])], sys.stderr)


def _print_json(data: dict[str, Any]) -> None:
    import json

    print(json.dumps(_plain({"schema": SCHEMA, **data}), indent=2, default=str), flush=True)


def _plain(value: Any) -> Any:
    """An architecture or a version is a named tuple, which json would write as a list."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return str(value) if "__str__" in vars(type(value)) else [_plain(item) for item in value]
    return value


def _print(lines: Iterable[str], stream: Any) -> None:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    for line in lines:
        print(printable(line), file=stream)
    stream.flush()
