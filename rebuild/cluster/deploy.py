"""Survey, build once for all, verify on the nodes, switch."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from rebuild import configuration
from rebuild.cluster.groups import common_toolkits
from rebuild.cluster.job import build_generation, order_for
from rebuild.cluster.model import Node, fold
from rebuild.cluster.refusal import GroupsError, Invocation, as_flags
from rebuild.cluster.remote_build import RemoteBuild
from rebuild.cluster.rollout import Rollout
from rebuild.cluster.selection import Nodes
from rebuild.cluster.session import ClusterResult, Session, nobody_answered
from rebuild.cluster.slurm import Slurm
from rebuild.cluster.slurm_inventory import Row, node_of
from rebuild.cluster.survey import Survey
from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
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


@dataclass(frozen=True)
class BuildPlace:
    """Where a build job runs: `anywhere` in `partition`, or else on a node that is deployed to."""

    slurm: Slurm
    partition: str | None
    anywhere: bool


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
) -> ClusterResult:
    """Build once for every node's GPUs, verify on the nodes, and switch.

    With `strict`, kernels that were not run are a failure.
    """
    resolved = configuration.resolve(options)
    session = Session(nodes, resolved.prefix, progress)
    in_job = None
    if build_on == "slurm":
        if not isinstance(session.engine, Slurm):
            raise UsageError("--build-on slurm needs --slurm", "Add it, or leave out --build-on.")
        partition = build_partition or nodes.partition
        # A mistyped partition shows now, and not after the survey.
        session.engine.rows_in(partition)
        in_job = BuildPlace(session.engine, partition, anywhere=bool(build_partition))
    elif build_partition:
        raise UsageError("--build-partition needs --build-on slurm", "Add that, or leave it out.")
    several = [names] if isinstance(names, str) else list(names)
    recipes_for(resolved).in_order(several)
    flags = as_flags(
        timeout=f"{nodes.timeout:g}" if nodes.timeout else None,
        wait=nodes.wait or None,
        slurm_option=nodes.job_options,
        build_on=build_on if in_job else None,
        build_partition=build_partition or None,
        strict=strict,
        dry_run=dry_run,
    )
    invocation = Invocation(several, options or Options(), flags, nodes.flags_naming)
    deployment = _Deployment(session, invocation, resolved, in_job, strict)
    return deployment.rehearse() if dry_run else deployment.run()


@dataclass(frozen=True)
class _Deployment:
    session: Session
    invocation: Invocation
    config: Configuration
    in_job: BuildPlace | None
    strict: bool

    def rehearse(self) -> ClusterResult:
        survey = self._survey()
        plan, _ = self._plan(survey)
        return ClusterResult(survey.nodes, plan=plan)

    def run(self) -> ClusterResult:
        store = self.session.store
        check_usable(store.prefix)
        with self.session.exclusive():
            survey = self._survey()
            plan, book = self._plan(survey)
            before = Snapshot(store)
            number = self._build(plan, survey) if plan.changes_anything else None
            with exclusive(store):
                install = Install(store.generation(number)) if number else store.require_install()

                def switch_here() -> None:
                    if number:
                        before.require_unchanged("the deployment")
                        switch(store, number)

                rollout = Rollout(self.session, install, book, survey.nodes, strict=self.strict)
                try:
                    went_on = rollout.run(switch_here)
                finally:
                    if number and store.live() != number:
                        discard(install.root)
        nodes = tuple(rollout.nodes.values())
        retry = self.session.retry_options(nodes)
        return ClusterResult(nodes, retry, plan, went_on and bool(number))

    def _survey(self) -> Survey:
        """Every node is asked: Slurm's inventory knows neither drivers nor filesystems.

        A busy one holds up the build only if its targets are unknown.
        """
        session = self.session

        def is_unknown(node: Node) -> bool:
            return not (node.certain or node.archs or self.config.own_targets)

        nodes = session.probe_all(session.probe_script, wait_for=is_unknown).values()
        if not any(
            n.status == "ok" or (n.status == "skipped" and not is_unknown(n)) for n in nodes
        ):
            raise nobody_answered(nodes)
        survey = Survey(tuple(nodes))
        if unknown := fold(survey.unknown):
            session.warn(f"The GPUs of {unknown} are unknown; add their targets with --arch.")
        if busy := fold(node.name for node in nodes if node.busy):
            session.warn(
                f"{busy} could not be asked, so the plan knows neither driver nor glibc there; "
                "--driver-cuda states the oldest driver."
            )
        return survey

    def _plan(self, survey: Survey) -> tuple[Plan, RecipeBook]:
        groups = survey.groups
        commands = self.invocation.for_groups(groups, self.config)
        grouped = (node for group in groups for node in group.nodes)
        if len(groups) > 1 and not common_toolkits(grouped) and not self.config.ptx:
            raise GroupsError(survey, commands)
        with self._dry_run(survey) as workspace:
            planned = sync(workspace, request := workspace.request(self.invocation.names))
            if refusal := planned.failure:
                raise GroupsError(survey, commands, refusal) if len(groups) > 1 else refusal
            return planned.plan, workspace.load_book(request)

    def _build(self, plan: Plan, survey: Survey) -> int | None:
        progress, names = self.session.progress, self.invocation.names
        if self.in_job:
            job = RemoteBuild(self.in_job.slurm, self.session.store, progress)
            order = order_for(names, self.config, survey.cluster)
            if number := job.pick_up(order, plan):
                return number
            if any(step.action == "build" for step in plan.steps):
                candidates = _builders(self.in_job, survey, self.config)
                # Compute nodes often have no network.
                with self._dry_run(survey) as workspace:
                    fetch_needs(workspace, plan)
                progress(Planned(plan=(plan := self._plan(survey)[0])))
                return job.run(order, plan, candidates)
        return build_generation(names, self.config, survey.cluster, progress)

    def _dry_run(self, survey: Survey) -> AbstractContextManager[Workspace]:
        progress = self.session.progress
        return opened(self.config, GpuSurvey(), progress, dry_run=True, cluster=survey.cluster)


def _builders(place: BuildPlace, survey: Survey, config: Configuration) -> list[Row]:
    """The nodes that were seen to share the prefix; failing those, the ones that may."""
    asked = {node.name: node for node in survey.nodes}
    rows = place.slurm.rows_in(place.partition).values()
    nodes = [
        (row, asked.get(row.name) or node_of(row))
        for row in rows
        if place.anywhere or row.name in asked
    ]
    sharing = [row for row, node in nodes if node.shares_store]
    unasked = [row for row, node in nodes if not node.gpus and (node.status == "ok" or node.busy)]
    if not (sharing or unasked):
        raise RebuildError(
            f"no node that is up sees {config.prefix.parent}, so none can build there",
            "Put the prefix on a shared filesystem, or leave out --build-on.",
        )
    return sharing or unasked
