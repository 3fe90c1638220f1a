"""Runs a command of the user's in the install's build environment."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rebuild import configuration
from rebuild.cuda.arch import Target
from rebuild.errors import UsageError
from rebuild.events import Event, Progress, silent
from rebuild.install.package_status import installed_packages, served_targets
from rebuild.install.record import Wanted
from rebuild.plan.conditions import Conditions
from rebuild.plan.inputs import Facts, InstallFacts, PlanInputs, Request
from rebuild.plan.lock import Lock
from rebuild.plan.model import Specification
from rebuild.recipe.conventions import conventions
from rebuild.request import Options
from rebuild.resolve.discovery import find_tools
from rebuild.resolve.known_recipes import recipes_of
from rebuild.resolve.tool_choice import specify_manual_build_env
from rebuild.sandbox.manual_build_env import write_manual_build_env
from rebuild.store.layout import Store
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
    spec, targets = _specify(config)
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


def _specify(config: configuration.Configuration) -> tuple[Specification, tuple[Target, ...]]:
    """The tools are looked for afresh: the install may be from another machine or release."""
    install = Store(config.prefix).require_install()
    book = recipes_of(install, config)
    facts = Facts(InstallFacts(installed_packages(install, book)))
    tools = find_tools(config, install, facts, [book.recipes[conventions().gpu_base]])
    targets = served_targets(facts.installed.values())
    if config.own_targets:
        targets = config.own_targets.spelled_out(install.toolkit)
    lock = Lock(book, {}, Conditions(targets))
    inputs = PlanInputs(Request(Wanted()), config, replace(facts, tools=tools), lock)
    return specify_manual_build_env(inputs), targets
