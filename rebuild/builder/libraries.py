"""Finds the C libraries that recipes link against."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild import elf
from rebuild.builder.fetch import folder_of, is_fetched
from rebuild.cuda.compilers import Compiler
from rebuild.plan.model import Download
from rebuild.recipe.model import Library
from rebuild.store.generation import linked_folders
from rebuild.store.install import Install
from rebuild.store.toolchains import MARKER, fetched


@dataclass(frozen=True)
class Found:
    """`prefix` is None where the compiler finds the library unaided."""

    file: Path
    prefix: Path | None = None


def download_of(library: Library) -> Download | None:
    return Download(library.name, library.conda) if library.conda else None


def find_library(
    library: Library, compiler: Compiler | None, in_use: Sequence[Path]
) -> Found | None:
    """In the recipe's own places, then the system's, then among those fetched or used before.

    The preferred build wins, wherever it is.
    """
    places = (*library.prefixes, None, *_fetched(library), *in_use)
    second_best = None
    for found in filter(None, (look_in(prefix, library, compiler) for prefix in places)):
        if not library.prefer or is_preferred(library, found.file):
            return found
        second_best = second_best or found
    return second_best


def is_preferred(library: Library, file: Path) -> bool:
    assert library.prefer
    return any(need.startswith(library.prefer.links) for need in elf.read_linkage(file).needed)


def is_second_best(library: Library, file: Path) -> bool:
    """Whether `file` is the build that is not preferred, as against another library altogether."""
    same_library = library.prefer and elf.read_linkage(file).soname == library.prefer.file
    return bool(same_library) and not is_preferred(library, file)


def preferred_folder(library: Library) -> Path | None:
    """Where the preferred build lies, for binaries that would otherwise load the other."""
    assert library.prefer
    folders = [Path(f) for pattern in library.prefer.folders for f in sorted(glob.glob(pattern))]
    folders += [prefix / "lib" for prefix in (*library.prefixes, *_fetched(library))]
    files = (folder / library.prefer.file for folder in folders)
    return next((f.parent for f in files if os.path.isfile(f) and is_preferred(library, f)), None)


def _fetched(library: Library) -> list[Path]:
    """What the recipe names now; and where builds can be told apart, what it named before."""
    download = download_of(library)
    ready = [folder_of(download)] if download and is_fetched(download) else []
    return [*ready, *(fetched(f"{library.name}-") if library.prefer else ())]


def look_in(prefix: Path | None, library: Library, compiler: Compiler | None) -> Found | None:
    if prefix:
        has_header = not library.header or os.path.exists(prefix / "include" / library.header)
        paths = (prefix / "lib" / f"lib{name}.so" for name in library.link if has_header)
        return next((Found(path, prefix) for path in paths if os.path.exists(path)), None)
    if not compiler or (library.header and not compiler.finds_header(library.header)):
        return None
    return next(map(Found, filter(None, map(compiler.find_library, library.link))), None)


def prefixes_in_use(install: Install | None) -> list[Path]:
    """A rebuild must not lose a library merely because it lies where only the old build looked."""
    if not install:
        return []
    folders = (f for f in linked_folders(install.root) if f.name == "lib")
    prefixes = [f.parent for f in folders if str(f.parent) not in install.built_at]
    return [
        p for p in prefixes if os.path.exists(p / MARKER) or not os.path.exists(p / "conda-meta")
    ]
