"""What an install keeps of an added rock's source, and what the rock may do to the install."""

import shutil
import subprocess
import tarfile
import tomllib

import pytest

from tests.integration.rig import worked_on
from tests.rocks.making import commit, git, rock, rockspec
from tests.searching import files_holding
from tests.servers import serving
from tests.support import PROJECT, lua, rebuild, write

PATCH = """--- a/mine.lua
+++ b/mine.lua
@@ -1,2 +1,3 @@
 local n = 0
+n = n + 1
 return n
"""
READER = """
#include <stdio.h>
int main(void) { return !fopen(SHARE "/mine.txt", "r"); }
"""


@pytest.fixture
def release_0_2(tmp_path):
    shutil.unpack_archive(PROJECT / "tests/releases/922899a.tar.xz", tmp_path / "code")
    return lambda *words: rebuild(*words, env={"PYTHONPATH": tmp_path / "code"})


@pytest.fixture
def private(tmp_path):
    """A server that wants a login, with the repository `cloned` and the rock `served`."""
    with serving(web := tmp_path / "web", login="bob:SECRET") as server:
        url = server.url.replace("//", "//bob:SECRET@")
        commit(cloned := rock(web, "cloned"))
        git(cloned, "update-server-info")
        shutil.make_archive(web / "served", "gztar", web, rock(web, "served").name)
        write(web / "rocks/served-1.0-1.rockspec", rockspec("served", url=f"{url}/served.tar.gz"))
        write(web / "rocks/manifest", 'repository = {served = {["1.0-1"] = {{arch = "rockspec"}}}}')
        yield "add", f"{url}/cloned-1.0-1/.git", "served", "--server", f"{url}/rocks"


def kept(prefix):
    with tarfile.open(prefix / "share/rebuild/rocks/mine.tar.gz") as archive:
        return {member.name for member in archive if member.isfile()} - {"mine-1.0-1.rockspec"}


def reader(folder):
    """A rock whose program has the path of its data compiled in."""
    command = (
        "mkdir -p $(PREFIX)/data && echo > $(PREFIX)/data/mine.txt"
        """ && cc -O2 '-DSHARE="$(PREFIX)/data"' -o $(LUA_BINDIR)/mine mine.c"""
    )
    build = f'type = "command", install_command = [[{command}]], install = {{lua = {{"mine.lua"}}}}'
    return rock(folder, "mine", build=build, files={"mine.c": READER})


def test_a_login_is_used_and_is_neither_stored_nor_shown(old, private, tmp_path):
    runs = [rebuild(*private, "-v", "--json"), again := rebuild(*private, "--json")]
    assert worked_on(again) == [] and lua(old, "print((require 'served'))") == "1.0-1"
    runs += [rebuild("recipes", "cloned"), rebuild("export", tmp_path / "cache/bundle.tar")]
    runs += [rebuild(command, private[1], status=2) for command in ("build", "remove", "project")]
    assert [run for run in runs if "SECRET" in run.stdout + run.stderr] == []
    assert files_holding("SECRET", tmp_path / "torch", tmp_path / "cache") == []


def test_a_recipes_login(old, private, tmp_path):
    pinned = git(tmp_path / "web/cloned-1.0-1", "rev-parse", "HEAD")
    write(tmp_path / "own/cloned.toml", f'[source]\ngit = "{private[1]}"\ncommit = "{pinned}"')
    runs = [rebuild(*w, "cloned", "--recipes", tmp_path / "own") for w in (["-v"], ["recipes"])]
    assert [run for run in runs if "SECRET" in run.stdout + run.stderr] == []
    assert files_holding("SECRET", tmp_path / "torch", tmp_path / "cache") == []


def test_what_release_0_2_stored_is_mended(old, private, release_0_2, tmp_path):
    folder = reader(tmp_path)
    write(folder / ".gitignore", "data/\n")
    commit(folder)
    write(folder / "data/set", "")
    write(folder / "key", "").chmod(0o600)
    # One at a time: that release could not always start a program while it wrote another's.
    for word in (*private[1:3], folder):
        release_0_2("add", word, *private[3:])
    assert files_holding("SECRET", tmp_path / "torch") and {"key", "data/set"} < kept(old)

    runs = [rebuild("recipes", "cloned"), rebuild("plan", "served", "--json")]
    runs += [rebuild("export", tmp_path / "bundle.tar")]
    assert [run for run in runs if "SECRET" in run.stdout + run.stderr] == []
    assert files_holding("SECRET", tmp_path / "bundle.tar") == []
    assert worked_on(rebuild("add", rock(tmp_path, "other"), "--json")) == ["other"]
    assert files_holding("SECRET", tmp_path / "torch", tmp_path / "cache") == []
    assert kept(old) == {".gitignore", "mine.lua", "mine.c"}
    rebuild("gc", "--keep-days", "0")
    assert len(list(old.resolve().parent.glob("*/bin/mine"))) == 1
    assert subprocess.run([old / "bin/mine"]).returncode == 0
    assert rebuild("doctor", "--json").causes == []


def test_a_build_gets_only_what_is_kept(old, tmp_path):
    build = 'type = "command", build_command = "cat .env", install = {lua = {"mine.lua"}}'
    folder = rock(tmp_path, "mine", build=build, files={".env": "", ".ssh/id": ""})
    assert "without .env (hidden and untracked)" in rebuild("add", folder, status=1).stderr
    git(folder, "init")
    git(folder, "add", ".env")
    rebuild("add", folder)
    assert kept(old) == {".env", "mine.lua"}


