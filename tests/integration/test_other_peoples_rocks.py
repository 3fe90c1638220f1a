"""Rocks that hide a project's file, that belong to a user, or that have nothing plain to load."""

import shutil
import subprocess

import pytest

from tests.integration import plain
from tests.integration.rig import luajit_from_here, worked_on
from tests.rocks.making import changed_hands, commit, offer, rock, rockspec
from tests.support import MINI_TORCH, lua, rebuild, write

FORMAT_3 = 'rockspec_format = "3.0"'
TOOL = 'type = "none", install = {bin = {"tool"}}'


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "server").mkdir()
    monkeypatch.setenv("REBUILD_SERVER", str(tmp_path / "server"))
    monkeypatch.setenv("REBUILD_PREFIX", str(tmp_path / "torch/install"))
    return tmp_path / "server"


@pytest.fixture
def bare(built, server, tmp_path):
    return plain.bare(tmp_path / "torch/install")


def loads(run):
    return {c["package"]: c["status"] for c in run.json["checks"] if c["name"] == "loads"}


def test_a_rock_that_hides_a_file_fails_the_project_and_the_way_out_works(prefix, server, tmp_path):
    offer(server, "util")
    offer(server, "needy", needs=["util"])
    write(tmp_path / "p/util.lua", "return 'own'")
    script = write(tmp_path / "p/main.lua", "require 'needy' print((require 'util'))")

    def printed():
        th = [prefix / "bin/th", "main.lua"]
        return subprocess.check_output(th, cwd=script.parent, env={}, text=True).strip()

    planned = rebuild("project", script.parent, "--dry-run", status=1)
    assert "the rock util hides the project's util.lua" in planned.stdout
    run = rebuild("project", script.parent, "--json", status=1)
    assert printed() == "1.0-1"
    line = run.json["modules"][-1]["hint"].partition("with: ")[2]
    write(script, f"{line}\n{script.read_text()}")
    rebuild("project", script.parent)
    assert printed() == "own"


def test_a_stale_dependency_is_not_built_and_keeps_no_rock_from_going(bare, server):
    offer(server, "util")
    source = offer(server, "store", needs=["util"])
    write(source / "store-1.0-1.rockspec", rockspec("store"))
    assert worked_on(rebuild("add", "store", "--json")) == ["store"]
    rebuild("add", "util")
    rebuild("remove", "util")


@pytest.mark.thorough
def test_a_users_rock_replaces_its_namesake_and_then_stays(prefix, server):
    offer(server, "dep")
    offer(server / "manifests/alice", "dep", files={"dep.lua": "return 'hers'"})
    for name in ("one", "two"):
        offer(server, name, needs=["alice/dep"], more=FORMAT_3)
    rebuild("add", "dep")
    assert worked_on(rebuild("add", "one", "--json")) == ["dep", "one"]
    assert lua(prefix, "print((require 'dep'))") == "hers"
    write(server / "manifests/alice-sources/dep-1.0-1/dep.lua", "return 'newer'")
    assert worked_on(rebuild("add", "two", "--json")) == ["two"]


@pytest.mark.thorough
def test_a_mirror_remembers_which_server_and_user_a_rock_is_from(prefix, server, tmp_path):
    second, project = tmp_path / "second", tmp_path / "p"
    offer(server, "good", files={"good.lua": "require 'unlisted'"})
    offer(server, "unlisted")
    offer(second, "config")
    offer(second / "manifests/alice", "dep")
    luajit_from_here(tmp_path / "recipes")
    fetch = ("fetch", "good", "config", "alice/dep", "--to", tmp_path / "kit")
    fetch += ("--recipes", tmp_path / "recipes")
    rebuild(*fetch, "--server", server, "--server", second, "--compiler", shutil.which("gcc"))
    shutil.rmtree(server)
    shutil.rmtree(second / "manifests/alice")
    write(project / "main.lua", "require 'good' require 'config'")
    there = ("--mirror", tmp_path / "kit", "--dry-run", "--json")
    run = rebuild("project", project, *there, status=1)
    assert {"unlisted", "good", "config"} & {*worked_on(run)} == {"unlisted", "good"}
    assert "rebuild add config" in run.json["modules"][0]["hint"]
    assert worked_on(rebuild("add", "alice/dep", *there)) == ["dep"]


