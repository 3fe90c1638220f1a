"""Decoding, undecorating and quoting a log."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rebuild.diagnose import logtext
from rebuild.diagnose.logtext import excerpt, read_text, squeeze, undecorate, unsqueezed_offset


@pytest.mark.parametrize(
    "line",
    [
        "#9 41.20 it failed",
        "torch_1  | 2020-01-02T03:04:05.678Z it failed",
        "node01: 0: it failed",
        "[1,0]<stderr>:it failed",
        "[  12.345678] it failed",
        "it \\u001b[31mfailed^[[0m",
        "it [01;31m[Kfailed[m[K",
        "<b>it</b>&nbsp;f&#97;iled",
    ],
)
def test_decorations_go(line: str) -> None:
    assert undecorate(f"\n{line}") == "\nit failed"


@pytest.mark.parametrize("line", ["collect2: error", "make[2]: *** [a.o] Error 1", "[C]: in ?"])
def test_what_programs_print_stays(line: str) -> None:
    assert undecorate(f"\n{line}") == f"\n{line}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_chunks_split_no_character_or_colour(
    encoding: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(logtext, "CHUNK", 101)
    log = io.BytesIO(("0: make \x1b[31m错误\x1b[0m\r\n" * 500).encode(encoding))
    assert "".join(read_text(log)) == "\n" + "make 错误\n" * 500


@settings(derandomize=True, deadline=None, database=None)
@given(st.text())
def test_offsets_map_back(text: str) -> None:
    for offset, character in enumerate(squeeze(text)):
        assert squeeze(text[unsqueezed_offset(text, offset)]) == character


def test_an_excerpt_is_one_printable_line() -> None:
    text = b"before\nGet\xf6tet \x07by\nit\nafter".decode(errors="surrogateescape")
    assert excerpt(text, 16, 20, margin=70) == "Getötet by it"
