"""add, remove, and the build environment for builds by hand."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from rebuild.cuda.coverage import read_gpu_code
from rebuild.install.linking import resolve_libraries
from tests.integration import plain
from tests.integration.cudnn import stand_in_cudnn
from tests.integration.rig import BUILD, TARGETS, worked_on
from tests.rocks.making import commit, offer, rock, rockspec
from tests.support import MINI_TORCH, PROJECT, lua, rebuild, write

ROCKS = PROJECT / "examples/old-project/rocks"


@pytest.fixture
def old(built, tmp_path, monkeypatch):
    """A plain install with luarocks 2, and an empty server."""
    (tmp_path / "server").mkdir()
    monkeypatch.setenv("REBUILD_SERVER", str(tmp_path / "server"))
    monkeypatch.setenv("REBUILD_PREFIX", str(tmp_path / "torch/install"))
    return plain.bare(tmp_path / "torch/install")


def sources(run):
    return {step["name"]: step["source"] for step in run.json["steps"] if step["source"]}


def test_each_way_to_name_a_rock(old, tmp_path, home):
    for version in ("1.0-1", "2.0-1"):
        offer(tmp_path / "server", "named", version, needs=["notes"])
    pinned, other = commit(rock(tmp_path / "git", "cloned")), commit(rock(tmp_path / "git", "far"))
    write(home / ".gitconfig", f'[url "{tmp_path}/git/"]\ninsteadOf = https://rocks.example/\n')
    lone = write(
        tmp_path / "x/far-1.0-1.rockspec", rockspec("far", url="git://rocks.example/far-1.0-1")
    )
    words = (
        "add",
        "named@1.0",
        "git://rocks.example/cloned-1.0-1#main",
        lone,
        rock(tmp_path, "near"),
    )
    before = plain.snapshot(tmp_path / "torch")
    assert f"far-1.0-1 at {other[:10]}" in rebuild(*words, "--dry-run").stdout
    assert plain.snapshot(tmp_path / "torch") == before

    assert sources(rebuild(*words, "--json"))["cloned"] == {
        "kind": "git",
        "location": "https://rocks.example/cloned-1.0-1",
        "identity": pinned,
        "subfolder": "",
    }
    code = "for _, m in ipairs{'named', 'cloned', 'far', 'near'} do print((require(m))) end"
    assert lua(old, code).split() == ["1.0-1"] * 4
    assert worked_on(rebuild(*words, "--json")) == []
    assert worked_on(rebuild("add", "named@2.0", "--json")) == ["named"]
    assert sorted(os.listdir(old / "lib/luarocks/rocks/named")) == ["2.0-1"]
    assert rebuild("doctor", "--json").causes == []


def test_remove_refuses_while_a_rock_is_needed(old, tmp_path):
    offer(tmp_path / "server", "below", needs=["notes"])
    offer(tmp_path / "server", "above", needs=["below < 2"])
    offer(tmp_path / "server", "below", "2.0-1")
    rebuild("add", "above")
    assert "above asks for below < 2" in rebuild("add", "below@2.0", status=1).stderr
    assert "rebuild remove notes above below" in rebuild("remove", "notes", status=1).stderr
    assert "remove below above" in rebuild("remove", "below", status=1).stderr
    assert "Did you mean 'above'" in rebuild("remove", "abvoe", status=2).stderr
    assert rebuild("remove", "below", "above", "notes", "--json").json["switched"]
    left = [
        path.name for path in old.resolve().rglob("*") if path.stem in ("above", "below", "notes")
    ]
    assert left == [] and "above" not in plain.activated(
        old / "bin/torch-activate", "luarocks list"
    )
    rebuild("rollback")
    assert lua(old, "print((require 'above'))") == "1.0-1"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"more": "os.exit()"}, "is not a valid rockspec"),
        ({"needs": ["mine"]}, "need each other"),
        ({"url": "git+file:///nowhere"}, "cannot fetch file:///nowhere"),
        ({"build": 'type = "command", build_command = "cmake .; true"'}, "failed to build"),
        ({"build": 'type = "none"'}, "it installed no module"),
        ({"files": {"mine.lua": "require 'absent'"}}, "module 'absent' not found"),
    ],
)
def test_a_failure_leaves_the_install_unchanged(old, tmp_path, keys, said):
    offer(tmp_path / "server", "mine", **keys)
    before = plain.snapshot(old)
    error = rebuild("add", "mine", "--json", status=1).json["error"]
    assert said in error["message"] and error["hint"]
    assert not old.is_symlink() and plain.snapshot(old) == before


def test_the_derived_recipe_is_shown_and_can_be_amended(old, tmp_path):
    source = rock(tmp_path, "mine")
    rebuild("add", source)
    shutil.rmtree(source)
    assert f'taken_from = "{source}"' in rebuild("recipes", "mine").stdout
    edit = 'file = "mine.lua"\nanchor = "1.0-1"\nreplacement = "amended"\nwhy = "a test"'
    write(tmp_path / "recipes/mine.toml", f"amend = true\n[[settings]]\n[[settings.edits]]\n{edit}")
    rebuild("mine", "--recipes", tmp_path / "recipes")
    assert worked_on(rebuild("mine", "--force", "--json")) == ["mine"]
    assert lua(old, "print((require 'mine'))") == "amended"


def test_a_rock_with_no_module_and_a_library_that_an_earlier_make_left(old, tmp_path):
    makefile = "libn.so:\n\tcc -shared -o $@ n.c\ninstall:\n\tcp libn.so $(TO)\n"
    files = {"Makefile": makefile, "n.c": "int n(void) { return 2; }", "libn.so": "stale"}
    build = 'type = "make", install_variables = {TO = "$(LUA_LIBDIR)"}'
    (source := rock(tmp_path, "native", files=files, build=build)).joinpath("up").symlink_to("..")
    rebuild("add", source)
    assert lua(old, "ffi = require 'ffi' ffi.cdef 'int n();' print(ffi.load('n').n())") == "2"
    with tarfile.open(old / "share/rebuild/rocks/native.tar.gz") as kept:
        assert not [name for name in kept.getnames() if name.startswith("up")]


def test_a_fork_of_a_rock_with_a_recipe_and_back(prefix, tmp_path):
    fork = shutil.copytree(MINI_TORCH / "extra/moses", tmp_path / "fork")
    write(fork / "moses.lua", "forked = true\n" + (fork / "moses.lua").read_text())
    for word, forked in ((fork, "true"), ("moses", "nil")):
        assert worked_on(rebuild("add", word, "--prefix", prefix, "--json")) == ["moses"]
        assert lua(prefix, "require 'moses' print(forked)") == forked


def test_a_users_recipe_gets_the_cures_by_one_key(old, tmp_path):
    recipe = 'rock = "lua-tinyjson"\nload.require = ["tinyjson"]\n'
    recipe += f'source.path = "{ROCKS}/lua-tinyjson"\n'
    words = ("json", "--recipes", write(tmp_path / "recipes/json.toml", recipe).parent)
    assert "luaL_reg" in rebuild(*words, status=1).stderr
    write(tmp_path / "recipes/json.toml", f"general_cures = true\n{recipe}")
    rebuild(*words)
    assert lua(old, "print(require('tinyjson').encode{1, 2})") == "[1,2]"


@pytest.mark.thorough
def test_adoption_covers_the_rocks_of_the_checkout(built, tmp_path):
    old = plain.distro()
    checkout = old.parent
    plain.make(old, shutil.copytree(ROCKS / "workers", checkout / "extra/workers"))
    fragile = (
        'type = "command", build_command = "test $USER = someone", install = {lua = {"stuck.lua"}}'
    )
    plain.make(
        old,
        rock(
            checkout / "extra",
            "stuck",
            build=fragile,
            needs=["torch"],
            files={"CMakeLists.txt": "find_package(Torch)"},
        ),
    )
    plain.make(old, newer := rock(checkout / "extra", "newer"))
    write(newer / "newer.lua", "return 'the checkout is older'")
    here = ("--prefix", old, *TARGETS, "--json")

    run = rebuild("cunn", *here, env={"USER": "another"})
    assert sources(run)["workers"]["location"] == str(checkout / "extra/workers")
    assert [left["name"] for left in run.json["left_out"]] == ["stuck"]
    assert lua(
        old, "require('workers')(print) print(require 'stuck', (require 'newer'))"
    ).split() == [*("1", "2", "1.0-1", "1.0-1")]
    shutil.rmtree(checkout / "extra/workers")
    (old / "lib/libworkersmain.so").unlink()
    assert worked_on(rebuild("repair", *here)) == ["workers"]


def test_repair_adds_the_bridge_for_bindings_that_want_cudnn_5(prefix, tmp_path):
    write(prefix / "share/lua/5.1/cudnn/ffi.lua", "os.getenv('CUDNN_PATH') -- libcudnn.so.5")
    here = ("--prefix", prefix, *TARGETS, "--json")
    assert "cudnn-bridge" in rebuild("doctor", *here, status=1).json["findings"][0]["remedy"]
    without = rebuild("repair", *here)
    assert (
        "--fetch-toolchain" in without.json["left_out"][0]["hint"] and not without.json["switched"]
    )
    run = rebuild("repair", *here, env=stand_in_cudnn(tmp_path / "cudnn", 50, 60))
    assert (worked_on(run), run.json["remaining"]) == (["cudnn-bridge"], [])
    code = "ffi = require 'ffi' ffi.cdef 'int cudnnGetVersion();'"
    code += " print(ffi.load('libcudnn.so.5').cudnnGetVersion())"
    assert lua(prefix, code) == "5110"
    linked = resolve_libraries(prefix.resolve() / "lib/libcudnn-bridge-anchor.so")
    assert linked["libcudnn_ops.so.9"] and linked["libcublasLt.so.12"]


def test_the_installs_luarocks_has_the_cures_when_we_are_gone(prefix, tmp_path):
    for name in ("lua-tinyjson", "warp"):
        shutil.copytree(ROCKS / name, tmp_path / name)
    commit(tmp_path / "lua-tinyjson")
    write(
        tmp_path / ".gitconfig",
        f'[url "{tmp_path}/lua-tinyjson"]\ninsteadOf = https://rocks.example/lua-tinyjson.git\n',
    )
    script = """
    cd "$1"; mount -t tmpfs tmpfs "$2"; mount -t tmpfs tmpfs "$3"
    run() { env -i HOME="$1" PATH=/usr/bin:/bin "$1/torch/install/bin/luarocks" "$2" $3 >&2; }
    run "$1" install lua-tinyjson/*.rockspec
    cd warp; run "$1" make
    """
    plain.in_mount_namespace(script, tmp_path, sys.prefix, PROJECT / "recipes")
    assert lua(prefix, "print(require('tinyjson').encode{1})") == "[1]"
    assert read_gpu_code(prefix / "lib/lua/5.1/libcuwarp.so").describe() == "5.2, 6.1"
    paths = subprocess.run(
        [prefix / "bin/luarocks", "path", "--bin"], capture_output=True, text=True
    )
    assert "LUA_PATH" in paths.stdout and "libexec" not in paths.stdout


def test_in_an_install_for_the_cpu_only_a_rock_that_insists_gets_cuda(built, tmp_path):
    prefix, cuda = tmp_path / "install", plain.toolkit()
    rebuild("nn", *BUILD[1:], "--prefix", prefix)
    own = {"CUDA_PATH": cuda.root, "CUDA_NVCC_EXECUTABLE": cuda.nvcc, "TORCH_CUDA_ARCH_LIST": "6.1"}
    for source in (ROCKS / "warp", PROJECT / "examples/recipes/square"):
        make = [prefix / "bin/luarocks", "make", "--deps-mode=none"]
        folder = shutil.copytree(source, tmp_path / source.name)
        subprocess.run(make, cwd=folder, env=os.environ | own, check=True)
    assert lua(prefix, "print(require('warp')(1))") == "2"
    assert not (prefix / "lib/lua/5.1/libcuwarp.so").exists()
    assert read_gpu_code(prefix / "lib/lua/5.1/libsquare.so").describe() == "6.1"


def test_exec_gives_them_to_a_projects_makefile(prefix, tmp_path):
    project = shutil.copytree(ROCKS / "census", tmp_path / "census")
    rebuild("exec", "--prefix", prefix, "--", "make", cwd=project)
    assert read_gpu_code(project / "libcensus.so").describe() == "5.2, 6.1"
    project = shutil.copytree(ROCKS / "census", tmp_path / "again")
    rebuild("exec", "--prefix", prefix, "--cache", tmp_path / "my cache", "--", "make", cwd=project)
    assert read_gpu_code(project / "libcensus.so").describe() == "5.2, 6.1"
    run = rebuild("exec", "--prefix", prefix, "sh", "-c", 'echo "$0"; exit 7', "--json", status=7)
    assert run.stdout == "--json\n"
    assert "rebuild exec -- make" in rebuild("exec", "--prefix", prefix, status=2).stderr
