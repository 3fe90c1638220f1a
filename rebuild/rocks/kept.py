"""The derived recipes that an install keeps, each with its rockspec and its source."""

from collections.abc import Collection
from pathlib import Path

from rebuild import migrations
from rebuild.errors import RebuildError, UsageError
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.loader import files_in
from rebuild.recipe.model import Source
from rebuild.sources import packing
from rebuild.sources.work_copy import origin_of_copy, reading
from rebuild.system import files, logins
from rebuild.system.text import read_toml

FOLDER = "share/rebuild/rocks"
_HEADING = """\
# Derived by rebuild from {rockspec}. To change it, write `amend = true` and your changes
# into a file of this name in a folder of yours, and give that folder to --recipes.
"""


def read_kept(root: Path) -> dict[str, Derived]:
    folder = root / FOLDER
    try:
        found = files_in(folder) if folder.is_dir() else {}
        return {name: Derived(file, read_toml(file)) for name, file in found.items()}
    except UsageError as error:
        raise RebuildError(error.message, "Run 'rebuild rollback', or delete that file.") from None


def text_of(derived: Derived) -> str:
    """As an install keeps it."""
    import tomli_w

    if not derived.rockspec:
        return derived.file.read_text(errors="replace")
    source = derived.data["source"] | {"kept": f"{derived.file.stem}.tar.gz"}
    heading = _HEADING.format(rockspec=derived.data["build"]["rockspec"])
    return heading + tomli_w.dumps(derived.data | {"source": source})


def set_aside(book: RecipeBook, folder: Path) -> None:
    """What `keep` needs of new rocks, before a build gives the user time to edit their folders."""
    for name, derived in book.derived.items():
        if derived.rockspec:
            recipe, archive, rockspec = (folder / file for file in _files_of(name, derived))
            files.write_text(recipe, text_of(derived))
            rockspec.write_bytes(logins.without_source_logins(derived.rockspec.read_bytes()))
            source = Source.model_validate(derived.data["source"])
            with reading(Path(derived.data["source"]["kept"]), origin_of_copy(source)) as selection:
                packing.pack(selection.members, archive)


def keep(
    root: Path, book: RecipeBook, names: Collection[str], unchanged: Collection[str], aside: Path
) -> None:
    """Leaves in an install the derived recipes of `names` and of what those need, and no others.

    Those that are `unchanged` stay as the install has them.
    """
    folder = root / FOLDER
    wanted: set[str] = set()
    for name in (name for name in book.in_order(names) if name in book.derived):
        derived = (name in unchanged and read_kept(root).get(name)) or book.derived[name]
        wanted.update(own := _files_of(name, derived))
        if derived.rockspec:
            folder.mkdir(parents=True, exist_ok=True)
            for new in own:
                (aside / new).replace(folder / new)
        else:
            taken_from = derived.data.get("source", {}).get("taken_from", "")
            migrations.drop_private_files(folder / f"{name}.tar.gz", taken_from)
    for file in folder.iterdir() if folder.is_dir() else ():
        if file.name not in wanted and file.name.endswith((".toml", ".tar.gz", ".rockspec")):
            file.unlink()


def _files_of(name: str, derived: Derived) -> tuple[str, str, str]:
    return f"{name}.toml", f"{name}.tar.gz", str(derived.data.get("build", {}).get("rockspec"))
