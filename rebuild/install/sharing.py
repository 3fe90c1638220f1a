"""An install's own binaries, and the libraries of theirs that some of its users may not read."""

import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from rebuild.install import linking
from rebuild.install.record import OWN_FOLDER
from rebuild.system import elf, files, readers


def own_linkages(root: Path) -> Iterator[tuple[str, elf.Linkage]]:
    """Every binary of the install's own, whatever its name, with what it asks of the loader."""
    return ((n, elf.read_linkage(root / n)) for n in _own_files(root) if elf.is_elf(root / n))


def search_entries(root: Path) -> set[str]:
    return {entry for _, linkage in own_linkages(root) for entry in linkage.search_path}


def own_binaries(root: Path) -> list[str]:
    likely = (n for n in _own_files(root) if ".so" in n or n.startswith(("bin/", "libexec/")))
    return [name for name in sorted(likely) if elf.is_elf(root / name)]


def private_libraries(root: Path) -> dict[str, dict[str, Path]]:
    """For each binary that loads any, by the names under which it asks for them."""
    if (groups := readers.groups_needed(root)) is None:
        return {}
    is_open = cache(partial(readers.is_open_to, groups))
    private: dict[str, dict[str, Path]] = {}
    for name in own_binaries(root):
        for need, found in linking.resolve_libraries(root / name).items():
            library = Path(os.path.normpath(found)) if found else root
            if not library.is_relative_to(root) and not is_open(library):
                private.setdefault(name, {})[need] = library
    return private


def _own_files(root: Path) -> Iterator[str]:
    return (name for name, _ in files.walk(root, skip=(OWN_FOLDER, linking.RUNTIME_FOLDER)))
