"""Takes one generation to the nodes. It goes live once a node of each GPU model has passed."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from rebuild.artifact import bundle
from rebuild.cluster import remote
from rebuild.cluster.delivery import Delivery
from rebuild.cluster.model import Answer, Node, fold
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
    """`nodes` is kept up to date with each node's status. Use it in `Session.exclusive`."""

    def __init__(
        self,
        session: Session,
        install: Install,
        book: RecipeBook,
        nodes: Collection[Node],
        *,
        strict: bool = False,
    ) -> None:
        self.nodes = {node.name: node for node in nodes}
        self._session, self._install, self._strict = session, install, strict
        self._checker = Checker(session, install, book, nodes if strict else ())
        self._delivery = Delivery(session, install)
        self._verified = VerifiedNodes(session.store, install, strict=strict)
        self._passed_kinds: set[Hashable] = set()
        # The nodes that were found to need it, and have yet to go live with it.
        self._unfinished: set[str] = set()
        self._tried: set[str] = set()
        # A node whose driver is known to be broken would only condemn a good build.
        self._broken_driver: set[str] = set()
        self._is_live = False
        self._why_not_live = ""

    def run(self, switch_here: Callable[[], None]) -> bool:
        """False if the first nodes did not pass; then nothing was switched, here or anywhere."""
        with closing(self._delivery):
            waiting = [name for name in self.nodes if self._needs_it(name)]
            strategy = self._as_they_come if self._session.engine.may_wait else self._in_rounds
            strategy(waiting, switch_here)
            if not self._is_live:
                self._leave(filter(self._ok, self._unfinished))
        for name, count in self._delivery.sent_bytes.items():
            self.nodes[name] = replace(self.nodes[name], sent_bytes=count)
        if self._is_live:
            self._verified.add(self.nodes.values())
        return self._is_live

    def _in_rounds(self, waiting: list[str], switch_here: Callable[[], None]) -> None:
        """A node of each model first, and then the rest."""
        while not self._failed_checks() and (firsts := self._next_firsts(waiting)):
            self._stage(firsts)
        self._decide(switch_here)
        if self._is_live:
            self._stage([name for name in waiting if name not in self._tried])
            self._finish(waiting)

    def _next_firsts(self, waiting: Sequence[str]) -> list[str]:
        """After one that was cut off comes another of its kind; after a busy one, all of them."""
        crowded = {_kind(self.nodes[name]) for name in self._tried if self.nodes[name].busy}
        passed_over = self._tried | self._broken_driver
        firsts: dict[Hashable, str] = {}
        for name in waiting:
            kind = _kind(self.nodes[name])
            if name not in passed_over and kind not in self._passed_kinds:
                firsts.setdefault(name if kind in crowded else kind, name)
        return sorted(firsts.values())

    def _as_they_come(self, waiting: list[str], switch_here: Callable[[], None]) -> None:
        """All queue at once, and the first of each model to come free speaks for it."""
        engine, lock = self._session.engine, threading.Lock()
        queued = {*waiting, *(name for name, node in self.nodes.items() if node.busy)}
        passed: list[str] = []

        def stop() -> None:
            self._why_not_live = self._why_not_live or "the deployment was stopped"
            engine.stop_waiting()

        def settle(*done: str) -> None:
            with lock:
                queued.difference_update(done)
                passed.extend(filter(self._ok, done))
                is_open = any(_kind(self.nodes[name]) not in self._passed_kinds for name in queued)
                is_decided = self._is_live or self._why_not_live
                if not is_decided and (self._failed_checks() or not is_open):
                    self._decide(switch_here)
                    if self._why_not_live:
                        stop()
                due = [passed.pop() for _ in list(passed)] if self._is_live else []
            self._finish(due)

        def take(name: str) -> None:
            if self.nodes[name].busy and not self._why_not_live:
                self.nodes |= self._session.probe([self.nodes[name]], self._session.probe_script)
                self._needs_it(name)
            if name in self._unfinished and not self._why_not_live:
                self._stage([name])
            if self._why_not_live and self.nodes[name].status == "skipped":
                self._leave([name])
            settle(name)

        with engine.waiting(self._session.progress):
            order = _each_kind_in_turn(node for name, node in self.nodes.items() if name in queued)
            settle()
            process.in_parallel([partial(take, name) for name in order], AT_ONCE, stop)

    def _needs_it(self, name: str) -> bool:
        """Sets the status of a node that has it already, or that it cannot run on."""
        node, manifest = self.nodes[name], self._delivery.manifest
        if node.status != "ok":
            return False
        gpus = node.gpus if node.gpus and node.archs else GpuSurvey()
        is_intact = node.live_id == manifest.id and not node.changed
        if is_intact and (passed := self._verified.recall(node)):
            self.nodes[name] = replace(passed, detail="has it already")
            self._note_pass(node)
        elif error := bundle.objection(manifest, node.machine, node.glibc, gpus):
            unfit = Check("install", "fits the node", "failed", f"{error.message}. {error.hint}")
            self.nodes[name] = replace(node, status="failed", detail=unfit.detail, checks=(unfit,))
        else:
            self._unfinished.add(name)
            self._broken_driver.update([name] if node.detail else [])
            if changed := node.changed:
                text = f"Changes by hand on {name} stay in its old generation: {some(changed)}."
                self._session.warn(text)
        return name in self._unfinished

    def _failed_checks(self) -> list[str]:
        """The nodes whose checks failed, as against those that were cut off or broke down."""
        failed = (n for n, node in self.nodes.items() if node.checks and node.status == "failed")
        return [name for name in failed if name not in self._broken_driver]

    def _decide(self, switch_here: Callable[[], None]) -> None:
        with_gpus = (node for node in self.nodes.values() if node.archs or node.models)
        unchecked = [node.name for node in with_gpus if _kind(node) not in self._passed_kinds]
        if failed := self._failed_checks():
            self._why_not_live = f"{fold(failed)} failed"
        elif unchecked and self._strict:
            self._why_not_live = f"no node like {fold(unchecked)} ran the kernels (--strict)"
            self._session.warn(f"Nothing is switched, since {self._why_not_live}.")
        else:
            if unchecked:
                self._session.warn(
                    f"No node like {fold(unchecked)} could be checked before the switch."
                )
            switch_here()
            self._is_live = True

    def _stage(self, names: Sequence[str]) -> None:
        """Gets the generation onto the nodes and checks it there. It is not live yet."""
        self._tried.update(names)
        self._note_trouble(self._delivery.stage(self._with_own_disk(names)))
        ready = [self.nodes[name] for name in names if self._ok(name)]
        for root, group in (
            (remote.STAGED, [node for node in ready if not node.shares_store]),
            (str(self._install.root), [node for node in ready if node.shares_store]),
        ):
            checked = self._checker.check(group, root)
            for node in group:
                now = checked[node.name]
                verdict = replace(node, checks=now.checks, unverified=now.unverified)
                self.nodes[node.name] = verdict.after(now)
                if now.status == "ok":
                    self._note_pass(node)

    def _finish(self, names: Sequence[str]) -> None:
        due = [name for name in names if name in self._unfinished]
        self._note_trouble(self._delivery.switch(self._with_own_disk(due)))
        self._unfinished.difference_update(due)

    def _leave(self, names: Iterable[str]) -> None:
        left = Answer("skipped", f"left as it was, since {self._why_not_live}")
        self._note_trouble(dict.fromkeys(names, left))

    def _note_pass(self, node: Node) -> None:
        # A busy node is known only by the name that Slurm has for its GPUs.
        as_slurm_has_it = replace(node, models=node.gres or node.models)
        self._passed_kinds.update([_kind(node), _kind(as_slurm_has_it)])

    def _with_own_disk(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._ok(name) and not self.nodes[name].shares_store]

    def _note_trouble(self, answers: Mapping[str, Answer]) -> None:
        for name, answer in answers.items():
            if answer.status != "ok":
                self.nodes[name] = self.nodes[name].after(answer)

    def _ok(self, name: str) -> bool:
        return self.nodes[name].status == "ok"


def _kind(node: Node) -> Hashable:
    return node.models, node.archs


def _each_kind_in_turn(nodes: Iterable[Node]) -> list[str]:
    """Only so many queue at a time, and every model must be among them."""
    seen: dict[Hashable, int] = {}
    places = {}
    for node in nodes:
        places[node.name] = seen[_kind(node)] = seen.get(_kind(node), 0) + 1
    return sorted(places, key=places.__getitem__)
