"""The saved networks that lie in a project's folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rebuild.project.model import ModelFile
from rebuild.t7.glance import Glancer

_ENDINGS = (".t7", ".t7b", ".net", ".th", ".th7", ".model")
# A folder may hold a data set of such files, or a thousand checkpoints.
_MOST_FILES = 200
_STEPS, _STEPS_FOR_ONE = 400_000, 150_000


def models_in(root: Path, names: Iterable[str]) -> Iterator[ModelFile]:
    """What cannot be read in a moment is passed over. The folders take turns."""
    glancer, by_folder = Glancer(_STEPS, _STEPS_FOR_ONE), dict[str, list[str]]()
    for name in (name for name in names if name.lower().endswith(_ENDINGS)):
        by_folder.setdefault(os.path.dirname(name), []).append(name)
    turns = sorted(turn for files in by_folder.values() for turn in enumerate(files))
    for _, name in turns[:_MOST_FILES]:
        if (needs := glancer.needs(root / name)) and needs.rocks:
            yield ModelFile(name, needs.rocks, needs.gpu)
