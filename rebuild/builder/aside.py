"""Sets things in a new generation aside while one package is installed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rebuild import files
from rebuild.events import Event, Progress
from rebuild.recipe.model import Recipe
from rebuild.store.generation import Draft
from rebuild.store.install import Install


@contextmanager
def set_aside(paths: Iterable[Path], folder: Path) -> Iterator[None]:
    """Each comes back afterwards, unless something has taken its place."""
    folder.mkdir(parents=True, exist_ok=True)
    places = {path: path.rename(folder / str(n)) for n, path in enumerate(dict.fromkeys(paths))}
    yield
    for path, place in places.items():
        if not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            place.rename(path)


@contextmanager
def without_folder_links(
    name: str, recipe: Recipe, draft: Draft, progress: Progress, coming: Iterable[str] = ()
) -> Iterator[None]:
    """People link a package's folder to their own work, and luarocks would empty it there.

    `coming` names the files that will be installed, if they are known.
    """
    links = {link: link.readlink() for link in _links_in_the_way(name, recipe, draft, coming)}
    with set_aside(links, draft.work / name / "links"):
        yield
    for link, target in links.items():
        if not link.is_symlink():
            text = f"{link.relative_to(draft.root)} was a link to {target}, which is left as it is."
            progress(Event("warning", f"{text} {name} now has a folder of its own there."))


def _links_in_the_way(name: str, recipe: Recipe, draft: Draft, coming: Iterable[str]) -> list[Path]:
    """Those above the package's files, and any among the modules that is no other rock's."""
    root, install = draft.root, Install(draft.root)
    own = [*coming, *(draft.packages[name].files if name in draft.packages else ())]
    own += [str(path.relative_to(root)) for pattern in recipe.owned for path in root.glob(pattern)]
    others: list[str] = []
    for rock in install.rocks.values():
        (own if rock.name == recipe.rock else others).extend(
            [f"{rock.folder}/rock_manifest", *(rock.files or ())]
        )
    modules = {
        str(path.relative_to(root))
        for top in ("share", "lib")
        for path in root.glob(f"{top}/lua/{install.lua_version}/*")
        if path.is_symlink() and path.is_dir()
    }
    unclaimed = modules - set(files.links_above(root, others))
    return [root / link for link in sorted({*files.links_above(root, own), *unclaimed})]
