"""Moves an install from the second-best build of a library to the preferred one.

Both answer to the same name, so a change of search paths does it, and nothing is compiled.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rebuild.install import linking
from rebuild.install.sharing import own_linkages
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Library, Preferred
from rebuild.system import elf
from rebuild.toolchain import registry
from rebuild.toolchain.libraries import is_second_best, preferred_folder


@dataclass(frozen=True)
class Relink:
    """`binary` of `package` loads `loaded`. `folder` has the preferred build, if it is here."""

    package: str
    library: Library
    prefer: Preferred
    binary: Path
    loaded: Path
    folder: Path | None

    @cached_property
    def toolchain(self) -> str:
        """The name of the fetched toolchain that `loaded` is from, or was copied out of."""
        folder = self.loaded.parent
        is_copy = folder.parent.match(linking.RUNTIME_FOLDER)
        return root.name if (root := folder if is_copy else registry.fetched_root(folder)) else ""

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


def binaries_to_relink(root: Path, relink: Relink) -> Iterator[str]:
    """The first binary that asks for the library decides for the process, so all must agree."""
    for name, linkage in own_linkages(root):
        names_it = any(relink.toolchain in Path(entry).parts for entry in linkage.rpath)
        if root / name == relink.binary or relink.prefer.file in linkage.needed or names_it:
            yield name
