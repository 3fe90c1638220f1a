"""What a recipe of the user's may rely on."""

import json
import re
import shutil
import subprocess

import pytest

from tests.integration.plain import lua_recipe
from tests.integration.rig import append, cache_with_luajit, command_rock, luajit_from_here
from tests.support import lua, rebuild, write


@pytest.fixture
def recipes(built, tmp_path, monkeypatch):
    monkeypatch.setenv("REBUILD_PREFIX", str(tmp_path / "install"))
    return tmp_path / "recipes"


def git(folder, *words):
    settings = ("user.name=t", "user.email=t@example.invalid", "protocol.file.allow=always")
    command = ["git", "-C", folder, *(word for s in settings for word in ("-c", s)), *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    return git(folder, "rev-parse", "HEAD")


def test_a_rock_that_only_requires_what_changed_is_loaded_before_the_switch(recipes, tmp_path):
    low = lua_recipe(recipes, "low")
    command_rock(recipes, "high", "true", 'build.compiles = false\nlua_depends = ["low"]')
    write(recipes / "high/high.lua", "assert(require 'low' == 'low', 'low has changed')")
    rebuild("high", *low)
    write(recipes / "low/low.lua", "return 'other'")
    assert "low has changed" in rebuild(*low, status=1).stdout
    assert lua(tmp_path / "install", "print((require 'low'))") == "low"


def test_a_remembered_recipe_that_is_broken_is_named(recipes):
    lua_recipe(recipes, "fine")
    rebuild("fine", *lua_recipe(recipes, "mine"))
    append(recipes / "mine.toml", "no such thing\n")
    assert str(recipes / "mine.toml") in rebuild("plan", "fine", status=2).stderr


def test_a_recipe_that_a_later_release_ships_does_not_displace_the_users(recipes, tmp_path):
    rebuild(*lua_recipe(recipes, "optim"))
    # As if no optim had been shipped when this one was built.
    file = tmp_path / "install/.rebuild/record.json"
    record = json.loads(file.read_text())
    record["packages"]["optim"]["own_recipe"] = True
    file.write_text(json.dumps(record))
    assert rebuild("recipes", "optim", "--json").json["file"] == str(recipes / "optim.toml")


def test_a_rockspec_may_lie_beside_the_recipe(recipes, tmp_path):
    rock = command_rock(recipes, "mine", "true", 'build.rockspec = "mine-scm-1.rockspec"')
    rockspec = shutil.move(recipes / "mine/mine-scm-1.rockspec", recipes)
    rebuild(*rock)
    assert lua(tmp_path / "install", "print((require 'mine'))") == "mine"
    append(recipes / rockspec, "-- changed\n")
    assert rebuild("plan", *rock, "--json").actions["mine"] == "build"


def test_a_repositorys_submodules_come_with_it(recipes, tmp_path, home):
    write(home / ".gitconfig", '[protocol "file"]\nallow = always\n')
    inner = write(tmp_path / "inner/mine.lua", "return 'from the submodule'").parent
    lua_recipe(tmp_path, "mine", "cp inner/mine.lua .")
    for repository in (inner, tmp_path / "mine"):
        git(repository, "init", "-q")
    commit_all(inner)
    git(tmp_path / "mine", "submodule", "add", inner)
    source = f'git = "{tmp_path}/mine"\ncommit = "{commit_all(tmp_path / "mine")}"'
    write(recipes / "mine.toml", f"[source]\n{source}\n")
    luajit_from_here(recipes)
    rebuild("mine", "--recipes", recipes)
    assert lua(tmp_path / "install", "print((require 'mine'))") == "from the submodule"


def test_a_rock_that_names_no_architecture_gets_every_target(recipes, tmp_path):
    compiling = "nvcc -Xcompiler -fPIC -shared -o $(LUA_LIBDIR)/libmine.so a.cu"
    rock = command_rock(recipes, "mine", compiling, 'gpu.files = ["lib/libmine.so"]')
    write(recipes / "mine/a.cu", "__global__ void kernel(float *x) { *x = 1; }\n")
    rebuild(*rock, "--arch", "6.1,8.6")
    (file,) = rebuild("inspect", tmp_path / "install/lib", "--json").json["files"]
    assert file["sass"] == ["6.1", "8.6"]


@pytest.mark.thorough
def test_a_rock_gets_cufft_beside_the_installs_own_toolkit(prefix, tmp_path):
    compiling = "nvcc -Xcompiler -fPIC -c a.cu && c++ -shared -o $(LUA_LIBDIR)/libmine.so a.o"
    compiling += " -lcufft -L$CUDA_PATH/lib -lcudart"
    gpu = 'gpu = { files = ["lib/libmine.so"], libraries = ["cufft"] }'
    rock = command_rock(tmp_path / "recipes", "mine", compiling, gpu)
    code = "#include <cufft.h>\n__global__ void kernel() {}\n"
    code += "int version(int *number) { return cufftGetVersion(number); }\n"
    write(tmp_path / "recipes/mine/a.cu", code)
    run = rebuild(*rock, "--arch", "6.1,5.2", "--prefix", prefix, "--fetch-toolchain", "--json")
    assert (run.json["toolkit"]["version"], list(run.actions)) == ("12.1", ["luajit", "mine"])
    needs = subprocess.run(["ldd", prefix / "lib/libmine.so"], capture_output=True, text=True)
    assert re.search(r"libcufft\S* => /", needs.stdout)


def test_a_path_that_is_compiled_in_leads_to_the_generation(recipes, tmp_path):
    steps = "cc -o $(LUA_BINDIR)/mine mine.c && cp mine.c $(LUA_BINDIR)/../share"
    flags = """[[settings]]\nc_flags = ['-DDATA="{prefix}/share/mine.c"']"""
    rock = command_rock(recipes, "mine", steps, flags)
    write(recipes / "mine/mine.c", "#include <unistd.h>\nint main() { return access(DATA, 0); }")
    for more in ((), ("--force",)):
        rebuild(*rock, "--cache", cache_with_luajit(tmp_path / "cache"), *more)
        assert subprocess.run([tmp_path / "install/bin/mine"]).returncode == 0


def test_pure_lua_finds_the_library_that_its_recipe_names(recipes, tmp_path):
    (tmp_path / "site/lib").mkdir(parents=True)
    source = write(tmp_path / "rare.c", "int rare(void) { return 7; }\n")
    subprocess.run(["gcc", "-shared", "-o", tmp_path / "site/lib/librare.so", source], check=True)
    library = f'[[libraries]]\nname = "rare"\nlink = ["rare"]\nprefixes = ["{tmp_path}/site"]'
    rebuild(*command_rock(recipes, "mine", "true", f"build.compiles = false\n{library}"))
    code = "ffi = require 'ffi'; ffi.cdef 'int rare();'; print(ffi.load('rare').rare())"
    assert lua(tmp_path / "install", code) == "7"
