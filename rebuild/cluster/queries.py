"""Looks at the nodes and their installs, and changes neither."""

from rebuild import configuration
from rebuild.cluster import remote
from rebuild.cluster.node_checks import Checker
from rebuild.cluster.notes import RecentPasses, VerifiedNodes
from rebuild.cluster.selection import Nodes
from rebuild.cluster.session import ClusterResult, Connection, Session
from rebuild.cluster.survey import Survey
from rebuild.errors import UsageError
from rebuild.events import Progress, silent
from rebuild.request import Options
from rebuild.resolve.known_recipes import recipes_for
from rebuild.system.text import some


def survey_cluster(nodes: Nodes, *, probe: bool = True, progress: Progress = silent) -> Survey:
    """Each node's GPUs, driver and glibc. Without `probe`, only what Slurm's inventory says."""
    if not probe and not nodes.slurm:
        raise UsageError("--no-probe needs Slurm's inventory", "Add --slurm, or leave it out.")
    connection = Connection(nodes, progress)
    if not probe:
        return Survey(tuple(connection.engine.inventory()))
    connection.probe_all(remote.probe(), wait_for=lambda node: True)
    return connection.survey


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
    session.probe_all(remote.probe(store.prefix, listing=True))
    checker = Checker(session, install, book, strict)
    recent = RecentPasses(store, checker.digest, session.nodes.values())
    passed = {} if resolved.force else recent.recall()
    due = [session.nodes[name] for name in session.due if name not in passed]
    with session.engine.waiting(progress):
        checked = checker.check(due, str(store.prefix))
    # A node that was too busy for the probe has said nothing by which to recognise it next time.
    recent.remember(checked[node.name] for node in due if not node.busy)
    session.nodes |= passed | checked
    VerifiedNodes(store, install).withdraw(session.nodes.values())
    return ClusterResult(session.survey.nodes, session.retry)
