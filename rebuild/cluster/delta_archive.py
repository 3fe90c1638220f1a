"""Packs a generation for nodes with their own disks, leaving out what they have already."""

import gzip
import hashlib
import mmap
import os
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
from rebuild.cluster import remote, splice
from rebuild.cluster.node_files import Held, Holdings
from rebuild.install.relocate import read_if_text, substitute
from rebuild.store.layout import Store
from rebuild.system import files
from rebuild.system.resources import check_disk

_SMALLEST_SPLICED = 2048
# Above this, the network is quicker than gzip.
_LARGEST_COMPRESSED = 64 << 20
_BLOCK = 1 << 20


class Contents(NamedTuple):
    """Nodes for which this is equal get the same parcel.

    `shared` pairs names with the node's generation that has them. `spliced` pairs them with the
    node's earlier version, and our copy of that.
    """

    shared: tuple[tuple[str, int], ...]
    spliced: tuple[tuple[str, Held, Path], ...]
    may_compress: bool


@dataclass(frozen=True)
class Parcel:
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

    def choose(self, holdings: Holdings) -> Contents:
        shared, spliced = [], []
        for name, path in self._members.items():
            if name not in holdings.files or path.is_symlink():
                continue
            status, latest = path.stat(), holdings.files[name][0]
            there = holdings.generation_with(name, status.st_mode, self._digest(path))
            if there is not None and name not in self._relocated:
                shared.append((name, there))
            elif status.st_size >= _SMALLEST_SPLICED and (copy := self._our_copy(name, latest)):
                spliced.append((name, latest, copy))
        return Contents(tuple(shared), tuple(spliced), holdings.has_gzip)

    def pack(self, contents: Contents, scratch: Path) -> Parcel:
        folder, shared = Path(tempfile.mkdtemp(dir=scratch)), dict(contents.shared)
        members = {name: path for name, path in self._members.items() if name not in shared}
        check_disk(folder, sum(path.lstat().st_size for path in members.values()), "the bundle")
        calls = list(_sharing_calls(shared))
        for number, (name, held, copy) in enumerate(contents.spliced):
            members[name] = folder / str(number)
            calls.append(self._splice(name, held, copy, members[name]))
        calls += (["relocate", name] for name in self._relocated)
        members[remote.ASSEMBLY] = folder / "assembly"
        files.write_text(folder / "assembly", "".join(f"{shlex.join(call)}\n" for call in calls))
        file = folder / "parcel"
        archive.write_archive(file, {"id": self._manifest.id}, members)
        # Old systems have no zstd.
        if compressed := contents.may_compress and file.stat().st_size <= _LARGEST_COMPRESSED:
            with file.open("rb") as plain, gzip.open(folder / "parcel.gz", "wb", 4) as packed:
                shutil.copyfileobj(plain, packed)
            (folder / "parcel.gz").replace(file)
        return Parcel(file, files.digest_of(file), compressed)

    def _splice(self, name: str, held: Held, copy: Path, new_pieces: Path) -> list[str]:
        """Writes the pieces that are new, and returns the call that makes the file of them."""
        path = self._members[name]
        call = ["splice", str(held.generation), name, self._digest(path)]
        with (
            self._as_on_node(name, copy, held) as old,
            _mapped(path) as new,
            new_pieces.open("wb") as out,
        ):
            for is_old, start, length in splice.pieces(old, new):
                call += ["old", str(start)] if is_old else ["new", str(out.tell())]
                call.append(str(length))
                for block in () if is_old else range(start, start + length, _BLOCK):
                    out.write(new[block : min(block + _BLOCK, start + length)])
        shutil.copystat(path, new_pieces)
        return call

    def _find_our_copy(self, name: str, held: Held) -> Path | None:
        """The same version of the file, in one of this machine's generations."""
        for number in reversed(self._store.finished()):
            copy = self._store.generation(number) / name
            if copy.is_file() and os.access(copy, os.R_OK) and copy.stat().st_size:
                with self._as_on_node(name, copy, held) as content:
                    if hashlib.sha256(content).hexdigest().startswith(held.digest):
                        return copy
        return None

    @contextmanager
    def _as_on_node(self, name: str, copy: Path, held: Held) -> Iterator[splice.Content]:
        """A node numbers its generations by itself, and text files name theirs."""
        if text := read_if_text(copy):
            here = copy.parents[name.count("/")]
            yield substitute(text, {str(here): str(self._store.generation(held.generation))})
        else:
            with _mapped(copy) as content:
                yield content


def _sharing_calls(shared: Mapping[str, int]) -> Iterator[list[str]]:
    """A folder at a time, in commands that are not too long for any system."""
    folders: dict[tuple[int, str], list[str]] = {}
    for name, generation in shared.items():
        folder, _, file = name.rpartition("/")
        folders.setdefault((generation, folder), []).append(f"./{file}")
    for (generation, folder), names in folders.items():
        for start in range(0, len(names), 200):
            yield ["share", str(generation), folder, *names[start : start + 200]]


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content
