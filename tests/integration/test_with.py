"""Libraries and programs for added rocks, from a copy of conda-forge that is made up here."""

import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.conda import compile_to, publish, publish_tone
from tests.integration import plain
from tests.integration.rig import luajit_from_here, worked_on
from tests.rocks.making import rock
from tests.support import lua, rebuild, write

MODULE = """\
#include <lua.h>
#include <tone.h>
int luaopen_%s(lua_State *L) { lua_pushinteger(L, tone()); return 1; }
"""
USES_ALL = """\
local ffi = require 'ffi'
ffi.cdef 'int tone(void);'
local opened = ffi.load('to' .. 'ne')
return table.concat({require 'linked', opened.tone(), io.popen('hum'):read()}, ' ')
"""
BUILD = """\
test -f "${PKG_CONFIG_PATH%%:*}/tone.pc" && cc -fPIC -shared -I"$1" m.c -ltone -o linked.so && hum
"""


@pytest.fixture
def channel(tmp_path, monkeypatch):
    monkeypatch.setenv("REBUILD_MIRROR", str(tmp_path / "conda-forge"))
    publish_tone(tmp_path / "conda-forge", "1")
    return tmp_path / "conda-forge"


@pytest.fixture
def bare(old, tmp_path, monkeypatch):
    """With toolchains of its own."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return old


def song(folder):
    files = {"song.lua": USES_ALL, "m.c": MODULE % "linked", "build.sh": BUILD}
    install = 'install = {lib = {"linked.so"}, lua = {song = "song.lua"}}'
    build = f'type = "command", build_command = "sh build.sh $(LUA_INCDIR)", {install}'
    return rock(folder, "song", files=files, build=build)


def sung(prefix):
    return lua(prefix, "print((require 'song'))")


def linking(folder, name, module):
    modules = f'{module} = {{sources = "m.c", libraries = "tone"}}'
    build = f'type = "builtin", modules = {{{modules}}}'
    return rock(folder, name, files={"m.c": MODULE % module}, build=build)


def test_a_package_serves_the_build_the_ffi_and_commands_here_and_elsewhere(
    bare, channel, tmp_path
):
    rebuild("add", song(tmp_path), "--with", "tone")
    assert sung(bare) == "101 101 101"
    assert worked_on(rebuild("add", "song", "--with", "tone", "--json")) == []

    publish_tone(channel, "2")
    assert worked_on(rebuild("add", "song", "--force", "--json")) == ["song"]
    rebuild("gc", "--keep-days", "0")
    assert sung(bare) == "101 101 101"
    rebuild("lock", tmp_path / "rebuild.lock")
    (locked,) = tomllib.loads((tmp_path / "rebuild.lock").read_text())["libraries"].values()
    assert locked["packages"] == ["tone=1=0"]

    rebuild("export", tmp_path / "bundle")
    shutil.rmtree(tmp_path / "data")
    rebuild("import", tmp_path / "bundle", "--prefix", tmp_path / "elsewhere")
    assert sung(tmp_path / "elsewhere") == "101 101 101"

    other = plain.bare(tmp_path / "other/install")
    rebuild("sync", tmp_path / "rebuild.lock", "--prefix", other)
    assert sung(other) == "101 101 101"


def test_a_failure_names_the_way_out_and_the_derived_recipe(bare, channel, tmp_path):
    folder = linking(tmp_path, "mine", "mine")
    hint = rebuild("add", folder, "--json", status=1).json["error"]["hint"]
    command, recipe = hint.splitlines()[-2:]
    assert tomllib.loads(Path(recipe.partition(" is ")[2]).read_text())["general_cures"]
    words = shlex.split(command.partition(": rebuild ")[2])
    assert words == ["add", str(folder), "--with", "PACKAGE"]
    unknown = rebuild(*words[:-1], "tnoe", status=1).stderr
    assert "cannot get tnoe from" in unknown
    rebuild(*words[:-1], "tone")
    assert lua(bare, "print((require 'mine'))") == "101"


@pytest.mark.thorough
def test_a_package_is_changed_repaired_and_taken_back(bare, channel, tmp_path):
    publish_tone(channel, "2")
    lenient = "return io.popen('hum 2>/dev/null'):read() or 'silent'"
    rebuild("add", song(tmp_path), "--with", "tone=1")
    assert rebuild("add", "song", "--with", "tone=2", "--json").actions["song"] == "build"
    assert sung(bare) == "102 102 102"
    assert "# gets from conda-forge: tone=2" in rebuild("recipes", "song").stdout
    shutil.rmtree(tmp_path / "data")
    rebuild("repair")
    assert sung(bare) == "102 102 102"

    other = rock(tmp_path, "other", files={"other.lua": lenient})
    assert "both install" in rebuild("add", other, "--with", "tone=1", status=1).stderr
    rebuild("add", other, "--with", "tone=2")
    rebuild("remove", "song")
    rebuild("gc", "--keep-days", "0")
    assert lua(bare, "print((require 'other'))") == "102"
    assert "It gave tone" in rebuild("add", "other", "--without", "base", status=2).stderr
    rebuild("add", "other", "--without", "tone")
    assert lua(bare, "print((require 'other'))") == "silent"


@pytest.mark.thorough
def test_fetch_brings_it_for_a_machine_with_no_network(bare, channel, tmp_path):
    for name in ("make", "luarocks"):
        publish(channel, write(tmp_path / name / name, "").parent, name, "3.9")
    luajit_from_here(tmp_path / "recipes")
    wanted = song(tmp_path), "--with", "tone"
    tools = "--recipes", tmp_path / "recipes", "--compiler", shutil.which("gcc")
    rebuild("fetch", *wanted, *tools, "--to", tmp_path / "kit")
    shutil.rmtree(channel)
    rebuild("add", *wanted, "--mirror", tmp_path / "kit")
    assert sung(bare) == "101 101 101"


def test_an_amendment_applies_to_a_first_add_and_a_module_may_be_named_like_its_library(
    bare, tmp_path
):
    site = tmp_path / "site"
    compile_to(site / "lib/libtone.so", "int tone(void) { return 7; }", "-shared")
    write(site / "include/tone.h", "int tone(void);")
    amendment = f'amend = true\n[[libraries]]\nname="tone"\nlink=["tone"]\nprefixes=["{site}"]'
    write(tmp_path / "recipes/mine.toml", amendment)
    rebuild("add", linking(tmp_path, "mine", "libtone"), "--recipes", tmp_path / "recipes")
    assert lua(bare, "print((require 'libtone'))") == "7"


def test_work_by_hand_is_named_before_it_is_replaced_or_removed(bare, tmp_path):
    modules = "share/lua/5.1"
    for name in ("mine", "unlisted"):
        write(bare / modules / f"{name}.lua", "return 'by hand'")
    command = "cp mine.lua $(LUA_BINDIR)/../share/lua/5.1/unlisted.lua"
    install = 'install = {lua = {mine = "mine.lua"}}'
    build = f'type = "command", install_command = "{command}", {install}'
    folder = rock(tmp_path, "mine", build=build)
    assert f"by hand: {modules}/mine.lua. The old" in rebuild("add", folder, "--dry-run").stdout
    assert f"by hand: {modules}/unlisted.lua. The old" in rebuild("add", folder).stderr

    for name in ("mine", "notes"):
        write(bare / modules / f"{name}.lua", "return 'edited'")
    warnings = rebuild("remove", "mine", "notes", "--json").json["warnings"]
    for name, warning in zip(("mine", "notes"), warnings, strict=True):
        assert f"{modules}/{name}.lua" in warning
        kept = Path(warning.rpartition(", in ")[2].removesuffix("."), modules, f"{name}.lua")
        assert kept.read_text() == "return 'edited'"


@pytest.mark.parametrize(("version", "causes"), [(1530, ["build-dependency-missing"]), (153, [])])
def test_doctor_finds_a_fetched_library_that_is_now_known_to_be_wrong(
    bare, tmp_path, monkeypatch, version, causes
):
    """The recipe is as release 0.2 derived it."""
    monkeypatch.setenv("REBUILD_MIRROR", str(channel := tmp_path / "conda-forge"))
    write(tmp_path / "made/include/matio.h", "")
    write(tmp_path / "made/include/matio_pubconf.h", f"#define MATIO_VERSION {version}\n")
    compile_to(tmp_path / "made/lib/libmatio.so", "int read_mat;", "-shared")
    publish(channel, tmp_path / "made", "libmatio", "1.5")
    library = 'name = "libmatio"\nheader = "matio.h"\nlink = ["matio"]\nconda = ["libmatio"]'
    recipe = f'source.path = "{rock(tmp_path, "mine")}"\n[[libraries]]\n{library}'
    write(tmp_path / "own/mine.toml", recipe)
    rebuild("mine", "--recipes", tmp_path / "own", "--fetch-toolchain")
    assert rebuild("doctor", "--json", status=len(causes)).causes == causes
