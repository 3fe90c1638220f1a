"""Runs the steps of a plan: first all that can fail in seconds, then the builds side by side."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler
from rebuild.events import task
from rebuild.install.package_status import installed_packages
from rebuild.install.tree import Install
from rebuild.recipe.model import Build
from rebuild.sandbox.environment import set_up
from rebuild.sandbox.failure import BuildError
from rebuild.sandbox.private_install import BaseTree, Sandbox
from rebuild.scheduler import pace
from rebuild.scheduler.job_server import JobServer, serving
from rebuild.scheduler.schedule import Outcomes, Schedule
from rebuild.scheduler.step_runner import BuildContext, StepRunner
from rebuild.sources.work_copy import SOURCES_AT_ONCE
from rebuild.system import files, process
from rebuild.toolchain.registry import fetched_root

_PROBE = Path(__file__).with_name("probe")


def run_steps(context: BuildContext, begin: Callable[[], None]) -> Outcomes:
    """`begin` fills the draft, which the sandboxes are made from, while the sources are copied."""
    plan, book, schedule = context.plan, context.book, Schedule(context.plan)
    started = time.monotonic()
    runners = {step.name: StepRunner(context, step, schedule) for step in plan.work}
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
            lambda step: runners[step.name].make(job_server, base_tree),
            lambda: _probe(context, with_kernels, job_server),
        )
    reporter.report(job_server.work())
    if not outcomes.failures:
        pace.remember(context.inputs.config, plan, job_server.work(), time.monotonic() - started)
    return outcomes


def _probe(context: BuildContext, runners: Sequence[StepRunner], job_server: JobServer) -> None:
    """Compiles a few lines with the packages' own toolkit, compiler, flags and headers.

    One probe with all their settings will do if it passes; if not, each gets its own.
    """
    if not runners:
        return
    with task(context.progress, "toolchain", "probe"):
        if len(runners) > 1 and not _trouble(context, runners, job_server):
            return
        for runner in runners:
            if trouble := _trouble(context, [runner], job_server):
                toolchain, log = context.plan.toolchain, context.logs / f"{runner.name}-probe.log"
                files.write_text(log, trouble)
                raise BuildError(
                    f"CUDA {toolchain.version} with {toolchain.compiler} cannot compile a probe "
                    f"for {runner.name}",
                    log,
                    _advice(toolchain.compiler),
                )


def _advice(compiler: Compiler | None) -> str:
    if not compiler or fetched_root(compiler.cc):
        return "Choose others with --toolkit and --compiler; 'rebuild detect' lists them."
    # Its own version would only name it again.
    version = "12.3" if compiler.version[:2] == (12, 4) else "12.4"
    return (
        "If the system's headers are too new, conda-forge's gcc has older ones: add "
        f"--compiler {version} --fetch-toolchain. Or choose another --toolkit."
    )


def _trouble(context: BuildContext, runners: Sequence[StepRunner], job_server: JobServer) -> str:
    """The command that failed, and its output."""
    first, box = runners[0].spec, Sandbox(context.draft.work / ".probe")
    spec = replace(
        first,
        # With no slow files it counts as a small package, whose turn comes first.
        recipe=first.recipe.model_copy(update={"build": Build(memory_mb=first.memory_mb)}),
        settings=tuple(setting for runner in runners for setting in runner.spec.settings),
        # The toolkit has vouched for each target; the newest is where the headers change most.
        targets=(Target(max(first.targets).arch),),
        toolkit_extras=context.plan.toolchain.toolkit_extras,
    )
    assert spec.toolkit
    for source in _PROBE.iterdir():
        files.write_text(box.folder / source.name, source.read_text())
    libraries = [f"-L{place}" for place in spec.toolkit.library_folders]
    gpus = filter(None, (runner.spec.recipe.gpu for runner in runners))
    libraries += [f"-l{name}" for gpu in gpus for name in gpu.libraries]
    with job_server.client(spec, -1) as client:
        env = set_up(spec, box.root, box.folder, client, context.inputs.config.cache)
        for program, *arguments in (
            # The pass for the GPU reads the host's headers too, in a third of the time.
            # A cubin could not hold the further targets that a recipe's flags may name.
            ["nvcc", "-fatbin", "kernel.cu"],
            ["cc", "-std=c99", "-fPIC", f"-I{spec.toolkit.root}/include", "-c", "host.c"],
            ["c++", "-shared", "-o", "probe.so", "host.o", *libraries],
        ):
            result = process.run([box.programs / program, *arguments], env=env, cwd=box.folder)
            if not result.ok:
                return f"$ {program} {' '.join(arguments)}\n{result.output}\n"
    return ""
