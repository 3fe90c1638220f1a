"""The folder of fetched toolchains: which are complete, and which generations use them."""

import json
import os
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.system import files, places
from rebuild.toolchain.model import Download

MARKER = ".rebuild-toolchain"
# What has arrived of a fetch that is under way, or was cut short.
DOWNLOADS = ".downloads"
_USERS = ".rebuild-users"


def folder_of(download: Download) -> Path:
    return places.toolchains_folder().resolve() / download.folder_name


def is_fetched(download: Download) -> bool:
    return (folder_of(download) / MARKER).exists()


def check_toolchains_folder() -> None:
    home = places.toolchains_folder()
    elsewhere = "Set XDG_DATA_HOME to a folder of yours that will stay."
    places.require_plain(home, "its toolchain", elsewhere)
    if not places.can_write(home):
        raise RebuildError(f"you may not write in {places.nearest_existing(home)}", elsewhere)


def fetched(label: str = "") -> list[Path]:
    """The complete toolchains whose name starts with `label`."""
    folder = places.toolchains_folder()
    markers = folder.glob(f"{label}*/{MARKER}") if os.path.isdir(folder) else ()
    return sorted(marker.parent.resolve() for marker in markers)


def unfinished() -> list[Path]:
    """The downloads, and the toolchains that have no marker yet."""
    home = places.toolchains_folder()
    begun = [*home.glob(DOWNLOADS), *home.glob("*-" + "[0-9a-f]" * 8)]
    return [p for p in begun if p.is_dir() and not p.is_symlink() and not (p / MARKER).exists()]


def fetched_root(path: Path) -> Path | None:
    """The fetched toolchain that `path` lies in, whoever fetched it."""
    return next((p for p in (path, *path.parents) if os.path.exists(p / MARKER)), None)


def register(generation: Path, toolchains: Iterable[Path]) -> None:
    """Toolchains serve many prefixes, and `gc` sees only one; this tells it of the others."""
    for toolchain in toolchains:
        # Someone else's toolchain is not ours to collect, nor to write in.
        with suppress(OSError):
            (toolchain / _USERS).mkdir(exist_ok=True)
            name = files.digest_text(str(generation))[:16]
            # Another prefix's gc may be reading it.
            with files.replacing(toolchain / _USERS / name) as note:
                note.write(os.fsencode(generation))


def users(toolchain: Path) -> dict[Path, float]:
    """The generations that were built with a toolchain, and when."""
    return {
        Path(os.fsdecode(note.read_bytes())): note.stat().st_mtime
        for note in toolchain.glob(f"{_USERS}/[!.]*")
    }


def mark_complete(toolchain: Path, packages: Iterable[str] = ()) -> None:
    with files.replacing(toolchain / MARKER) as marker:
        marker.write(json.dumps({"format": 1, "packages": sorted(packages)}).encode())


def packages_in(toolchain: Path) -> list[str]:
    """Each as NAME=VERSION=BUILD."""
    with suppress(OSError, ValueError, KeyError):
        return list(json.loads((toolchain / MARKER).read_bytes())["packages"])
    return []


def files_of(toolchain: Path, packages: Container[str]) -> list[Path]:
    """What these packages put there, without what they depend on."""
    records = (json.loads(file.read_bytes()) for file in toolchain.glob("conda-meta/*.json"))
    names = (name for record in records if record["name"] in packages for name in record["files"])
    return [toolchain / name for name in sorted(names)]
