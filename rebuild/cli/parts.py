"""Pieces that several reports share: tables, checks and findings, as lines and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rebuild.diagnose.finding import Finding
    from rebuild.verify.check import Check


def strings(items: Iterable[object]) -> list[str]:
    return [str(item) for item in items]


def picked(thing: object, keys: str) -> dict[str, Any]:
    """The attributes that go into the JSON under their own names."""
    return {key: getattr(thing, key) for key in keys.split()}


def table(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[str(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def check_lines(checks: Sequence[Check]) -> list[str]:
    counts = Counter(str(check.status) for check in checks)
    order = ("passed", "failed", "warning", "not-run")
    summary = ", ".join(f"{n} {s.replace('-', ' ')}" for s in order if (n := counts.get(s)))
    # Hundreds of passed tests would bury the others.
    fine = Counter(check.package for check in checks if check.of_suite and check.status == "passed")
    rows = [_check_row(check) for check in checks if not check.of_suite]
    rows += [("passed", package, f"{n} of its tests", "") for package, n in fine.items()]
    rows += [_check_row(check) for check in checks if check.of_suite and check.status != "passed"]
    return [*table(rows), f"Checks: {summary or 'none'}."]


def warning_lines(checks: Iterable[Check]) -> list[str]:
    return [f"warning: {check.detail}" for check in checks if check.status == "warning"]


def checks_data(checks: Iterable[Check]) -> list[dict[str, str]]:
    return [picked(check, "package name status detail") for check in checks]


def finding_lines(findings: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        remedy, *more = finding.remedy.split("\n")
        rows = [
            ("evidence", finding.evidence),
            *([("could also be", ", ".join(finding.candidates))] if finding.candidates else []),
            ("rebuild helps", finding.rebuild_helps),
            ("next", remedy),
            *(("", line) for line in more),
        ]
        lines += [f"{finding.cause}: {finding.summary}", *table(rows), ""]
    return lines[:-1]


def findings_data(findings: Iterable[Finding], key: str = "findings") -> dict[str, Any]:
    return {key: [finding._asdict() for finding in findings]}


def _check_row(check: Check) -> tuple[str, ...]:
    return check.status.replace("-", " "), check.package, check.name, check.detail
