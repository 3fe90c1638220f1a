"""Moves an install from the second-best build of a library to the preferred one.

Both answer to the same name, so a change of search paths does it, and nothing is compiled.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rebuild import elf, files
from rebuild.builder.libraries import is_second_best, preferred_folder
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Library, Preferred
from rebuild.store import linking, toolchains
from rebuild.store.generation import Draft
from rebuild.store.install import Install
from rebuild.store.record import OWN_FOLDER


@dataclass(frozen=True)
class Relink:
    """`binary` of `package` loads `loaded`. `folder` has the preferred build, if it is here."""

    package: str
    library: Library
    prefer: Preferred
    binary: Path
    loaded: Path
    folder: Path | None

    @property
    def toolchain(self) -> str:
        """The name of the fetched toolchain that `loaded` is from, or was copied out of."""
        folder = self.loaded.parent
        is_copy = folder.parent.match(linking.RUNTIME_FOLDER)
        return root.name if (root := folder if is_copy else toolchains.fetched_root(folder)) else ""

    def __str__(self) -> str:
        return f"{self.package} moves to the {self.prefer.kind} of {self.library.name}"


def find_relinks(install: Install, book: RecipeBook, names: Iterable[str]) -> Iterator[Relink]:
    for name in names:
        recipe = book.recipes[name]
        for library, prefer in ((each, each.prefer) for each in recipe.libraries if each.prefer):
            for binary in filter(elf.is_elf, install.matching(recipe.owned)):
                loaded = linking.resolve_libraries(binary).get(prefer.file)
                if loaded and is_second_best(library, loaded):
                    loaded = Path(os.path.normpath(loaded))
                    yield Relink(name, library, prefer, binary, loaded, preferred_folder(library))
                    break


def apply_relink(draft: Draft, relink: Relink) -> None:
    """The first binary that asks for the library decides for the process, so all must agree."""
    assert relink.folder
    root, dropping = draft.root, relink.toolchain
    for name, _ in list(files.walk(root, skip=(OWN_FOLDER, linking.RUNTIME_FOLDER))):
        if not elf.is_elf(root / name):
            continue
        linkage = elf.read_linkage(root / name)
        names_it = any(dropping in Path(entry).parts for entry in linkage.rpath)
        if root / name == relink.binary or relink.prefer.file in linkage.needed or names_it:
            with draft.changing(name):
                linking.search_first(root, name, relink.folder, dropping)
