"""Copies into a generation the libraries that its users could not load from where they are."""

from pathlib import Path

from rebuild.install import linking, sharing
from rebuild.install.record import OWN_FOLDER
from rebuild.store.draft import Draft
from rebuild.system import elf, files

# For libraries that we did not fetch, such as those of a toolkit in the builder's home.
_PRIVATE = f"{linking.RUNTIME_FOLDER}/private"


def bring_libraries(draft: Draft, *, for_nodes: bool) -> None:
    """Nodes and other users may not see the builder's home."""
    private = sharing.private_libraries(draft.root)
    if for_nodes or private or (draft.root / linking.RUNTIME_FOLDER).exists():
        _bring_fetched(draft)
    # Those of fetched toolchains are found in the generation by now.
    private = sharing.private_libraries(draft.root) if private else {}
    for need, library in {
        n: path for found in private.values() for n, path in found.items()
    }.items():
        _bring_private(draft, need, library)
    for binary in private:
        with draft.changing(binary):
            linking.search_first(draft.root, binary, draft.root / _PRIVATE)


def _bring_fetched(draft: Draft) -> None:
    """Binaries look for these copies already."""
    root = draft.root
    names = [name for name, _ in files.walk(root, skip=(OWN_FOLDER,))]
    for name, library in linking.fetched_libraries(root, names).items():
        files.make_way_for(root / name)
        files.link_or_copy(library, root / name)


def _bring_private(draft: Draft, need: str, library: Path) -> None:
    """Never a hard link, since its owner may write to it."""
    name = f"{_PRIVATE}/{need}"
    copy = draft.root / name
    files.make_way_for(copy)
    files.copy_file(library, copy)
    linkage = elf.read_linkage(copy)
    # A search path of its own would lead back to where it came from.
    if (entries := (*linkage.rpath, *linkage.runpath)) and entries[0] != "$ORIGIN":
        linking.search_first(draft.root, name, copy.parent)
