"""Runs a command of the user's in the install's build environment."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.events import Event, Progress
from rebuild.plan.inputs import Request
from rebuild.recipe.conventions import conventions
from rebuild.resolve.gather import gather_tools
from rebuild.resolve.known_recipes import recipes_for
from rebuild.resolve.manual_build_tools import specify_manual_build_env
from rebuild.resolve.target_choice import served_targets
from rebuild.sandbox.manual_build_env import write_manual_build_env
from rebuild.store.layout import Store
from rebuild.system import files, places, process, trust
from rebuild.system.lock import locked
from rebuild.system.text import listed
from rebuild.toolchain.model import Toolchain
from rebuild.toolchain.own_cmake import cmake_program


def run_in_manual_build_env(
    command: Sequence[str], config: Configuration, progress: Progress
) -> int:
    """The tools are looked for afresh: the install may be from another machine or release."""
    install = Store(config.prefix).require_install()
    request = Request([conventions().gpu_base], config, recipes_for(config))
    facts = gather_tools(request, install)
    targets = served_targets(facts.installed.values())
    if named := config.own_targets:
        targets = named.spelled_out(install.toolkit)
    spec = specify_manual_build_env(request, facts, targets, Toolchain())
    assert spec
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
        return process.run_for_the_user([folder / "run", *command], env)
