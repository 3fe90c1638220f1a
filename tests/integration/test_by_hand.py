"""What users do to an install by hand is never lost, and never harmed."""

import os
import shutil
import subprocess

import pytest

from tests.integration import plain
from tests.integration.plain import snapshot
from tests.integration.rig import append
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
    monkeypatch.setenv("REBUILD_CACHE", str(tmp_path / "cache"))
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

    assert run.actions == {"tool": action}
    assert ("share/lua/5.1/parts" in run.json["steps"][0]["replaces"]) == installed
    assert f"share/lua/5.1/parts was a link to {own}" in run.stderr
    assert snapshot(own) == before
    assert lua(place, "print((require 'parts.one'))") == "built"
    assert rebuild("tool", "--prefix", tmp_path / "next", "--json").actions == {"tool": "restore"}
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


def test_a_rock_that_was_removed_on_purpose_stays_removed(place):
    rebuild("tool")
    subprocess.run([place / "bin/luarocks", "remove", "tool"], check=True, env=os.environ)
    assert rebuild("doctor", "--json").causes == []
    rebuild("verify")
    rebuild("repair")
    rebuild("other", "--force")
    assert not (place / "share/lua/5.1/tool/init.lua").exists()
    assert rebuild("tool", "--json").json["steps"][0]["reason"] == "not installed"
    assert lua(place, "print((require 'tool'))") == "built"
