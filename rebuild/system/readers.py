"""Who may read a path, besides its owner."""

import grp
import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path


def groups_needed(path: Path) -> frozenset[int] | None:
    """The groups that a reader must be in: none if anyone may read it, and None if no one may.

    An access control list shows in the group's bits, and so counts as that group.
    """
    real = Path(os.path.realpath(path))
    needed = set()
    # The way to a link must be open, and so must the way to what it leads to.
    for place in (real, *real.parents, *path.parents):
        try:
            status = place.stat()
        except OSError:
            return None
        right = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
        if not status.st_mode & right:
            if not status.st_mode >> 3 & right or is_owners_alone(place, status):
                return None
            needed.add(status.st_gid)
    return frozenset(needed)


def is_open_to(groups: frozenset[int], path: Path) -> bool:
    """Whether everyone who is in all of `groups` may read it."""
    needed = groups_needed(path)
    return needed is not None and needed <= groups


def is_closed_to_us(folder: Path) -> bool:
    """As against gone."""
    try:
        os.stat(f"{folder}/.")
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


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
