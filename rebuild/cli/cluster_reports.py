"""What the cluster commands say: nodes that are alike share a row."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rebuild.cli import parts, reports
from rebuild.cli.output import Report
from rebuild.cli.parts import picked, strings, table
from rebuild.cli.plan_report import plan_data, plan_lines
from rebuild.cluster.deploy import ClusterDeployment
from rebuild.cluster.gc import Cleanup, ClusterCleanup
from rebuild.cluster.groups import span
from rebuild.cluster.model import Node, fold
from rebuild.cluster.refusal import GroupsError
from rebuild.cluster.rollback import ClusterRollback
from rebuild.cluster.session import WAIT_ADVICE, ClusterResult
from rebuild.cluster.survey import Survey
from rebuild.errors import RebuildError
from rebuild.system.glibc import dotted
from rebuild.system.text import size


def survey(found: Survey) -> Report:
    cluster = found.cluster
    lines = _rows(found.nodes)
    if len({node.glibc for node in found.nodes if node.glibc}) > 1:
        lines.append(
            f"The oldest glibc is {dotted(cluster.oldest_glibc)}, on {cluster.glibc_node}."
        )
    lines += _advice(found)
    if found.unknown:
        lines.append(f"warning: the GPUs of {fold(found.unknown)} are unknown.")
    if unasked := found.unasked:
        whose = fold(unasked) if len(unasked) < len(found.nodes) else "all nodes"
        lines.append(f"warning: the driver and glibc of {whose} are unknown.")
    if any(node.busy for node in found.nodes):
        lines.append(WAIT_ADVICE)
    data = _data(found) | picked(found, "unknown oldest_driver")
    data |= {
        "groups": [*map(_group_data, found.groups)],
        "oldest_glibc": dotted(found.oldest_glibc) or None,
    }
    answered = found.targets or any(node.status == "ok" or node.busy for node in found.nodes)
    failure = RebuildError("no node answered", "The table says why for each.")
    return Report(lines, data, None if answered else failure)


def outcome(result: ClusterResult, again: str = "") -> Report:
    """`again` is what a second run needs beside the options that name the nodes."""
    failing = [node.name for node in result.nodes if node.status != "ok"]
    counts = Counter(map(_verdict, result.nodes))
    lines = [*_rows(result.nodes), f"Nodes: {', '.join(f'{n} {s}' for s, n in counts.items())}."]
    if sent := [node.sent_bytes for node in result.nodes if node.sent_bytes]:
        lines.insert(-1, f"Sent to nodes with their own disks: {size(sum(sent))} in all.")
    advice = [WAIT_ADVICE] if any(node.busy for node in result.nodes) else []
    advice.append(f"To retry only those, run it again with: {again}{shlex.join(result.retry)}")
    failure = RebuildError(f"not ok: {fold(failing)}", "\n".join(advice))
    return Report(lines, _data(result) | {"retry": fold(failing)}, failure if failing else None)


def deployment(result: ClusterDeployment, *, dry_run: bool) -> Report:
    report = outcome(result)
    data = plan_data(result.plan) | {"switched": result.switched} | report.data
    data["groups"] = [*map(_group_data, result.groups)]
    if dry_run:
        return Report([*report.lines, "", *plan_lines(result.plan)], data)
    ending = [f"The new build is live at {result.plan.prefix}."] if result.switched else []
    return Report([*report.lines, *ending], data, report.failure)


def refusal(error: GroupsError) -> Report:
    groups = [
        _group_data(group) | {"command": shlex.join(words)}
        for group, words in zip(error.survey.groups, error.commands, strict=True)
    ]
    return Report([], _data(error.survey) | {"groups": groups}, error)


def rollback(result: ClusterRollback) -> Report:
    if not result.here:
        report = outcome(result)
        lines = ["This machine has no earlier generation, and stays as it is.", *report.lines]
        return Report(lines, report.data | {"generation": None, "left": None}, report.failure)
    # With the number it is right even if a full disk kept the rollback from being noted.
    report = outcome(result, again=f"{result.here.generation} ")
    here = reports.rollback(result.here, way_back=False)
    lines = list(here.lines)
    if result.resumed:
        lines.insert(0, "This continues the last rollback. To go elsewhere, give a number.")
    if result.switched and result.here.left:
        lines.append(f"To return, run this command with the number {result.here.left}.")
    return Report([*lines, *report.lines], here.data | report.data, report.failure)


def cleanup(result: ClusterCleanup, *, dry_run: bool) -> Report:
    report = outcome(result)
    for node in report.data["nodes"]:
        done = result.cleanups.get(node["name"], Cleanup((), {}))
        kept = [{"number": number, "reason": why} for number, why in done.kept.items()]
        node |= {"removed": done.removed, "bytes": done.freed_bytes, "kept": kept}
    freed = sum(done.freed_bytes for done in result.cleanups.values())
    lines = [*report.lines, f"{'Would remove' if dry_run else 'Removed'} {size(freed)}."]
    return Report(lines, report.data | {"bytes": freed}, report.failure)


def _advice(found: Survey) -> list[str]:
    groups = found.groups
    grouped = {name for group in groups for name in group.names}
    lines = []
    if unserved := [n.name for n in found.nodes if n.archs and n.name not in grouped]:
        lines.append(
            f"warning: no CUDA toolkit suits the cards, driver and glibc of {fold(unserved)}."
        )
    if not found.toolkits:
        lines.append("No one CUDA toolkit serves them all. Each of these needs its own install:")
    elif found.targets:
        lines.append(f"To cover them all: {_options(found)}")
        if not found.fetchable:
            way_out = " Without it, each of these needs its own install:" if len(groups) > 1 else ""
            lines.append(f"That takes {span(found.toolkits)}, which cannot be fetched.{way_out}")
    if len(groups) > 1:
        lines += table((fold(g.names), _options(g), g.describe_toolkits()) for g in groups)
    return lines


def _options(found: Survey) -> str:
    driver = f" --driver-cuda {found.oldest_driver}" if found.oldest_driver else ""
    return f"--arch {','.join(strings(found.targets))}{driver}"


def _group_data(group: Survey) -> dict[str, Any]:
    return {"nodes": group.names, **picked(group, "targets oldest_driver toolkits fetchable")}


def _rows(nodes: Sequence[Node]) -> list[str]:
    alike: dict[tuple[str, ...], list[str]] = {}
    for node in nodes:
        archs = (" " if node.certain else " or ").join(strings(node.archs))
        facts = (
            _verdict(node),
            ", ".join(node.models) or ("no GPU" if node.certain else "?"),
            archs or ("-" if node.certain else "?"),
            node.driver or "-",
            dotted(node.glibc) or "-",
            node.detail,
        )
        alike.setdefault(facts, []).append(node.name)
    rows = [(fold(names), *facts) for facts, names in alike.items()]
    return table([("NODES", "STATUS", "GPUS", "ARCH", "DRIVER", "GLIBC", ""), *rows])


def _data(found: Survey) -> dict[str, Any]:
    return {"targets": strings(found.targets), "nodes": [_node_data(n) for n in found.nodes]}


def _node_data(node: Node) -> dict[str, Any]:
    return picked(node, "name archs status detail certain busy sent_bytes") | {
        "unverified": _verdict(node) == "unverified",
        "gpus": node.models,
        "driver": node.driver or None,
        "glibc": dotted(node.glibc) or None,
        "checks": parts.checks_data(node.checks),
    }


def _verdict(node: Node) -> str:
    return "unverified" if node.status == "ok" and node.unverified else node.status
