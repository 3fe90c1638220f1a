"""Writes a command's report, or its error: results to stdout, everything else to stderr."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rebuild.cli import parts
from rebuild.cli.parts import picked
from rebuild.cli.streams import write_remarks, write_result
from rebuild.errors import RebuildError
from rebuild.system.text import listed

SCHEMA = 1
_ERROR_KEYS = "message hint"


class Report(NamedTuple):
    """The same result for a person and for a script. With `failure` the exit status is 1."""

    lines: Sequence[str]
    data: dict[str, Any]
    failure: RebuildError | None = None
    status: int = 0


def show(report: Report, as_json: bool) -> int:
    if as_json:
        error = {"error": picked(report.failure, _ERROR_KEYS)} if report.failure else {}
        _print_json(report.data | error)
    else:
        write_result(report.lines)
    if report.failure:
        write_remarks(_error_lines(report.failure))
    return 1 if report.failure else report.status


def show_error(error: RebuildError, as_json: bool) -> int:
    failures = [(name, own, *_attachments(own)) for name, own in error.failures or [("", error)]]
    if as_json:
        whole = {"error": picked(error, _ERROR_KEYS), **failures[0][-1]}
        if error.failures:
            each = [{"name": n, **picked(e, _ERROR_KEYS), **d} for n, e, _, d in failures]
            whole |= {"failures": each, "not_built": error.blocked}
        _print_json(whole)
    for _, own, lines, data in failures:
        if "checks" in data and not as_json:
            write_result(lines)
        write_remarks([*_error_lines(own), *(["", *lines] if "findings" in data else [])])
    if error.blocked:
        write_remarks([f"Not built, since they need what failed: {listed(error.blocked)}."])
    return error.exit_status


def _attachments(error: RebuildError) -> tuple[list[str], dict[str, Any]]:
    """A failed verification brings its checks; a failed build ends with its explanation."""
    from rebuild.verify.check import VerificationError

    if isinstance(error, VerificationError):
        return parts.check_lines(error.checks), {"checks": parts.checks_data(error.checks)}
    if log := error.log:
        from rebuild.diagnose.explain import explain_log

        # The general advice for an unknown cause is about scripts, not builds.
        unknown = "Read the log from its first error; -j 1 keeps the lines in order."
        findings = [
            finding._replace(remedy=unknown) if finding.cause == "undetermined" else finding
            for finding in explain_log(log)
        ]
        return parts.finding_lines(findings), {"log": str(log), **parts.findings_data(findings)}
    return [], {}


def _error_lines(error: RebuildError) -> list[str]:
    """Further lines are indented, so that a newline in a file's name cannot forge one of ours."""
    texts = filter(None, (f"error: {error.message}", error.hint))
    return [
        f"  {line.removeprefix('  ')}" if number else line
        for text in texts
        for number, line in enumerate(text.split("\n"))
    ]


def _print_json(data: dict[str, Any]) -> None:
    import json

    write_result(json.dumps(_plain({"schema": SCHEMA, **data}), indent=2, default=str).split("\n"))


def _plain(value: Any) -> Any:
    """An architecture or a version is a named tuple, which json would write as a list."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return str(value) if "__str__" in vars(type(value)) else [_plain(item) for item in value]
    return value
