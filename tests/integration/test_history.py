"""Generations, rollback, gc and the lock; and what a switch means for those who use the install."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rebuild as api
from rebuild.toolchain import registry
from tests.integration import plain
from tests.integration.plain import activated, lua_recipe
from tests.integration.rig import command_rock
from tests.support import COMMAND, lua, rebuild, write

LMOD = Path("/usr/share/lmod/lmod/init/sh")
WHICH = "luajit -e 'print((require \"edition\"))'"


@pytest.fixture
def place(built, tmp_path):
    return tmp_path / "torch/install"


@pytest.fixture
def release(place, tmp_path):
    """Builds a generation in which `require 'edition'` gives the text."""
    name, _, folder = lua_recipe(tmp_path / "recipes", "edition")

    def build(*texts):
        for text in texts:
            write(folder / "edition/edition.lua", f"return '{text}'")
            api.build(name, api.Options(prefix=place, recipes=folder))

    return build


def edition(place):
    return lua(place, "print((require 'edition'))")


def generations(place):
    return {g.number: g for g in api.list_generations(api.Options(prefix=place))}


def gc(place, *words, **more):
    """In a data folder of its own, so that the real toolchains are out of its reach."""
    private = {"XDG_DATA_HOME": place.parents[1] / "data", "XDG_CACHE_HOME": place.parents[1]}
    return rebuild("gc", "--prefix", place, "--json", *words, env=private, **more)


def removed(run):
    return [Path(item["path"]).name for item in run.json["removed"]]


def age_history(place, days):
    file = place.with_name("install.generations") / "history"
    rows = (line.split() for line in file.read_text().splitlines())
    file.write_text("".join(f"{int(at) - days * 86400} {number}\n" for at, number in rows))


def test_generations_show_what_each_holds(prefix, built):
    (only,) = rebuild("generations", "--prefix", prefix, "--json").json["generations"]
    assert only["live"] and only["targets"] == ["5.2", "6.1"]
    assert only["toolkit"] == built.json["toolkit"]["version"]
    assert only["changed_by_hand"] == [] and not only["adopted"]


def test_rollback_goes_to_the_one_that_was_live_before(place, release):
    release("a", "b", "c")
    for number, expected in [(1, "a"), (None, "c"), (None, "a"), (2, "b"), (2, "b"), (None, "a")]:
        api.rollback(number, api.Options(prefix=place))
        assert edition(place) == expected
    release("d")
    assert [n for n, generation in generations(place).items() if generation.live] == [4]
    assert os.readlink(place) == "install.generations/4"


def test_rollback_names_what_it_leaves_behind(place, release, tmp_path):
    release("a", "b")
    plain.make(place, plain.lua_rock(tmp_path, "notes"))
    left = rebuild("rollback", "--prefix", place, "--json").json
    assert left["rocks_left_behind"] == ["notes"]
    assert "share/lua/5.1/notes.lua" in left["files_left_behind"]


def test_rollback_to_before_a_move_says_that_repair_is_needed(place, release, tmp_path):
    release("a", "b")
    options = api.Options(prefix=place.parent.rename(tmp_path / "moved") / "install")
    api.repair(options)
    assert api.rollback(1, options).moved_from == f"{place}.generations/1"
    api.repair(options)
    assert edition(options.prefix) == "a"
    assert api.rollback(3, options).moved_from == ""


def test_rollback_refuses_what_is_not_there(place, release):
    assert "no generations" in rebuild("rollback", "--prefix", place, status=1).stderr
    release("a")
    assert "nothing to undo" in rebuild("rollback", "--prefix", place, status=1).stderr
    release("b", "c")
    rebuild("rollback", 9, "--prefix", place, status=2)
    gc(place, 2, "--keep-days", 0)
    assert "rebuild rollback 1" in rebuild("rollback", "--prefix", place, status=1).stderr
    assert edition(place) == "c"


def test_a_damaged_record_does_not_bar_the_way_back(place, release):
    release("a", "b")
    write(place / ".rebuild/record.json", "{")
    assert "rebuild rollback" in rebuild("doctor", "--prefix", place, status=1).stderr
    rebuild("rollback", "--prefix", place)
    assert edition(place) == "a" and list(generations(place)) == [1, 2]


def test_gc_spares_what_may_be_in_use_or_cannot_be_made_again(place, release):
    plain.bare(place)
    release("a")
    write(place / "share/lua/5.1/mine.lua", "")
    release("b", "c")
    age_history(place, 13)
    assert removed(gc(place)) == []
    assert "jobs may still use it" in gc(place, 3, status=1).stdout
    age_history(place, 2)
    assert removed(gc(place, "--dry-run")) == ["3"] and len(generations(place)) == 4
    assert removed(gc(place)) == ["3"]
    assert "it is live" in gc(place, 4, status=1).stdout
    assert removed(gc(place, 1, 2)) == ["1", "2"]
    assert edition(place) == "c" and list(generations(place)) == [4]


def test_the_days_count_from_when_a_generation_stopped_being_live(place, release):
    release("a")
    age_history(place, 100)
    release("b")
    assert removed(gc(place)) == []


def test_a_number_is_never_used_again(place, release):
    release("a", "b")
    rebuild("rollback", "--prefix", place)
    gc(place, 2, "--keep-days", 0)
    release("c")
    assert list(generations(place)) == [1, 3]


def test_gc_spares_the_toolchains_that_generations_link_to(place, release, tmp_path):
    folder, source = tmp_path / "data/rebuild/toolchains", write(tmp_path / "x.c", "int x;")
    for name in ("linked", "by-another-prefix", "unused", "just-fetched"):
        marker = write(folder / name / registry.MARKER, "")
        if name != "just-fetched":
            os.utime(marker, (0, 0))
    registry.register(write(tmp_path / "other/1/x", "").parent, [folder / "by-another-prefix"])
    release("a")
    link = [f"-Wl,-rpath,{folder}/linked/lib", "-o", place / "lib/libx.so"]
    subprocess.run(["cc", "-shared", source, *link], check=True)
    assert removed(gc(place)) == ["unused"]
    assert removed(gc(place, "--keep-days", 0)) == ["just-fetched"]

    release("b")
    (place / "lib/libx.so").unlink()
    release("c")
    gc(place, 1, 2, "--keep-days", 0)
    assert removed(gc(place, "--keep-days", 0)) == ["linked"]
    assert (folder / "by-another-prefix").is_dir()


def test_gc_trims_the_cache_from_its_oldest_end(place, tmp_path):
    for age, name in enumerate(["new.tar", "old.tar", ".killed.partial"]):
        os.utime(write(tmp_path / "rebuild/packages" / name, "x" * 600), (9 - age, 9 - age))
    assert removed(gc(place, "--cache-size", "0.000001")) == ["old.tar", ".killed.partial"]


def test_a_live_holder_of_the_lock_is_named_and_a_dead_one_never_blocks(place, release, tmp_path):
    release("a", "b")
    os.mkfifo(started := tmp_path / "started")
    slow = lua_recipe(tmp_path / "slow", "slow", f"echo > {started}; sleep 600")
    other = lua_recipe(tmp_path / "other", "other")
    with subprocess.Popen([*COMMAND, *map(str, slow), "--prefix", place, "-q"]) as first:
        try:
            started.read_text()
            for words in (other, ("rollback",), ("gc", 1, "--keep-days", 0)):
                said = rebuild(*words, "--prefix", place, status=1).stderr
                assert f"locked by process {first.pid}" in said
            assert list(generations(place)) == [1, 2] and edition(place) == "b"
        finally:
            first.send_signal(signal.SIGKILL)
    rebuild(*other, "--prefix", place)
    assert list(generations(place)) == [1, 2, 4]


@pytest.mark.parametrize("through", ["torch-activate", "modulefile"])
def test_an_open_shell_follows_a_rollback(place, release, tmp_path, through):
    release("a", "b")
    script = place / "bin/torch-activate"
    if through == "modulefile":
        if not LMOD.exists():
            pytest.skip("needs Lmod")
        load = f"export HOME={tmp_path}; . {LMOD}; module use {place}/share/modulefiles"
        script = write(tmp_path / "load", f"{load}; module load torch7")
    back = f"{COMMAND[0]} -m rebuild rollback >&2"
    assert activated(script, f"{WHICH}; {back}; {WHICH}").split() == ["b", "a"]


def test_a_running_job_keeps_its_generation(place, release):
    release("a")
    code = "print('started') io.flush() io.read() print((require 'edition'))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([place / "bin/luajit", "-e", code], **pipes) as job:
        assert job.stdout.readline() == "started\n"
        release("b")
        assert removed(gc(place)) == []
        assert job.communicate("\n")[0] == "a\n"
    assert edition(place) == "b"


def test_the_launcher_keeps_the_users_own_paths(place, release, tmp_path):
    release("a")
    write(tmp_path / "my code/mine.lua", "return 'mine'")
    write(tmp_path / "my code/edition.lua", "return 'a shadow'")
    env = {"LUA_PATH": f"{tmp_path}/my code/?.lua;;"}
    assert lua(place, "print(require 'mine', (require 'edition'))", env=env) == "mine\ta"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_clean_spares_the_store_and_repair_mends_the_link(place, release):
    release("a", "b")
    rebuild("rollback", "--prefix", place)
    subprocess.run("git init -q && git clean -qfd", shell=True, cwd=place.parent, check=True)
    assert not place.is_symlink()
    rebuild("repair", "--prefix", place)
    assert edition(place) == "a"


def test_removing_the_link_to_start_afresh_can_be_undone(place, release, tmp_path):
    release("a")
    place.unlink()
    rebuild(*lua_recipe(tmp_path, "other"), "--prefix", place)
    assert not (place / "share/lua/5.1/edition.lua").exists()
    rebuild("rollback", "--prefix", place)
    assert edition(place) == "a"


def test_a_toolchain_that_is_damaged_or_lost_is_fetched_again_and_stays(built, tmp_path):
    needs = 'libraries = [{ name = "ev", header = "ev.h", link = ["ev"], conda = ["libev"] }]'
    link = "cc -shared -xc /dev/null -Wl,--no-as-needed -lev -o $(LUA_LIBDIR)/libmine.so"
    words = command_rock(tmp_path / "recipes", "mine", link, needs)
    own = {"XDG_DATA_HOME": tmp_path / "data"}
    words += ("--prefix", tmp_path / "p", "--fetch-toolchain", "--json")
    rebuild(*words, env=own)
    if not (fetched := list(tmp_path.glob("data/rebuild/toolchains/ev-*"))):
        pytest.skip("this machine has libev's headers")
    for library in fetched[0].glob("lib/libev.*"):
        library.unlink()
    assert f"Remove {fetched[0]}" in rebuild(*words, env=own, status=1).json["error"]["hint"]

    shutil.rmtree(fetched[0])
    assert rebuild(*words, env=own).actions["mine"] == "keep"
    assert fetched[0].name not in removed(gc(tmp_path / "other/install", "--keep-days", 0))


@pytest.mark.parametrize(("presses", "status"), [(1, 0), (2, 130)])
@pytest.mark.parametrize(("command", "live"), [("build", "3"), ("rollback", "1")])
def test_ctrl_c_just_after_the_switch_never_says_to_run_it_again(
    old, tmp_path, command, live, presses, status
):
    rebuild(*(words := lua_recipe(tmp_path / "recipes", "mine")))
    words = [*words, "--force"] if command == "build" else []
    code = f"""
import signal, sys
from rebuild.cli.main import main
from rebuild.store import switch
point = switch._point
switch._point = lambda *a: [point(*a), *(signal.raise_signal(2) for _ in range({presses}))]
sys.exit(main(sys.argv[1:]))
"""
    done = subprocess.run([sys.executable, "-c", code, command, *words], capture_output=True)
    assert (done.returncode, old.resolve().name) == (status, live)
    assert (f"Generation {live} is live".encode() in done.stdout) == (status == 0)
    assert b"is going live" in done.stderr and b"Run it again" not in done.stderr
