"""Survey, build once for all, verify on the nodes, switch."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from rebuild import configuration
from rebuild.cluster.job import build_generation, order_for
from rebuild.cluster.model import Node, fold
from rebuild.cluster.refusal import GroupsError, Invocation
from rebuild.cluster.remote_build import RemoteBuild
from rebuild.cluster.rollout import Rollout
from rebuild.cluster.selection import Nodes
from rebuild.cluster.session import ClusterResult, Session, nobody_answered
from rebuild.cluster.slurm import Slurm
from rebuild.cluster.slurm_inventory import Row, node_of
from rebuild.cuda.arch import Target
from rebuild.errors import RebuildError, UsageError
from rebuild.events import Progress, silent
from rebuild.install.tree import Install
from rebuild.plan.model import Plan, Planned
from rebuild.recipe.book import RecipeBook
from rebuild.request import Options
from rebuild.resolve.known_recipes import recipes_for
from rebuild.resolve.resolution import fetch_needs
from rebuild.resolve.workspace import Workspace
from rebuild.store.prefix import check_usable
from rebuild.store.switch import Snapshot, discard, exclusive, switch
from rebuild.sync import opened, sync


@dataclass(frozen=True, kw_only=True)
class ClusterDeployment(ClusterResult):
    plan: Plan
    switched: bool = False

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.plan.targets


def deploy_cluster(
    names: str | Iterable[str],
    nodes: Nodes,
    options: Options | None = None,
    *,
    build_on: Literal["here", "slurm"] = "here",
    build_partition: str | None = None,
    strict: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
) -> ClusterDeployment:
    """Build once for every node's GPUs, verify on the nodes, and switch.

    With `strict`, kernels that were not run are a failure.
    """
    options = options or Options()
    config = configuration.resolve(options)
    session = Session(nodes, config.prefix, progress)
    if build_on == "slurm":
        if not isinstance(session.engine, Slurm):
            raise UsageError("--build-on slurm needs --slurm", "Add it, or leave out --build-on.")
        # A mistyped partition shows now, and not after the survey.
        session.engine.rows_in(build_partition or nodes.partition)
    elif build_partition:
        raise UsageError("--build-partition needs --build-on slurm", "Add that, or leave it out.")
    names = [names] if isinstance(names, str) else list(names)
    recipes_for(config).in_order(names)
    asked = Invocation(names, nodes, options, config, build_on, build_partition, strict, dry_run)
    deployment = _Deployment(session, asked)
    return deployment.rehearse() if dry_run else deployment.run()


@dataclass(frozen=True)
class _Deployment:
    session: Session
    asked: Invocation

    def rehearse(self) -> ClusterDeployment:
        self._survey()
        plan, _ = self._plan()
        return ClusterDeployment(self.session.survey.nodes, plan=plan)

    def run(self) -> ClusterDeployment:
        session, store, strict = self.session, self.session.store, self.asked.strict
        check_usable(store.prefix)
        with session.exclusive():
            self._survey()
            plan, book = self._plan()
            before = Snapshot(store)
            number = self._build(plan) if plan.changes_anything else None
            with exclusive(store):
                install = Install(store.generation(number)) if number else store.require_install()

                def switch_here() -> None:
                    if number:
                        before.require_unchanged("the deployment")
                        switch(store, number)

                rollout = Rollout(session, list(session.nodes), install, book, switch_here, strict)
                try:
                    switched = rollout.run() and bool(number)
                finally:
                    if number and store.live() != number:
                        discard(install.root)
        return ClusterDeployment(session.survey.nodes, session.retry, plan=plan, switched=switched)

    def _survey(self) -> None:
        """Every node is asked: Slurm's inventory knows neither drivers nor filesystems.

        A busy one holds up the build only if its targets are unknown.
        """
        session = self.session

        def is_unknown(node: Node) -> bool:
            return not (node.certain or node.archs or self.asked.config.own_targets)

        session.probe_all(session.probe_script, wait_for=is_unknown)
        nodes = session.nodes.values()
        if not any(
            n.status == "ok" or (n.status == "skipped" and not is_unknown(n)) for n in nodes
        ):
            raise nobody_answered(nodes)
        if unknown := fold(session.survey.unknown):
            session.warn(f"The GPUs of {unknown} are unknown; add their targets with --arch.")
        if busy := fold(node.name for node in nodes if node.busy):
            session.warn(
                f"{busy} could not be asked, so the plan knows neither driver nor glibc there; "
                "--driver-cuda states the oldest driver."
            )

    def _plan(self) -> tuple[Plan, RecipeBook]:
        survey = self.session.survey
        if not survey.toolkits and not self.asked.config.ptx:
            raise GroupsError(survey, self.asked, cause=None)
        with self._dry_run() as workspace:
            planned = sync(workspace, request := workspace.request(self.asked.names))
            if planned.failure and len(survey.groups) > 1:
                raise GroupsError(survey, self.asked, planned.failure)
            if planned.failure:
                raise planned.failure
            return planned.plan, workspace.load_book(request)

    def _build(self, plan: Plan) -> int | None:
        engine, progress = self.session.engine, self.session.progress
        names, config, cluster = self.asked.names, self.asked.config, self.session.survey.cluster
        if isinstance(engine, Slurm) and self.asked.build_on == "slurm":
            job = RemoteBuild(engine, self.session.store, progress)
            order = order_for(names, config, cluster)
            if number := job.pick_up(order, plan):
                return number
            if any(step.action == "build" for step in plan.steps):
                candidates = self._builders(engine)
                # Compute nodes often have no network.
                with self._dry_run() as workspace:
                    fetch_needs(workspace, plan)
                plan, _ = self._plan()
                progress(Planned(plan=plan))
                return job.run(order, plan, candidates)
        return build_generation(names, config, cluster, progress)

    def _builders(self, slurm: Slurm) -> list[Row]:
        """The nodes that were seen to share the prefix; failing those, the ones that may.

        They are of the build partition, or else among those that are deployed to.
        """
        known, partition = self.session.nodes, self.asked.build_partition
        rows = slurm.rows_in(partition or self.asked.nodes.partition)
        nodes = [known.get(n) or node_of(row) for n, row in rows.items() if partition or n in known]
        sharing = [node for node in nodes if node.shares_store]
        unasked = [node for node in nodes if not node.gpus and (node.status == "ok" or node.busy)]
        if not (sharing or unasked):
            folder = self.asked.config.prefix.parent
            raise RebuildError(
                f"no node that is up sees {folder}, so none can build there",
                "Put the prefix on a shared filesystem, or leave out --build-on.",
            )
        return [rows[node.name] for node in sharing or unasked]

    def _dry_run(self) -> AbstractContextManager[Workspace]:
        progress, cluster = self.session.progress, self.session.survey.cluster
        return opened(self.asked.config, progress, dry_run=True, cluster=cluster)
