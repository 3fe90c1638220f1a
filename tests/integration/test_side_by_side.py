"""Packages build at once, each in its sandbox, under one budget."""

import os
import re
import signal
import subprocess
import time

import pytest

from tests.integration import plain
from tests.integration.plain import lua_recipe
from tests.integration.rig import cache_with_luajit, command_rock
from tests.support import COMMAND, lua, rebuild, write

# gcc runs each of its parts through this, within its turn. x.c fails.
NOTING = """#!/bin/sh
case $1 in *cc1) ;; *) exec "$@" ;; esac
for word; do case $word in ?.c) file=$word ;; esac; done
echo "+ $file" >>{log}; sleep 0.4; echo "- $file" >>{log}
[ $file != x.c ] || exit 1
exec "$@"
"""


def until(file):
    """A shell command that fails if the file never comes."""
    return f"timeout 60 sh -c 'until test -e {file}; do sleep 0.05; done'"


@pytest.fixture
def recipes(built, tmp_path, monkeypatch):
    monkeypatch.setenv("REBUILD_PREFIX", str(tmp_path / "install"))
    monkeypatch.setenv("REBUILD_RECIPES", str(tmp_path / "recipes"))
    monkeypatch.setenv("REBUILD_CACHE", str(cache_with_luajit(tmp_path / "cache")))
    return tmp_path / "recipes"


@pytest.fixture
def compiled(recipes, tmp_path):
    """Builds rocks whose files are named by letters. Gives when each compiler began and ended."""

    def build(rocks, recipe, *words, status=0, **env):
        noting = write(tmp_path / "noting", NOTING.format(log=tmp_path / "log"), executable=True)
        for name, letters in rocks.items():
            command_rock(recipes, name, "make", recipe)
            objects = [write(recipes / name / f"{letter}.c", "").stem + ".o" for letter in letters]
            write(
                recipes / name / "Makefile", f"CFLAGS = -wrapper {noting}\nall: {' '.join(objects)}"
            )
        rebuild(*rocks, *words, status=status, env=env)
        return [line.split() for line in (tmp_path / "log").read_text().splitlines()]

    return build


def test_independent_packages_build_at_once_and_each_keeps_to_its_own_files(recipes, tmp_path):
    for name, other in (("left", "right"), ("right", "left")):
        stray = f"touch $(LUA_INCDIR)/{name}.h {tmp_path}/{name}"
        lua_recipe(recipes, name, f"{stray} && {until(tmp_path / other)}")
    rebuild("left", "right", "-j", 2)
    assert rebuild("left", "--prefix", tmp_path / "alone", "--json").actions["left"] == "restore"
    present = [(tmp_path / f"alone/include/{name}.h").exists() for name in ("left", "right")]
    assert present == [True, False]


@pytest.mark.parametrize(("cores", "megabytes", "most"), [(3, 9000, 3), (8, 1100, 2)])
def test_the_compilers_of_all_packages_share_one_budget(compiled, cores, megabytes, most):
    rocks = {"left": "abcd", "right": "efgh"}
    log = compiled(rocks, "build.memory_mb = 500", "-j", cores, SLURM_MEM_PER_NODE=megabytes)
    signs = [1 if sign == "+" else -1 for sign, _ in log]
    assert (len(signs), max(sum(signs[:n]) for n in range(len(signs)))) == (16, most)


def test_slow_files_go_first(compiled):
    log = compiled({"mine": "abcd"}, 'build.slow_files = { "c.c" = 5, "d*" = 9 }', "-j", 1)
    assert [file for sign, file in log if sign == "+"][:2] == ["d.c", "c.c"]


def test_after_an_error_the_files_that_wait_for_their_turn_are_not_compiled(compiled):
    log = compiled({"mine": "abcdefgx"}, 'build.slow_files."x.c" = 9', "-j", 1, status=1)
    assert log[0] == ["+", "x.c"] and len(log) < 10


