"""An install's own binaries, and the libraries of theirs that some of its users may not read."""

import os
import stat
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from rebuild.install import linking
from rebuild.install.record import OWN_FOLDER
from rebuild.system import elf, files, trust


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
    if (groups := groups_needed(root)) is None:
        return {}
    is_open = cache(partial(is_open_to, groups))
    private: dict[str, dict[str, Path]] = {}
    for name in own_binaries(root):
        for need, found in linking.resolve_libraries(root / name).items():
            library = Path(os.path.normpath(found)) if found else root
            if not library.is_relative_to(root) and not is_open(library):
                private.setdefault(name, {})[need] = library
    return private


def groups_needed(path: Path) -> frozenset[int] | None:
    """The groups that a reader must be in: none if anyone may read it, and None if no one may.

    An access control list shows in the group's bits, and so counts as that group.
    """
    real = Path(os.path.realpath(path))
    needed = set()
    # The way to a link must be open, and so must the way to what it leads to.
    for place in (real, *real.parents, *path.parents):
        try:
            status = place.stat()
        except OSError:
            return None
        right = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
        if not status.st_mode & right:
            if not status.st_mode >> 3 & right or trust.is_owners_alone(place, status):
                return None
            needed.add(status.st_gid)
    return frozenset(needed)


def is_open_to(groups: frozenset[int], path: Path) -> bool:
    """Whether everyone who is in all of `groups` may read it."""
    needed = groups_needed(path)
    return needed is not None and needed <= groups


def is_closed_to_us(folder: Path) -> bool:
    """As against gone."""
    try:
        os.stat(f"{folder}/.")
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _own_files(root: Path) -> Iterator[str]:
    return (name for name, _ in files.walk(root, skip=(OWN_FOLDER, linking.RUNTIME_FOLDER)))
