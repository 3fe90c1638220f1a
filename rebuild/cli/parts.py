"""Pieces that several reports share: plans, checks and findings, as lines and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rebuild.cli.output import table
from rebuild.text import listed, some

if TYPE_CHECKING:
    from rebuild.diagnose.finding import Finding
    from rebuild.plan.model import Plan
    from rebuild.verify.check import Check


def strings(items: Iterable[object]) -> list[str]:
    return [str(item) for item in items]


def plan_lines(plan: Plan) -> list[str]:
    import shlex

    facts: list[tuple[str, object]] = [("prefix", plan.prefix)]
    if plan.targets:
        facts.append(("targets", f"{', '.join(strings(plan.targets))}, from {plan.targets_from}"))
        facts += [("env", f"{name}={shlex.quote(value)}") for name, value in plan.env.items()]
        if "TORCH_NVCC_FLAGS" in plan.env:
            facts.append(("", "(the flags carry the targets that the list cannot spell)"))
    if plan.toolkit:
        facts.append(("toolkit", f"CUDA {plan.toolkit} {_bracketed(plan.toolkit_path)}"))
    if plan.toolchain.compiler:
        facts.append(("compiler", plan.toolchain.compiler))
    if plan.work:
        facts.append(("source", plan.checkout or "the recipes' own"))
    if downloads := plan.toolchain.downloads:
        facts.append(("fetch", listed(d.name for d in downloads) + " from conda-forge"))
        facts.append(("", f"about {sum(d.about_mb for d in downloads)} MB"))
        facts += [("", download.licence) for download in downloads if download.licence]
    lines = [*table(facts), "", *table((s.action, s.name, s.reason) for s in plan.steps)]
    if plan.relocates:
        lines.append("  The install was moved; a new generation gets the right paths.")
    lines += [f"  {relink}; nothing is compiled for that." for relink in plan.relinks]
    lines += [
        f"warning: {step.name} would replace what was changed by hand: {some(step.replaces, 20)}. "
        "The old generation keeps it."
        for step in plan.steps
        if step.replaces
    ]
    return [*lines, *(f"warning: {warning}" for warning in plan.warnings)]


def plan_data(plan: Plan) -> dict[str, Any]:
    compiler = plan.toolchain.compiler
    return {
        "prefix": str(plan.prefix),
        "targets": strings(plan.targets),
        "targets_from": plan.targets_from,
        "env": {"TORCH_CUDA_ARCH_LIST": "", **plan.env},
        "toolkit": {"version": plan.toolkit or None, "path": plan.toolkit_path or None},
        "compiler": compiler and {"version": compiler.release, "path": str(compiler.cc)},
        "fetch": [
            {"name": d.name, "about_mb": d.about_mb, "licence": d.licence}
            for d in plan.toolchain.downloads
        ],
        "steps": [
            {
                "name": step.name,
                "action": step.action,
                "reason": step.reason,
                "source": step.source and step.source.model_dump(),
                "replaces": list(step.replaces),
            }
            for step in plan.steps
        ],
        "relinks": list(plan.relinks),
        "warnings": list(plan.warnings),
    }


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
    keys = ("package", "name", "status", "detail")
    return [{key: getattr(check, key) for key in keys} for check in checks]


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


def _bracketed(text: str) -> str:
    return f"({text})" if text else ""
