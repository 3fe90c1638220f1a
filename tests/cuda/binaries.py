"""Synthetic ELF files and fatbins, laid out as toolkits 12.1 to 13.1 write them."""

import struct

import lz4.block
import zstandard

PACKERS = {
    "": (0, bytes),
    "lz4": (0x2000, lambda data: lz4.block.compress(data, store_size=False)),
    "zstd": (0x8000, zstandard.compress),
}


def elf(*sections):
    """Each section is (name, bytes), and perhaps its kind and link."""
    names = b"\0" + b"".join(s[0].encode() + b"\0" for s in sections) + b".shstrtab\0"
    body, headers, name_at = b"", bytes(64), 1
    for name, data, *more in (*sections, (".shstrtab", names, 3, 0)):
        kind, link = more or (1, 0)
        headers += struct.pack("<II16xQQI20x", name_at, kind, 64 + len(body), len(data), link)
        body, name_at = body + data, name_at + len(name) + 1
    count = len(sections) + 2
    head = struct.pack("<6s34xQ10xHHH", b"\x7fELF\x02\x01", 64 + len(body), 64, count, count - 1)
    return head + body + headers


def entry(kind, code, data, version=(0, 0), packed=""):
    flags, pack = PACKERS[packed]
    flags |= {"a": 0x100000, "f": 0x200000}.get(code[-1], 0)
    payload = pack(data)
    padded = payload + bytes(-len(payload) % 8)
    fields = (kind, 64, len(padded), len(payload) if packed else 0, *version[::-1])
    arch = int(code.rstrip("af"))
    return struct.pack("<H2xIQI4xHHI8xQ8xQ", *fields, arch, flags, len(data)) + padded


def sm(code, kernel=True, packed=""):
    cubin = elf((".text.fill" if kernel else ".nv.info", b"code"))
    return entry(2, str(code), cubin, packed=packed)


def ptx(code, version=(8, 4), kernel=True, packed=""):
    text = ".version {}.{}\n".format(*version) + ".visible .entry fill() {}\n" * kernel
    return entry(1, str(code), text.encode(), version, packed)


def container(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def library(*containers):
    return elf((".text", b"host code"), (".nv_fatbin", b"".join(containers)))


def archive(*members):
    return b"!<arch>\n" + b"".join(
        b"%-48s%-10d`\n" % (b"member.o/", len(data)) + data + b"\n" * (len(data) % 2)
        for data in members
    )


def damaged(data, changes, length):
    """`data` with some bytes overwritten, and cut to a length."""
    result = bytearray(data)
    for at, patch in changes:
        result[at % len(data) : at % len(data) + len(patch)] = patch
    return bytes(result[:length])
