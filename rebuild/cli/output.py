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


class _Evidence(NamedTuple):
    """What comes with an error: in the JSON, on stdout before it, and on stderr after it."""

    data: dict[str, Any]
    results: Sequence[str] = ()
    remarks: Sequence[str] = ()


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
    failures = [(name, own, _evidence_for(own)) for name, own in error.failures or [("", error)]]
    if as_json:
        _, _, first = failures[0]
        whole = {"error": picked(error, _ERROR_KEYS), **first.data}
        if error.failures:
            each = [{"name": n, **picked(own, _ERROR_KEYS), **e.data} for n, own, e in failures]
            whole |= {"failures": each, "not_built": error.blocked}
        _print_json(whole)
    for _, own, evidence in failures:
        if evidence.results and not as_json:
            write_result(evidence.results)
        write_remarks([*_error_lines(own), *evidence.remarks])
    if error.blocked:
        write_remarks([f"Not built, since they need what failed: {listed(error.blocked)}."])
    return error.exit_status


def _evidence_for(error: RebuildError) -> _Evidence:
    """A failed verification brings its checks; a failed build ends with its explanation."""
    from rebuild.verify.check import VerificationError

    if isinstance(error, VerificationError):
        checks = error.checks
        return _Evidence({"checks": parts.checks_data(checks)}, results=parts.check_lines(checks))
    if log := error.log:
        from rebuild.diagnose.explain import explain_log

        # The general advice for an unknown cause is about scripts, not builds.
        unknown = "Read the log from its first error; -j 1 keeps the lines in order."
        findings = [
            finding._replace(remedy=unknown) if finding.cause == "undetermined" else finding
            for finding in explain_log(log)
        ]
        data = {"log": str(log), **parts.findings_data(findings)}
        return _Evidence(data, remarks=["", *parts.finding_lines(findings)])
    return _Evidence({})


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
