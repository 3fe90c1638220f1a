"""Stages a fault, explains the real error, follows the advice, and sees that the fault is over."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rebuild import explain_log
from rebuild.cli import arguments
from tests.integration import plain
from tests.integration.rig import mirror_of_the_pins
from tests.support import MINI_TORCH, rebuild, stand_in_gpus, write

pytestmark = pytest.mark.skipif(
    Path("/dev/nvidiactl").exists(), reason="kernels would run on a card that is not the stand-in"
)

MODULE = """\
#include <lua.h>
#include <lauxlib.h>
{code}
int luaopen_old(lua_State *L) {{ lua_pushnumber(L, 1); return 1; }}
"""
ROCKSPEC = """\
package = "{name}"
version = "scm-1"
source = {{ url = "{folder}" }}
build = {{ {build} }}
"""


class User:
    """Someone with Torch on PATH, a card that it was built for, and a rocks server of their own."""

    def __init__(self, prefix, folder):
        self.prefix, self.server = prefix, folder / "server"
        self.server.mkdir()
        self._path = stand_in_gpus(folder / "smi", ("GTX 980", "5.2"))

    @property
    def env(self):
        return {"PATH": f"{self.prefix}/bin:{self._path}", "REBUILD_PREFIX": self.prefix}

    def shell(self, command):
        env = {"PATH": self.env["PATH"], "HOME": os.environ["HOME"], "USER": "someone"}
        return subprocess.run(
            ["bash", "-c", command],
            env=env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def explains(self, command, cause):
        failed = self.shell(command)
        assert failed.returncode != 0, "the fault was not staged"
        finding = explain_log(io.BytesIO(failed.stdout.encode()))[0]
        assert finding.cause == cause, failed.stdout
        return finding.remedy

    def follows(self, remedy, **blanks):
        """Runs the first of our commands in it, with the words in capitals filled in."""
        printed = re.search(r"`rebuild ([^`]*)`", remedy)[1]
        words = [blanks.get(word, word) for word in shlex.split(printed)]
        if words[0] in ("add", "project"):
            words += ["--server", self.server]
        return rebuild(*words, env=self.env)

    def is_rid_of(self, command, cause, **blanks):
        remedy = self.explains(command, cause)
        for finding in self._doctor(status=None).json["findings"]:
            for printed in re.findall(r"^rebuild (.*)", finding["remedy"]):
                arguments.parse(shlex.split(printed))
        self.follows(remedy, **blanks)
        self.finds_healthy(command)

    def finds_healthy(self, command):
        done = self.shell(command)
        assert done.returncode == 0, done.stdout
        assert self._doctor(status=0).causes == []

    def publishes(self, name, build, **files):
        folder = self.server.with_name("sources") / name
        for suffix, text in files.items():
            write(folder / f"{name}.{suffix}", text)
        rockspec = ROCKSPEC.format(name=name, folder=folder, build=build)
        for place in (folder, self.server):
            write(place / f"{name}-scm-1.rockspec", rockspec)
        return folder

    def _doctor(self, status):
        return rebuild("doctor", "--json", env=self.env, status=status)


@pytest.fixture
def ours(prefix, tmp_path):
    return User(prefix, tmp_path)


@pytest.fixture
def by_hand(built, tmp_path):
    return User(plain.distro(), tmp_path)


def needs(binary, library):
    patchelf = Path(sys.executable).with_name("patchelf")
    subprocess.run([patchelf, "--add-needed", library, binary], check=True)


def test_an_upgrade_took_a_library_of_the_interpreter(by_hand):
    needs(by_hand.prefix / "bin/luajit", "libreadline.so.3")
    by_hand.is_rid_of("luajit -l nn -e ''", "shared-library-missing")


def test_a_rock_was_never_installed(ours):
    ours.publishes("lua-cjson", 'type = "builtin", modules = { cjson = "lua-cjson.lua" }', lua="")
    ours.is_rid_of("luajit -l cjson -e ''", "module-not-found")


def test_a_package_was_deleted(ours):
    shutil.rmtree(ours.prefix / "share/lua/5.1/nngraph")
    ours.is_rid_of("luajit -l nngraph -e ''", "module-not-found")


def test_a_library_was_deleted(ours):
    (ours.prefix / "lib/libluaT.so.0").unlink()
    ours.is_rid_of("luajit -l nn -e ''", "shared-library-missing")


@pytest.mark.thorough
def test_a_package_was_edited_into_nonsense(ours):
    write(ours.prefix / "share/lua/5.1/nngraph/init.lua", "this is not Lua")
    ours.is_rid_of("luajit -l nngraph -e ''", "module-not-found")


@pytest.mark.thorough
def test_a_compiled_module_was_cut_short(ours):
    os.truncate(ours.prefix / "lib/lua/5.1/libtorch.so", 10)
    ours.is_rid_of("luajit -l torch -e ''", "module-not-found")


@pytest.mark.thorough
def test_the_install_was_moved(by_hand, tmp_path):
    by_hand.prefix = Path(shutil.move(by_hand.prefix, tmp_path / "moved"))
    script = write(tmp_path / "train.lua", "require 'nn'\n")
    by_hand.is_rid_of(f"th {script}", "shared-library-missing", DIR=by_hand.prefix)


@pytest.mark.parametrize(
    ("code", "flags", "cause"),
    [
        ("static int unused;", "-Wall -Werror", "host-compiler-unsupported"),
        pytest.param(
            "static void luaL_setfuncs(lua_State *L, const luaL_Reg *l, int n) {}",
            "",
            "source-too-old-for-lua",
            marks=pytest.mark.thorough,
        ),
    ],
    ids=["-Werror", "luaL_setfuncs"],
)
def test_a_rock_does_not_compile_by_hand(by_hand, code, flags, cause):
    command = f"cc {flags} -shared -fPIC -I$(LUA_INCDIR) old.c -o old.so"
    build = f'type = "command", build_command = "{command}", install = {{ lib = {{ "old.so" }} }}'
    source = by_hand.publishes("old", build, c=MODULE.format(code=code))
    by_hand.follows(by_hand.explains(f"cd {source} && luarocks make", cause), ROCK=source)
    by_hand.finds_healthy("luajit -l old -e ''")


@pytest.mark.thorough
def test_an_upgrade_took_a_library_of_an_added_rock(ours):
    build = 'type = "builtin", modules = { old = "old.c" }'
    ours.publishes("old", build, c=MODULE.format(code=""))
    ours.follows("`rebuild add old`")
    needs(ours.prefix / "lib/lua/5.1/old.so", "libgone.so.1")
    ours.is_rid_of("luajit -l old -e ''", "shared-library-missing")


@pytest.mark.thorough
def test_the_heap_is_full(ours, tmp_path, monkeypatch):
    monkeypatch.setenv("REBUILD_MIRROR", mirror_of_the_pins(tmp_path / "mirror")["REBUILD_MIRROR"])
    hoard = "local t = {} for i = 1, 24 do t[i] = require('ffi').new('char[?]', 1e8) end"
    ours.is_rid_of(f"luajit -e {shlex.quote(hoard)}", "luajit-heap-limit")


@pytest.mark.thorough
def test_torch_has_no_gpu_packages(built, tmp_path):
    user = User(tmp_path / "install", tmp_path)
    rebuild("nn", "--source", MINI_TORCH, env=user.env)
    user.follows(user.explains("luajit -l cunn -e ''", "module-not-found"))
    # With only a stand-in for a card, the next error is the driver's, which is for a person.
    assert "nvidia-smi" in user.explains("luajit -l cunn -e ''", "driver-insufficient")
    user.finds_healthy("luajit -l nn -e ''")


def test_what_only_a_person_can_do_is_said_plainly(built, tmp_path, home):
    user = User(Path(built.json["prefix"]), tmp_path)
    assert "qlua" in user.explains("luajit -l qt -e ''", "module-not-found")
    assert "install the driver" in user.explains("luajit -l cutorch -e ''", "driver-insufficient")

    (home / "torch").symlink_to(user.prefix.parent)
    remedy = user.explains("PATH=/nowhere; luarocks list", "module-not-found")
    activate = re.search(r"`([^`]*)`", remedy)[1]
    user.finds_healthy(f"PATH=/usr/bin:/bin; {activate}; luajit -l nn -e ''")
