"""Real make and CMake under the shims and the job server, with a script for a compiler."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from rebuild.cuda.compilers import Compiler
from rebuild.recipe.model import Build
from rebuild.sandbox.environment import set_up
from rebuild.scheduler.job_server import serving
from rebuild.system.resources import Resources
from tests.plan.machines import plan
from tests.programs import needs
from tests.support import write

PATHS = plan(names="paths").steps[-1].specification
# Notes its file and how many others have asked for a turn. die.c takes its shim with it.
COMPILER = """#!/bin/sh
for word; do
    case $word in *.c | *.cu) file=${{word##*/}} ;; esac
    [ "$last" != -o ] || : >"$word"
    last=$word
done
[ "$file" != die.c ] || kill -s KILL $PPID
sleep 0.02
[ -z "$file" ] || echo "$file $(ls {queue} | grep -c '^[0-9]')" >>{log}
"""
PROJECT = """cmake_minimum_required(VERSION 3.10)
project(mine NONE)
set(CMAKE_C_COMPILER_FORCED ON)
set(CMAKE_C_COMPILER_ID_RUN ON)
enable_language(C)
# FindCUDA has nvcc try the compiler that is on PATH.
execute_process(COMMAND gcc -E trial.cpp)
file(GLOB sources *.c)
# As FindCUDA does it.
file(GLOB kernels *.cu)
foreach(kernel ${kernels})
  get_filename_component(name ${kernel} NAME)
  set(object ${CMAKE_BINARY_DIR}/mine_generated_${name}.o)
  add_custom_command(OUTPUT ${object} COMMAND cc -c ${kernel} -o ${object})
  list(APPEND sources ${object})
endforeach()
add_library(mine SHARED ${sources})
set_target_properties(mine PROPERTIES LINKER_LANGUAGE C)
"""


@pytest.fixture
def build(tmp_path):
    """Runs a command in each folder at once, on one core. Gives the files and the longest queue."""
    needs("make")

    def run(command, folders, cured=False, **keys):
        make = Path(os.environ.get("TEST_MAKE") or shutil.which("make"))
        recipe = PATHS.recipe.model_copy(update={"build": Build(**keys), "general_cures": cured})
        cc = tmp_path / "compiler"
        spec = replace(
            PATHS, recipe=recipe, settings=(), make=make, compiler=Compiler(cc, cc, (12, 2, 0))
        )
        with serving(Resources(1, 10**12), lambda _: None) as server, ExitStack() as stack:
            builds = []
            for place, folder in enumerate(folders):
                client = stack.enter_context(server.client(spec, place))
                env = set_up(spec, folder / "root", folder / "sandbox", client, tmp_path / "cache")
                builds.append((folder, env))
            write(cc, COMPILER.format(queue=client.folder, log=tmp_path / "log"), executable=True)
            shells = [subprocess.Popen(command, shell=True, cwd=at, env=env) for at, env in builds]
            assert [shell.wait(60) for shell in shells] == [0] * len(folders)
        files, queues = zip(
            *map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True
        )
        return list(files), max(map(int, queues)), server.work()

    return run


def with_makefile(folder, names, rule="all: {}"):
    objects = [write(folder / f"{name}.c", "").stem + ".o" for name in names]
    write(folder / "Makefile", rule.format(" ".join(objects)) + "\n")
    return folder


@pytest.mark.parametrize("ending", ["c", "cu"])
def test_cmakes_slowest_files_go_first_though_few_wait(build, tmp_path, ending):
    folder = tmp_path / "mine"
    names = [write(folder / f"{letter}.{ending}", "").name for letter in "abcdefghijkl"]
    write(folder / "CMakeLists.txt", PROJECT)
    slow = {f"h.{ending}": 5, "k*": 9, "absent.c": 7, "*": 1}
    files, queue, work = build("cmake . && make -j", [folder], slow_files=slow)
    assert files[:2] == [f"k.{ending}", f"h.{ending}"] and sorted(files) == names
    assert queue <= 3
    assert work[0].is_listed and len(work[0].files) == len([*names, "the link"])
    assert sum(file.expected for file in work[0].files) == 9 + 5 + 10


@pytest.mark.parametrize("cured", [False, True])
def test_all_other_packages_share_their_slots_whatever_they_ask_for(build, tmp_path, cured):
    folders = [with_makefile(tmp_path / name, "abcdef") for name in ("left", "right")]
    files, queue, _ = build("make -j", folders, cured)
    assert len(files) == 12 and queue <= 2


@pytest.mark.parametrize(("words", "cured"), [("", False), ("-j", True)])
def test_a_shared_slot_lets_a_second_job_run(build, tmp_path, words, cured):
    rules = "all: a.o b.o\na.o: wait\nwait: ; until test -e b.o; do sleep 0.02; done"
    folder = with_makefile(tmp_path / "mine", "ab", rules)
    assert build(f"make {words}", [folder], cured)[0] == ["b.c", "a.c"]


def test_a_makefile_that_asks_its_own_make_for_endless_jobs_gets_ours(build, tmp_path):
    folder = with_makefile(tmp_path / "mine", "abcdef", "all: ; $(MAKE) -j them\nthem: {}")
    files, queue, _ = build("make", [folder], cured=True)
    assert len(files) == 6 and queue == 0


def test_an_added_rock_that_asks_for_no_jobs_gets_one(build, tmp_path):
    assert build("make", [with_makefile(tmp_path / "mine", "abc")], cured=True)[:2] == (
        ["a.c", "b.c", "c.c"],
        0,
    )


def test_a_shim_that_is_killed_gives_its_core_back(build, tmp_path):
    folder = with_makefile(tmp_path / "mine", ["die", "b"])
    assert "b.c" in build("make -i", [folder], cured=True)[0]
