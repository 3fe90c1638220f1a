"""Runs a command of the user's in the install's build environment."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rebuild import configuration
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.errors import UsageError
from rebuild.events import Event, Progress, silent
from rebuild.install.package_status import installed_packages, served_targets
from rebuild.plan.conditions import Conditions
from rebuild.plan.inputs import Facts, LiveInstall, PlanInputs
from rebuild.plan.lock import Lock
from rebuild.plan.model import Specification
from rebuild.recipe.conventions import conventions
from rebuild.request import Options
from rebuild.resolve.gather import tools_for
from rebuild.resolve.manual_build_tools import specify_manual_build_env
from rebuild.resolve.workspace import Workspace
from rebuild.sandbox.manual_build_env import write_manual_build_env
from rebuild.sync import opened
from rebuild.system import files, places, process, trust
from rebuild.system.lock import locked
from rebuild.system.text import listed
from rebuild.toolchain.own_cmake import cmake_program


def run_in_build_environment(
    command: Sequence[str], options: Options | None = None, *, progress: Progress = silent
) -> int:
    """Run a command with the install's tools and targets, and the fixes for old rocks.

    Returns its exit status.
    """
    if not command:
        raise UsageError("no command was given", "Try: rebuild exec -- make")
    config = configuration.resolve(options)
    with opened(config, GpuSurvey(), progress, dry_run=True) as workspace:
        spec, targets = _specify(workspace)
    if targets and not spec.toolkit:
        text = f"No CUDA toolkit here builds {listed(targets)}, so the command gets none."
        progress(Event("warning", f"{text} Name one with --toolkit."))
    env = {name: value for name, value in os.environ.items() if name != "TORCH_BUILD_ENVIRONMENT"}
    tools = spec.compiler, spec.toolkit and spec.toolkit.nvcc, spec.make, cmake_program()
    made_by = spec.settings, os.stat(__file__).st_mtime_ns, os.getuid()
    name = files.digest_text(config.prefix, targets, tools, made_by)[:16]
    # CMake remembers its compilers by their path, so the next run must find them there too.
    folder = trust.private_folder(config.cache, "exec") / name
    with tempfile.TemporaryDirectory() as passing:
        folder = folder if places.can_write(folder) else Path(passing)
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / "lock", str(folder), wait=True):
            if not (folder / "run").exists():
                write_manual_build_env(spec, config.prefix, folder)
        return process.run_interactively([folder / "run", *command], env)


def _specify(workspace: Workspace) -> tuple[Specification, tuple[Target, ...]]:
    """The tools are looked for afresh: the install may be from another machine or release."""
    install, base = workspace.store.require_install(), conventions().gpu_base
    book = workspace.book_for(request := workspace.request([base]))
    facts = Facts(LiveInstall(installed_packages(install, book)))
    facts = replace(facts, tools=tools_for(workspace, facts, [book.recipes[base]]))
    named = workspace.config.own_targets
    targets = (
        named.spelled_out(install.toolkit) if named else served_targets(facts.installed.values())
    )
    lock = Lock(book, {}, Conditions(targets))
    spec = specify_manual_build_env(PlanInputs(request, workspace.config, facts, lock))
    assert spec
    return spec, targets
