"""Survey, build once for all, verify on the nodes, switch."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rebuild.builder.gather import make_plan
from rebuild.builder.run import carry_out, fetch_needs
from rebuild.cluster import remote
from rebuild.cluster.job import stage_in_job
from rebuild.cluster.model import Engine, Node, fold
from rebuild.cluster.rollout import Rollout
from rebuild.cluster.slurm import Slurm
from rebuild.cluster.survey import Survey, ask, toolkit_groups
from rebuild.configuration import Configuration
from rebuild.cuda.arch import Target
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress
from rebuild.install.tree import Install
from rebuild.plan.facts import Cluster, Request
from rebuild.plan.model import Plan
from rebuild.recipe.book import RecipeBook
from rebuild.store.layout import Store
from rebuild.store.prefix import check_usable
from rebuild.store.snapshot import Snapshot
from rebuild.store.switch import discard, exclusive, switch
from rebuild.system.lock import locked
from rebuild.system.text import some


@dataclass(frozen=True)
class ClusterResult:
    """`retry` holds the options that name the nodes which are not ok."""

    nodes: tuple[Node, ...]
    targets: tuple[Target, ...]
    retry: tuple[str, ...] = ()
    plan: Plan | None = None
    switched: bool = False

    @classmethod
    def of(
        cls, engine: Engine, nodes: Sequence[Node], targets: Sequence[Target]
    ) -> "ClusterResult":
        failing = [node.name for node in nodes if node.status != "ok"]
        return cls(
            tuple(nodes), tuple(targets), tuple(engine.options_for(failing) if failing else ())
        )


@dataclass(frozen=True)
class Deployment:
    names: Sequence[str]
    config: Configuration
    book: RecipeBook
    engine: Engine
    probe_seconds: float
    step_seconds: float
    progress: Progress

    def rehearse(self) -> ClusterResult:
        survey = self._survey(token="")
        plan = make_plan(self._request(survey))
        return ClusterResult(survey.nodes, plan.targets, plan=plan)

    def run(self, in_job: Slurm | None) -> ClusterResult:
        store = Store(self.config.prefix)
        check_usable(store.prefix)
        store.create()
        # Not the store's own lock, which the build takes, perhaps from another node.
        with locked(store.deployment_lock, f"the deployment of {store.prefix}"):
            with _token(store) as token:
                survey = self._survey(token)
            request = self._request(survey)
            plan = make_plan(request)
            before = Snapshot(store)
            number = self._build(request, plan, survey, in_job) if plan.changes_anything else None
            with exclusive(store):
                install = Install(store.generation(number)) if number else store.require_install()

                def switch_here() -> None:
                    if number:
                        before.require_unchanged("the deployment")
                        switch(store, number)

                rollout = Rollout(
                    self.engine,
                    store,
                    install,
                    self.book,
                    survey.nodes,
                    self.step_seconds,
                    self.progress,
                )
                try:
                    went_on = rollout.run(switch_here)
                finally:
                    if number and store.live() != number:
                        discard(install.root)
        result = ClusterResult.of(self.engine, list(rollout.nodes.values()), plan.targets)
        return replace(result, plan=plan, switched=went_on and bool(number))

    def _survey(self, token: str) -> Survey:
        """Every node is asked: Slurm's inventory knows neither drivers nor filesystems."""
        nodes = self.engine.inventory()
        script = remote.probe(self.config.prefix, token)
        survey = Survey(ask(self.engine, nodes, script, self.probe_seconds, self.progress))
        if not any(node.status == "ok" for node in survey.nodes):
            first = survey.nodes[0]
            raise RebuildError(
                f"no node answered; {first.name}: {first.detail}",
                "'rebuild cluster survey' shows each node's trouble.",
            )
        if survey.unknown:
            text = f"The GPUs of {fold(survey.unknown)} are unknown; add their targets with --arch."
            self.progress(Event("warning", text))
        return survey

    def _request(self, survey: Survey) -> Request:
        self._require_one_toolkit(survey)
        nodes = Cluster(tuple(survey.targets), survey.oldest_driver)
        return Request(self.names, self.config, self.book, cluster=nodes)

    def _require_one_toolkit(self, survey: Survey) -> None:
        groups = toolkit_groups(survey.nodes)
        if len(groups) < 2 or self.config.ptx:
            return
        lines, commands = [], []
        for release, nodes in groups:
            group = Survey(tuple(nodes))
            driver = f", drivers from CUDA {group.oldest_driver}" if group.oldest_driver else ""
            names = [node.name for node in nodes]
            lines.append(f"  {fold(names)}: {some(group.targets, 9)}{driver}; up to CUDA {release}")
            words = ["rebuild", "cluster", "deploy", *self.names, *self.engine.options_for(names)]
            words += ["--prefix", f"{self.config.prefix}-cuda{release.major}"]
            words += ["--source", str(self.config.source)] if self.config.source else []
            words += ["--fetch-toolchain"] if self.config.fetch_toolchain else []
            commands.append(f"  {shlex.join(words)}")
        raise RebuildError(
            "\n".join(["no one CUDA toolkit serves all of these nodes:", *lines]),
            "\n".join(["Give each group an install of its own:", *commands]),
        )

    def _build(
        self, request: Request, plan: Plan, survey: Survey, in_job: Slurm | None
    ) -> int | None:
        if not in_job or not any(step.action == "build" for step in plan.steps):
            built = carry_out(request, self.progress, make_live=False)
            return built.generation if built.logs else None
        sharing = [node.name for node in survey.nodes if node.status == "ok" and node.shares_store]
        if not sharing:
            raise RebuildError(
                f"no node that is up sees {self.config.prefix.parent}, so none can build there",
                "Put the prefix on a shared filesystem, or leave out --build-on.",
            )
        # Compute nodes often have no network.
        fetch_needs(request, plan, self.progress)
        self.progress(Event("planned", plan=make_plan(request)))
        return stage_in_job(in_job, sharing, request, self.progress)


@contextmanager
def _token(store: Store) -> Iterator[str]:
    """A file that only the nodes which share this filesystem can see."""
    token = store.path / f"token-{os.urandom(8).hex()}"
    token.touch()
    try:
        yield token.name
    finally:
        token.unlink()
