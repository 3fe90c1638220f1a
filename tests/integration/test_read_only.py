"""`repair --into`, and the container's entry point in an image that cannot be written to."""

import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.integration import plain
from tests.integration.plain import snapshot
from tests.integration.rig import TARGETS, worked_on
from tests.support import COMMAND, PROJECT, lua, rebuild, stand_in_gpus, write

pytestmark = pytest.mark.skipif(
    Path("/dev/nvidiactl").exists(), reason="kernels would run on a card that is not the stand-in"
)


@pytest.fixture
def image(built, tmp_path):
    """An install with the rock `other`, whose file is lost, and `notes`, which has no recipe."""
    prefix = tmp_path / "image/install"
    rebuild(*plain.lua_recipe(tmp_path / "recipes", "other"), "--prefix", prefix)
    plain.make(prefix, plain.lua_rock(tmp_path, "notes"))
    (prefix / "share/lua/5.1/other.lua").unlink()
    return prefix


def repair(prefix, into, *words, **more):
    return rebuild("repair", "--prefix", prefix, "--into", into, "--json", *words, **more)


@pytest.mark.thorough
def test_the_entry_point_mends_a_copy_and_needs_no_gpu(square, tmp_path, home):
    prefix, programs = tmp_path / "image/install", tmp_path / "bin"
    rebuild("square", *square, *TARGETS, "--prefix", prefix)
    write(prefix / "share/lua/5.1/notes.lua", "return 'a b'")
    write(programs / "rebuild", f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n', True)
    copy = home / "copy"

    def start(*read_only):
        code = "require 'libsquare' print(require 'notes', package.path:match '(.-)/share')"
        script = f"""
        for folder; do mount --bind "$folder" "$folder"; mount -o remount,bind,ro "$folder"; done
        export PATH={programs}:{prefix}/bin:$PATH REBUILD_PREFIX={prefix} TORCH_COPY={copy}
        {PROJECT}/examples/container/entrypoint.sh luajit -e "{code}"
        """
        return plain.in_mount_namespace(script, *read_only)

    without_gpu = start(prefix.parent)
    assert without_gpu.stdout == f"a b\t{prefix.resolve()}\n" and not copy.exists()
    assert "No GPU is visible" in without_gpu.stderr

    stand_in_gpus(programs, ("RTX 3090", "8.6"))
    assert start(prefix.parent).stdout == f"a b\t{copy}.generations/2\n"
    rebuild("inspect", copy / "lib", "--arch", "5.2,6.1,8.6")
    assert start(prefix.parent, home).stdout == f"a b\t{copy}.generations/2\n"


@pytest.mark.thorough
def test_the_copy_stands_alone_and_a_second_run_only_reads(image, tmp_path):
    copy, before = tmp_path / "own/copy", snapshot(image.parent)
    planned = repair(image, copy, "--dry-run")
    assert not copy.parent.exists()
    run = repair(image, copy)
    assert worked_on(run) == worked_on(planned) == ["other"]
    assert run.json["prefix"] == planned.json["prefix"] == str(copy)
    assert snapshot(image.parent) == before

    mended = snapshot(copy.parent)
    assert (repair(image, copy).json["switched"], snapshot(copy.parent)) == (False, mended)
    image.parent.rename(tmp_path / "gone")
    code = "print(require 'other', (require 'notes'))"
    assert plain.activated(copy / "bin/torch-activate", f'luajit -e "{code}"') == "other\tnotes"


@pytest.mark.thorough
def test_a_healthy_plain_install_is_copied_too(built, tmp_path):
    prefix = plain.bare(tmp_path / "image/install")
    before = snapshot(prefix.parent)
    run = repair(prefix, tmp_path / "copy")
    assert (run.json["switched"], run.causes, snapshot(prefix.parent)) == (True, [], before)
    assert lua(tmp_path / "copy", "print((require 'notes'))") == "notes"


@pytest.mark.thorough
def test_the_checkout_around_the_original_is_the_source(built, tmp_path):
    prefix = plain.distro()
    (prefix / "share/lua/5.1/moses.lua").unlink()
    in_place = rebuild("repair", "--prefix", prefix, "--arch", "5.2", "--dry-run")
    planned = repair(prefix, tmp_path / "copy", "--arch", "5.2", "--dry-run")
    assert "becomes a symlink" in in_place.stdout and "becomes a symlink" not in planned.stdout
    run = repair(prefix, tmp_path / "copy", "--arch", "5.2")
    (step,) = (step for step in run.json["steps"] if step["name"] == "moses")
    assert step["source"]["location"] == str(prefix.parent / "extra/moses")
    image = prefix.rename(prefix.with_name("gone"))
    assert lua(tmp_path / "copy", "require 'nn' print((require 'fast'))") == "fast"
    image.rename(prefix)


@pytest.mark.thorough
def test_a_new_image_is_copied_again_and_nothing_is_lost(image, tmp_path):
    copy = tmp_path / "copy"
    repair(image, copy)
    plain.make(copy, plain.lua_rock(tmp_path, "mine"))
    assert not repair(image, copy).json["switched"]
    write(image / "share/lua/5.1/notes.lua", "return 'newer'")
    run = repair(image, copy)
    assert "copied again" in run.stderr and "rebuild rollback 2" in run.stderr
    assert lua(copy, "print(require 'notes', (require 'other'))") == "newer\tother"
    rebuild("rollback", 2, "--prefix", copy)
    assert lua(copy, "print((require 'mine'))") == "mine"


@pytest.mark.thorough
def test_jobs_that_start_at_once_share_one_copy(image, tmp_path):
    words = [*COMMAND, "repair", "--prefix", image, "--into", tmp_path / "copy"]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: subprocess.run(words, capture_output=True), range(3)))
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert (tmp_path / "copy").resolve().name == "2"


@pytest.mark.thorough
def test_a_place_that_is_taken_is_refused(image, tmp_path):
    plain.bare(tmp_path / "another")
    write(tmp_path / "papers/thesis.tex", "")
    os.symlink("loop", tmp_path / "loop")
    before = snapshot(tmp_path)
    refusals = {
        image: (2, "the install itself"),
        image / "share/copy": (2, "the install itself"),
        "": (2, "--into is ''"),
        tmp_path / "a b": (2, "a space"),
        tmp_path / "papers/thesis.tex": (2, "is a file"),
        tmp_path / "papers": (1, "is not empty"),
        tmp_path / "another": (1, "is no copy of"),
        tmp_path / "loop": (1, "leads nowhere"),
    }
    for place, (status, why) in refusals.items():
        error = repair(image, place, status=status).json["error"]
        assert why in error["message"] and error["hint"]
    assert snapshot(tmp_path) == before
