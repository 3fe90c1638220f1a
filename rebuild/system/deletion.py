"""The one way in which folders are deleted. It spares the live install, and every mount."""

import os
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.system.mounts import mounts_in
from rebuild.system.places import STORE_SUFFIX


def remove(path: Path, prefix: Path | None = None) -> None:
    """A file, a symlink or a whole tree, read-only folders included. It need not exist.

    A path in a store knows its prefix; for any other, name the one to spare.
    """
    require_removable(path, prefix)
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    # Without recursion, since folders may be nested deeper than Python's stack.
    folders = [str(path)]
    for folder in folders:
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(folder, 0o700)
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            else:
                os.unlink(entry)
    for folder in reversed(folders):
        os.rmdir(folder)


def require_removable(path: Path, prefix: Path | None = None) -> None:
    if why := why_protected(path, prefix):
        raise RebuildError(f"{path} is not deleted: {why}", "Change that, and run again.")


def why_protected(path: Path, prefix: Path | None = None) -> str:
    """Why `path` must stay; empty if it may go."""
    if not os.path.lexists(path):
        return ""
    place = _place_of(path)
    stores = (folder for folder in (path, *path.parents) if folder.name.endswith(STORE_SUFFIX))
    owners = (Path(str(store).removesuffix(STORE_SUFFIX)) for store in stores)
    for spared in (*filter(None, [prefix]), *owners):
        live = Path(os.path.realpath(spared))
        named = _place_of(spared.parent / spared.readlink()) if spared.is_symlink() else live
        if place == named or place.is_relative_to(live) or live.is_relative_to(place):
            return f"{spared} leads there"
    if not path.is_symlink() and path.is_dir() and (mounts := mounts_in(path)):
        return f"something is mounted at {path / mounts[0]}"
    return ""


def _place_of(path: Path) -> Path:
    """A symlink is deleted alone, so it counts for where it lies and not for where it leads."""
    return Path(os.path.realpath(path.parent), path.name)
