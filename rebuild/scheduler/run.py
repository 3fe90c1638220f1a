"""Runs the steps of a plan: first all that can fail in seconds, then the builds side by side."""

import time
from collections.abc import Callable

from rebuild.events import task
from rebuild.install.package_status import installed_packages
from rebuild.install.tree import Install
from rebuild.sandbox.private_install import BaseTree
from rebuild.scheduler import pace, preflight
from rebuild.scheduler.job_server import serving
from rebuild.scheduler.schedule import Outcomes, Schedule
from rebuild.scheduler.step_runner import BuildContext, StepRunner
from rebuild.system import process

SOURCES_AT_ONCE = 6


def run_steps(context: BuildContext, begin: Callable[[], None]) -> Outcomes:
    """`begin` fills the draft, which the sandboxes are made from, while the sources are copied."""
    plan, book, schedule = context.plan, context.inputs.book, Schedule(context.plan)
    started = time.monotonic()
    runners = {step.name: StepRunner(context, step) for step in plan.work}
    with task(context.progress, "sources", "prepare"):
        process.in_parallel([begin, *(each.prepare for each in runners.values())], SOURCES_AT_ONCE)
    to_build = [runner for runner in runners.values() if not runner.restored]
    with_kernels = [runner for runner in to_build if runner.compiles_kernels]
    install = Install(context.draft.root)
    present = {*installed_packages(install, book), *runners} if to_build else set()
    base_tree = BaseTree(install, book, (n for n in book.in_order(sorted(present)) if n in present))
    reporter = pace.Reporter(plan, context.progress, schedule.is_done)
    with serving(plan.budget, reporter.look) as job_server:
        outcomes = schedule.run(
            lambda step: runners[step.name].make(schedule, job_server, base_tree),
            lambda: preflight.probe(context, with_kernels, job_server),
        )
    reporter.report(job_server.work())
    if not outcomes.failures:
        pace.remember(context.inputs.config, plan, job_server.work(), time.monotonic() - started)
    return outcomes
