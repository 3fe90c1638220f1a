"""Takes one generation to the nodes: a node of each GPU model first, then the rest."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rebuild.artifact import bundle
from rebuild.cluster import remote
from rebuild.cluster.model import Answer, Engine, Node, fold
from rebuild.cluster.node_checks import Checker
from rebuild.cluster.proofs import Proofs
from rebuild.cuda.gpus import GpuSurvey
from rebuild.events import Event, Progress, task
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.store.layout import Store
from rebuild.system import files
from rebuild.system.resources import check_disk
from rebuild.system.text import some
from rebuild.verify.check import Check


class Rollout:
    """`nodes` is kept up to date with each node's fate."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        install: Install,
        book: RecipeBook,
        nodes: Iterable[Node],
        seconds: float,
        progress: Progress,
    ) -> None:
        self.nodes = {node.name: node for node in nodes}
        self._engine, self._store, self._install = engine, store, install
        self._seconds, self._progress = seconds, progress
        self._checker = Checker(engine, store, install, book, seconds)
        self._manifest = bundle.describe(install)
        self._proofs = Proofs(store, install)
        self._cleanup = ExitStack()
        # The sets of GPU models on which this generation has passed.
        self._proven: set[tuple[str, ...]] = set()

    def run(self, switch_here: Callable[[], None]) -> bool:
        """False if a first node failed; then nothing was switched, here or anywhere."""
        waiting = self._those_that_need_it()
        with self._cleanup:
            tried: list[str] = []
            while not (failed := self._failed_checks()):
                if not (firsts := self._first_of_each_model(waiting)):
                    break
                self._stage(firsts)
                tried += firsts
                waiting = [name for name in waiting if name not in firsts]
                self._proven |= {self.nodes[name].models for name in firsts if self._ok(name)}
            if failed:
                why = f"left as it was, since {fold(failed)} failed"
                self._mark([*filter(self._ok, tried), *waiting], Answer("skipped", why))
                self._discard(tried)
                return False
            self._warn_of_unchecked_models()
            switch_here()
            self._stage(waiting)
            own_disk = self._with_own_disk([*tried, *waiting])
            self._step("switch", own_disk, remote.switch(self._store, self._manifest))
            self._discard([name for name in (*tried, *waiting) if not self._ok(name)])
        self._proofs.add(self.nodes.values())
        return True

    def _those_that_need_it(self) -> list[str]:
        waiting = []
        for name, node in self.nodes.items():
            if node.status != "ok":
                continue
            gpus = node.gpus if node.gpus and node.archs else GpuSurvey()
            if node.live_id == self._manifest.id and node in self._proofs and not node.changed:
                self.nodes[name] = replace(node, detail="has it already")
                self._proven.add(node.models)
            elif error := bundle.objection(self._manifest, node.machine, node.glibc, gpus):
                unfit = Check(
                    "install", "fits the node", "failed", f"{error.message}. {error.hint}"
                )
                self.nodes[name] = replace(
                    node, status="failed", detail=unfit.detail, checks=(unfit,)
                )
            else:
                waiting.append(name)
                if node.changed:
                    text = f"Changes by hand on {name} stay in its old generation"
                    self._progress(Event("warning", f"{text}: {some(node.changed)}."))
        return waiting

    def _failed_checks(self) -> list[str]:
        """The nodes that condemn the build, as against those that were cut off or broke down."""
        return [name for name, node in self.nodes.items() if node.checks and not self._ok(name)]

    def _first_of_each_model(self, waiting: Sequence[str]) -> list[str]:
        """If that node is busy or cut off, the next round takes another of its kind."""
        # A node whose driver is known to be broken would only condemn a good build.
        sound = (self.nodes[name] for name in reversed(waiting) if not self.nodes[name].detail)
        return sorted(
            {node.models: node.name for node in sound if node.models not in self._proven}.values()
        )

    def _warn_of_unchecked_models(self) -> None:
        if unchecked := [
            n.name for n in self.nodes.values() if n.archs and n.models not in self._proven
        ]:
            text = f"No node like {fold(unchecked)} could be checked before the switch."
            self._progress(Event("warning", text))

    def _stage(self, names: Sequence[str]) -> None:
        """Gets the generation onto the nodes and checks it there. It is not live yet."""
        if needing := self._step("clear", self._with_own_disk(names), remote.discard(self._store)):
            file, checksum = self._bundle
            receive = remote.receive(self._store, self._manifest)
            with task(self._progress, fold(needing), "send"):
                sent = self._engine.send(needing, file, receive, self._seconds)
            self._step(
                "unpack", self._note(sent), remote.unpack(self._store, self._manifest, checksum)
            )
        ready = [self.nodes[name] for name in names if self._ok(name)]
        for root, group in (
            (remote.STAGED, [node for node in ready if not node.shares_store]),
            (str(self._install.root), [node for node in ready if node.shares_store]),
        ):
            checked = self._checker.check(group, root, self._progress)
            for node in group:
                now = checked[node.name]
                self.nodes[node.name] = replace(
                    node, status=now.status, detail=now.detail, checks=now.checks
                )

    @cached_property
    def _bundle(self) -> tuple[Path, str]:
        check_disk(self._store.path, self._manifest.size, "the bundle")
        scratch = tempfile.TemporaryDirectory(dir=self._store.path, suffix=".partial")
        file = Path(self._cleanup.enter_context(scratch), "bundle.tar")
        with task(self._progress, "bundle", "write"):
            # A node needs only sh and tar, and old systems have no zstd.
            left_out = bundle.write_bundle(self._install, file, compress=False).left_out
            checksum = files.digest_of(file)
        if left_out:
            text = f"Nodes with their own disk do not get {some(left_out)}: a link to outside."
            self._progress(Event("warning", text))
        return file, checksum

    def _with_own_disk(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._ok(name) and not self.nodes[name].shares_store]

    def _discard(self, names: Iterable[str]) -> None:
        nodes = (self.nodes[name] for name in names)
        reachable = [n.name for n in nodes if not n.shares_store and n.status != "unreachable"]
        self._engine.run(reachable, remote.discard(self._store), min(self._seconds, 60))

    def _step(self, verb: str, names: Sequence[str], script: str) -> list[str]:
        """The nodes on which the script ran to its end."""
        if not names:
            return []
        with task(self._progress, fold(names), verb):
            answers = self._engine.run(names, script, self._seconds)
        return self._note({name: answer for name, (answer,) in answers.items()})

    def _note(self, answers: Mapping[str, Answer]) -> list[str]:
        for name, answer in answers.items():
            if answer.status != "ok":
                self._mark([name], answer)
        return list(filter(self._ok, answers))

    def _mark(self, names: Iterable[str], answer: Answer) -> None:
        for name in names:
            self.nodes[name] = replace(self.nodes[name], status=answer.status, detail=answer.detail)

    def _ok(self, name: str) -> bool:
        return self.nodes[name].status == "ok"
