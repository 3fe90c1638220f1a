"""Goes back to an earlier generation here, and to the same one on nodes with their own disks."""

from dataclasses import dataclass

from rebuild import configuration
from rebuild.cluster import remote
from rebuild.cluster.model import Answer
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

    @property
    def switched(self) -> bool:
        return bool(self.here and self.here.left != self.here.generation)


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
        session.probe_all(session.probe_script)
        found = session.nodes
        if not any(node.status == "ok" or node.busy for node in found.values()):
            raise nobody_answered(found.values())
        if resumed := number is None and last_rollback.is_unfinished(found):
            number = store.history()[-1].generation
        # After a first deployment, only the nodes may have had an install before.
        is_first = number is None and len({s.generation for s in store.history()}) == 1
        only_on_nodes = is_first and not any(node.shares_store for node in found.values())
        here = None if only_on_nodes else history.roll_back(store, number)
        if here:
            last_rollback.remember(dict.fromkeys(found, False))
        install = store.require_install()
        record = install.record if here and not store.is_adopted(here.generation) else None

        script = remote.roll_back(store, session.token, record.id if record else "")
        with session.engine.waiting(progress):
            answers = session.run_in_own_stores("roll back", script)
        lacking = []
        for name, answer in answers.items():
            if answer.one("live"):
                session.mark(name, "ok", _say(answer))
            elif record:
                lacking.append(name)
            else:
                session.mark(name, "failed", "it has no earlier install to go back to")
        if lacking:
            # It joined later, or has removed that generation, so it is deployed to.
            with exclusive(store):
                session.probe(lacking, session.probe_script)
                Rollout(session, lacking, install, recipes_for(config), lambda: None).run()
        if here:
            last_rollback.remember({name: node.status == "ok" for name, node in found.items()})
    return ClusterRollback(session.survey.nodes, session.retry, here=here, resumed=resumed)


def _say(answer: Answer) -> str:
    changed = answer.all("changed")
    left = f"; changes by hand stay behind: {some(changed)}" if changed else ""
    return f"its generation {answer.one('live')} is live{left}"
