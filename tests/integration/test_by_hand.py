"""What users do to an install by hand is never lost, and never harmed."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.integration import plain
from tests.integration.plain import snapshot
from tests.integration.rig import TARGETS, append, cache_with_luajit
from tests.support import lua, rebuild, write

ROCKSPEC = """\
package = "tool"
version = "scm-1"
source = {{ url = "git://example.invalid/tool" }}
build = {{
   type = "command",
   build_command = "{command}",
   install = {{ lua = {{ ["tool.init"] = "init.lua", ["parts.one"] = "init.lua" }} }},
}}
"""


@pytest.fixture
def place(built, tmp_path, monkeypatch):
    """An install with the rock `other`. Commands find it, and the recipe `tool`, unaided."""
    monkeypatch.setenv("REBUILD_PREFIX", str(tmp_path / "install"))
    monkeypatch.setenv("REBUILD_RECIPES", str(tmp_path / "recipes"))
    monkeypatch.setenv("REBUILD_CACHE", str(cache_with_luajit(tmp_path / "cache")))
    plain.lua_recipe(tmp_path / "recipes", "other")
    plain.lua_recipe(tmp_path / "recipes", "tool")
    write(tmp_path / "recipes/tool/init.lua", "return 'built'\n")
    set_command(tmp_path, "true")
    rebuild("other")
    return tmp_path / "install"


def set_command(folder, command):
    write(folder / "recipes/tool/tool-scm-1.rockspec", ROCKSPEC.format(command=command))


def link_to_own_folder(place, name):
    own, link = place.parent / "my-work", place / "share/lua/5.1" / name
    write(own / "init.lua", "return 'mine'\n")
    write(own / "one.lua", "return 'mine'\n")
    shutil.rmtree(link, ignore_errors=True)
    link.symlink_to(own)
    return own


def gc(place, *words):
    """The generations that are left. The real toolchains are out of its reach."""
    rebuild("gc", *words, "--keep-days", 0, env={"XDG_DATA_HOME": place.parent / "data"})
    return [g["number"] for g in rebuild("generations", "--json").json["generations"]]


@pytest.mark.parametrize("action", ["build", "restore"])
@pytest.mark.parametrize("installed", [True, False])
def test_a_package_never_writes_through_a_link_to_a_folder(place, tmp_path, action, installed):
    if installed:
        rebuild("tool")
        append(tmp_path / "recipes/tool/init.lua", "-- newer\n")
    if action == "restore":
        rebuild("tool", "--prefix", tmp_path / "first")
    own = link_to_own_folder(place, "parts")
    before = snapshot(own)

    run = rebuild("tool", "--json")

    assert run.actions == {"luajit": "keep", "tool": action}
    assert ("share/lua/5.1/parts" in run.json["steps"][-1]["replaces"]) == installed
    assert f"share/lua/5.1/parts was a link to {own}" in run.stderr
    assert snapshot(own) == before
    assert lua(place, "print((require 'parts.one'))") == "built"
    assert rebuild("tool", "--prefix", tmp_path / "next", "--json").actions == {
        "luajit": "restore",
        "tool": "restore",
    }
    assert lua(tmp_path / "next", "print((require 'parts.one'))") == "built"
    rebuild("rollback")
    assert lua(place, "print((require 'parts.one'))") == "mine"


def test_a_failed_build_leaves_a_linked_folder_whole(place, tmp_path):
    rebuild("tool")
    own = link_to_own_folder(place, "tool")
    before = snapshot(own)
    set_command(tmp_path, "false")
    rebuild("tool", status=1)
    assert snapshot(own) == before


def test_links_that_no_build_touches_come_along(place):
    rebuild("tool")
    own = link_to_own_folder(place, "tool")
    (place / "share/lua/5.1/project").symlink_to(own)
    assert "was a link" not in rebuild("other", "--force").stderr
    assert lua(place, "print(require 'tool', (require 'project'))") == "mine\tmine"


@pytest.mark.parametrize("folder", ["bin", "lib/luarocks", "share/lua/5.1"])
def test_a_link_in_place_of_a_folder_that_all_packages_share_is_refused(place, tmp_path, folder):
    elsewhere = (place / folder).rename(tmp_path / "elsewhere")
    (place / folder).symlink_to(elsewhere)
    before = snapshot(elsewhere)
    assert f"{folder} is a symlink" in rebuild("tool", status=1).stderr
    assert snapshot(elsewhere) == before


@pytest.mark.parametrize("left_by", ["build", "rollback"])
def test_gc_keeps_the_last_copy_of_an_edit_that_came_along(place, left_by):
    rebuild("tool")
    append(place / "share/lua/5.1/tool/init.lua", "-- precious\n")
    rebuild("other", "--force")
    rebuild("other", "--force")
    assert gc(place, 2) == [1, 3, 4]
    if left_by == "build":
        rebuild("tool", "--force")
    else:
        left = rebuild("rollback", 1, "--json").json["files_left_behind"]
        assert left == ["share/lua/5.1/tool/init.lua"]
    assert gc(place) == ([4, 5] if left_by == "build" else [1, 4])
    kept = place.with_name("install.generations") / "4/share/lua/5.1/tool/init.lua"
    assert "precious" in kept.read_text()


def test_a_rock_installed_by_hand_does_not_pin_every_later_generation(place, tmp_path):
    plain.make(place, plain.lua_rock(tmp_path, "notes"))
    for name in ("other", "tool", "other"):
        rebuild(name, "--force")
    assert gc(place) == [1, 4]


def test_an_edited_launcher_comes_along(place):
    first, _, rest = (place / "bin/luajit").read_text().partition("\n")
    (place / "bin/luajit").write_text(f"{first}\nexport MINE={'x' * 99}\n{rest}")
    rebuild("tool")
    rebuild("tool", "--force")
    gc(place, 1, 2)
    assert lua(place, "print(#os.getenv('MINE'), (require 'tool'))") == "99\tbuilt"


def test_a_package_that_luarocks_has_deleted_is_a_fault_until_it_is_removed(place):
    rebuild("tool")
    subprocess.run([place / "bin/luarocks", "remove", "tool"], check=True, env=os.environ)
    (finding,) = rebuild("doctor", "--json", status=1).json["findings"]
    assert "rebuild remove tool" in finding["remedy"]
    rebuild("remove", "tool")
    assert rebuild("doctor", "--json").causes == []


@pytest.mark.parametrize("kind", ["wrapper", "link"])
def test_a_launcher_of_the_users_own_starts_the_new_generation(place, tmp_path, kind):
    launcher = place / "bin/luajit"
    if kind == "wrapper":
        launcher.rename(place / "bin/luajit.orig")
        write(launcher, f'#!/bin/sh\nexec {place}/bin/luajit.orig "$@"\n', executable=True)
    else:
        launcher.symlink_to(launcher.rename(tmp_path / "my-luajit"))
    rebuild("tool")
    gc(place, 1)
    assert lua(place, "print((require 'tool'))") == "built"


def test_a_build_has_a_linked_luarocks_and_says_which_links_it_lacked(place, tmp_path):
    modules = place / "share/lua/5.1"
    (modules / "luarocks").symlink_to((modules / "luarocks").rename(tmp_path / "luarocks"))
    link_to_own_folder(place, "project")
    set_command(tmp_path, "$(LUA) -l project -e x=1")
    assert "without the linked share/lua/5.1/project." in rebuild("tool", status=1).stderr
    (tmp_path / "project").symlink_to(tmp_path / "my-work")
    recipe = tmp_path / "recipes/tool.toml"
    append(recipe, f'[[settings]]\nenv.LUA_PATH = "{tmp_path}/?/init.lua"\n')
    assert rebuild("tool", "--json").json["switched"]


def test_a_rock_that_lost_its_notes_does_not_stop_a_restore(place, tmp_path):
    plain.make(place, plain.lua_rock(tmp_path, "notes"))
    rebuild("tool")
    rebuild("remove", "tool")
    next(place.glob("lib/luarocks/*/notes/*/rock_manifest")).unlink()
    assert rebuild("tool", "--json").actions == {"luajit": "keep", "tool": "restore"}
    assert lua(place, "print(require 'notes', (require 'tool'))") == "notes\tbuilt"


def test_an_edit_from_before_the_adoption_outlives_the_original(place, tmp_path):
    old = plain.bare(tmp_path / "old/install")
    plain.make(old, tmp_path / "recipes/tool")
    append(old / "share/lua/5.1/tool/init.lua", "-- precious\n")
    at = ("--prefix", old)
    rebuild("other", *at)
    private = {"XDG_DATA_HOME": tmp_path / "data"}
    rebuild("gc", 1, "--keep-days", 0, *at, env=private)
    rebuild("tool", "--force", *at)
    rebuild("gc", "--keep-days", 0, *at, env=private)
    kept = old.with_name("install.generations") / "2/share/lua/5.1/tool/init.lua"
    assert "precious" in kept.read_text()


def test_leaving_the_original_names_what_was_done_in_it(place, tmp_path):
    old = plain.bare(tmp_path / "old/install")
    rebuild("other", "--prefix", old)
    rebuild("rollback", "--prefix", old)
    write(old / "share/lua/5.1/mine.lua", "")
    left = rebuild("rollback", "--prefix", old, "--json").json["files_left_behind"]
    assert left == ["share/lua/5.1/mine.lua"]


def test_files_among_a_packages_own_are_listed_and_keep_its_users_out_of_the_cache(prefix):
    def cutorch():
        (prefix / "lib/libTHC.so").unlink(missing_ok=True)
        steps = rebuild("plan", "cutorch", *TARGETS, "--prefix", prefix, "--json").json["steps"]
        return next((s["action"], s["replaces"]) for s in steps if s["name"] == "cutorch")

    write(prefix / "include/THC/Mine.h", "")
    assert cutorch() == ("restore", ["include/THC/Mine.h"])
    append(prefix / "include/TH/TH.h", "/* mine */\n")
    assert cutorch()[0] == "build"


def test_in_an_old_install_such_files_are_told_by_their_time(built):
    old, next_day = plain.distro(), time.time() + 86400
    os.utime(write(old / "include/THC/Mine.h", ""), (next_day, next_day))
    steps = rebuild("plan", "cunn", *TARGETS, "--prefix", old, "--json").json["steps"]
    assert [file for step in steps for file in step["replaces"]] == ["include/THC/Mine.h"]


@pytest.mark.parametrize(
    "name", ["libTHCUNN.so.bak", "libTHCUNN.so~", "libTHCUNN.so.0-old", "cunn_1_0_1-libTHCUNN.so"]
)
def test_gpu_code_that_nothing_loads_is_no_fault(built, tmp_path, name):
    prefix = plain.bare(tmp_path / "install")
    library = Path(built.json["prefix"], "lib/lua/5.1/libTHCUNN.so")
    shutil.copy(library, prefix / "lib" / name)
    found = rebuild("doctor", "--arch", "8.6", "--prefix", prefix, "--json", status=None)
    assert "arch-mismatch" not in found.causes


def test_an_old_readmes_luarocks_install_leaves_cutorch_alone(prefix, tmp_path):
    def install(*words):
        no_server = write(tmp_path / "config.lua", "rocks_servers = {}\n")
        env = os.environ | {"LUAROCKS_CONFIG": str(no_server)}
        command = [prefix / "bin/luarocks", "install", *words]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    before = snapshot(prefix)
    asked = install("cutorch")
    assert (asked.returncode, "rebuild cutorch --force" in asked.stderr) == (0, True)
    assert snapshot(prefix) == before
    forced = install("cutorch", "--force")
    assert (forced.returncode, "No results" in forced.stderr) == (1, True)


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a machine with no GPU")
def test_a_failed_reinstall_of_cutorch_by_hand_is_found_and_mended_with_no_gpu(prefix):
    """luarocks deletes the old rock first."""
    subprocess.run([prefix / "bin/luarocks", "remove", "--force", "cutorch"], check=True)
    here = ("--prefix", prefix, "--json")
    assert "module-not-found" in rebuild("doctor", *here, status=1).causes
    rebuild("verify", *here, status=1)
    assert rebuild("repair", "--gpu-optional", *here).actions["cutorch"] == "restore"
    assert rebuild("verify", *here).json["passed"]
