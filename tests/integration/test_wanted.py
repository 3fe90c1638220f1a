"""An install remembers what it should be, and no command forgets or undoes a part of that."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from rebuild import Options, add_rocks
from tests.integration.rig import worked_on
from tests.rocks.making import commit, git, rock
from tests.support import lua, rebuild, write

AMENDMENT = """amend = true
[[settings]]
[[settings.edits]]
file = "mine.lua"
anchor = "1.0-1"
replacement = "amended"
why = "a test"
"""


def says(prefix, module="mine"):
    return lua(prefix, f"print((require '{module}'))")


def copier(folder, what):
    """A rock whose module is what a file of the install was when it was built."""
    command = f"cp $(LUA_BINDIR)/../share/lua/5.1/{what}.lua copier.lua"
    build = f'type = "command", build_command = [[{command}]], install = {{lua = {{"copier.lua"}}}}'
    return rock(folder, "copier", build=build, needs=[what] if what == "mine" else [])


def test_a_second_command_cannot_come_between_the_reading_and_the_switch(old, tmp_path):
    other, refusals = rock(tmp_path, "other"), []

    def while_it_resolves(event):
        if (event.kind, event.text) == ("started", "resolve"):
            with ThreadPoolExecutor() as pool:
                refusals.append(pool.submit(rebuild, "add", other, status=1).result().stderr)

    add_rocks(rock(tmp_path, "mine"), Options(), progress=while_it_resolves)
    assert len(refusals) == 1 and "is locked by process" in refusals[0]
    rebuild("add", other)
    assert {p.name for p in old.glob("share/rebuild/rocks/*.gz")} == {"mine.tar.gz", "other.tar.gz"}


@pytest.mark.parametrize("command", ["add", "build"])
def test_force_goes_back_to_where_a_rock_came_from(old, tmp_path, command):
    commit(branch := rock(tmp_path, "pushed"))
    rebuild("add", folder := rock(tmp_path, "mine"), f"file://{branch}/.git")
    write(folder / "mine.lua", "return 'edited'\n")
    write(branch / "pushed.lua", "return 'pushed'\n")
    git(branch, "commit", "-am", "more")
    assert worked_on(rebuild("build", "mine", "pushed", "--json")) == []
    rebuild(command, "mine", "pushed", "--force")
    assert (says(old), says(old, "pushed")) == ("edited", "pushed")
    shutil.rmtree(folder)
    assert "mine is built from the install's copy" in rebuild(command, "mine", "--force").stderr
    assert says(old) == "edited"


def test_project_sees_an_edited_rock_in_a_subfolder(prefix, tmp_path):
    write(tmp_path / "paper/train.lua", "require 'mine'\n")
    folder = rock(tmp_path / "paper/rocks", "mine")
    words = "project", tmp_path / "paper", "--prefix", prefix, "--server", tmp_path, "--json"
    rebuild(*words)
    write(folder / "mine.lua", "return 'edited'\n")
    assert worked_on(rebuild(*words)) == ["mine"] and says(prefix) == "edited"
    assert worked_on(rebuild(*words)) == []


def test_a_lua_rock_that_a_build_sees_is_in_its_key(old, tmp_path):
    rebuild("add", folder := rock(tmp_path, "mine"), above := copier(tmp_path, "mine"))
    rebuild("remove", "copier")
    assert rebuild("add", above, "--json").actions["copier"] == "restore"
    rebuild("remove", "copier")
    write(folder / "mine.lua", "return 'edited'\n")
    rebuild("add", folder)
    assert rebuild("add", above, "--json").actions["copier"] == "build"
    assert says(old, "copier") == "edited"


def test_a_rock_with_no_recipe_that_a_build_sees_is_in_its_key(old, tmp_path):
    rebuild("add", above := copier(tmp_path, "notes"))
    rebuild("remove", "copier")
    write(old / "share/lua/5.1/notes.lua", "return 'edited'\n")
    assert rebuild("add", above, "--json").actions["copier"] == "build"
    assert says(old, "copier") == "edited"


def test_an_amendment_stays_until_it_is_forgotten(old, tmp_path):
    write(tmp_path / "own/mine.toml", AMENDMENT)
    rebuild("add", rock(tmp_path, "mine"), "--recipes", tmp_path / "own")
    above = rock(tmp_path, "above", needs=["mine"])
    assert worked_on(rebuild("add", above, "--json")) == ["above"]
    shutil.rmtree(tmp_path / "own")
    rebuild("mine", "--force")
    assert says(old) == "amended"
    assert "It remembers mine" in rebuild("mine", "--forget", "other", status=2).stderr
    rebuild("above", "--forget", "mine")
    assert says(old) == "1.0-1"
    assert worked_on(rebuild("mine", "--json")) == []


def test_a_rock_that_is_added_from_another_place_is_from_there(old, tmp_path):
    commit(upstream := rock(tmp_path, "mine"))
    fork = shutil.copytree(upstream, tmp_path / "fork")
    rebuild("add", f"file://{upstream}/.git")
    assert rebuild("add", f"file://{fork}/.git", "--json").actions["mine"] == "restore"
    write(fork / "mine.lua", "return 'forked'\n")
    git(fork, "commit", "-am", "more")
    rebuild("add", "mine", "--force")
    assert says(old) == "forked"
