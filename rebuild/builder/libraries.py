"""Finds the C libraries that recipes link against."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild.builder.fetch import folder_of, is_fetched
from rebuild.cuda.compilers import Compiler
from rebuild.plan.model import Download
from rebuild.recipe.model import Library
from rebuild.store.generation import linked_folders
from rebuild.store.install import Install
from rebuild.store.toolchains import MARKER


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
    """In the recipe's own places, then the system's, then among those fetched or used before."""
    download = download_of(library)
    ready = [folder_of(download)] if download and is_fetched(download) else []
    for prefix in (*library.prefixes, None, *ready, *in_use):
        if found := look_in(prefix, library, compiler):
            return found
    return None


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
