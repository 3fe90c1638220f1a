"""What may be used of a cache that other users can write to."""

import grp
import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path

from rebuild.system import places


def is_trusted(entry: Path | int, cache: Path) -> bool:
    """Whether only we, root or the cache's owner can have written a folder or an open file."""
    return _is_trusted_owner(os.stat(entry).st_uid, cache) and not _others_may_write(entry)


def private_folder(cache: Path, name: str) -> Path:
    """For what other programs read by its path, so that we cannot judge each file as it is opened.

    It is in `cache` unless a stranger could fill or replace it there. Nothing is written.
    """
    for place in (cache, places.cache_folder()):
        with suppress(OSError):
            if _is_out_of_reach(place / name):
                return place / name
    return places.home() / ".cache/rebuild-private" / name


def is_owners_alone(place: Path | int, status: os.stat_result) -> bool:
    """Most systems give each user a group with no one else in it."""
    with suppress(OSError):
        if "system.posix_acl_access" in os.listxattr(place):
            return False
    try:
        owner, group = pwd.getpwuid(status.st_uid).pw_name, grp.getgrgid(status.st_gid)
    except KeyError:
        return False
    return group.gr_name == owner and {*group.gr_mem} <= {owner}


def _is_out_of_reach(folder: Path) -> bool:
    cache = folder.parent
    if not os.path.lexists(folder):
        return not (cache.is_dir() and _others_may_write(cache))
    stays = bool(cache.stat().st_mode & stat.S_ISVTX) or not _others_may_write(cache)
    return stays and _is_trusted_owner(folder.lstat().st_uid, cache) and is_trusted(folder, cache)


def _is_trusted_owner(user: int, cache: Path) -> bool:
    return user in (os.geteuid(), 0) or (user == cache.stat().st_uid and _is_mapped(user))


def _is_mapped(user: int) -> bool:
    """In a container, all users that it does not know show as one."""
    with suppress(FileNotFoundError):
        ranges = (line.split() for line in Path("/proc/self/uid_map").read_text().splitlines())
        return any(0 <= user - int(first) < int(count) for first, _, count in ranges)
    return True


def _others_may_write(entry: Path | int) -> bool:
    status = os.stat(entry)
    if status.st_mode & stat.S_IWOTH:
        return True
    # With an access list, the group's bits stand for every user that it names.
    return bool(status.st_mode & stat.S_IWGRP) and not is_owners_alone(entry, status)
