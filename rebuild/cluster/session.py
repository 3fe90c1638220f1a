"""One command's way to its nodes. It keeps the latest that is known of each."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rebuild.cluster import remote
from rebuild.cluster.model import Answer, Node, Status, fold
from rebuild.cluster.selection import Nodes, engine_for
from rebuild.cluster.survey import Survey, with_answer
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, task
from rebuild.store.layout import Store
from rebuild.system.lock import locked

WAIT_ADVICE = "With --wait, such as --wait 1h, jobs queue for busy nodes and wake power-saved ones."

_PROBE_SECONDS, _STEP_SECONDS = 30, 900


@dataclass(frozen=True)
class ClusterResult(Survey):
    """`retry` holds the options that name the nodes which are not ok."""

    retry: tuple[str, ...] = ()


class Connection:
    """Runs scripts on the nodes, within the time limits, and shows each as a task.

    `run` and `send` return only the answers that are ok. Any other becomes its node's status.
    """

    def __init__(self, selection: Nodes, progress: Progress) -> None:
        self.engine, self.progress, self._selection = engine_for(selection), progress, selection
        self.step_seconds = selection.timeout or _STEP_SECONDS
        self.nodes: dict[str, Node] = {}

    @property
    def survey(self) -> Survey:
        return Survey(tuple(self.nodes.values()))

    @property
    def due(self) -> list[str]:
        """The nodes for which a job has a chance."""
        may_wait = self.engine.may_wait
        return [n.name for n in self.nodes.values() if n.status == "ok" or (n.busy and may_wait)]

    @property
    def retry(self) -> tuple[str, ...]:
        failing = [node.name for node in self.nodes.values() if node.status != "ok"]
        return tuple(self._selection.flags_naming(failing)) if failing else ()

    def run(
        self, verb: str, names: Collection[str], script: str, seconds: float = 0
    ) -> dict[str, Answer]:
        if not names:
            return {}
        with task(self.progress, fold(names), verb):
            answers = self.engine.run(list(names), script, seconds or self.step_seconds)
        return self._without_trouble({name: answer for name, (answer,) in answers.items()})

    def send(self, names: Collection[str], file: Path, script: str) -> dict[str, Answer]:
        with task(self.progress, fold(names), "send"):
            answers = self.engine.send(list(names), file, script, self.step_seconds)
        return self._without_trouble(answers)

    def probe(self, names: Collection[str], script: str) -> None:
        seconds = self._selection.timeout or _PROBE_SECONDS
        for name, answer in self.run("probe", names, script, seconds).items():
            self.nodes[name] = with_answer(self.nodes[name], answer)

    def probe_all(self, script: str, wait_for: Callable[[Node], bool] = lambda node: False) -> None:
        """Busy nodes are waited for if `wait_for` says so, and as long as the user allows."""
        self.nodes = {node.name: node for node in self.engine.inventory()}
        self.probe([node.name for node in self.nodes.values() if node.status == "ok"], script)
        busy = [node.name for node in self.nodes.values() if node.busy and wait_for(node)]
        if busy and self.engine.may_wait:
            with self.engine.waiting(self.progress):
                self.probe(busy, script)

    def mark(self, name: str, status: Status, detail: str = "") -> None:
        self.nodes[name] = self.nodes[name].after(Answer(status, detail))

    def warn(self, text: str) -> None:
        self.progress(Event("warning", text))

    def _without_trouble(self, answers: Mapping[str, Answer]) -> dict[str, Answer]:
        for name, answer in answers.items():
            if answer.status != "ok":
                self.nodes[name] = self.nodes[name].after(answer)
        return {name: answer for name, answer in answers.items() if answer.status == "ok"}


class Session(Connection):
    """For a command that works on an install.

    While `exclusive`, `token` names a file that only the nodes which share the store can see.
    """

    def __init__(self, selection: Nodes, prefix: Path, progress: Progress) -> None:
        super().__init__(selection, progress)
        self.store, self.token = Store(prefix), f"token-{os.urandom(8).hex()}"
        self.probe_script = remote.probe(self.store.prefix, self.token)

    def run_in_own_stores(self, verb: str, script: str) -> dict[str, Answer]:
        """On every node that is due. One that shares this machine's store only says so."""
        own = {}
        for name, answer in self.run(verb, self.due, script).items():
            if answer.one("shares-store"):
                self.mark(name, "ok", "shares this machine's install")
            else:
                own[name] = answer
        return own

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self.store.create()
        # Not the store's own lock, which the build takes, perhaps from another node.
        with locked(self.store.deployment_lock, f"the deployment of {self.store.prefix}"):
            for left_by_a_killed_run in self.store.path.glob("token-*"):
                left_by_a_killed_run.unlink()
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
