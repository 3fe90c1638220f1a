"""Copies the run-time libraries of fetched toolchains into a generation."""

from pathlib import Path

from rebuild import files
from rebuild.store import linking
from rebuild.store.record import OWN_FOLDER


def copy_runtime(root: Path) -> None:
    """Nodes and other users may not see the home that a toolchain was fetched into."""
    names = [name for name, _ in files.walk(root, skip=(OWN_FOLDER,))]
    for name, library in linking.fetched_libraries(root, names).items():
        files.make_way_for(root / name)
        files.link_or_copy(library, root / name)
