"""What the cluster commands say: nodes that are alike share a row."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rebuild.cli import parts
from rebuild.cli.output import Report
from rebuild.cli.parts import strings, table
from rebuild.cli.plan_report import plan_data, plan_lines
from rebuild.cluster.deploy import ClusterResult
from rebuild.cluster.model import Node, fold
from rebuild.cluster.survey import Survey, toolkit_groups
from rebuild.errors import RebuildError


def survey(found: Survey) -> Report:
    lines = _rows(found.nodes)
    groups = [Survey(tuple(nodes)) for _, nodes in toolkit_groups(found.nodes)]
    if len(groups) > 1:
        lines.append("No one CUDA toolkit serves them all. Each of these needs its own install:")
        lines += table((fold(node.name for node in g.nodes), _options(g)) for g in groups)
    elif found.targets:
        lines.append(f"To cover them all: {_options(found)}")
    if found.unknown:
        lines.append(f"warning: the GPUs of {fold(found.unknown)} are unknown.")
    data = {
        "targets": strings(found.targets),
        "nodes": _data(found.nodes),
        "unknown": found.unknown,
    }
    answered = found.targets or any(node.status == "ok" for node in found.nodes)
    failure = RebuildError("no node answered", "The table says why for each.")
    return Report(lines, data, None if answered else failure)


def outcome(result: ClusterResult, *, dry_run: bool = False) -> Report:
    failing = [node.name for node in result.nodes if node.status != "ok"]
    counts = Counter(node.status for node in result.nodes)
    lines = [*_rows(result.nodes), f"Nodes: {', '.join(f'{n} {s}' for s, n in counts.items())}."]
    data = plan_data(result.plan) | {"switched": result.switched} if result.plan else {}
    data |= {
        "targets": strings(result.targets),
        "nodes": _data(result.nodes),
        "retry": fold(failing),
    }
    if dry_run and result.plan:
        return Report([*lines, "", *plan_lines(result.plan)], data)
    failure = RebuildError(
        f"not ok: {fold(failing)}",
        f"To retry only those, run it again with: {shlex.join(result.retry)}",
    )
    return Report(lines, data, failure if failing else None)


def _options(found: Survey) -> str:
    driver = f" --driver-cuda {found.oldest_driver}" if found.oldest_driver else ""
    return f"--arch {','.join(strings(found.targets))}{driver}"


def _rows(nodes: Sequence[Node]) -> list[str]:
    alike: dict[tuple[str, ...], list[str]] = {}
    for node in nodes:
        archs = (" " if node.certain else " or ").join(strings(node.archs))
        facts = (
            node.status,
            ", ".join(node.models) or ("no GPU" if node.certain else "?"),
            archs or ("-" if node.certain else "?"),
            _driver(node) or "-",
            node.detail,
        )
        alike.setdefault(facts, []).append(node.name)
    rows = [(fold(names), *facts) for facts, names in alike.items()]
    return table([("NODES", "STATUS", "GPUS", "ARCH", "DRIVER", ""), *rows])


def _data(nodes: Sequence[Node]) -> list[dict[str, Any]]:
    return [
        {
            "name": node.name,
            "archs": strings(node.archs),
            "status": node.status,
            "detail": node.detail,
            "certain": node.certain,
            "gpus": node.models,
            "driver": _driver(node) or None,
            "checks": parts.checks_data(node.checks),
        }
        for node in nodes
    ]


def _driver(node: Node) -> str:
    return node.gpus.driver if node.gpus else ""
