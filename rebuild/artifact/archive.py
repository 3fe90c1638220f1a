"""The file format of cache entries and bundles: a tar, and then its SHA-256.

The first member is `manifest.json`; the others lie under `files/`. If the tar is compressed with
zstd, the checksum stands in a frame that zstd skips. Either way, plain `tar` reads the file.
"""

import hashlib
import io
import itertools
import json
import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from rebuild.system import deletion, files, resources

MANIFEST = "manifest.json"
TOP = "files"

_TRAILER = b"\nsha256 %s\n"
_TRAILER_SIZE = len(_TRAILER % (b"0" * 64))
_ZSTD_MAGIC = bytes.fromhex("28b52ffd")
_SKIPPED_FRAME = bytes.fromhex("502a4d18") + _TRAILER_SIZE.to_bytes(4, "little")
_LARGEST_MANIFEST = 64 << 20
_BLOCK = 1 << 20


class BadArchiveError(ValueError):
    """The file is damaged, is no archive of ours, or would write outside its folder."""


def write_archive(
    path: Path,
    manifest: Mapping[str, Any],
    members: Mapping[str, Path],
    *,
    hard_links: Mapping[str, str] | None = None,
    compress: bool = False,
) -> None:
    """`hard_links` are further names, each with the member whose contents it shares."""
    # In a shared folder, no one else may ever have it open for writing.
    with files.replacing(path, 0o644) as file:
        with (
            (_compressing if compress else nullcontext)(file) as out,
            tarfile.TarFile(fileobj=out, mode="w", copybufsize=_BLOCK) as tar,
        ):
            data = json.dumps(manifest).encode()
            header = tarfile.TarInfo(MANIFEST)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
            for name, source in members.items():
                _add(tar, f"{TOP}/{name}", source)
            for name, member in (hard_links or {}).items():
                header = tarfile.TarInfo(f"{TOP}/{name}")
                header.type, header.linkname = tarfile.LNKTYPE, f"{TOP}/{member}"
                tar.addfile(header)
        file.seek(0)
        file.write(_TRAILER % hashlib.file_digest(file, "sha256").hexdigest().encode())


def checksum_of(path: Path) -> str:
    """The one that it states, which `check_archive` proves."""
    with path.open("rb") as file:
        file.seek(-_TRAILER_SIZE, os.SEEK_END)
        return file.read().split()[-1].decode()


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
        for name, member in _safe_members(tar):
            target = root / name
            target.parent.mkdir(parents=True, exist_ok=True)
            deletion.remove(target)
            if member.issym():
                target.symlink_to(member.linkname)
                continue
            if member.islnk():
                files.link_or_copy(root / member.linkname.removeprefix(f"{TOP}/"), target)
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
def _compressing(file: IO[bytes]) -> Iterator[IO[bytes]]:
    import zstandard

    compressor = zstandard.ZstdCompressor(threads=min(resources.measure().cores, 8))
    with compressor.stream_writer(file, closefd=False) as writer:
        yield writer
    file.write(_SKIPPED_FRAME)


@contextmanager
def _opened(path: Path) -> Iterator[tarfile.TarFile]:
    """To be read from start to end: in a compressed one there is no way back."""
    damage: tuple[type[Exception], ...] = (
        tarfile.TarError,
        json.JSONDecodeError,
        UnicodeError,
        RecursionError,
    )
    with path.open("rb") as file:
        source: IO[bytes] = file
        if file.peek(4).startswith(_ZSTD_MAGIC):
            import zstandard

            source = zstandard.ZstdDecompressor().stream_reader(file, _BLOCK)
            damage += (zstandard.ZstdError,)
        try:
            with tarfile.open(fileobj=source, mode="r:") as tar:
                yield tar
        except damage as error:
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
    names: set[str] = set()
    folders: set[str] = set()
    regular: set[str] = set()
    for member in itertools.islice(tar, 1, None):
        top, *parts = member.name.split("/")
        name = "/".join(parts)
        if top != TOP or not parts or {"", ".", ".."} & set(parts):
            raise BadArchiveError(f"its entry {member.name} points outside its folder")
        # A later entry takes the place of an earlier one of the same name.
        regular.discard(member.name)
        if member.isreg():
            regular.add(member.name)
        elif not (member.issym() or (member.islnk() and member.linkname in regular)):
            raise BadArchiveError(f"its entry {member.name} is neither a file nor a link to one")
        if member.issym() and link_leaves(name, member.linkname):
            raise BadArchiveError(f"its link {member.name} points outside its folder")
        above = set(itertools.accumulate(parts[:-1], os.path.join))
        if above & names or name in folders:
            raise BadArchiveError(f"its entry {member.name} lies behind a link")
        names.add(name)
        folders |= above
        yield name, member
