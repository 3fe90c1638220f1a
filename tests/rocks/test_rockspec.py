import io
import tarfile

import pytest

from rebuild.errors import RebuildError
from rebuild.rocks import rockspec as rockspecs
from rebuild.rocks.rockspec import read_rockspec, rockspecs_in
from rebuild.sources import packing
from rebuild.sources.git import fetchable
from tests.rocks.making import rockspec
from tests.support import write


def test_it_is_a_program_and_linux_overrides_it(tmp_path):
    text = """\ufeff#!/usr/bin/env lua
    package, version = "Mine", "1.2-1"
    source = {url = ("git://x/%s-%s"):format(package:lower(), version:gsub("-.*", ""))}
    dependencies = {"lua >= 5.1", platforms = {unix = {"lua >= 5.1", "b"}, win32 = {"c"}}}
    build = {type = "make", platforms = {linux = {type = "builtin", modules = {m = {"m.c"}}}}}
    description = {summary = "a \\. b"}
    """
    spec = read_rockspec(write(tmp_path / "x.rockspec", text))
    assert (spec.file_name, spec.source["url"]) == ("mine-1.2-1.rockspec", "git://x/mine-1.2")
    assert [need.name for need in spec.dependencies] == ["lua", "b"]
    assert (spec.is_builtin, spec.modules) == (True, {"m": ["m.c"]})


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("os.execute('touch {file}')", "global 'os'"),
        ("io.open('{file}', 'w')", "global 'io'"),
        ("require 'os'", "global 'require'"),
        ("getfenv(0).io.open('{file}', 'w')", "global 'getfenv'"),
        ("python.eval('1')", "global 'python'"),
        ("while true do end", "still running"),
        ("x = ('a'):rep(99):match(('a*'):rep(20) .. 'b')", "still running"),
        ("x = ('a'):rep(2 ^ 30)", "memory|still running"),
        ("x = {{}} x.x = x", "nested too deeply"),
        ("version = 1", "'version'"),
        ("package = '../x'", "'package'"),
        ("source = nil", "'source.url'"),
        ("dependencies = {{'a >>> 1'}}", "not a dependency"),
        ("x = = 1", "line 6"),
    ],
)
def test_a_bad_one_is_refused_and_reaches_nothing(tmp_path, monkeypatch, code, said):
    monkeypatch.setattr(rockspecs, "SECONDS", 0.5 if "running" in said else 60)
    text = rockspec("a", more=code.format(file=tmp_path / "touched"))
    with pytest.raises(RebuildError, match=f"a.rockspec is not a valid rockspec: .*({said})"):
        read_rockspec(write(tmp_path / "a.rockspec", text))
    assert not (tmp_path / "touched").exists()


def test_the_newest_of_those_nearest_to_the_top(tmp_path):
    names = "a-1.0-1 rocks/a-scm-1 rockspec/a-2.0-1 vendor/a/a-dev-1 deep/er/b-1-1"
    for name in names.split():
        write(tmp_path / f"{name}.rockspec", "")
    assert {rock: file.name for rock, file in rockspecs_in(tmp_path).items()} == {
        "a": "a-scm-1.rockspec",
        "b": "b-1-1.rockspec",
    }


@pytest.mark.parametrize(
    ("written", "fetched"),
    [
        ("git://github.com/a/b.git", "https://github.com/a/b.git"),
        ("gitrec://example.org/a/b", "https://example.org/a/b"),
        ("git+https://example.org/b", "https://example.org/b"),
        ("git+file:///srv/b", "file:///srv/b"),
        ("git+ssh://git@example.org:a/b", "git@example.org:a/b"),
        ("git+ssh://git@example.org:22/b", "ssh://git@example.org:22/b"),
    ],
)
def test_urls(written, fetched):
    assert fetchable(written) == fetched


@pytest.mark.parametrize("entries", [["../out"], ["{top}/out"], ["link", "link/out"]])
def test_an_archive_writes_only_in_its_folder(tmp_path, entries):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name in entries:
            member = tarfile.TarInfo(name.format(top=tmp_path))
            if name == "link":
                member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
            tar.addfile(member, io.BytesIO())
    with pytest.raises(RebuildError, match="cannot unpack"):
        packing.unpack(tmp_path / "a.tar", tmp_path / "into")
    assert not (tmp_path / "out").exists()
