import pytest

from rebuild.errors import UsageError, did_you_mean
from rebuild.system import text

TOML = '# caf\u00e9\nname = "Zo\u00eb"\nlua = """\na\nb"""\n'


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_toml_as_editors_save_it(tmp_path, encoding, mark, ending):
    (tmp_path / "a.toml").write_bytes((mark + TOML.replace("\n", ending)).encode(encoding))
    assert text.read_toml(tmp_path / "a.toml") == {"name": "Zo\u00eb", "lua": "a\nb"}


REFUSED = {
    "Latin-1": (b"\n" + TOML.encode("latin-1"), "line 2 is not UTF-8"),
    "Latin-1, a byte longer": (b"\n\n" + TOML.encode("latin-1"), "line 3 is not UTF-8"),
    "curly quotes": ("a = \u201cb\u201d".encode(), "not valid TOML.*line 1"),
    "large": (b"#" * (1 << 20) + b"\n", "larger than 1 MiB"),
    "deep list": (b"a = " + b"[" * 100_000, "nested too deeply"),
    "deep table": (b"a = " + b"{a = " * 100_000, "nested too deeply"),
    "deep key": (b"a." * 200_000 + b"a = 1", "nested too deeply"),
    "deep heading": (b"[[" + b'"a" . ' * 100_000 + b"a]]", "nested too deeply"),
    "deep inline key": (b"a = {" + b"a." * 200_000 + b"a = 1}", "nested too deeply"),
    "long number": (b"a = " + b"9" * 100_000, "not valid TOML"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_toml_that_is_refused(tmp_path, case):
    data, says = REFUSED[case]
    (tmp_path / "a.toml").write_bytes(data)
    with pytest.raises(UsageError, match=rf"a\.toml.*{says}"):
        text.read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("pasted", "hint"),
    [("\na =\xa01", "Line 2 has a no-break"), ("```toml\na = 1\n```", "Line 1 has a Markdown")],
)
def test_toml_that_was_pasted_from_a_web_page(tmp_path, pasted, hint):
    (tmp_path / "a.toml").write_bytes(pasted.encode())
    with pytest.raises(UsageError) as raised:
        text.read_toml(tmp_path / "a.toml")
    assert raised.value.hint.startswith(hint)


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(UsageError, match=r"cannot read .*: Is a directory"):
        text.read_toml(tmp_path)


def test_printable():
    typed = "\x1b[2J\r\x9b\u202e\udcff \u00e9\tb\n"
    assert text.printable(typed) == "\\x1b[2J\\r\\x9b\\u202e\\udcff \u00e9\tb\\n"


def test_wording():
    assert [text.listed("abc"[:n]) for n in range(4)] == ["nothing", "a", "a and b", "a, b and c"]
    assert text.some("abcde") == "a, b, c and 2 more"
    assert [text.size(520e6), text.size(1.64e9)] == ["520 MB", "1.6 GB"]
    assert did_you_mean("CUTORH", ["cunn", "cutorch"]) == "Did you mean 'cutorch'? "
    assert did_you_mean("zebra", ["cunn", "cutorch"]) == ""


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (("\x1b[1m\x1b[31merror\x1b[0m\n" * 40).encode("utf-16"), "utf_16_le"),
        ("make: *** [all] Error 2\n".encode("utf-16-be")[:-1], "utf_16_be"),
        (b"\0" * 64 + b"make: *** [all] Error 2\n" * 9, "utf_8"),
        (b"Get\xf6tet\0\n" + b"make: *** [all] Error 2\n" * 9, "utf_8"),
    ],
    ids=["colours", "cut short", "a hole", "Latin-1 and a zero"],
)
def test_the_encoding_of_an_untidy_log(data, encoding):
    assert text.encoding_of(data) == encoding


@pytest.mark.parametrize("data", ["my notes\n", 'key = "cut sh'])
def test_quotes_are_not_the_only_suspect_in_a_wrong_or_cut_file(tmp_path, data):
    (tmp_path / "a.toml").write_text(data)
    with pytest.raises(UsageError) as raised:
        text.read_toml(tmp_path / "a.toml")
    assert "the right file, and whole" in raised.value.hint
