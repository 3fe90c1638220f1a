"""Small file operations that must be done right once."""

import errno
import fcntl
import hashlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedRandom
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.system.mounts import mounts_in

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)

_FICLONE = 0x40049409
_DEEPEST = 100


def digest_of(path: str | Path, algorithm: str = "sha256") -> str:
    with open(path, "rb", buffering=0) as file:
        hasher = hashlib.new(algorithm, usedforsecurity=False)
        return hashlib.file_digest(file, lambda: hasher).hexdigest()


def digest_text(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="surrogateescape")).hexdigest()


def walk(
    root: Path, skip: Iterable[str] = (), *, folders: bool = False
) -> Iterator[tuple[str, os.stat_result]]:
    """Every file and symlink below `root`, by its relative path; it never crosses a mount.

    `skip` names whole subtrees. With `folders`, each of those comes too, before its contents.
    """
    pending, skipped = [""], {*skip, *mounts_in(root)}
    while pending:
        folder = pending.pop()
        with os.scandir(root / folder) as entries:
            for entry in entries:
                name = folder + entry.name
                if name in skipped:
                    continue
                if is_folder := entry.is_dir(follow_symlinks=False):
                    pending.append(name + "/")
                if folders if is_folder else entry.is_symlink() or entry.is_file():
                    yield name, entry.stat(follow_symlinks=False)


def require_shallow(name: str, source: object) -> None:
    """`name` is a path within a source or a project."""
    if name.count("/") > _DEEPEST:
        raise RebuildError(
            f"{source} has folders more than {_DEEPEST} deep, in {name[:40]}...",
            "Remove them, in a copy if it is not yours.",
        )


def links_above(root: Path, names: Iterable[str]) -> list[str]:
    """The symlinks among the folders that `names` lie in; of nested ones, the outermost."""
    links = set()
    for folder in {os.path.dirname(name) for name in names} - {""}:
        ancestors = itertools.accumulate(folder.split("/"), os.path.join)
        links.add(next((name for name in ancestors if os.path.islink(f"{root}/{name}")), ""))
    return sorted(links - {""})


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BufferedRandom]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}.partial")
    try:
        with open(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode), "w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def make_way_for(file: Path) -> None:
    """Makes its folders, and sees to it that nothing is written through a symlink."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, executable: bool = False) -> None:
    make_way_for(path)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o777 if executable else 0o666), "wb") as f:
        f.write(text.encode(errors="surrogateescape"))


def copy_file(source: str | Path, target: str | Path) -> None:
    """A copy with the same mode and times, which shares its blocks where the filesystem can."""
    try:
        with open(source, "rb") as original, open(target, "wb") as copy:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
    except OSError:
        shutil.copyfile(source, target)
    shutil.copystat(source, target)


def same(first: Path, second: Path) -> bool:
    """Whether two files hold the same bytes, or two symlinks the same target."""
    if first.is_symlink() or second.is_symlink():
        return first.is_symlink() and second.is_symlink() and first.readlink() == second.readlink()
    return first.is_file() and second.is_file() and digest_of(first) == digest_of(second)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Only for files that nothing ever writes to."""
    try:
        os.link(source, target)
    except OSError:
        copy_file(source, target)


def copy_tree(source: Path, target: Path, constant: str = "", skip: Iterable[str] = ()) -> None:
    """Stops at the first error, and passes over sockets, pipes and what is mounted inside.

    Files in the subfolder `constant` are hard-linked.
    """
    target.mkdir(parents=True, exist_ok=True)
    for name, status in [(".", source.stat()), *walk(source, skip, folders=True)]:
        copy = target / name
        if stat.S_ISLNK(status.st_mode):
            copy.symlink_to(os.readlink(source / name))
        elif stat.S_ISDIR(status.st_mode):
            copy.mkdir(exist_ok=True)
            copy.chmod(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        elif constant and name.startswith(f"{constant}/"):
            link_or_copy(source / name, copy)
        else:
            copy_file(source / name, copy)
        if os.geteuid() == 0:
            # A container's entry point runs as root, and the owner must keep the install.
            with suppress(OSError):
                os.lchown(copy, status.st_uid, status.st_gid)


@contextmanager
def writable(path: Path) -> Iterator[None]:
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & stat.S_IWUSR:
        yield
        return
    path.chmod(mode | stat.S_IWUSR)
    try:
        yield
    finally:
        path.chmod(mode)


def tree_size(root: Path) -> int:
    return sum(status.st_size for _, status in walk(root))


def flush_to_disk(path: Path) -> None:
    """Writes out the whole filesystem of `path`, so that a power cut cannot reorder a switch."""
    import ctypes

    descriptor = os.open(path, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor) != 0:
            number = ctypes.get_errno()
            if number in (*NO_ROOM, errno.EIO):
                raise OSError(number, os.strerror(number), str(path))
    finally:
        os.close(descriptor)
