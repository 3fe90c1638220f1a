"""Makes a generation live. If the prefix is a plain install, that is adopted in the same step."""

import ctypes
import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.install.record import OWN_FOLDER, differing, stamps
from rebuild.store.layout import UNFINISHED, Store
from rebuild.store.prefix import is_lua_tree
from rebuild.system import deletion, files, interrupts
from rebuild.system.lock import locked
from rebuild.system.text import some

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_CANNOT_EXCHANGE = (errno.EINVAL, errno.ENOSYS, errno.EXDEV, errno.EOPNOTSUPP, errno.EPERM)
# A folder in a container's image layer, or on a full disk.
_CANNOT_RENAME = (errno.EXDEV, *files.NO_ROOM)
# Holds "ORIGINAL NEW" while an adoption is in the steps that cannot be atomic.
_JOURNAL = "journal"
_OF_AN_EMPTY_STORE = {".gitignore", "format", "lock"}


class Snapshot:
    """Notices changes to the live install, which a switch to an earlier copy of it would lose."""

    def __init__(self, store: Store) -> None:
        self._store = store
        live = store.live_install()
        self._root = live.root if live else None
        self._stamps = stamps(live.root) if live else {}

    def require_unchanged(self, during: str) -> None:
        now = Snapshot(self._store)
        changed, switched = differing(self._stamps, now._stamps), now._root != self._root
        if changed or switched:
            what = f"it is now {now._root or 'gone'}" if switched else some(changed)
            raise RebuildError(
                f"the live install changed during {during}: {what}",
                "Nothing was switched. Run the command again to take those changes along.",
            )


@contextmanager
def exclusive(store: Store) -> Iterator[None]:
    """Locks the store, and finishes or clears away whatever a killed run left.

    A store that was made only for the lock goes again, and so do the folders made for it.
    """
    made = [folder for folder in (store.path, *store.path.parents) if not os.path.lexists(folder)]
    store.create()
    with locked(store.path / "lock", str(store.prefix)):
        _finish_adoption(store)
        for entry in store.path.iterdir():
            if entry.is_symlink() or entry.suffix == ".partial" or _is_unfinished(entry):
                discard(entry)
        try:
            yield
        finally:
            with suppress(OSError):
                store.share_own_files()
                if made and {*os.listdir(store.path)} <= _OF_AN_EMPTY_STORE:
                    deletion.remove(store.path)
                    for folder in made[1:]:
                        folder.rmdir()


def is_interrupted(store: Store) -> bool:
    return (store.path / _JOURNAL).exists()


def discard(path: Path) -> None:
    """A killed run's compilers may still be writing here; what stays goes next time."""
    with suppress(OSError, RebuildError):
        remove_generation(path)


def remove_generation(path: Path) -> None:
    """Marks it first, so that a half-removed generation is never taken for a whole one."""
    deletion.require_removable(path)
    if path.suffix != ".partial":
        try:
            path = path.rename(path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial"))
        except OSError as error:
            if error.errno not in _CANNOT_RENAME:
                raise
            if not path.is_symlink():
                files.write_text(path / UNFINISHED, "")
                for entry in path.iterdir():
                    if entry.name != OWN_FOLDER:
                        deletion.remove(entry)
    deletion.remove(path)


def switch(store: Store, number: int, original: int | None = None) -> None:
    """`original` is the number set aside for a plain install at the prefix."""
    # The generation was flushed when it was kept. A full disk must not stop a rollback.
    with suppress(OSError):
        files.flush_to_disk(store.path)
    interrupts.has_switched = True
    if store.is_plain():
        _adopt(store, store.allocate() if original is None else original, number)
        return
    store.note_switch(number)
    if store.prefix.is_dir() and not store.prefix.is_symlink():
        store.prefix.rmdir()
    _point(store, number)


def _is_unfinished(entry: Path) -> bool:
    """A kill may also come just before the mark is written, or just after it is removed."""
    if not (entry.name.isdecimal() and entry.is_dir()):
        return False
    return (entry / UNFINISHED).exists() or not any(files.walk(entry))


def _point(store: Store, number: int) -> None:
    # Beside the prefix, since the store may be on another disk.
    link = store.prefix.with_name(f".{store.prefix.name}.link.partial")
    link.unlink(missing_ok=True)
    link.symlink_to(store.link_target(number))
    link.replace(store.prefix)


def _adopt(store: Store, original: int, number: int) -> None:
    kept = store.generation(original)
    store.adoption_mark(original).touch()
    store.note_switch(original, number)
    kept.symlink_to(store.link_target(number))
    try:
        _exchange(store.prefix, kept)
        return
    except OSError as error:
        kept.unlink()
        if error.errno not in _CANNOT_EXCHANGE:
            raise
    with files.replacing(store.path / _JOURNAL) as journal:
        journal.write(f"{original} {number}\n".encode())
    try:
        _move_into_store(store, kept)
    finally:
        _finish_adoption(store)


def _move_into_store(store: Store, kept: Path) -> None:
    try:
        store.prefix.rename(kept)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # A folder from a container's image layer cannot be renamed.
        partial = kept.with_name(f"{kept.name}.partial")
        try:
            files.copy_tree(store.prefix, partial)
            files.flush_to_disk(partial)
            partial.rename(kept)
        finally:
            discard(partial)


def _finish_adoption(store: Store) -> None:
    """Goes on if the original is safe in the store. Until then the prefix is untouched."""
    journal = store.path / _JOURNAL
    if not journal.exists():
        return
    original, number = _adoption_in(journal, store)
    kept = store.generation(original)
    if kept.is_dir():
        # Weeks may have passed since the kill, and the user may have worked in the prefix.
        newer = _not_copied(store.prefix, kept)
        if newer and not is_lua_tree(store.prefix):
            raise RebuildError(
                f"{store.prefix} was changed after its adoption was cut short: {some(newer)}",
                f"Move that folder aside and run again. The original is safe in {kept}.",
            )
        if not newer:
            if not store.prefix.is_symlink():
                deletion.remove(store.prefix)
            _point(store, number)
    journal.unlink()


def _adoption_in(journal: Path, store: Store) -> tuple[int, int]:
    """A power cut may have emptied it. The history noted the same two numbers just before."""
    if stated := re.fullmatch(rb"([0-9]+) ([0-9]+)\n", journal.read_bytes()):
        return int(stated[1]), int(stated[2])
    original, number = [0, 0, *(switch.generation for switch in store.history())][-2:]
    return (original, number) if store.is_adopted(original) else (0, 0)


def _not_copied(prefix: Path, kept: Path) -> list[str]:
    if prefix.is_symlink() or not prefix.is_dir():
        return []
    return sorted(
        name for name, _ in files.walk(prefix) if not files.same(prefix / name, kept / name)
    )


def _exchange(first: Path, second: Path) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if not hasattr(libc, "renameat2"):
        raise OSError(errno.ENOSYS, "no renameat2")
    paths = os.fsencode(first), os.fsencode(second)
    if libc.renameat2(_AT_FDCWD, paths[0], _AT_FDCWD, paths[1], _RENAME_EXCHANGE) != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), str(first))
