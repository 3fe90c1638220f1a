"""Locks that reach across nodes and die with their holder."""

import errno
import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    try:
        descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _take(descriptor, what, wait)
            yield
        finally:
            os.close(descriptor)
    finally:
        in_process.release()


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


def _identity() -> str:
    user = os.environ.get("USER") or f"user {os.getuid()}"
    return f"process {os.getpid()} of {user} on {socket.gethostname()}"


def _busy(what: str, holder: str) -> RebuildError:
    return RebuildError(
        f"{what} is locked by {holder}", "Wait for it, or stop it; the lock ends with the process."
    )
