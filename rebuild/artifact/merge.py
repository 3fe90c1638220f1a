"""What a build yields and the cache gives back, and how that goes into an install or a sandbox."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rebuild.install import relocate
from rebuild.system import deletion, files

Place = Callable[[Path, Path], None]


@dataclass(frozen=True)
class Artifact:
    """The files `names` lie in `folder`, as they would in an install. Its text files take that
    install to be at `built_at`; its libraries' search paths are relative."""

    folder: Path
    names: tuple[str, ...]
    built_at: str


def merge(artifact: Artifact, root: Path, place: Place = files.link_or_copy) -> dict[str, str]:
    """`place` makes each file. Returns the links to folders that made way, with their targets.

    People link a package's folder to their own work, and nothing may be written there.
    """
    links = {link: os.readlink(root / link) for link in files.links_above(root, artifact.names)}
    for link in links:
        (root / link).unlink()
    to_relocate = []
    for name in artifact.names:
        source, target = artifact.folder / name, root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        deletion.remove(target)
        if source.is_symlink():
            target.symlink_to(os.readlink(source))
        else:
            place(source, target)
        if source.is_symlink() == target.is_symlink():
            to_relocate.append(name)
    relocate.relocate_files(root, to_relocate, {artifact.built_at: str(root)})
    return links