def test_two_rocks_with_one_file_are_refused(old, tmp_path):
    def with_module(name, module, version="1.0-1"):
        build = f'type = "builtin", modules = {{{name} = "{name}.lua", {module} = "more.lua"}}'
        return rock(tmp_path, name, version, build=build, files={"more.lua": f"return '{name}'"})

    first, second = with_module("first", "common"), with_module("second", "common")
    said = "first and second both install share/lua/5.1/common.lua"
    assert said in rebuild("add", first, second, status=1).stderr
    rebuild("add", first)
    assert said in rebuild("add", second, status=1).stderr
    assert "notes and third" in rebuild("add", with_module("third", "notes"), status=1).stderr
    rebuild("add", second, with_module("first", "other", "2.0-1"))
    assert lua(old, "print(require 'common', (require 'other'))").split() == ["second", "first"]


def test_a_path_that_is_compiled_in_keeps_working(old, tmp_path):
    rebuild("add", folder := reader(tmp_path))
    rebuild("add", rock(tmp_path, "other"))
    rebuild("gc", "--keep-days", "0")
    assert subprocess.run([old / "bin/mine"]).returncode == 0
    assert rebuild("doctor", "--json").causes == []
    rebuild("export", tmp_path / "bundle.tar")
    rebuild("remove", "mine")
    rebuild("gc", "--keep-days", "0")
    assert rebuild("add", folder, "--json").actions["mine"] == "restore"
    assert subprocess.run([old / "bin/mine"]).returncode == 0
    shutil.rmtree(old.parent)
    rebuild("import", tmp_path / "bundle.tar", "--prefix", far := tmp_path / ("far" * 25))
    assert subprocess.run([far / "bin/mine"]).returncode == 0
    words = "import", tmp_path / "bundle.tar", "--prefix", tmp_path / ("far" * 50)
    assert "mine has its path compiled into bin/mine" in rebuild(*words, status=1).stderr


@pytest.mark.parametrize("install", ["old", "prefix"])
def test_patches_are_applied_once_by_any_luarocks(request, tmp_path, install):
    prefix = request.getfixturevalue(install)
    build = f'type = "builtin", modules = {{mine = "mine.lua"}}, patches = {{one = [[{PATCH}]]}}'
    folder = rock(tmp_path, "mine", build=build, files={"mine.lua": "local n = 0\nreturn n\n"})
    rebuild("add", folder, "--prefix", prefix)
    assert lua(prefix, "print((require 'mine'))") == "1"
    write(folder / "mine.lua", "return 'another file'\n")
    assert "Failed applying" in rebuild("add", folder, "--prefix", prefix, status=1).stderr


def test_two_rocks_share_a_library_that_is_brought_for_them(old, tmp_path):
    source = write(tmp_path / "site/lib/rare.c", "int rare(void) { return 7; }\n")
    subprocess.run(["gcc", "-shared", "-o", source.with_name("librare.so"), source], check=True)
    library = f'[[libraries]]\nname = "rare"\nlink = ["rare"]\nprefixes = ["{tmp_path}/site"]'
    for name in ("first", "second"):
        recipe = f'source.path = "{rock(tmp_path, name)}"\nbuild.compiles = false\n{library}'
        write(tmp_path / f"own/{name}.toml", recipe)
    rebuild("first", "second", "--recipes", tmp_path / "own")
    rebuild("remove", "second")
    assert (old / "lib/librare.so").is_file()


def test_an_edit_during_the_build_is_neither_built_nor_kept(old, tmp_path):
    edit = f"echo 'return 2' > {tmp_path}/mine-1.0-1/mine.lua"
    build = f'type = "command", build_command = [[{edit}]], install = {{lua = {{"mine.lua"}}}}'
    rebuild("add", rock(tmp_path, "mine", build=build, files={"mine.lua": "return 1"}))
    with tarfile.open(old / "share/rebuild/rocks/mine.tar.gz") as archive:
        assert archive.extractfile("mine.lua").read() == b"return 1"
    assert lua(old, "print((require 'mine'))") == "1"


@pytest.mark.parametrize("name", ["my.rock", "c#x"])
def test_a_folder_stays_one_whatever_its_name(old, tmp_path, name):
    folder = rock(tmp_path, "mine", files={"run": ""}).rename(tmp_path / name)
    rebuild("add", f"./{name}", cwd=tmp_path)
    rebuild("lock", file := write(tmp_path / "elsewhere/rebuild.lock", ""), "--force")
    locked = tomllib.loads(file.read_text())
    assert locked["sources"]["mine"]["kind"] == "folder"
    assert locked["rocks"]["mine"]["added"]["asked"] == str(folder)
    (folder / "run").chmod(0o755)
    assert worked_on(rebuild("add", folder, "--json")) == ["mine"]


def test_no_named_folder_is_passed_over(old, tmp_path):
    one, other = rock(tmp_path, "mine"), rock(tmp_path, "mine", "2.0-1")
    assert f"{one} and {other} both hold mine" in rebuild("add", one, other, status=2).stderr
    assert "luaffi is not needed" in rebuild("add", rock(tmp_path, "luaffi"), status=2).stderr


def test_a_rock_may_not_replace_luarocks(old, tmp_path):
    build = 'type = "none", install = {lua = {"mine.lua"}, bin = {luarocks = "mine.lua"}}'
    refusal = rebuild("add", rock(tmp_path, "mine", build=build), status=1).stderr
    assert "mine would replace the install's own bin/luarocks" in refusal
