import struct
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rebuild.system import elf, glibc
from tests.cuda import binaries

STRINGS = b"\0libTH.so.0\0libc.so.6\0$ORIGIN:/opt/lib\0GLIBC_2.34\0"


def shared_library():
    tags = [(14, b"libTH"), (1, b"libc.so"), (15, b"$ORIGIN")]
    dynamic = b"".join(struct.pack("<qQ", tag, STRINGS.index(text)) for tag, text in tags)
    return binaries.elf((".dynstr", STRINGS), (".dynamic", dynamic + bytes(16), 6, 1))


def test_linkage():
    assert elf.linkage(elf.Span.of(shared_library())) == elf.Linkage(
        "libTH.so.0", ("libc.so.6",), ("$ORIGIN", "/opt/lib"), ()
    )


def test_a_real_program_has_code():
    with elf.mapped(Path(sys.executable)) as file:
        assert ".text" in [section.name for section in elf.sections(file)]


@pytest.mark.parametrize(
    ("names", "needed"),
    [
        ("GLIBC_2.2.5 GLIBC_2.34 GLIBC_2.4", (2, 34)),
        ("GLIBC_PRIVATE GLIBC_ABI_DT_RELR GLIBC_2.17", (2, 17)),
        ("GLIBCXX_3.4.30 /opt/GLIBC_2.99/lib", None),
    ],
)
def test_the_glibc_that_a_binary_needs(tmp_path, names, needed):
    strings = "\0".join(["", *names.split(), ""]).encode()
    (tmp_path / "lib").write_bytes(
        binaries.elf((".dynstr", strings), (".rodata", b"\0GLIBC_3.0\0"))
    )
    assert glibc.needed_by([tmp_path / "lib"]) == needed


def test_only_regular_elf_files_are_elf(tmp_path):
    (tmp_path / "lib").write_bytes(shared_library())
    (tmp_path / "empty").touch()
    (tmp_path / "link").symlink_to("lib")
    assert [path.name for path in tmp_path.iterdir() if elf.is_elf(path)] == ["lib"]


def test_a_span_is_not_read_outside_itself():
    span = elf.Span.of(b"abcdef\0").part(1, 3)
    assert span.head(99) == b"bcd"
    for read in (
        lambda: span.part(2, 2),
        lambda: span.part(-1, 1),
        lambda: span.string(0),
        lambda: span.unpack(struct.Struct("<I")),
    ):
        with pytest.raises(elf.DamagedBinaryError):
            read()


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.integers(0, 600), st.binary(min_size=1, max_size=8)), max_size=5),
    st.none() | st.integers(0, 600),
)
def test_a_damaged_file_never_raises(tmp_path, changes, length):
    (tmp_path / "lib").write_bytes(binaries.damaged(shared_library(), changes, length))
    assert all(isinstance(name, str) for name in elf.read_linkage(tmp_path / "lib").needed)
