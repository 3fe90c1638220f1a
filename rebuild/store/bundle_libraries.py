"""Copies into a generation the libraries that its users could not load from where they are."""

from pathlib import Path

from rebuild.install import linking, sharing
from rebuild.install.record import files_in
from rebuild.store.draft import Draft
from rebuild.system import elf, files

# For libraries that we did not fetch, such as those of a toolkit in the builder's home.
_PRIVATE = f"{linking.RUNTIME_FOLDER}/private"


def bring_libraries(draft: Draft, *, for_nodes: bool) -> None:
    """Nodes and other users may not see the builder's home."""
    private = sharing.private_libraries(draft.root)
    if for_nodes or private or (draft.root / linking.RUNTIME_FOLDER).exists():
        # Binaries look for these copies already.
        for name, library in linking.fetched_libraries(draft.root, files_in(draft.root)).items():
            files.make_way_for(draft.root / name)
            files.link_or_copy(library, draft.root / name)
    # Those of fetched toolchains are found in the generation by now.
    private = sharing.private_libraries(draft.root) if private else {}
    libraries = {need: path for found in private.values() for need, path in found.items()}
    for need, library in libraries.items():
        _bring_private(draft.root, f"{_PRIVATE}/{need}", library)
    for binary in private:
        with draft.changing(binary):
            linking.search_first(draft.root, binary, draft.root / _PRIVATE)


def _bring_private(root: Path, name: str, library: Path) -> None:
    """Never a hard link, since its owner may write to it."""
    copy = root / name
    files.make_way_for(copy)
    files.copy_file(library, copy)
    # A search path of its own would lead back to where it came from.
    if (entries := elf.read_linkage(copy).search_path) and entries[0] != "$ORIGIN":
        linking.search_first(root, name, copy.parent)
