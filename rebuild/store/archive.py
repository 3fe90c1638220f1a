"""The file format of cache entries and bundles: a tar, and then its SHA-256.

The first member is `manifest.json`; the others lie under `files/`. Plain `tar` reads it.
"""

import hashlib
import io
import json
import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from rebuild import files
from rebuild.store import deletion

MANIFEST = "manifest.json"
TOP = "files"

_TRAILER = b"\nsha256 %s\n"
_TRAILER_SIZE = len(_TRAILER % (b"0" * 64))
_LARGEST_MANIFEST = 64 << 20
_BLOCK = 1 << 20


class BadArchiveError(ValueError):
    """The file is damaged, is no archive of ours, or would write outside its folder."""


class _Hashing:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.hash = file, hashlib.sha256()

    def write(self, data: bytes) -> int:
        self.hash.update(data)
        return self.file.write(data)

    def tell(self) -> int:
        return self.file.tell()


def write_archive(path: Path, manifest: Mapping[str, Any], members: Mapping[str, Path]) -> None:
    with files.replacing(path) as file:
        out = _Hashing(file)
        with tarfile.TarFile(fileobj=cast(IO[bytes], out), mode="w", copybufsize=_BLOCK) as tar:
            data = json.dumps(manifest).encode()
            header = tarfile.TarInfo(MANIFEST)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
            for name, source in members.items():
                _add(tar, f"{TOP}/{name}", source)
        file.write(_TRAILER % out.hash.hexdigest().encode())


def read_manifest(path: Path) -> dict[str, Any]:
    with _opened(path) as tar:
        first = tar.next()
        if not first or first.name != MANIFEST or not first.isreg():
            raise BadArchiveError("it does not start with a manifest")
        if first.size > _LARGEST_MANIFEST:
            raise BadArchiveError("its manifest is larger than 64 MiB")
        manifest = json.load(cast(IO[bytes], tar.extractfile(first)))
    if not isinstance(manifest, dict):
        raise BadArchiveError("its manifest is not an object")
    return manifest


def check_archive(path: Path) -> list[str]:
    """Reads all of it, and returns the names that `extract` would write."""
    with path.open("rb") as file:
        remaining, digest = path.stat().st_size - _TRAILER_SIZE, hashlib.sha256()
        while remaining > 0 and (block := file.read(min(remaining, _BLOCK))):
            digest.update(block)
            remaining -= len(block)
        if file.read(_TRAILER_SIZE) != _TRAILER % digest.hexdigest().encode():
            raise BadArchiveError("its checksum does not match")
    with _opened(path) as tar:
        return [name for name, _ in _safe_members(tar)]


def extract(path: Path, root: Path) -> None:
    with _opened(path) as tar:
        for name, member in list(_safe_members(tar)):
            target = root / name
            target.parent.mkdir(parents=True, exist_ok=True)
            deletion.remove(target)
            if member.issym():
                target.symlink_to(member.linkname)
                continue
            with target.open("xb") as file:
                shutil.copyfileobj(cast(IO[bytes], tar.extractfile(member)), file, _BLOCK)
            target.chmod(member.mode & 0o755)
            # The dates of rocks are evidence: doctor compares them.
            os.utime(target, (member.mtime, member.mtime))


def link_leaves(name: str, target: str) -> bool:
    """Whether a symlink at `name` could lead out of the tree.

    A `..` after a name counts as leaving: that name may be a symlink too.
    """
    parts = PurePosixPath(target).parts
    climbs = parts.count("..")
    return os.path.isabs(target) or ".." in parts[climbs:] or climbs > name.count("/")


@contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(path, "r:") as tar:
            yield tar
    except (tarfile.TarError, json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise BadArchiveError("it is cut short, or is not a tar file of ours") from error


def _add(tar: tarfile.TarFile, name: str, source: Path) -> None:
    status, header = source.lstat(), tarfile.TarInfo(name)
    header.mtime, header.mode = int(status.st_mtime), status.st_mode & 0o777
    if source.is_symlink():
        header.type, header.linkname = tarfile.SYMTYPE, os.readlink(source)
        tar.addfile(header)
        return
    header.size = status.st_size
    with source.open("rb") as file:
        tar.addfile(header, file)


def _safe_members(tar: tarfile.TarFile) -> Iterator[tuple[str, tarfile.TarInfo]]:
    members = tar.getmembers()[1:]
    names = {member.name for member in members}
    for member in members:
        top, *parts = member.name.split("/")
        name = "/".join(parts)
        if top != TOP or not parts or {"", ".", ".."} & set(parts):
            raise BadArchiveError(f"its entry {member.name} points outside its folder")
        if not (member.isreg() or member.issym()):
            raise BadArchiveError(f"its entry {member.name} is neither a file nor a symlink")
        if member.issym() and link_leaves(name, member.linkname):
            raise BadArchiveError(f"its link {member.name} points outside its folder")
        if any(str(parent) in names for parent in PurePosixPath(member.name).parents):
            raise BadArchiveError(f"its entry {member.name} lies behind a link")
        yield name, member
