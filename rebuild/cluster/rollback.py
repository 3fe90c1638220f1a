"""Goes back to an earlier generation here, and to the same one on nodes with their own disks."""

from dataclasses import dataclass, replace

from rebuild import configuration
from rebuild.cluster import remote
from rebuild.cluster.model import Answer, Node
from rebuild.cluster.notes import LastRollback
from rebuild.cluster.rollout import Rollout
from rebuild.cluster.selection import Nodes
from rebuild.cluster.session import ClusterResult, Session, nobody_answered
from rebuild.events import Progress, silent
from rebuild.request import Options
from rebuild.resolve.known_recipes import recipes_for
from rebuild.store import history
from rebuild.store.switch import exclusive
from rebuild.system.text import some


@dataclass(frozen=True, kw_only=True)
class ClusterRollback(ClusterResult):
    """`here` is what happened on this machine; None if it had nothing to go back to.

    `resumed` says that it went on with an earlier rollback, which had not reached every node.
    """

    here: history.Rollback | None
    resumed: bool = False


def rollback_cluster(
    nodes: Nodes,
    number: int | None = None,
    options: Options | None = None,
    *,
    progress: Progress = silent,
) -> ClusterRollback:
    """Make this machine's generation `number` live here and on the nodes; else the one before.

    Without a number, a rollback that has not reached every node is finished instead.
    """
    config = configuration.resolve(options)
    session = Session(nodes, config.prefix, progress)
    store, last_rollback = session.store, LastRollback(session.store)
    if not store.finished():
        store.require_install()
    with session.exclusive():
        found = session.probe_all(session.probe_script)
        if not any(node.status == "ok" or node.busy for node in found.values()):
            raise nobody_answered(found.values())
        if resumed := number is None and last_rollback.is_unfinished(found):
            number = store.history()[-1].generation
        # After a first deployment, only the nodes may have had an install before.
        is_first = number is None and len({s.generation for s in store.history()}) == 1
        only_on_nodes = is_first and not any(node.shares_store for node in found.values())
        here = None if only_on_nodes else history.roll_back(store, number)
        if here:
            last_rollback.begin(found)
        install = store.require_install()
        record = install.record if here and not store.is_adopted(here.generation) else None

        lacking = []
        due = [name for name, node in found.items() if session.is_due(node)]
        script = remote.roll_back(store, session.token, record.id if record else "")
        with session.engine.waiting(session.progress):
            answers = session.run("roll back", due, script)
        for name, answer in answers.items():
            found[name] = _after(found[name], answer)
            if record and answer.status == "ok" and found[name].status == "failed":
                lacking.append(replace(found[name], status="ok", detail=""))
        if lacking:
            # It joined later, or has removed that generation, so it is deployed to.
            with exclusive(store):
                probed = session.probe(lacking, session.probe_script).values()
                rollout = Rollout(session, install, recipes_for(config), probed)
                rollout.run(switch_here=lambda: None)
            found |= rollout.nodes
        if here:
            last_rollback.end(found.values())
    switched = bool(here and here.left != here.generation)
    results, retry = tuple(found.values()), session.retry_options(found.values())
    return ClusterRollback(results, retry, switched=switched, here=here, resumed=resumed)


def _after(node: Node, answer: Answer) -> Node:
    node = node.after(answer)
    if answer.status != "ok":
        return node
    if answer.one("shares-store"):
        return replace(node, detail="shares this machine's install")
    if not answer.one("live"):
        return replace(node, status="failed", detail="it has no earlier install to go back to")
    changed = answer.all("changed")
    left = f"; changes by hand stay behind: {some(changed)}" if changed else ""
    return replace(node, detail=f"its generation {answer.one('live')} is live{left}")
