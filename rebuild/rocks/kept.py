"""The derived recipes that an install keeps, each with its rockspec and its source."""

from collections.abc import Collection
from pathlib import Path

from rebuild import migrations
from rebuild.errors import RebuildError, UsageError
from rebuild.recipe.book import Derived, RecipeBook
from rebuild.recipe.loader import files_in
from rebuild.sources import packing
from rebuild.sources.work_copy import to_keep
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


def keep(root: Path, book: RecipeBook, names: Collection[str], unchanged: Collection[str]) -> None:
    """Leaves in an install the derived recipes of `names` and of what those need, and no others.

    Those that are `unchanged` stay as the install has them.
    """
    folder = root / FOLDER
    wanted: set[str] = set()
    for name in (name for name in book.in_order(names) if name in book.derived):
        derived = (name in unchanged and read_kept(root).get(name)) or book.derived[name]
        own = f"{name}.toml", f"{name}.tar.gz", str(derived.data.get("build", {}).get("rockspec"))
        wanted.update(own)
        recipe, archive, rockspec = (folder / file for file in own)
        source = derived.data.get("source", {})
        if derived.rockspec:
            files.write_text(recipe, text_of(derived))
            selection = to_keep(Path(source["kept"]), source.get("taken_from", ""))
            packing.pack(selection.members, archive)
            files.make_way_for(rockspec)
            rockspec.write_bytes(logins.without_source_logins(derived.rockspec.read_bytes()))
        else:
            migrations.drop_private_files(archive, source.get("taken_from", ""))
    for file in folder.iterdir() if folder.is_dir() else ():
        if file.name not in wanted and file.name.endswith((".toml", ".tar.gz", ".rockspec")):
            file.unlink()
