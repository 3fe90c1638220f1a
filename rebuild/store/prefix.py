"""Which path is the prefix, and whether we may take it over."""

import os
import re
from pathlib import Path

from rebuild import places
from rebuild.errors import RebuildError, UsageError

STORE_SUFFIX = ".generations"

_SHARED = ("/", "/usr", "/usr/local", "/opt", "/opt/local")
_PRIVATE = "Build a private install instead: --prefix ~/torch/install"


def default_prefix() -> Path:
    """The Torch install whose `th` or `luajit` is on PATH, else ~/torch/install."""
    for folder in filter(None, os.get_exec_path()):
        for program in (Path(folder, "th"), Path(folder, "luajit")):
            if os.path.isfile(program):
                root = program.resolve().parent.parent
                if root.parent.name.endswith(STORE_SUFFIX) or any(root.glob("share/lua/*/torch")):
                    return root
    return places.home() / "torch/install"


def resolve_prefix(path: Path) -> Path:
    """The real path of the prefix. A path inside a store means that store's prefix."""
    real = Path(os.path.realpath(path))
    if os.path.islink(path) and not os.path.exists(path) and os.path.isdir(f"{path}{STORE_SUFFIX}"):
        # Renamed together with its store, the link still has the old name in it.
        return path.parent.resolve() / path.name
    for place in (real, *real.parents):
        if place.name.endswith(STORE_SUFFIX) and place.name != STORE_SUFFIX:
            return place.with_name(place.name.removesuffix(STORE_SUFFIX))
    return real


def check_spelling(path: Path, role: str, hint: str) -> None:
    """Rockspecs paste paths into shell commands, CMake lists and makefiles, unquoted."""
    if odd := re.search(r"[^\w./+@~\u0080-\U0010ffff-]|\s", str(path)):
        what = "a space" if odd[0].isspace() else repr(odd[0])
        raise UsageError(f"Torch7 cannot build with {what} in the path of {role}: {path}", hint)


def check_usable(prefix: Path) -> None:
    """Refuses a prefix whose folder cannot be swapped for a symlink, or is not ours to swap."""
    check_spelling(prefix, "its prefix", "Choose a plainer --prefix.")
    if not prefix.is_symlink() and prefix.exists():
        if not prefix.is_dir():
            raise UsageError(f"the prefix {prefix} is a file", "Choose another --prefix.")
        if is_shared(prefix):
            raise RebuildError(f"{prefix} is shared with other software; never adopted", _PRIVATE)
        if os.path.ismount(prefix) or prefix in _mount_points():
            raise RebuildError(
                f"{prefix} is a mount point, which cannot become a symlink; never adopted",
                f"Mount its parent folder instead. {_PRIVATE}",
            )
        if inside := [point for point in _mount_points() if prefix in point.parents]:
            raise RebuildError(
                f"{inside[0]} is a mount point inside the prefix; never adopted",
                f"Mount it elsewhere, and put a symlink in its place. {_PRIVATE}",
            )
        if any(prefix.iterdir()) and not is_lua_tree(prefix):
            inner = prefix / "install"
            raise RebuildError(
                f"{prefix} is not empty, and is not a Torch7 install with its own interpreter",
                f"Did you mean --prefix {inner}?" if inner.is_dir() else _PRIVATE,
            )
        if not os.access(prefix, os.W_OK):
            raise RebuildError(
                f"you may not write in {prefix}, so it cannot be moved into its store",
                f"As its owner, run: chmod u+w {prefix}. {_PRIVATE}",
            )
    store = prefix.with_name(prefix.name + STORE_SUFFIX)
    for folder in (prefix.parent, store):
        if not places.can_write(folder):
            raise RebuildError(
                f"you may not write in {places.nearest_existing(folder)}",
                f"Run as its owner. {_PRIVATE}",
            )


def is_lua_tree(root: Path) -> bool:
    return any(os.path.lexists(root / "bin" / name) for name in ("luajit", "lua"))


def is_shared(prefix: Path) -> bool:
    home = places.home().resolve()
    return (
        str(prefix) in _SHARED
        or prefix in (home, home / ".local")
        or (prefix / "conda-meta").is_dir()
        or (prefix / "pyvenv.cfg").exists()
    )


def _mount_points() -> list[Path]:
    """`ismount` alone misses a bind mount from the same filesystem."""
    try:
        table = Path("/proc/self/mountinfo").read_bytes()
    except OSError:
        table = b""
    return [Path(os.fsdecode(line.split()[4])) for line in table.splitlines()]
