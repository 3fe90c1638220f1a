"""Reads which GPU code a binary holds, from the headers of its fatbin containers."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from rebuild.cuda.arch import Arch
from rebuild.system import elf
from rebuild.system.elf import DamagedBinaryError, Span

_MAGIC = struct.pack("<I", 0xBA55ED50)
_ARCHIVE_MAGIC = b"!<arch>\n"
MAGICS = (elf.MAGIC, _MAGIC, _ARCHIVE_MAGIC)

_CONTAINER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ")
_UNCOMPRESSED_SIZE = struct.Struct("<56xQ")
_ARCHIVE_MEMBER = struct.Struct("48x10s2x")
_PTX, _MACHINE_CODE = 1, 2
_LZ4, _ZSTD, _VARIANT_A, _VARIANT_F = 0x2000, 0x8000, 0x100000, 0x200000
_LARGEST_TO_OPEN = 32 << 20


class Ptx(NamedTuple):
    arch: Arch
    version: tuple[int, int]


class Container(NamedTuple):
    """The code of one object file. A kernel runs only if its own container suits the GPU."""

    sass: frozenset[Arch]
    ptx: frozenset[Ptx]


class _Entry(NamedTuple):
    kind: int
    arch: int
    flags: int
    version: tuple[int, int]
    whole: Span
    header_size: int
    compressed_size: int

    @property
    def payload_size(self) -> int:
        packed = self.flags & (_LZ4 | _ZSTD)
        return self.compressed_size if packed else self.whole.size - self.header_size


def read_containers(file: Span) -> dict[Container, int]:
    """Each distinct container that holds kernels, and how many there are like it."""
    alike: dict[frozenset[tuple[int, int, int, tuple[int, int]]], list[list[_Entry]]] = {}
    for section in _fatbin_sections(file):
        for entries in _containers(section):
            signature = frozenset((e.kind, e.arch, e.flags, e.version) for e in entries)
            alike.setdefault(signature, []).append(entries)
    counts: dict[Container, int] = {}
    for group in alike.values():
        # Those without kernels are harmless, and one with kernels settles it for its group.
        if any(_holds_kernels(entries) for entries in group):
            container = _summary(group[0])
            counts[container] = counts.get(container, 0) + len(group)
    return counts


def _fatbin_sections(file: Span) -> Iterator[Span]:
    """`__nv_relfatbin` is left out: it holds relocatable code, which does not run."""
    if file.head(4) == _MAGIC:
        yield file
    for member in _archive_members(file) if file.head(8) == _ARCHIVE_MAGIC else [file]:
        yield from (s.contents for s in elf.sections(member) if s.name == ".nv_fatbin")


def _archive_members(archive: Span) -> Iterator[Span]:
    at = len(_ARCHIVE_MAGIC)
    while at < archive.size:
        (size_field,) = archive.unpack(_ARCHIVE_MEMBER, at)
        if not size_field.strip().isdigit():
            raise DamagedBinaryError(f"the archive member at {at} has no size")
        member = archive.part(at + _ARCHIVE_MEMBER.size, int(size_field))
        yield member
        at += _ARCHIVE_MEMBER.size + member.size + member.size % 2


def _containers(section: Span) -> Iterator[list[_Entry]]:
    not_padding = re.compile(rb"[^\0]")
    at = 0
    while found := not_padding.search(
        section.data, section.start + at, section.start + section.size
    ):
        at = found.start() - section.start
        magic, header_size, size = section.unpack(_CONTAINER, at)
        if magic != _MAGIC or header_size < _CONTAINER.size:
            raise DamagedBinaryError(f"no fatbin container starts at {found.start()}")
        if entries := list(_entries(section.part(at + header_size, size))):
            yield entries
        at += header_size + size


def _entries(body: Span) -> Iterator[_Entry]:
    at = 0
    while at < body.size:
        kind, header_size, size, compressed, minor, major, arch, flags = body.unpack(_ENTRY, at)
        if header_size < _ENTRY.size:
            raise DamagedBinaryError(f"the fatbin entry at {body.start + at} has no header")
        whole = body.part(at, header_size + size)
        if kind in (_PTX, _MACHINE_CODE):
            yield _Entry(kind, arch, flags, (major, minor), whole, header_size, compressed)
        at += whole.size


def _summary(entries: list[_Entry]) -> Container:
    def arch(entry: _Entry) -> Arch:
        variant = "a" if entry.flags & _VARIANT_A else "f" if entry.flags & _VARIANT_F else ""
        return Arch(*divmod(entry.arch, 10), variant)

    return Container(
        sass=frozenset(arch(e) for e in entries if e.kind == _MACHINE_CODE),
        ptx=frozenset(Ptx(arch(e), e.version) for e in entries if e.kind == _PTX),
    )


def _holds_kernels(entries: list[_Entry]) -> bool:
    """Opens the smallest entry. One that cannot be opened is taken to hold kernels."""
    entry = min(entries, key=lambda e: e.payload_size)
    try:
        code = _open(entry)
        if entry.kind == _PTX:
            return b".entry" in code or b".version" not in code
        sections = elf.sections(Span.of(code))
    except DamagedBinaryError:
        return True
    return not sections or any(section.name.startswith(".text.") for section in sections)


def _open(entry: _Entry) -> bytes:
    compressed = entry.flags & (_LZ4 | _ZSTD)
    header = entry.whole.part(0, entry.header_size)
    payload = entry.whole.part(entry.header_size, entry.payload_size)
    size = header.unpack(_UNCOMPRESSED_SIZE)[0] if compressed else payload.size
    if max(size, payload.size) > _LARGEST_TO_OPEN:
        raise DamagedBinaryError("too large to open")
    if not compressed:
        return payload.read()
    if compressed == _LZ4:
        import lz4.block

        try:
            return bytes(lz4.block.decompress(payload.read(), uncompressed_size=size))
        except (lz4.block.LZ4BlockError, ValueError) as error:
            raise DamagedBinaryError(str(error)) from error

    import zstandard

    try:
        return zstandard.ZstdDecompressor().stream_reader(payload.read()).read(size)
    except zstandard.ZstdError as error:
        raise DamagedBinaryError(str(error)) from error
