"""Recipes for the rocks that torch/distro installed from the checkout around the prefix."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.install.tree import Install
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.conventions import conventions
from rebuild.rocks.acquire import RockSource, from_folder
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.derive import derive
from rebuild.rocks.knowledge import known
from rebuild.rocks.rockspec import read_rockspec
from rebuild.sources.checkout import has_the_installed_lua


def derive_from_checkout(checkout: Path, install: Install, book: RecipeBook) -> dict[str, Derived]:
    """Each needs only what is installed, since it has done without the rest so far."""
    catalogue = Catalogue(book, install)
    sources = {source.rockspec.name: source for source in _sources(checkout, install, catalogue)}
    derived: dict[str, Derived] = {}

    def adopt(name: str) -> None:
        source = sources.pop(name)
        needs = [need.name for need in source.rockspec.dependencies] + catalogue.undeclared(source)
        for need in needs:
            if need in sources:
                adopt(need)
        derived[name] = derive(source, [n for n in needs if n in install.rocks], catalogue, derived)

    while sources:
        adopt(next(iter(sources)))
    return derived


def _sources(checkout: Path, install: Install, catalogue: Catalogue) -> Iterator[RockSource]:
    """A folder is passed over if the installed rock is not from it: that may be newer."""
    for rock in install.rocks.values():
        if rock.name in catalogue.recipes or rock.name in known().provided:
            continue
        name = f"{rock.name}-{rock.version}.rockspec"
        for top, inner in ((t, i) for t in conventions().checkout_folders for i in ("", "*/")):
            for file in sorted(checkout.glob(f"{top}/*/{inner}{name}"))[:1]:
                folder = checkout.joinpath(*file.relative_to(checkout).parts[:2])
                with suppress(RebuildError, OSError):
                    if has_the_installed_lua(folder, install, rock.name):
                        yield from_folder(folder, read_rockspec(file))
