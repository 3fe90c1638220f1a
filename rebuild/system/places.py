"""Where we keep things outside an install."""

import os
import re
from pathlib import Path

from rebuild.errors import UsageError

# What makes the name of a store out of its prefix's.
STORE_SUFFIX = ".generations"


def home() -> Path:
    """The user's home. A container's user may have none; then nothing can be written there."""
    expanded = os.path.expanduser("~")
    return Path(expanded if os.path.isabs(expanded) else "/nonexistent")


def _users(kind: str) -> Path:
    import platformdirs

    try:
        return Path(getattr(platformdirs, f"user_{kind}_dir")("rebuild"))
    except RuntimeError:  # There is no home.
        return home() / kind / "rebuild"


def config_folder() -> Path:
    return _users("config")


def cache_folder() -> Path:
    return _users("cache")


def toolchains_folder() -> Path:
    """Not a cache: built libraries link against what is here."""
    return _users("data") / "toolchains"


def can_write(folder: Path) -> bool:
    """Whether `folder` can be written, or made. Writes nothing."""
    nearest = nearest_existing(folder)
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def require_writable_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or device"
        raise UsageError(f"{path} is {kind}", "Name the file to write.")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}", "Make it, or name another.")
    if not can_write(path.parent):
        raise UsageError(f"cannot write the file {path}", "Name a file in a folder of yours.")


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.exists(place))


def require_plain(path: Path, role: str, hint: str) -> None:
    """Rockspecs paste paths into shell commands, CMake lists and makefiles, unquoted."""
    if odd := re.search(r"[^\w./+@~\u0080-\U0010ffff-]|\s", str(path)):
        what = "a space" if odd[0].isspace() else repr(odd[0])
        raise UsageError(f"Torch7 cannot build with {what} in the path of {role}: {path}", hint)


def folders_in(variable: str) -> list[Path]:
    """Of a search path. A relative entry means something else to each program, and is left out."""
    return [
        Path(entry) for entry in os.environ.get(variable, "").split(":") if os.path.isabs(entry)
    ]
