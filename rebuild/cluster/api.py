"""One function for each cluster command."""

from collections.abc import Collection, Iterable
from typing import Literal

from rebuild import configuration
from rebuild.cluster import gc, remote, rollback
from rebuild.cluster.deploy import BuildPlace, Deployment
from rebuild.cluster.node_checks import Checker, held_to_kernels
from rebuild.cluster.recheck import RecentPasses
from rebuild.cluster.refusal import Invocation
from rebuild.cluster.selection import Nodes, engine_for
from rebuild.cluster.session import ClusterResult, Session
from rebuild.cluster.slurm import Slurm
from rebuild.cluster.survey import Survey, ask, ask_again
from rebuild.cluster.verified_nodes import Proofs
from rebuild.configuration import Configuration
from rebuild.errors import UsageError
from rebuild.events import Event, Progress, silent
from rebuild.request import Options
from rebuild.resolve.known_recipes import recipes_for
from rebuild.store.gc import KEEP_DAYS
from rebuild.store.layout import Store
from rebuild.system.text import some

_PROBE_SECONDS, _STEP_SECONDS = 30, 900


def survey_cluster(nodes: Nodes, *, probe: bool = True, progress: Progress = silent) -> Survey:
    """Each node's GPUs, driver and glibc. Without `probe`, only what Slurm's inventory says."""
    if not probe and not nodes.slurm:
        raise UsageError("--no-probe needs Slurm's inventory", "Add --slurm, or leave it out.")
    engine = engine_for(nodes)
    listed = engine.inventory()
    if not probe:
        return Survey(tuple(listed))
    script, seconds = remote.probe(), nodes.timeout or _PROBE_SECONDS
    asked = ask(engine, listed, script, seconds, progress)
    busy = [node for node in asked if node.busy]
    return Survey(ask_again(engine, asked, busy, script, seconds, progress))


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
    session = _session(nodes, resolved, progress)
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
    flags = [
        *nodes.flags,
        *(["--build-on", build_on] if in_job else []),
        *(["--build-partition", build_partition] if build_partition else []),
        *(["--strict"] if strict else []),
        *(["--dry-run"] if dry_run else []),
    ]
    invocation = Invocation(several, options or Options(), flags, session.engine.options_for)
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
    session, book = _session(nodes, resolved, progress), recipes_for(resolved)
    engine, store = session.engine, session.store
    install = store.require_install()
    if changed := install.changed_by_hand():
        text = "Nodes with their own disk get these changes by hand with the next deployment"
        progress(Event("warning", f"{text}: {some(changed)}."))
    # Asking first also makes a hung login cost the short limit, not the long one.
    script = remote.probe(store.prefix, listing=True)
    probed = ask(engine, engine.inventory(), script, session.probe_seconds, progress)
    strict_on = held_to_kernels(probed) if strict else frozenset()
    checker = Checker(engine, store, install, book, session.step_seconds, strict_on)
    recent = RecentPasses(store, checker.digest, probed)
    passed = {} if resolved.force else recent.recall()
    due = [node for node in probed if session.is_due(node) and node.name not in passed]
    with engine.waiting(progress):
        checked = checker.check(due, str(store.prefix), progress)
    # A node that was too busy for the probe has said nothing by which to recognise it next time.
    recent.remember(checked[node.name] for node in due if not node.busy)
    fates = passed | checked
    survey = Survey(tuple(fates.get(node.name, node) for node in probed))
    Proofs(store, install).withdraw(survey.nodes)
    return ClusterResult(survey.nodes, survey.targets, session.retry_options(survey.nodes))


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
    return rollback.roll_back(_session(nodes, resolved, progress), resolved, number)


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
    session = _session(nodes, configuration.resolve(options), progress)
    return gc.collect(session, numbers, keep_days=keep_days, dry_run=dry_run)


def _session(nodes: Nodes, config: Configuration, progress: Progress) -> Session:
    seconds = nodes.timeout or _PROBE_SECONDS, nodes.timeout or _STEP_SECONDS
    return Session(engine_for(nodes), Store(config.prefix), *seconds, progress)
