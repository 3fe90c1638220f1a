"""Sets things in a new generation aside while one package is installed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rebuild import files
from rebuild.builder.failure import BuildError
from rebuild.events import Event, Progress
from rebuild.recipe.model import Recipe
from rebuild.store.generation import Draft
from rebuild.store.install import Install
from rebuild.text import some

_TOOLS_MODULES = ("luarocks", "compat53", "jit")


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
    name: str, recipe: Recipe, draft: Draft, progress: Progress, coming: Sequence[str] = ()
) -> Iterator[None]:
    """People link a package's folder to their own work, and luarocks would empty it there.

    `coming` names the files that will be installed. Without it, any new module's folder may be.
    """
    install = Install(draft.root)
    own = _links_above_files(name, recipe, draft, coming)
    unclaimed = [] if coming else [link for link in _unclaimed_links(install) if link not in own]
    links = {link: os.readlink(draft.root / link) for link in (*own, *unclaimed)}
    try:
        with set_aside((draft.root / link for link in links), draft.work / name / "links"):
            yield
    except BuildError:
        if unclaimed:
            text = f"{name} was built without the linked {some(unclaimed)}."
            progress(Event("warning", f"{text} If it needs that, set env.LUA_PATH in its recipe."))
        raise
    for link, target in links.items():
        if not (draft.root / link).is_symlink():
            text = f"{link} was a link to {target}, which is left as it is."
            progress(Event("warning", f"{text} {name} now has a folder of its own there."))


def _links_above_files(name: str, recipe: Recipe, draft: Draft, coming: Sequence[str]) -> list[str]:
    install = Install(draft.root)
    own = [*coming, *(draft.packages[name].files if name in draft.packages else ())]
    own += install.owned_by(recipe)
    if rock := install.rocks.get(recipe.rock):
        own += [f"{rock.folder}/", *(rock.files or ())]
    return files.links_above(draft.root, own)


def _unclaimed_links(install: Install) -> list[str]:
    """Linked folders among the modules that are neither a rock's nor the tools' own."""
    root = install.root
    claimed = files.links_above(root, (f for r in install.rocks.values() for f in r.files or ()))
    return [
        link
        for top in ("share", "lib")
        for path in sorted(root.glob(f"{top}/lua/{install.lua_version}/*"))
        if path.is_symlink() and path.is_dir() and path.name not in _TOOLS_MODULES
        if (link := str(path.relative_to(root))) not in claimed
    ]
