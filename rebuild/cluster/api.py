"""One function for each cluster command."""

from collections.abc import Collection, Iterable
from typing import Literal

from rebuild import configuration
from rebuild.cluster import gc, remote, rollback
from rebuild.cluster.deploy import BuildPlace, Deployment
from rebuild.cluster.node_checks import Checker
from rebuild.cluster.notes import RecentPasses, VerifiedNodes
from rebuild.cluster.refusal import Invocation, as_flags
from rebuild.cluster.selection import Nodes
from rebuild.cluster.session import ClusterResult, Connection, Session
from rebuild.cluster.slurm import Slurm
from rebuild.cluster.survey import Survey
from rebuild.errors import UsageError
from rebuild.events import Progress, silent
from rebuild.request import Options
from rebuild.resolve.known_recipes import recipes_for
from rebuild.store.gc import KEEP_DAYS
from rebuild.system.text import some


def survey_cluster(nodes: Nodes, *, probe: bool = True, progress: Progress = silent) -> Survey:
    """Each node's GPUs, driver and glibc. Without `probe`, only what Slurm's inventory says."""
    if not probe and not nodes.slurm:
        raise UsageError("--no-probe needs Slurm's inventory", "Add --slurm, or leave it out.")
    connection = Connection(nodes, progress)
    if not probe:
        return Survey(tuple(connection.engine.inventory()))
    return Survey(tuple(connection.probe_all(remote.probe(), wait_for=lambda node: True).values()))


def deploy_cluster(
    names: str | Iterable[str],
    nodes: Nodes,
    options: Options | None = None,
    *,
    build_on: Literal["here", "slurm"] = "here",
    build_partition: str | None = None,
    strict: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
) -> ClusterResult:
    """Build once for every node's GPUs, verify on the nodes, and switch.

    With `strict`, kernels that were not run are a failure.
    """
    resolved = configuration.resolve(options)
    session = Session(nodes, resolved.prefix, progress)
    in_job = None
    if build_on == "slurm":
        if not isinstance(session.engine, Slurm):
            raise UsageError("--build-on slurm needs --slurm", "Add it, or leave out --build-on.")
        partition = build_partition or nodes.partition
        # A mistyped partition shows now, and not after the survey.
        session.engine.rows_in(partition)
        in_job = BuildPlace(session.engine, partition, anywhere=bool(build_partition))
    elif build_partition:
        raise UsageError("--build-partition needs --build-on slurm", "Add that, or leave it out.")
    several = [names] if isinstance(names, str) else list(names)
    recipes_for(resolved).in_order(several)
    flags = as_flags(
        timeout=f"{nodes.timeout:g}" if nodes.timeout else None,
        wait=nodes.wait or None,
        slurm_option=nodes.job_options,
        build_on=build_on if in_job else None,
        build_partition=build_partition or None,
        strict=strict,
        dry_run=dry_run,
    )
    invocation = Invocation(several, options or Options(), flags, nodes.flags_naming)
    deployment = Deployment(session, invocation, resolved, in_job, strict)
    return deployment.rehearse() if dry_run else deployment.run()


def verify_cluster(
    nodes: Nodes,
    options: Options | None = None,
    *,
    strict: bool = False,
    progress: Progress = silent,
) -> ClusterResult:
    """Check on every node that it has this machine's live install, and that it works there.

    After a run that left nodes not ok, those that passed in it are only probed, unless `force`.
    """
    resolved = configuration.resolve(options)
    session, book = Session(nodes, resolved.prefix, progress), recipes_for(resolved)
    store = session.store
    install = store.require_install()
    if changed := install.changed_by_hand():
        text = "Nodes with their own disk get these changes by hand with the next deployment"
        session.warn(f"{text}: {some(changed)}.")
    # Asking first also makes a hung login cost the short limit, not the long one.
    probed = session.probe_all(remote.probe(store.prefix, listing=True))
    checker = Checker(session, install, book, probed.values() if strict else ())
    recent = RecentPasses(store, checker.digest, probed.values())
    passed = {} if resolved.force else recent.recall()
    due = [node for node in probed.values() if session.is_due(node) and node.name not in passed]
    with session.engine.waiting(progress):
        checked = checker.check(due, str(store.prefix))
    # A node that was too busy for the probe has said nothing by which to recognise it next time.
    recent.remember(checked[node.name] for node in due if not node.busy)
    results = tuple((probed | passed | checked).values())
    VerifiedNodes(store, install).withdraw(results)
    return ClusterResult(results, session.retry_options(results))


def rollback_cluster(
    nodes: Nodes,
    number: int | None = None,
    options: Options | None = None,
    *,
    progress: Progress = silent,
) -> rollback.ClusterRollback:
    """Make this machine's generation `number` live here and on the nodes; else the one before.

    Without a number, a rollback that has not reached every node is finished instead.
    """
    resolved = configuration.resolve(options)
    return rollback.roll_back(Session(nodes, resolved.prefix, progress), resolved, number)


def collect_cluster_garbage(
    nodes: Nodes,
    numbers: Collection[int] = (),
    options: Options | None = None,
    *,
    keep_days: float = KEEP_DAYS,
    dry_run: bool = False,
    progress: Progress = silent,
) -> gc.ClusterCleanup:
    """Remove from nodes with their own disks the generations named, or those no longer in use."""
    session = Session(nodes, configuration.resolve(options).prefix, progress)
    return gc.collect(session, numbers, keep_days=keep_days, dry_run=dry_run)
