"""One command's way to its nodes, and what the commands that work on installs have in common."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rebuild.cluster import remote
from rebuild.cluster.model import Answer, Node, fold
from rebuild.cluster.selection import Nodes, engine_for
from rebuild.cluster.survey import Survey, with_answer
from rebuild.cuda.arch import Target
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, task
from rebuild.plan.model import Plan
from rebuild.store.layout import Store
from rebuild.system.lock import locked

WAIT_ADVICE = "With --wait, such as --wait 1h, jobs queue for busy nodes and wake power-saved ones."

_PROBE_SECONDS, _STEP_SECONDS = 30, 900


@dataclass(frozen=True)
class ClusterResult(Survey):
    """`retry` holds the options that name the nodes which are not ok."""

    retry: tuple[str, ...] = ()
    plan: Plan | None = None
    switched: bool = False

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.plan.targets if self.plan else super().targets


class Connection:
    """Runs scripts on the nodes, within the time limits, and shows each as a task."""

    def __init__(self, selection: Nodes, progress: Progress) -> None:
        self.engine, self.progress, self._selection = engine_for(selection), progress, selection
        self.step_seconds = selection.timeout or _STEP_SECONDS

    def run(
        self, verb: str, names: Collection[str], script: str, seconds: float = 0
    ) -> dict[str, Answer]:
        if not names:
            return {}
        with task(self.progress, fold(names), verb):
            answers = self.engine.run(list(names), script, seconds or self.step_seconds)
        return {name: answer for name, (answer,) in answers.items()}

    def probe(self, nodes: Collection[Node], script: str) -> dict[str, Node]:
        """The same nodes, with what they say of themselves."""
        seconds = self._selection.timeout or _PROBE_SECONDS
        answers = self.run("probe", [node.name for node in nodes], script, seconds)
        return {node.name: with_answer(node, answers[node.name]) for node in nodes}

    def probe_all(
        self, script: str, wait_for: Callable[[Node], bool] = lambda node: False
    ) -> dict[str, Node]:
        """Busy nodes are waited for if `wait_for` says so, and as long as the user allows."""
        nodes = {node.name: node for node in self.engine.inventory()}
        nodes |= self.probe([node for node in nodes.values() if node.status == "ok"], script)
        busy = [node for node in nodes.values() if node.busy and wait_for(node)]
        if busy and self.engine.may_wait:
            with self.engine.waiting(self.progress):
                nodes |= self.probe(busy, script)
        return nodes

    def is_due(self, node: Node) -> bool:
        """Whether a job for it has a chance."""
        return node.status == "ok" or (node.busy and self.engine.may_wait)

    def retry_options(self, nodes: Iterable[Node]) -> tuple[str, ...]:
        failing = [node.name for node in nodes if node.status != "ok"]
        return tuple(self._selection.flags_naming(failing)) if failing else ()

    def warn(self, text: str) -> None:
        self.progress(Event("warning", text))


class Session(Connection):
    """While `exclusive`, `token` names a file that only the nodes which share the store can see."""

    def __init__(self, selection: Nodes, prefix: Path, progress: Progress) -> None:
        super().__init__(selection, progress)
        self.store, self.token = Store(prefix), ""

    @property
    def probe_script(self) -> str:
        return remote.probe(self.store.prefix, self.token)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self.store.create()
        # Not the store's own lock, which the build takes, perhaps from another node.
        with locked(self.store.deployment_lock, f"the deployment of {self.store.prefix}"):
            for left_by_a_killed_run in self.store.path.glob("token-*"):
                left_by_a_killed_run.unlink()
            self.token = f"token-{os.urandom(8).hex()}"
            (self.store.path / self.token).touch()
            try:
                yield
            finally:
                (self.store.path / self.token).unlink(missing_ok=True)


def nobody_answered(nodes: Collection[Node]) -> RebuildError:
    # A node that was asked says more than one that Slurm has as down.
    first = max(nodes, key=lambda node: node.was_asked)
    return RebuildError(
        f"no node answered; {first.name}: {first.detail}",
        WAIT_ADVICE
        if any(node.busy for node in nodes)
        else "'rebuild cluster survey' shows each node's trouble. On Slurm, --slurm-option "
        "gives jobs what a site asks for.",
    )
