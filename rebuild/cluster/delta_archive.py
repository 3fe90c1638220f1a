"""Packs a generation for nodes with their own disks, leaving out what they have already."""

import gzip
import hashlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rebuild.artifact import archive
from rebuild.artifact.bundle import Manifest
from rebuild.cluster import binary_diff, remote
from rebuild.cluster.model import Answer
from rebuild.install.relocate import read_if_text, substitute
from rebuild.store.layout import Store
from rebuild.system import elf, files
from rebuild.system.resources import check_disk

_SMALLEST_PATCHED = 2048
# Above this, the network is quicker than gzip.
_LARGEST_COMPRESSED = 64 << 20
_BLOCK = 1 << 20
# Of SHA-256, in hex digits. The list of a node's files travels too.
_DIGEST_LENGTH = 32
_LINE = re.compile(r"([0-9]{1,9})/(.+) ([0-7]{1,4}) ([0-9a-f]{32})")


class FileVersion(NamedTuple):
    """One version of a file, and a generation on the node that has it."""

    generation: int
    mode: int
    digest: str


@dataclass(frozen=True)
class NodeFiles:
    """What a node has of each name, the live one first. Unpacking takes `mask` from a mode."""

    files: Mapping[str, list[FileVersion]]
    mask: int = 0
    has_gzip: bool = False

    @classmethod
    def read(cls, answer: Answer) -> "NodeFiles":
        files: dict[str, list[FileVersion]] = {}
        for match in filter(None, map(_LINE.fullmatch, answer.all("has"))):
            version = FileVersion(int(match[1]), int(match[3], 8), match[4])
            files.setdefault(match[2], []).append(version)
        mask = answer.one("mask")
        known = re.fullmatch("[0-7]+", mask)
        return cls(files, int(mask, 8) if known else 0, bool(answer.one("gzip")))

    def generation_with(self, name: str, mode: int, digest: str) -> int | None:
        """One whose file can serve as it is. A hard link has the mode too, so that must agree."""
        wanted = (mode & 0o777 & ~self.mask, digest[:_DIGEST_LENGTH])
        versions = self.files.get(name, ())
        return next((v.generation for v in versions if (v.mode, v.digest) == wanted), None)


class Contents(NamedTuple):
    """Nodes for which this is equal get the same archive.

    `shared` pairs names with the node's generation that has them. `patched` pairs them with the
    node's earlier version, and our copy of that.
    """

    shared: tuple[tuple[str, int], ...]
    patched: tuple[tuple[str, FileVersion, Path], ...]
    may_compress: bool


@dataclass(frozen=True)
class DeltaArchive:
    file: Path
    checksum: str
    compressed: bool


class Packer:
    """`members` are the generation's files, by their names in it."""

    def __init__(self, store: Store, manifest: Manifest, members: Mapping[str, Path]) -> None:
        self._store, self._manifest, self._members = store, manifest, members
        own_path = os.fsencode(manifest.path)
        # The node rewrites these, so no two generations can share one.
        self._relocated = [n for n in manifest.relocate if own_path in members[n].read_bytes()]
        self._digest = cache(files.digest_of)
        self._our_copy = cache(self._find_our_copy)

    def choose(self, node_files: NodeFiles) -> Contents:
        shared, patched = [], []
        for name, path in self._members.items():
            if name not in node_files.files or path.is_symlink():
                continue
            status, latest = path.stat(), node_files.files[name][0]
            there = node_files.generation_with(name, status.st_mode, self._digest(path))
            if there is not None and name not in self._relocated:
                shared.append((name, there))
            elif status.st_size >= _SMALLEST_PATCHED and (copy := self._our_copy(name, latest)):
                patched.append((name, latest, copy))
        return Contents(tuple(shared), tuple(patched), node_files.has_gzip)

    def pack(self, contents: Contents, scratch: Path) -> DeltaArchive:
        folder, shared = Path(tempfile.mkdtemp(dir=scratch)), dict(contents.shared)
        members = {name: path for name, path in self._members.items() if name not in shared}
        check_disk(folder, sum(path.lstat().st_size for path in members.values()), "the bundle")
        calls = list(_sharing_calls(shared))
        for number, (name, version, copy) in enumerate(contents.patched):
            members[name] = folder / str(number)
            calls.append(self._patch(name, version, copy, members[name]))
        calls += (["relocate", name] for name in self._relocated)
        members[remote.ASSEMBLY] = folder / "assembly"
        files.write_text(folder / "assembly", "".join(f"{shlex.join(call)}\n" for call in calls))
        file = folder / "archive"
        archive.write_archive(file, {"id": self._manifest.id}, members)
        # Old systems have no zstd.
        if compressed := contents.may_compress and file.stat().st_size <= _LARGEST_COMPRESSED:
            file.write_bytes(gzip.compress(file.read_bytes(), 4))
        return DeltaArchive(file, files.digest_of(file), compressed)

    def _patch(self, name: str, version: FileVersion, copy: Path, new_pieces: Path) -> list[str]:
        """Writes the pieces that are new, and returns the call that makes the file of them."""
        path = self._members[name]
        call = ["patch_file", str(version.generation), name, self._digest(path)]
        with (
            self._as_on_node(name, copy, version) as old,
            elf.mapped(path) as new,
            new_pieces.open("wb") as out,
        ):
            for is_old, start, length in binary_diff.pieces(old, new.data):
                call += ["old", str(start)] if is_old else ["new", str(out.tell())]
                call.append(str(length))
                for block in () if is_old else range(start, start + length, _BLOCK):
                    out.write(new.data[block : min(block + _BLOCK, start + length)])
        shutil.copystat(path, new_pieces)
        return call

    def _find_our_copy(self, name: str, version: FileVersion) -> Path | None:
        """The same version of the file, in one of this machine's generations."""
        for number in reversed(self._store.finished()):
            copy = self._store.generation(number) / name
            if copy.is_file() and os.access(copy, os.R_OK) and copy.stat().st_size:
                with self._as_on_node(name, copy, version) as content:
                    if hashlib.sha256(content).hexdigest().startswith(version.digest):
                        return copy
        return None

    @contextmanager
    def _as_on_node(
        self, name: str, copy: Path, version: FileVersion
    ) -> Iterator[binary_diff.Content]:
        """A node numbers its generations by itself, and text files name theirs."""
        if text := read_if_text(copy):
            here = copy.parents[name.count("/")]
            yield substitute(text, {str(here): str(self._store.generation(version.generation))})
        else:
            with elf.mapped(copy) as content:
                yield content.data


def _sharing_calls(shared: Mapping[str, int]) -> Iterator[list[str]]:
    """A folder at a time, in commands that are not too long for any system."""
    folders: dict[tuple[int, str], list[str]] = {}
    for name, generation in shared.items():
        folder, _, file = name.rpartition("/")
        folders.setdefault((generation, folder), []).append(f"./{file}")
    for (generation, folder), names in folders.items():
        for start in range(0, len(names), 200):
            yield ["share", str(generation), folder, *names[start : start + 200]]