@pytest.mark.parametrize("luarocks", [2, 3])
def test_a_package_compiles_once_the_headers_exist_and_links_later(recipes, tmp_path, luarocks):
    if luarocks == 2:
        plain.bare(tmp_path / "install")
    library = "cc -shared -fPIC -o $(LUA_LIBDIR)/liblow.so low.c && cp low.h $(LUA_INCDIR)"
    slowly = f"cmake . && {until(tmp_path / 'compiled')} && sleep 0.5 && {library}"
    command_rock(recipes, "low", slowly, 'build.headers = { "low.h" = "include/" }')
    write(recipes / "low/CMakeLists.txt", 'project(low NONE)\nfile(WRITE low.h "int low(void);")\n')
    write(recipes / "low/low.c", "int low(void) { return 7; }\n")
    compiling = f"cc -c -I$(LUA_INCDIR) high.c && touch {tmp_path}/compiled"
    linking = "cc -o $(LUA_BINDIR)/high high.o -L$(LUA_LIBDIR) -llow"
    waits = 'depends = ["low"]\nbuild.links_after = ["low"]'
    command_rock(recipes, "high", f"{compiling} && {linking}", waits)
    write(recipes / "high/high.c", "#include <low.h>\nint main(void) { return low(); }\n")
    assert rebuild("high", "-j", 2).stderr.count("build high ...") == 1
    assert subprocess.run([tmp_path / "install/bin/high"]).returncode == 7


def test_after_a_failure_the_others_finish_and_every_failure_is_reported(recipes, tmp_path):
    lua_recipe(recipes, "bad", f"echo 'error: the first'; touch {tmp_path}/failed; false")
    lua_recipe(recipes, "worse", "echo 'error: the second'; false")
    lua_recipe(recipes, "good", f"{until(tmp_path / 'failed')} && sleep 0.5")
    command_rock(recipes, "above", "true", 'depends = ["bad"]')
    run = rebuild("bad", "worse", "good", "above", "-j", 4, "--json", status=1)
    assert [failure["name"] for failure in run.json["failures"]] == ["bad", "worse"]
    assert run.json["not_built"] == ["above"]
    for text in (run.stderr, run.json["error"]["message"]):
        assert "error: the first" in text and "error: the second" in text
    assert not (tmp_path / "install").exists()
    assert rebuild("good", "--json").actions["good"] == "restore"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_build_outlives_us(recipes, tmp_path, number, status):
    marks = [tmp_path / name for name in ("left", "right")]
    for mark in marks:
        stubborn = (
            f"(trap '' TERM; exec sleep 600) & echo $! >{mark}.new; mv {mark}.new {mark}; wait"
        )
        lua_recipe(recipes, mark.name, stubborn)
    running = subprocess.Popen([*COMMAND, "left", "right", "-j", "2"], stderr=subprocess.DEVNULL)
    subprocess.run(" && ".join(map(until, marks)), shell=True, check=True)
    running.send_signal(number)
    assert running.wait() == status
    for _ in range(300):
        if not (left := [m for m in marks if os.path.exists(f"/proc/{int(m.read_text())}/cwd")]):
            break
        time.sleep(0.1)
    assert not left


def test_a_recipe_that_leans_on_a_package_it_does_not_name_is_told_to(recipes, tmp_path):
    lua_recipe(recipes, "low")
    rebuild("low")
    lua_recipe(recipes, "mine", "$(LUA) -llow -e ''")
    assert "not see low. If it needs one, add that to 'depends'" in rebuild("mine", status=1).stderr
    write(recipes / "mine.toml", 'depends = ["low"]\n' + (recipes / "mine.toml").read_text())
    rebuild("mine")
    assert lua(tmp_path / "install", "print((require 'mine'))") == "mine"


@pytest.mark.parametrize("on", [True, False])
def test_the_settings_that_save_work_reach_the_compilers(recipes, on):
    recipe = f"build.lto = {str(on).lower()}\n[gpu]\nfiles = ['lib/libmine.so']\n"
    recipe += 'compress = true\nhost_optimisation = "-O1"' * on
    command_rock(recipes, "mine", "nvcc --dryrun -O3 -c a.cu; cc -### -c a.c; false", recipe)
    for name in ("a.cu", "a.c"):
        write(recipes / "mine" / name, "")
    with open(rebuild("mine", "--arch", "6.1", "--json", status=1).json["log"]) as file:
        log = file.read()
    assert ("-flto" in re.search(r".*/cc1 .*", log)[0]) == on
    assert ("-compress-all" in re.search(r"#\$ fatbinary .*", log)[0]) == on
    assert re.findall(r"-O\d", re.search(r"#\$ .* -c -x c\+\+ .*", log)[0]) == [
        "-O1" if on else "-O3"
    ]
    assert "-O" not in "".join(re.findall(r"#\$ (?:ptxas|\S*cicc\S*) .*", log))
