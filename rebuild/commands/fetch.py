"""Prepares a build for a machine with no network."""

import os
from collections.abc import Iterable
from pathlib import Path

from rebuild import configuration
from rebuild.builder.fill_mirror import Fetched, fetch_for
from rebuild.cuda.gpus import detect_gpus
from rebuild.errors import UsageError
from rebuild.events import Progress, silent
from rebuild.request import Options, StrPath


def fetch(
    names: StrPath | Iterable[StrPath],
    to: StrPath,
    options: Options | None = None,
    *,
    progress: Progress = silent,
) -> Fetched:
    """Download into a folder all that recipes, stacks, rocks or projects need to be built.

    Another machine then names that folder as its `mirror`.
    """
    several = [names] if isinstance(names, str | os.PathLike) else list(names)
    if not several or "" in several or not to:
        raise UsageError(
            "a name and a folder are needed", "Try: rebuild fetch torch-stack --arch 8.6 --to DIR"
        )
    words = [word if isinstance(word, str) else os.path.abspath(word) for word in several]
    folder = Path(os.path.abspath(os.path.expanduser(to)))
    return fetch_for(words, folder, configuration.resolve(options), detect_gpus(), progress)
