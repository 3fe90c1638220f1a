"""One function for each cluster command."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError
from ClusterShell.RangeSet import RangeSetException

from rebuild import configuration
from rebuild.builder.known_recipes import recipes_for
from rebuild.cluster import remote
from rebuild.cluster.deploy import ClusterResult, Deployment
from rebuild.cluster.model import Engine
from rebuild.cluster.node_checks import Checker
from rebuild.cluster.proofs import Proofs
from rebuild.cluster.recheck import RecentPasses
from rebuild.cluster.slurm import Slurm
from rebuild.cluster.ssh import Ssh
from rebuild.cluster.survey import Survey, ask
from rebuild.errors import UsageError
from rebuild.events import Event, Progress, silent
from rebuild.request import Options, StrPath
from rebuild.store.layout import Store
from rebuild.system.text import some

_PROBE_SECONDS, _STEP_SECONDS = 30, 900
_MOST_NODES = 100_000
_HOST_NAME = re.compile(r"(\w[\w.-]*@)?\w[\w.:-]*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Nodes:
    """Slurm's nodes, or those of a partition or a node set among them; or a node set over SSH.

    `timeout` is for each step on a node: by default 30 s to probe, and 900 s for any other.
    """

    slurm: bool = False
    partition: str | None = None
    nodes: str | None = None
    ssh_config: StrPath | None = None
    timeout: float | None = None


def survey_cluster(nodes: Nodes, *, probe: bool = True, progress: Progress = silent) -> Survey:
    """Each node's GPUs and driver. On Slurm, only nodes whose type leaves doubt are asked."""
    if not probe and not nodes.slurm:
        raise UsageError("--no-probe needs Slurm's inventory", "Add --slurm, or leave it out.")
    engine = _engine(nodes)
    listed = engine.inventory()
    doubtful = [node for node in listed if probe and not node.certain]
    seconds = nodes.timeout or _PROBE_SECONDS
    asked = {node.name: node for node in ask(engine, doubtful, remote.probe(), seconds, progress)}
    return Survey(tuple(asked.get(node.name, node) for node in listed))


def deploy_cluster(
    names: str | Iterable[str],
    nodes: Nodes,
    options: Options | None = None,
    *,
    build_on: Literal["here", "slurm"] = "here",
    dry_run: bool = False,
    progress: Progress = silent,
) -> ClusterResult:
    """Build once for every node's GPUs, verify on the nodes, and switch."""
    resolved, engine = configuration.resolve(options), _engine(nodes)
    if build_on == "slurm" and not isinstance(engine, Slurm):
        raise UsageError("--build-on slurm needs --slurm", "Add it, or leave out --build-on.")
    several = [names] if isinstance(names, str) else list(names)
    book = recipes_for(resolved)
    book.in_order(several)
    seconds = nodes.timeout or _PROBE_SECONDS, nodes.timeout or _STEP_SECONDS
    deployment = Deployment(several, resolved, book, engine, *seconds, progress)
    if dry_run:
        return deployment.rehearse()
    return deployment.run(engine if build_on == "slurm" and isinstance(engine, Slurm) else None)


def verify_cluster(
    nodes: Nodes, options: Options | None = None, *, progress: Progress = silent
) -> ClusterResult:
    """Check on every node that it has this machine's live install, and that it works there.

    After a run that left nodes not ok, those that passed in it are only probed, unless `force`.
    """
    resolved, engine = configuration.resolve(options), _engine(nodes)
    store, book = Store(resolved.prefix), recipes_for(resolved)
    install = store.require_install()
    checker = Checker(engine, store, install, book, nodes.timeout or _STEP_SECONDS)
    if changed := install.changed_by_hand():
        text = "Nodes with their own disk get these changes by hand with the next deployment"
        progress(Event("warning", f"{text}: {some(changed)}."))
    # Asking first also makes a hung login cost the short limit, not the long one.
    script = remote.probe(store.prefix, listing=True)
    probed = ask(engine, engine.inventory(), script, nodes.timeout or _PROBE_SECONDS, progress)
    recent = RecentPasses(store, checker.digest, probed)
    passed = {} if resolved.force else recent.recall()
    due = [node for node in probed if node.status == "ok" and node.name not in passed]
    checked = checker.check(due, str(store.prefix), progress)
    recent.remember(checked.values())
    fates = passed | checked
    survey = Survey(tuple(fates.get(node.name, node) for node in probed))
    Proofs(store, install).withdraw(survey.nodes)
    return ClusterResult.of(engine, survey.nodes, survey.targets)


def _engine(nodes: Nodes) -> Engine:
    names = _expand(nodes.nodes) if nodes.nodes is not None else None
    if nodes.slurm:
        if nodes.ssh_config:
            raise UsageError("--ssh-config is not for --slurm", "Leave out one of them.")
        return Slurm(nodes.partition, names)
    if nodes.partition or not names:
        raise UsageError(
            "say how to reach the nodes",
            "Use --slurm [--partition P], or --nodes 'gpu[01-16]' for SSH.",
        )
    config = Path(os.path.expanduser(nodes.ssh_config)).absolute() if nodes.ssh_config else None
    if config and not config.exists():
        raise UsageError(f"there is no file {config}", "Check --ssh-config.")
    return Ssh(names, config)


def _expand(pattern: str) -> list[str]:
    hint = "Write it like 'gpu[01-16],login2', or name a ClusterShell group: @gpu."
    sizes = (
        int(last) - int(first)
        for first, last in re.findall(r"(\d{1,99})-(\d{1,99})[\],/]", pattern)
    )
    try:
        if max(sizes, default=0) > _MOST_NODES or len(nodes := NodeSet(pattern)) > _MOST_NODES:
            raise UsageError(f"'{pattern}' names more than {_MOST_NODES} nodes", hint)
    except (
        NodeSetException,
        RangeSetException,
        GroupResolverError,
        GroupSourceError,
        ValueError,
    ) as error:
        raise UsageError(f"'{pattern}' is not a node set: {error}", hint) from error
    if not nodes or (odd := [name for name in nodes if not _HOST_NAME.fullmatch(name)]):
        raise UsageError(f"'{odd[0] if nodes else pattern}' is not a host name", hint)
    return list(nodes)
