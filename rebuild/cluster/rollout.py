"""Takes one generation to the nodes. It goes live once a node of each GPU model has passed."""

import threading
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from rebuild.artifact import bundle
from rebuild.cluster import remote
from rebuild.cluster.delivery import Delivery
from rebuild.cluster.model import Node, fold
from rebuild.cluster.node_checks import Checker
from rebuild.cluster.notes import VerifiedNodes
from rebuild.cluster.session import Session
from rebuild.cluster.slurm import AT_ONCE
from rebuild.cuda.gpus import GpuSurvey
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.system import process
from rebuild.system.text import some
from rebuild.verify.check import Check


class Rollout:
    """Use it in `Session.exclusive`. `switch_here` makes the generation live on this machine.

    A node that needs it is `_waiting` until it is staged, and if it passes there, `_ready` until
    it is switched.
    """

    def __init__(
        self,
        session: Session,
        names: Sequence[str],
        install: Install,
        book: RecipeBook,
        switch_here: Callable[[], None],
        strict: bool = False,
    ) -> None:
        self._session, self._names, self._install = session, names, install
        self._switch_here, self._strict = switch_here, strict
        self._checker = Checker(session, install, book, strict)
        self._delivery = Delivery(session, install)
        self._verified = VerifiedNodes(session.store, install, strict=strict)
        self._waiting: set[str] = set()
        self._ready: list[str] = []
        self._passed_kinds: set[Hashable] = set()
        # A node whose driver is known to be broken would only condemn a good build.
        self._broken_driver: set[str] = set()
        self._is_live = False
        self._why_not_live = ""
        self._lock = threading.Lock()

    def run(self) -> bool:
        """False if the first nodes did not pass; then nothing was switched, here or anywhere."""
        with closing(self._delivery):
            for node in self._nodes:
                self._assess(node)
            if self._session.engine.may_wait:
                self._as_they_come()
            else:
                self._in_rounds()
        if self._is_live:
            self._verified.add(self._nodes)
        else:
            self._leave(*self._waiting, *self._ready)
        return self._is_live

    @property
    def _nodes(self) -> list[Node]:
        return [self._session.nodes[name] for name in self._names]

    def _in_rounds(self) -> None:
        """A node of each model first, and then the rest."""
        crowded: set[Hashable] = set()
        while not self._failed_checks() and (firsts := self._next_firsts(crowded)):
            self._stage(firsts)
            tried = (self._session.nodes[name] for name in firsts)
            crowded.update(_kind(node) for node in tried if node.busy)
        self._decide()
        if self._is_live:
            self._stage([name for name in self._names if name in self._waiting])
            self._switch_ready()

    def _next_firsts(self, crowded: Container[Hashable]) -> list[str]:
        """After one that was cut off comes another of its kind; after a busy one, all of them."""
        candidates = self._waiting - self._broken_driver
        firsts: dict[Hashable, str] = {}
        for node in self._nodes:
            if node.name in candidates and (kind := _kind(node)) not in self._passed_kinds:
                firsts.setdefault(node.name if kind in crowded else kind, node.name)
        return sorted(firsts.values())

    def _as_they_come(self) -> None:
        """All queue at once, and the first of each model to come free speaks for it."""
        order = _each_kind_in_turn(n for n in self._nodes if n.busy or n.name in self._waiting)
        queued = set(order)

        def take_turn(name: str) -> None:
            self._stage_when_free(name)
            with self._lock:
                queued.remove(name)
                self._decide_if_due(queued)
            if self._is_live:
                self._switch_ready()

        with self._session.engine.waiting(self._session.progress):
            self._decide_if_due(queued)
            process.in_parallel([partial(take_turn, name) for name in order], AT_ONCE, self._stop)

    def _stage_when_free(self, name: str) -> None:
        """Each step may wait for long, and meanwhile the rollout may be given up."""
        session = self._session
        if session.nodes[name].busy and not self._why_not_live:
            session.probe([name], session.probe_script)
            self._assess(session.nodes[name])
        if name in self._waiting and not self._why_not_live:
            self._stage([name])
        if self._why_not_live and session.nodes[name].status == "skipped":
            self._leave(name)

    def _decide_if_due(self, queued: Iterable[str]) -> None:
        """That is once a check has failed, or no model that has yet to pass is in the queue."""
        if self._is_live or self._why_not_live:
            return
        kinds = {_kind(self._session.nodes[name]) for name in queued}
        if self._failed_checks() or kinds <= self._passed_kinds:
            self._decide()
            if not self._is_live:
                self._stop()

    def _stop(self) -> None:
        self._why_not_live = self._why_not_live or "the deployment was stopped"
        self._session.engine.stop_waiting()

    def _assess(self, node: Node) -> None:
        """The node has the generation already, or cannot run it, or else waits for it."""
        if node.status != "ok":
            return
        nodes, name, manifest = self._session.nodes, node.name, self._delivery.manifest
        gpus = node.gpus if node.gpus and node.archs else GpuSurvey()
        is_intact = node.live_id == manifest.id and not node.changed
        if is_intact and (passed := self._verified.recall(node)):
            nodes[name] = replace(passed, detail="has it already")
            self._note_pass(node)
        elif error := bundle.objection(manifest, node.machine, node.glibc, gpus):
            unfit = Check("install", "fits the node", "failed", f"{error.message}. {error.hint}")
            nodes[name] = replace(node, status="failed", detail=unfit.detail, checks=(unfit,))
        else:
            self._waiting.add(name)
            if node.gpus and node.gpus.problem:
                self._broken_driver.add(name)
            if changed := node.changed:
                text = f"Changes by hand on {name} stay in its old generation: {some(changed)}."
                self._session.warn(text)

    def _stage(self, names: Sequence[str]) -> None:
        """Gets the generation onto the nodes and checks it there. It is not live yet."""
        nodes = self._session.nodes
        self._waiting.difference_update(names)
        self._delivery.stage(self._with_own_disk(names))
        reached = [nodes[name] for name in names if nodes[name].status == "ok"]
        for root, group in (
            (remote.STAGED, [node for node in reached if not node.shares_store]),
            (str(self._install.root), [node for node in reached if node.shares_store]),
        ):
            for name, now in self._checker.check(group, root).items():
                # Its kind stays as the probe found it: a check's job may see only one card.
                verdict = replace(nodes[name], checks=now.checks, unverified=now.unverified)
                nodes[name] = verdict.after(now)
                if now.status == "ok":
                    self._note_pass(verdict)
                    with self._lock:
                        self._ready.append(name)

    def _note_pass(self, node: Node) -> None:
        # A busy node is known only by the name that Slurm has for its GPUs.
        as_slurm_has_it = replace(node, models=node.gres or node.models)
        self._passed_kinds.update([_kind(node), _kind(as_slurm_has_it)])

    def _failed_checks(self) -> list[str]:
        """The nodes whose checks failed, as against those that were cut off or broke down."""
        failed = (node.name for node in self._nodes if node.checks and node.status == "failed")
        return [name for name in failed if name not in self._broken_driver]

    def _decide(self) -> None:
        """Makes the generation live on this machine, or notes why not."""
        with_gpus = (node for node in self._nodes if node.archs or node.models)
        unchecked = fold(node.name for node in with_gpus if _kind(node) not in self._passed_kinds)
        if failed := self._failed_checks():
            self._why_not_live = f"{fold(failed)} failed"
        elif unchecked and self._strict:
            self._why_not_live = f"no node like {unchecked} ran the kernels (--strict)"
            self._session.warn(f"Nothing is switched, since {self._why_not_live}.")
        else:
            if unchecked:
                self._session.warn(f"No node like {unchecked} could be checked before the switch.")
            self._switch_here()
            self._is_live = True

    def _switch_ready(self) -> None:
        with self._lock:
            ready, self._ready = self._ready, []
        self._delivery.switch(self._with_own_disk(ready))

    def _leave(self, *names: str) -> None:
        for name in names:
            self._session.mark(name, "skipped", f"left as it was, since {self._why_not_live}")

    def _with_own_disk(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self._session.nodes[name].shares_store]


def _kind(node: Node) -> Hashable:
    return node.models, node.archs


def _each_kind_in_turn(nodes: Iterable[Node]) -> list[str]:
    """Only so many queue at a time, and every model must be among them."""
    seen: dict[Hashable, int] = {}
    places = {}
    for node in nodes:
        places[node.name] = seen[_kind(node)] = seen.get(_kind(node), 0) + 1
    return sorted(places, key=places.__getitem__)
