"""Locks that reach across nodes and die with their holder.

A node's sh cannot take one. It writes a lease beside the file, which runs out by itself.
"""

import errno
import fcntl
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rebuild.errors import RebuildError

# An fcntl lock never excludes its own process, and closing any descriptor of the file drops it.
_held: dict[Path, threading.Lock] = {}


@contextmanager
def locked(file: Path, what: str, *, wait: bool = False) -> Iterator[None]:
    """Holds `file`. Unless told to wait, a second taker is told who holds it."""
    in_process = _held.setdefault(file, threading.Lock())
    if not in_process.acquire(blocking=wait):
        raise _busy(what, _identity())
    with ExitStack() as release:
        release.callback(in_process.release)
        descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)
        release.callback(os.close, descriptor)
        _take(descriptor, what, wait)
        _respect_lease(file.with_name(f"{file.name}.lease"), what)
        yield


def is_locked(file: Path) -> bool:
    if file in _held and _held[file].locked():
        return True
    try:
        with file.open("rb") as opened:
            os.lockf(opened.fileno(), os.F_TEST, 0)
    except OSError as error:
        return error.errno != errno.ENOENT
    return False


def _take(descriptor: int, what: str, wait: bool) -> None:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        holder = os.read(descriptor, 500).decode(errors="replace").strip()
        raise _busy(what, holder or "another process") from None
    # On a full disk the lock must still work: gc needs it.
    with suppress(OSError):
        os.ftruncate(descriptor, 0)
        os.write(descriptor, f"{_identity()}, since {time.strftime('%Y-%m-%d %H:%M')}\n".encode())


def _respect_lease(lease: Path, what: str) -> None:
    try:
        stated = re.fullmatch(rb"([0-9]{1,10}) ([0-9]{1,10}) (.+)\n", lease.read_bytes())
    except OSError:
        return
    # The clock may have been set back since.
    if stated and abs(time.time() - int(stated[1])) < int(stated[2]):
        end = time.strftime("%Y-%m-%d %H:%M", time.localtime(int(stated[1]) + int(stated[2])))
        raise RebuildError(
            f"{what} is locked by a deployment from {stated[3].decode(errors='replace')}",
            f"Wait for it. If it was killed, run it again or delete {lease}; "
            f"otherwise the lock ends at {end}.",
        )


def _identity() -> str:
    user = os.environ.get("USER") or f"user {os.getuid()}"
    return f"process {os.getpid()} of {user} on {socket.gethostname()}"


def _busy(what: str, holder: str) -> RebuildError:
    return RebuildError(
        f"{what} is locked by {holder}", "Wait for it, or stop it; the lock ends with the process."
    )
