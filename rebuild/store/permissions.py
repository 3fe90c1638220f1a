"""Modes and groups, so that who may use an install does not depend on who built it last."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rebuild.system import files

_EXECUTABLE, _READABLE = 0o111, 0o444


class Access(NamedTuple):
    mode: int
    owner: int
    group: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Access":
        return cls(status.st_mode, status.st_uid, status.st_gid)


def wanted_access(mode: int, namesake: Access | None, folder: Access) -> Access:
    """For an entry of `mode`: what its namesake in the live install has, else what its folder has.

    A program that has lost its right to run does not pass that on.
    """
    is_folder, runs = stat.S_ISDIR(mode), bool(mode & stat.S_IXUSR)
    if namesake and stat.S_IFMT(namesake.mode) == stat.S_IFMT(mode):
        if is_folder:
            return namesake._replace(mode=namesake.mode | stat.S_IRWXU)
        if namesake.mode & stat.S_IRUSR and (namesake.mode & stat.S_IXUSR or not runs):
            return namesake
    # In a folder such as /tmp, everyone may add files, but not change those of others.
    allowed = folder.mode & (0o755 if folder.mode & stat.S_ISVTX else 0o777)
    if is_folder:
        allowed |= folder.mode & stat.S_ISGID
    elif not runs:
        allowed &= ~_EXECUTABLE
    return folder._replace(mode=stat.S_IFMT(mode) | allowed)


def match_access(root: Path, model: Path | None, skip: tuple[str, ...] = ()) -> list[str]:
    """Gives a tree the access that `model` has. Returns the names that could not be given it.

    With no model, all follows `root`, and so the umask that it was made under.
    """
    top = Access.of((model or root).stat())
    folders = {"": wanted_access(top.mode, top, top)}
    refused = [] if _apply(root, root.stat(), folders[""]) else ["."]
    for name, status in list(files.walk(root, skip, folders=True)):
        if stat.S_ISLNK(status.st_mode):
            continue
        namesake = _access_at(f"{model}/{name}") if model else None
        wanted = wanted_access(status.st_mode, namesake, folders[os.path.dirname(name)])
        if stat.S_ISDIR(status.st_mode):
            folders[name] = wanted
        if wanted != Access.of(status) and not _apply(root / name, status, wanted):
            refused.append(name)
    return refused


def copy_access(model: Path, path: Path) -> None:
    wanted = Access.of(model.stat())
    _apply(path, path.stat(), wanted._replace(mode=wanted.mode | stat.S_IRWXU))


def _access_at(path: str) -> Access | None:
    try:
        return Access.of(os.lstat(path))
    except OSError:
        return None


def _apply(path: Path, status: os.stat_result, wanted: Access) -> bool:
    if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
        # A change would reach the live install or a toolchain, and a copy may be a gigabyte.
        if status.st_mode & wanted.mode & _READABLE == _READABLE:
            return True
        copy = path.with_name(f".{path.name}.partial")
        files.copy_file(path, copy)
        copy.replace(path)
    # Only root may give files away, and others only to groups that they are in.
    with suppress(OSError):
        os.chown(path, wanted.owner if os.geteuid() == 0 else -1, wanted.group)
    with suppress(PermissionError):
        path.chmod(stat.S_IMODE(wanted.mode))
    group_matters = wanted.mode >> 3 & 0o7 & ~wanted.mode
    return not group_matters or path.stat().st_gid == wanted.group
