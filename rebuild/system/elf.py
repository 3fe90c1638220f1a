"""The parts of 64-bit little-endian ELF files that we need, with every offset checked."""

import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

MAGIC = b"\x7fELF"

_HEADER = struct.Struct("<40xQ10xHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_SHT_DYNAMIC, _SHT_NOBITS = 6, 8
_DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 14, 15, 29


class DamagedBinaryError(ValueError):
    """A header points outside the file, or makes no sense."""


class Span(NamedTuple):
    """A range of bytes that refuses to be read outside itself."""

    data: bytes | mmap.mmap
    start: int
    size: int

    @classmethod
    def of(cls, data: bytes | mmap.mmap) -> "Span":
        return cls(data, 0, len(data))

    def part(self, offset: int, size: int) -> "Span":
        if offset < 0 or size < 0 or offset + size > self.size:
            raise DamagedBinaryError(f"{size} bytes at {self.start + offset} lie out of bounds")
        return Span(self.data, self.start + offset, size)

    def unpack(self, layout: struct.Struct, offset: int = 0) -> tuple[Any, ...]:
        if offset + layout.size > self.size:
            raise DamagedBinaryError(f"the header at {self.start + offset} is cut short")
        return layout.unpack_from(self.data, self.start + offset)

    def head(self, size: int) -> bytes:
        return self.data[self.start : self.start + min(size, self.size)]

    def read(self) -> bytes:
        return self.head(self.size)

    def string(self, offset: int) -> str:
        end = self.data.find(b"\0", self.part(offset, 1).start, self.start + self.size)
        if end < 0:
            raise DamagedBinaryError(f"the name at {self.start + offset} has no end")
        return os.fsdecode(self.data[self.start + offset : end])


class Section(NamedTuple):
    name: str
    kind: int
    link: int
    contents: Span


class Linkage(NamedTuple):
    """What a binary asks of the dynamic loader."""

    soname: str = ""
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.rpath + self.runpath


@contextmanager
def mapped(path: Path) -> Iterator[Span]:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            yield Span.of(b"")
            return
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            yield Span.of(data)


def is_elf(path: Path) -> bool:
    """Whether `path` is a regular ELF file. A symlink to one is not."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == MAGIC


def sections(file: Span) -> list[Section]:
    """All sections. A 32-bit or big-endian file has none that concern us."""
    if file.head(6) != MAGIC + b"\x02\x01":
        return []
    table, entry_size, count, names_index = file.unpack(_HEADER)
    if table == 0:
        return []
    if entry_size < _SECTION.size:
        raise DamagedBinaryError("its section headers are too small")
    # Numbers that overflow the ELF header are kept in the first section header.
    *_, large_count, large_index = file.unpack(_SECTION, table)
    count = count or large_count
    names_index = large_index if names_index == 0xFFFF else names_index
    headers = file.part(table, count * entry_size)
    _, _, names_at, names_size, _ = headers.unpack(_SECTION, names_index * entry_size)
    names = file.part(names_at, names_size)
    found = []
    for index in range(count):
        name, kind, offset, size, link = headers.unpack(_SECTION, index * entry_size)
        # NVIDIA's own kinds of section, too, may declare a size and have no bytes in the file.
        empty = kind in (0, _SHT_NOBITS) or 0x70000000 <= kind < 0x80000000
        contents = file.part(0, 0) if empty else file.part(offset, size)
        found.append(Section(names.string(name), kind, link, contents))
    return found


def linkage(file: Span) -> Linkage:
    table = sections(file)
    tags: dict[int, list[str]] = {_DT_NEEDED: [], _DT_SONAME: [], _DT_RPATH: [], _DT_RUNPATH: []}
    for section in (section for section in table if section.kind == _SHT_DYNAMIC):
        if section.link >= len(table):
            raise DamagedBinaryError(f"section {section.name} has no string table")
        strings = table[section.link].contents
        for offset in range(0, section.contents.size, _DYNAMIC_ENTRY.size):
            tag, value = section.contents.unpack(_DYNAMIC_ENTRY, offset)
            if tag == 0:
                break
            if tag in tags:
                tags[tag].append(strings.string(value))
    return Linkage(
        soname="".join(tags[_DT_SONAME]),
        needed=tuple(tags[_DT_NEEDED]),
        rpath=tuple(filter(None, ":".join(tags[_DT_RPATH]).split(":"))),
        runpath=tuple(filter(None, ":".join(tags[_DT_RUNPATH]).split(":"))),
    )


def read_linkage(path: Path) -> Linkage:
    """A file's linkage. A damaged file asks for nothing; loading it is what reports it."""
    with mapped(path) as file, suppress(DamagedBinaryError):
        return linkage(file)
    return Linkage()


def read_section(path: Path, name: str) -> bytes:
    with mapped(path) as file, suppress(DamagedBinaryError):
        return b"".join(s.contents.read() for s in sections(file) if s.name == name)
    return b""
