"""Reads a project: its scripts, what they load, its instructions and its saved models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild.errors import UsageError
from rebuild.project.main_scripts import nearest_the_top, started_by_readme
from rebuild.project.model import ModelFile
from rebuild.project.readme import Instructions, read_instructions
from rebuild.project.saved_models import models_in
from rebuild.project.tree import ProjectTree, root_of
from rebuild.rocks.knowledge import known, top_of
from rebuild.rocks.lua_source import Need
from rebuild.rocks.requires import Trace


@dataclass(frozen=True)
class Survey:
    """Rocks are built for the `served` scripts: the main ones, but for those that can never run.

    `trace` is of those, and `side_trace` of all others. The user `named` the main ones, or not.
    """

    tree: ProjectTree
    named: bool
    main: Sequence[str]
    served: Sequence[str]
    others: Sequence[str]
    trace: Trace
    side_trace: Trace
    instructions: Instructions
    models: Sequence[ModelFile]


def read_project(paths: Sequence[Path], is_elsewhere: Callable[[str], bool]) -> Survey:
    """`paths` are one folder, or scripts of one project."""
    root = root_of(paths)
    tree = ProjectTree(root, is_elsewhere)
    scripts, instructions = tree.scripts(), read_instructions(root, tree.everything)
    named = list(dict.fromkeys(str(path.relative_to(root)) for path in paths if path != root))
    started = started_by_readme(instructions.started, tree.code_files)
    if not (main := named or started or nearest_the_top(scripts)):
        raise UsageError(f"{root} has no Lua files", "Give a Torch7 project's folder.")
    trace = tree.trace(main)
    hopeless = _unsupported(trace)
    if len(served := [script for script in main if script not in hopeless]) < len(main):
        trace = tree.trace(served)
    others = sorted({*main, *started, *scripts} - {*served})
    models = sorted(models_in(root, tree.everything), key=lambda model: model.path)
    return Survey(
        tree, bool(named), main, served, others, trace, tree.trace(others), instructions, models
    )


def _unsupported(trace: Trace) -> set[str]:
    """The files that always come to require what no rock gives."""
    uses = (u for n, u in trace.uses.items() if top_of(n) in known().unavailable and not u.own)
    sites = {f: load.need for u in uses for f, load in u.sites.items() if load.need == Need.ALWAYS}
    return {file for file, (need, _) in trace.spread(sites).items() if need == Need.ALWAYS}
