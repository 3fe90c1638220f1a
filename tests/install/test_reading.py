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
