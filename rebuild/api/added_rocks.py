"""Other people's rocks and projects."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from rebuild import configuration
from rebuild.commands import add, project
from rebuild.commands.exec_command import run_in_manual_build_env
from rebuild.cuda.compat import usable_gpus
from rebuild.errors import UsageError
from rebuild.events import Progress, silent
from rebuild.request import Options, StrPath
from rebuild.sync import BuildResult


def add_rocks(
    rocks: StrPath | Iterable[StrPath],
    options: Options | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = silent,
) -> BuildResult:
    """Build rocks that have no recipe: NAME[@VERSION], a rockspec, a folder or GIT-URL[#REF]."""
    resolved = configuration.resolve(options)
    return add.add(_words(rocks), resolved, usable_gpus(), progress, dry_run)


def remove_rocks(
    rocks: str | Iterable[str],
    options: Options | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = silent,
) -> BuildResult:
    """Make a generation without these rocks, unless another needs one of them."""
    resolved = configuration.resolve(options)
    return add.remove(_words(rocks), resolved, usable_gpus(), progress, dry_run)


def build_project(
    path: StrPath,
    options: Options | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = silent,
) -> project.ProjectResult:
    """Build all that a folder's Lua files, or one script, require. What can be had goes live."""
    resolved, place = configuration.resolve(options), os.path.abspath(os.path.expanduser(path))
    return project.build_project(Path(place), resolved, usable_gpus(), progress, dry_run)


def run_in_build_environment(
    command: Sequence[str], options: Options | None = None, *, progress: Progress = silent
) -> int:
    """Run a command with the install's tools, targets and cures. Returns its exit status."""
    if not command:
        raise UsageError("no command was given", "Try: rebuild exec -- make")
    return run_in_manual_build_env(command, configuration.resolve(options), progress)


def _words(given: StrPath | Iterable[StrPath]) -> list[str]:
    several = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not several or "" in several:
        raise UsageError("no rock was named", "Try: rebuild add threads")
    return [word if isinstance(word, str) else os.path.abspath(word) for word in several]
