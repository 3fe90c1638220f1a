"""Goes back to an earlier generation here, and to the same one on nodes with their own disks."""

from dataclasses import dataclass, replace

from rebuild.cluster import remote
from rebuild.cluster.model import Answer, Node
from rebuild.cluster.notes import LastRollback
from rebuild.cluster.rollout import Rollout
from rebuild.cluster.session import ClusterResult, Session, nobody_answered
from rebuild.configuration import Configuration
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


def roll_back(session: Session, config: Configuration, number: int | None) -> ClusterRollback:
    store, last_rollback = session.store, LastRollback(session.store)
    if not store.finished():
        store.require_install()
    with session.exclusive():
        nodes = session.probe_all(session.probe_script)
        if not any(node.status == "ok" or node.busy for node in nodes.values()):
            raise nobody_answered(nodes.values())
        if resumed := number is None and last_rollback.is_unfinished(nodes):
            number = store.history()[-1].generation
        # After a first deployment, only the nodes may have had an install before.
        is_first = number is None and len({s.generation for s in store.history()}) == 1
        only_on_nodes = is_first and not any(node.shares_store for node in nodes.values())
        here = None if only_on_nodes else history.roll_back(store, number)
        if here:
            last_rollback.begin(nodes)
        install = store.require_install()
        record = install.record if here and not store.is_adopted(here.generation) else None

        lacking = []
        due = [name for name, node in nodes.items() if session.is_due(node)]
        script = remote.roll_back(store, session.token, record.id if record else "")
        with session.engine.waiting(session.progress):
            answers = session.run("roll back", due, script)
        for name, answer in answers.items():
            nodes[name] = _after(nodes[name], answer)
            if record and answer.status == "ok" and nodes[name].status == "failed":
                lacking.append(replace(nodes[name], status="ok", detail=""))
        if lacking:
            # It joined later, or has removed that generation, so it is deployed to.
            with exclusive(store):
                probed = session.probe(lacking, session.probe_script).values()
                rollout = Rollout(session, install, recipes_for(config), probed)
                rollout.run(switch_here=lambda: None)
            nodes |= rollout.nodes
        if here:
            last_rollback.end(nodes.values())
    switched = bool(here and here.left != here.generation)
    results, retry = tuple(nodes.values()), session.retry_options(nodes.values())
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