def test_an_installed_rock_is_not_taken_for_the_one_that_had_its_name(prefix, server, tmp_path):
    changed_hands(tmp_path, server)
    script = write(tmp_path / "p/main.lua", "require 'rnn'")
    rebuild("add", "rnn")
    rebuild("project", script, "--date", "2018-01-01")
    (verdict,) = rebuild("project", script, "--json", status=1).json["scripts"]
    rebuild(*verdict["hint"].partition("run: rebuild ")[2].split())
    rebuild("project", script)
    assert lua(prefix, "print((require 'rnn'))") == "first"


@pytest.mark.thorough
def test_a_mirror_has_a_former_rock_and_one_from_a_readme(prefix, server, tmp_path):
    changed_hands(tmp_path, server)
    commit(cloned := rock(tmp_path, "cloned"))
    project = write(tmp_path / "p/main.lua", "require 'rnn' require 'cloned'").parent
    write(project / "README", f"git clone file://{cloned}\nluarocks make")
    luajit_from_here(tmp_path / "recipes")
    fetch = ("fetch", project, "--to", tmp_path / "kit", "--source", MINI_TORCH)
    rebuild(*fetch, "--recipes", tmp_path / "recipes")
    for gone in (server, cloned, tmp_path / "first"):
        shutil.rmtree(gone)
    rebuild("project", project, "--mirror", tmp_path / "kit")
    assert lua(prefix, "print((require 'rnn'), (require 'cloned'))") == "first\t1.0-1"


def program(folder, *flags):
    source = write(folder / "main.c", "int main(void) { return 0; }")
    subprocess.run(["gcc", source, "-o", folder / "tool", *flags], check=True)
    return folder / "tool"


def test_what_has_nothing_plain_to_load_is_checked_and_not_started(bare, tmp_path):
    started = tmp_path / "started"
    dotted = rock(tmp_path, "dotted", build='modules = {["a.b"] = "dotted.lua"}, type = "builtin"')
    scripts = {
        "script": f"#!/usr/bin/env luajit\nrequire 'ffi' io.open('{started}', 'w')",
        "shell": f"#!/bin/sh\ntouch {started}",
    }
    rocks = [
        rock(tmp_path, n, files={n: t}, build=TOOL.replace("tool", n)) for n, t in scripts.items()
    ]
    rocks += [dotted, program(rock(tmp_path, "binary", build=TOOL)).parent]
    found = loads(rebuild("add", *rocks, "--json"))
    assert [found[name] for name in ("dotted", "script", "shell", "binary")] == [
        *("passed", "passed", "not-run", "not-run")
    ]
    assert not started.exists()


def without_its_library(folder):
    library = folder.with_name("libgone.so")
    program(folder, "-shared").rename(library)
    program(folder, "-Wl,--no-as-needed", f"-L{library.parent}", "-lgone")
    library.unlink()


def for_another_processor(folder):
    with program(folder).open("r+b") as file:
        file.seek(18)
        file.write(b"\x15\x00")


@pytest.mark.parametrize(
    ("build", "spoil", "said"),
    [
        ('type = "builtin", modules = {["a.b"] = "tool"}', "require 'absent'", "'absent' not"),
        (TOOL, "#!/usr/bin/env luajit\nrequire 'absent'", "'absent' not"),
        (TOOL, without_its_library, "bin/tool cannot start: it needs libgone.so"),
        *(
            pytest.param(TOOL, spoil, said, marks=pytest.mark.thorough)
            for spoil, said in (
                (for_another_processor, "another processor"),
                ("#!/usr/bin/env luajit\nif", "unexpected symbol"),
                ("#!/usr/bin/env no-such-python", "it needs no-such-python"),
                ("MZ\0\0", "not a program for Linux"),
            )
        ),
    ],
)
def test_what_cannot_start_does_not_go_live(bare, tmp_path, build, spoil, said):
    folder = rock(tmp_path, "mine", build=build.replace('= "tool"', '= "tool.lua"'))
    if callable(spoil):
        spoil(folder)
    else:
        write(folder / ("tool" if build == TOOL else "tool.lua"), spoil)
    assert said in rebuild("add", folder, "--json", status=1).json["error"]["message"]
