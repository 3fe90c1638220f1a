"""Rocks and edits of the user's own, through later commands that do not name them."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import rebuild as api
from rebuild.resolve import resolution
from tests.integration.rig import TARGETS, command_rock
from tests.programs import COMPILERS, needs
from tests.support import COMMAND, PROJECT, lua, rebuild


def test_the_install_remembers_a_recipe_and_without_it_verify_still_sees_the_code(prefix, tmp_path):
    recipes = shutil.copytree(PROJECT / "examples/recipes", tmp_path / "recipes")
    rebuild("square", *TARGETS, "--recipes", recipes, "--prefix", prefix)
    plan = rebuild("plan", "torch-stack", "--arch", "7.0", "--prefix", prefix, "--json")
    assert plan.actions["square"] == "build"

    shutil.rmtree(recipes)
    assert rebuild("plan", "square", "--prefix", prefix, "--json").actions["square"] == "keep"
    rebuild("moses", "--forget", "square", "--prefix", prefix)
    checks = rebuild("verify", "--arch", "7.0", "--prefix", prefix, "--json", status=1).json[
        "checks"
    ]
    assert [c["detail"] for c in checks if c["package"] == "other rocks"] == [
        "libsquare.so holds 5.2, 6.1; nothing for 7.0"
    ]


def test_a_copy_made_with_links_followed_is_only_relocated(prefix, tmp_path):
    (prefix / "share/lua/5.1/moses.lua").write_text("return {mine = 7}")
    subprocess.run(["cp", "-rL", prefix, tmp_path / "copy"], check=True)
    run = rebuild("repair", *TARGETS, "--prefix", tmp_path / "copy", "--json")
    assert run.json["steps"] == []
    assert ("cunn", "loads", "passed") in {
        (c["package"], c["name"], c["status"]) for c in run.json["checks"]
    }
    assert lua(tmp_path / "copy", "print(require('moses').mine)") == "7"


def test_a_rebuild_keeps_the_blas_that_the_install_links(prefix, tmp_path):
    needs(*COMPILERS)
    options = ("--force", "--prefix", prefix, *TARGETS, "--json")
    toolkit = rebuild("plan", "torch", *options).json["toolkit"]["path"]
    run = rebuild("plan", "torch", *options, "--toolkit", toolkit, env={"XDG_DATA_HOME": tmp_path})
    assert run.json["warnings"] == []


def test_gc_spares_the_toolchain_of_a_build_that_is_under_way(built, real_tools, tmp_path):
    needs(*COMPILERS)
    lua_tools = next(Path(real_tools["XDG_DATA_HOME"]).glob("rebuild/toolchains/lua*-*"))
    private = shutil.copytree(
        lua_tools, tmp_path / "rebuild/toolchains" / lua_tools.name, symlinks=True
    )
    shutil.rmtree(private / ".rebuild-users")
    gc = (
        f"XDG_DATA_HOME={tmp_path} {shlex.join(COMMAND)} gc --keep-days 0 --prefix {tmp_path}/other"
    )
    rock = command_rock(tmp_path / "recipes", "mine", gc)
    rebuild(*rock, "--prefix", tmp_path / "install", env={"XDG_DATA_HOME": tmp_path})
    assert (private / "bin/luarocks").exists()


def test_and_the_one_that_it_has_just_fetched(built, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    fetch_needs, collected = resolution.fetch_needs, []

    def fetch_and_collect(*arguments):
        fetch_needs(*arguments)
        collected.append(rebuild("gc", "--keep-days", 0, "--json").json["removed"])

    monkeypatch.setattr(resolution, "fetch_needs", fetch_and_collect)
    name, _, recipes = command_rock(tmp_path / "recipes", "mine", "true")
    api.build(name, api.Options(recipes=recipes, prefix=tmp_path / "p", fetch_toolchain=True))
    assert collected == [[]] and lua(tmp_path / "p", "print((require 'mine'))") == "mine"


@pytest.mark.thorough
def test_all_means_the_same_to_build_verify_doctor_and_repair(square, tmp_path):
    alone = (*square, "--prefix", tmp_path / "install", "--json")
    rebuild("square", "--arch", "8.6", "--toolkit", "12.1", *alone)
    rebuild("verify", "--arch", "all", *alone, status=1)
    found = rebuild("doctor", "--arch", "all", *alone, status=1)
    assert found.json["findings"][0]["remedy"].endswith("--arch all")
    targets = rebuild("repair", "--arch", "all", *alone).json["targets"]
    assert {"5.0", "9.0"} <= set(targets)
    assert rebuild("verify", "--arch", "all", *alone).json["targets"] == targets
    assert rebuild("doctor", "--arch", "all", *alone).causes == []
