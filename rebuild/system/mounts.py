"""Where other filesystems, or other parts of this one, are mounted."""

import os
import re
from pathlib import Path

_TABLE = Path("/proc/self/mountinfo")


def mounts_in(root: Path) -> list[str]:
    """The mount points in `root`, by relative name; `.` is `root` itself.

    Comparing devices, as `ismount` does, would miss a bind mount from the same filesystem.
    """
    top = os.path.realpath(root).rstrip("/") + "/"
    inside = (point for point in _mount_points(root) if f"{point}/".startswith(top))
    return sorted({point[len(top) :] or "." for point in inside})


def _mount_points(near: Path) -> list[str]:
    try:
        table = _TABLE.read_bytes()
    except OSError:
        # A chroot may have no /proc.
        return [folder for folder, _, _ in os.walk(near.resolve()) if os.path.ismount(folder)]
    # The kernel writes spaces, tabs, newlines and backslashes in octal.
    points = (line.split(b" ")[4] for line in table.split(b"\n") if line)
    return [
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point))
        for point in points
    ]
