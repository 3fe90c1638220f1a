"""Packs and unpacks sources. Nothing in an archive can lead outside its folder."""

import errno
import gzip
import io
import lzma
import os
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from rebuild.errors import RebuildError
from rebuild.sources.selection import Member
from rebuild.system import files, logins

DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error)
# zipfile and bz2 have no errors of their own for a password, an unknown method or a bad offset.
_PLAIN_ERRORS = (EOFError, KeyError, OSError, OverflowError, RuntimeError, ValueError)
# As against those of this machine, such as a full disk.
_ERRNOS_OF_DAMAGE = (None, errno.EINVAL, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)
# A name, its mode, its time, and a file's contents, a symlink's target, or None for a folder.
_Entry = tuple[str, int, float, IO[bytes] | str | None]
MARK = {"comment": "rebuild source 2"}


def pack(members: Iterable[Member], archive: Path) -> None:
    files.make_way_for(archive)
    with tarfile.open(archive, "w:gz", compresslevel=4, pax_headers=MARK) as tar:
        for member in members:
            status, header = member.path.lstat(), tarfile.TarInfo(member.name)
            header.mtime = status.st_mtime
            header.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            if not member.is_file:
                header.type = tarfile.SYMTYPE if member.link else tarfile.DIRTYPE
                header.linkname = member.link
                tar.addfile(header)
            elif logins.names_sources(member.name):
                public = logins.without_source_logins(member.path.read_bytes())
                header.size = len(public)
                tar.addfile(header, io.BytesIO(public))
            else:
                header.size = status.st_size
                with member.path.open("rb") as file:
                    tar.addfile(header, file)


def unpack(archive: Path, folder: Path, label: str = "") -> None:
    """Links come last, so that nothing is written through one.

    tarfile's `data` filter would not do: Debian 12's Python lacks it, its backport lacks the
    filter's later fixes, and zipfile's own extraction loses modes, times and links.
    """
    folder.mkdir(parents=True, exist_ok=True)
    links = {}
    try:
        for name, mode, changed, contents in _entries(archive):
            path = PurePosixPath(name)
            files.require_shallow(str(path), label or archive)
            if path.is_absolute() or ".." in path.parts or not (path.parts or contents is None):
                raise tarfile.TarError(f"its entry {name} points outside its folder")
            # macOS packs a file's attributes as another file.
            if any(part.startswith("._") or part == "__MACOSX" for part in path.parts):
                continue
            if contents is None:
                (folder / name).mkdir(parents=True, exist_ok=True)
                continue
            if isinstance(contents, str):
                links[folder / name] = contents
                continue
            files.make_way_for(folder / name)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(contents, file)
            (folder / name).chmod(0o755 if mode & stat.S_IXUSR else 0o644)
            os.utime(folder / name, (changed, changed))
        for link, target in links.items():
            if not files.links_above(folder, [str(link.relative_to(folder))]):
                files.make_way_for(link)
                link.symlink_to(target)
    except (*DAMAGE, *_PLAIN_ERRORS) as error:
        if getattr(error, "errno", None) not in _ERRNOS_OF_DAMAGE:
            raise
        why = str(error).partition("\n")[0] or "it is cut short"
        raise RebuildError(
            f"cannot unpack {label or archive}: {why}",
            "Fetch it again, or unpack it yourself and give the folder to 'rebuild add'.",
        ) from error
    drop_outward_links(folder)


def drop_outward_links(folder: Path) -> None:
    """A copy follows links, and a stranger's must not bring this machine's files along."""
    for name, status in list(files.walk(folder)):
        real = Path(os.path.realpath(folder / name))
        if stat.S_ISLNK(status.st_mode) and not real.is_relative_to(folder.resolve()):
            (folder / name).unlink()


def _entries(archive: Path) -> Iterator[_Entry]:
    # A tar that holds a zip would pass for one.
    if not tarfile.is_tarfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                mode, changed = entry.external_attr >> 16, time.mktime((*entry.date_time, 0, 0, -1))
                with zipped.open(entry) as file:
                    contents = os.fsdecode(file.read()) if stat.S_ISLNK(mode) else file
                    yield entry.filename, mode, changed, None if entry.is_dir() else contents
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            about = member.name, member.mode, member.mtime
            if member.issym() or member.isdir():
                yield *about, member.linkname if member.issym() else None
            elif (member.isfile() or member.islnk()) and (opened := tar.extractfile(member)):
                yield *about, opened
