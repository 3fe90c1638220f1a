"""Reading and relocating the text that real installs hold."""

import os

import pytest

from rebuild.install import record, relocate, rocks
from rebuild.system import files
from tests.support import write

# As luarocks 2.3.0 writes it.
ROCK_MANIFEST = """\
rock_manifest = {
   bin = {
      th = "0a"
   },
   lib = {
      ['libTHNN.so'] = "1b"
   },
   lua = {
      nn = {
         ['Abs.lua'] = "2c",
         doc = {}
      }
   },
   ['nn-scm-1.rockspec'] = "3d"
}
"""


def test_a_rock_manifest_of_luarocks_2(tmp_path):
    write(tmp_path / "lib/luarocks/rocks/nn/scm-1/rock_manifest", ROCK_MANIFEST)
    rock = rocks.read_rocks(tmp_path, "5.1")["nn"]
    assert rock.files == {"lib/lua/5.1/libTHNN.so": "1b", "share/lua/5.1/nn/Abs.lua": "2c"}
    assert rock.commands == ("bin/th",)


def test_manifests_are_read_as_lua_reads_them(tmp_path):
    notes = tmp_path / "lib/luarocks/rocks"
    write(notes / "manifest", 'repository={a={}, ["b-c"]={["1-1"]={{arch="installed"}}}}')
    text = r"""rock_manifest = {lua = {['it\'s\233.lua'] = '1b', --[[ gone = "2c" ]]}}"""
    write(notes / "a/1-1/rock_manifest", text)
    assert rocks.listed_rocks(tmp_path, "5.1") == {"a", "b-c"}
    assert rocks.read_rocks(tmp_path, "5.1")["a"].files == {"share/lua/5.1/it's\udce9.lua": "1b"}


@pytest.mark.parametrize(
    "code",
    [
        "x = {",
        "x = '\\255' .. nil",
        "x = os.time()",
        "x = python.none",
        "x = ('a'):rep(2)",
        "while true do end",
        "x = {} x.x = x",
        "x = {} for n = 1, 60 do x = {x, x} end",
        "x = 'a' for n = 1, 60 do x = x .. x end",
    ],
)
def test_a_manifest_that_is_not_plain_data_counts_as_none(tmp_path, code):
    write(tmp_path / "lib/luarocks/rocks/nn/scm-1/rock_manifest", ROCK_MANIFEST + code)
    assert rocks.read_rocks(tmp_path, "5.1")["nn"].files is None


@pytest.mark.parametrize("versions", [("1.0-1", "scm-1"), ("scm-1", "1.0-1")])
def test_a_copy_agrees_on_which_version_was_installed_last(tmp_path, versions):
    for moment, version in enumerate(versions, 1):
        file = write(tmp_path / f"a/lib/luarocks/rocks/nn/{version}/rock_manifest", ROCK_MANIFEST)
        os.utime(file, (moment, moment))
    files.copy_tree(tmp_path / "a", tmp_path / "b")
    assert rocks.read_rocks(tmp_path / "b", "5.1")["nn"].version == versions[-1]


@pytest.mark.parametrize(
    "line",
    ["#!{}/bin/luajit", "P=[[{}/]]", 'root="{}"', "-I{}/include", "?.so;{}/lib", "${{P:-{}}}"],
)
def test_a_path_is_replaced_wherever_it_stands(line):
    moved = relocate.substitute(line.format("/a/install").encode(), {"/a/install": "/b"})
    assert moved.decode() == line.format("/b")


@pytest.mark.parametrize("text", [b"/a/install2", b"/x/a/install", b"/a/install.generations/1"])
def test_part_of_another_path_is_not(text):
    assert relocate.substitute(text, {"/a/install": "/b"}) == text


def test_times_cut_to_seconds_do_not_make_a_file_be_read_again(tmp_path):
    file = write(tmp_path / "big.so", "abc")
    known = {"big.so": record.FileState(3, 5_123_456_789, "as recorded")}
    os.utime(file, (5, 5))
    assert record.scan(tmp_path, known)["big.so"].digest == "as recorded"
    os.utime(file, (5.5, 5.5))
    assert record.scan(tmp_path, known)["big.so"].digest != "as recorded"
