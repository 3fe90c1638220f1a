"""The main job, and the ways in which it must fail safely."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from rebuild.toolchain.own_cmake import cmake_program
from tests.integration.plain import snapshot
from tests.integration.rig import (
    BUILD,
    CPU_PACKAGES,
    GPU_PACKAGES,
    TARGETS,
    append,
    command_rock,
    copy_of_mini_torch,
    luajit_from_here,
)
from tests.support import COMMAND, MINI_TORCH, PROJECT, lua, rebuild, stand_in_gpus, write


def check(run, package, name):
    return next(c for c in run.json["checks"] if (c["package"], c["name"]) == (package, name))


def test_the_main_job(built):
    prefix = built.json["prefix"]
    assert list(built.actions) == CPU_PACKAGES + GPU_PACKAGES
    assert built.json["env"] == {"TORCH_CUDA_ARCH_LIST": "5.2 6.1"}
    assert lua(prefix, "require 'nngraph'; print(torch.inverse(torch.Tensor{{4}})[1][1])") == "0.25"
    files = rebuild("inspect", prefix, "--json").json["files"]
    assert {Path(f["path"]).name: (f["sass"], f["ptx"]) for f in files} == {
        "libTHC.so.0": (["5.2", "6.1"], []),
        "libTHCUNN.so": (["5.2", "6.1"], []),
    }
    assert check(built, "nngraph", "a graph with two branches")["status"] == "passed"
    assert {(edit["file"], edit["applied"]) for edit in built.json["edits"]} == {
        ("lib/THC/THCTensorTopK.cuh", True),
        ("BatchNormalization.lua", True),
        ("gmodule.lua", True),
        ("src/luajit.c", True),
        ("init.lua", True),
        ("lib/THC/THCApply.cuh", True),
        ("lib/THC/THCReduce.cuh", True),
        ("lib/THC/generic/THCTensorSort.cu", True),
        ("lib/THC/generic/THCTensorTopK.cu", True),
    }
    if not os.path.exists("/dev/nvidiactl"):
        assert check(built, "cunn", "kernels")["detail"] == "no GPU here: kernels not run"


def test_each_file_is_compiled_once(built):
    logs = Path(built.json["logs"]).glob("cu*.log")
    compiled = [
        line[7:] for log in logs for line in log.read_text().splitlines() if "NVCC (Device)" in line
    ]
    if built.actions["cutorch"] == built.actions["cunn"] == "build":
        assert len(compiled) == len(set(compiled)) == 6
    else:
        pytest.skip("TEST_CACHE was warm")


def test_a_second_run_does_nothing_and_starts_no_compiler(built, tmp_path):
    for name in ("nvcc", "gcc", "g++", "cc", "cmake", "make"):
        write(tmp_path / "bin" / name, f"#!/bin/sh\n: > {tmp_path}/started\n", executable=True)
    path = f"{tmp_path}/bin:{os.environ['PATH']}"
    run = rebuild(*BUILD, *TARGETS, "--prefix", built.json["prefix"], "--json", env={"PATH": path})
    assert set(run.actions.values()) == {"keep"}
    assert (run.json["switched"], run.json["toolkit"]) == (False, built.json["toolkit"])
    assert not (tmp_path / "started").exists()


def test_a_plan_writes_nothing_and_names_upstream_and_the_licence(tmp_path, home):
    env = {"XDG_DATA_HOME": home / "data", "XDG_CACHE_HOME": home / "cache"}
    options = ("--prefix", home / "new", "--toolkit", "12.1", "--fetch-toolchain")
    run = rebuild("plan", "torch-stack", *TARGETS, *options, "--json", env=env)
    assert run.json["steps"][3]["source"]["location"] == "https://github.com/torch/torch7"
    assert "NVIDIA's licence" in run.json["fetch"][0]["licence"]
    refused = rebuild("torch-stack", *TARGETS, *options[:-1], env=env, status=1)
    assert "--fetch-toolchain" in refused.stderr
    assert not list(home.iterdir())


def test_local_cards_are_the_default_targets_and_without_any_it_stops(built, tmp_path):
    cards = ("GeForce GTX 1080", "6.1"), ("GeForce GTX 980", "5.2")
    options = ("plan", *BUILD, "--prefix", built.json["prefix"], "--json")
    run = rebuild(*options, env={"PATH": stand_in_gpus(tmp_path, *cards, driver="535.104.05")})
    assert (run.json["targets"], set(run.actions.values())) == (["5.2", "6.1"], {"keep"})
    if not rebuild("detect", "--json").json["gpus"]:
        assert rebuild(*options).json["targets_from"] == "the install"
        options += ("--prefix", tmp_path / "new")
        assert "--arch 6.1,5.2" in rebuild(*options, status=2).json["error"]["hint"]


def test_torch_full_gives_th_optim_and_image(prefix):
    run = rebuild("torch-full", *TARGETS, "--prefix", prefix, "--fetch-toolchain", "--json")
    assert run.actions["torch"] == run.actions["cunn"] == "keep"
    th = [
        prefix / "bin/th",
        "-e",
        "require 'optim'; require 'image'; require 'libjpeg'; print(6 * 7)",
    ]
    assert subprocess.run(th, env={}, cwd="/", capture_output=True, text=True).stdout == "42\n"
    listed = subprocess.run(
        [prefix / "bin/luarocks", "list", "--porcelain"], capture_output=True, text=True
    )
    assert {line.split("\t")[0] for line in listed.stdout.splitlines() if line} == set(
        run.actions
    ) - {"luajit"}


def test_a_changed_source_rebuilds_what_is_compiled_against_it(prefix, tmp_path):
    checkout = copy_of_mini_torch(tmp_path)
    append(checkout / "pkg/torch/init.lua", "-- changed\n")
    run = rebuild("plan", "torch", "--source", checkout, "--prefix", prefix, "--json")
    assert [name for name, action in run.actions.items() if action != "keep"] == [
        "torch",
        "nn",
        *GPU_PACKAGES,
    ]
    assert run.json["targets"] == ["5.2", "6.1"]


def test_the_checkout_is_only_read_and_its_stale_build_folder_is_ignored(built, tmp_path):
    checkout = shutil.copytree(MINI_TORCH, tmp_path / "my sources; $(x)")
    write(checkout / "extra/nn/build/CMakeCache.txt", "CMAKE_INSTALL_PREFIX:PATH=/nowhere\n")
    append(checkout / "extra/nn/init.lua", "\n")
    before = snapshot(checkout)
    poison = {"CFLAGS": "-no-such-flag", "LUA_PATH": "/nowhere/?.lua", "MAKEFLAGS": "-n"}
    run = rebuild(
        "nn", "--source", checkout, "--prefix", tmp_path / "pr\u00e9fixe", "--json", env=poison
    )
    assert run.actions["nn"] == "build"
    assert snapshot(checkout) == before


def test_a_prefix_with_a_space_is_refused_at_once(tmp_path):
    run = rebuild(*BUILD, *TARGETS, "--prefix", tmp_path / "my torch", status=2)
    assert "a space" in run.stderr
    assert not list(tmp_path.iterdir())


def test_a_failure_shows_its_first_error_and_leaves_the_install_alone(prefix, tmp_path):
    checkout = copy_of_mini_torch(tmp_path)
    source = next((checkout / "extra/nn/lib").rglob("*.c"))
    append(source, "int broken(void) { return THTensor_gone; }\n")
    before = snapshot(prefix)
    run = rebuild("nn", "--source", checkout, "--prefix", prefix, "--json", status=1)
    assert "THTensor_gone" in run.json["error"]["message"].splitlines()[1]
    assert "THTensor_gone" in Path(run.json["log"]).read_text()
    assert run.causes == ["package-version-skew"]
    assert snapshot(prefix) == before


def test_wrong_flags_stop_the_build_before_anything_is_compiled(prefix, tmp_path):
    checkout = copy_of_mini_torch(tmp_path)
    extra = "list(APPEND CUDA_NVCC_FLAGS -gencode arch=compute_70,code=sm_70)\n"
    append(checkout / "extra/cutorch/lib/THC/cmake/era.cmake", extra)
    run = rebuild("cutorch", *TARGETS, "--source", checkout, "--prefix", prefix, "--json", status=1)
    assert "sm_70" in check(run, "cutorch", "generated flags")["detail"]
    assert "Building NVCC" not in next(prefix.parent.glob("*/logs/2/cutorch.log")).read_text()
    assert prefix.readlink().name == "1"


def test_a_library_with_other_code_than_its_flags_say_is_not_switched_to(prefix, tmp_path):
    recipes = shutil.copytree(PROJECT / "examples/recipes", tmp_path / "recipes")
    append(
        recipes / "square.toml",
        '[[settings]]\nnvcc_flags = ["-gencode", "arch=compute_70,code=sm_70"]\n',
    )
    run = rebuild("square", *TARGETS, "--recipes", recipes, "--prefix", prefix, "--json", status=1)
    assert check(run, "square", "generated flags")["status"] == "passed"
    assert check(run, "square", "GPU code")["detail"].startswith(
        "libsquare.so holds 5.2, 6.1, 7.0, not"
    )
    assert prefix.readlink().name == "1"


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("close({1, 2}, {1, 2.1})", "the result[2] is 2, not 2.1"),
        ("close(0 / 0, 1)", "nan, not 1"),
        ("os.exit(0)", "it stopped early"),
    ],
)
def test_wrong_numbers_mean_no_switch(built, tmp_path, code, complaint):
    rock = command_rock(
        tmp_path / "recipes", "mine", "true", f'checks = [{{ name = "sum", lua = "{code}" }}]'
    )
    run = rebuild(*rock, "--prefix", tmp_path / "install", "--json", status=1)
    assert complaint in check(run, "mine", "sum")["detail"]
    assert not (tmp_path / "install").exists()


def test_a_module_from_outside_the_generation_fails_the_load_check(built, tmp_path):
    rock = command_rock(tmp_path / "recipes", "mine", "true")
    write(tmp_path / "elsewhere/stray.lua", "return 1")
    write(
        tmp_path / "recipes/mine/mine.lua",
        f"package.path = package.path .. ';{tmp_path}/elsewhere/?.lua'; require 'stray'",
    )
    run = rebuild(*rock, "--prefix", tmp_path / "install", "--json", status=1)
    assert "stray.lua from outside" in check(run, "mine", "loads")["detail"]


def test_the_example_recipe_and_a_plain_cmake_one(prefix, tmp_path):
    write(tmp_path / "recipes/answer/answer.c", "int answer(void) { return 42; }\n")
    write(
        tmp_path / "recipes/answer/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.10)\nproject(answer C)\n"
        "add_library(answer SHARED answer.c)\ninstall(TARGETS answer)\n",
    )
    write(tmp_path / "recipes/answer.toml", 'source.path = "answer"\nbuild.kind = "cmake"\n')
    folders = ("--recipes", PROJECT / "examples/recipes", "--recipes", tmp_path / "recipes")
    run = rebuild("square", "answer", *TARGETS, *folders, "--prefix", prefix, "--json")
    assert check(run, "square", "GPU code")["detail"] == "libsquare.so holds exactly 5.2 and 6.1"
    code = "local ffi = require 'ffi'; ffi.cdef 'int answer(void);'"
    code += "; print(ffi.load('answer').answer())"
    assert lua(prefix, code) == "42"


@pytest.mark.parametrize("rockspec_says", ["", "-j64", "-j 64", "-j$(getconf _NPROCESSORS_CONF)"])
def test_make_takes_our_job_slots_whatever_the_rockspec_says(built, tmp_path, rockspec_says):
    rock = command_rock(tmp_path / "recipes", "mine", f"$(MAKE) {rockspec_says}")
    write(tmp_path / "recipes/mine/Makefile", f"all:\n\techo $(MAKEFLAGS) > {tmp_path}/flags\n")
    rebuild(*rock, "--prefix", tmp_path / "install", "-j", 3)
    flags = (tmp_path / "flags").read_text()
    assert "--jobserver-" in flags and not re.search(r"-j ?\d", flags)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_every_child(built, tmp_path, number):
    stubborn = f"(trap '' TERM; exec sleep 600) & echo $! > {tmp_path}/pid; wait"
    words = [
        *command_rock(tmp_path / "recipes", "mine", stubborn),
        "--prefix",
        tmp_path / "install",
    ]
    running = subprocess.Popen([*COMMAND, *map(str, words)], stderr=subprocess.DEVNULL)
    while not (tmp_path / "pid").exists() or not (pid := (tmp_path / "pid").read_text().strip()):
        assert running.poll() is None
        time.sleep(0.05)
    running.send_signal(number)
    assert running.wait() == 130
    assert not os.path.exists(f"/proc/{pid}/cwd")
    assert not (tmp_path / "install.generations/1").exists()


def test_too_little_disk_or_memory_is_said_first(built, tmp_path):
    for key, complaint in (("disk_mb", "the new generation needs"), ("memory_mb", "of memory")):
        rock = command_rock(tmp_path / "recipes", "mine", "true", f"build.{key} = 999_999_999")
        assert complaint in rebuild(*rock, "--prefix", tmp_path / "install", status=1).stderr
        assert not (tmp_path / "install.generations").exists()


def test_a_git_source_is_kept_for_building_offline(built, tmp_path):
    command_rock(tmp_path / "origin", "mine", "true")
    repository = tmp_path / "origin/mine"
    git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in ("init -q", "add .", "commit -qm first"):
        subprocess.run([*git, *words.split()], check=True)
    commit = subprocess.run(
        [*git, "rev-parse", "HEAD"], capture_output=True, text=True
    ).stdout.strip()
    write(repository / "mine.lua", "return 'later'")
    subprocess.run([*git, "commit", "-qam", "second"], check=True)

    recipe = f'source = {{ git = "{repository}", commit = "{commit}" }}\n'
    edit = "[[settings]]\n[[settings.edits]]\nfile = 'mine.lua'\n"
    edit += "anchor = \"%s\"\nreplacement = \"'edited'\"\nwhy = 'w'\n"
    options = ("mine", "--recipes", tmp_path / "recipes", "--prefix", tmp_path / "install")
    write(tmp_path / "recipes/mine.toml", recipe)
    luajit_from_here(tmp_path / "recipes")
    rebuild(*options)
    assert lua(tmp_path / "install", "print((require 'mine'))") == "mine"

    shutil.rmtree(repository)
    write(tmp_path / "recipes/mine.toml", recipe + edit % "'mine'")
    rebuild(*options)
    assert lua(tmp_path / "install", "print((require 'mine'))") == "edited"
    write(tmp_path / "recipes/mine.toml", recipe + edit % "absent")
    assert "lacks the anchor 'absent'" in rebuild(*options, status=1).stderr
    write(tmp_path / "recipes/mine.toml", recipe.replace(commit, "0" * 40))
    assert "cannot fetch" in rebuild(*options, status=1).stderr


def test_verify_judges_the_install_against_other_targets(built):
    options = ("verify", "--prefix", built.json["prefix"], "--json")
    assert rebuild(*options, "--arch", "6.1").json["passed"]
    run = rebuild(*options, "--arch", "8.6", status=1)
    assert (
        check(run, "cunn", "GPU code")["detail"] == "libTHCUNN.so holds 5.2, 6.1; nothing for 8.6"
    )


def test_a_package_whose_library_is_gone_is_not_up_to_date(built, tmp_path):
    write(tmp_path / "gone.c", "int gone(void) { return 1; }\n")
    subprocess.run(["gcc", "-shared", "-o", "libgone.so", "gone.c"], cwd=tmp_path, check=True)
    link = f"cc -shared -Wl,--no-as-needed,-rpath,{tmp_path} -L{tmp_path} -lgone"
    rock = command_rock(tmp_path / "recipes", "mine", f"{link} -o $(LUA_LIBDIR)/libmine.so")
    options = (*rock, "--prefix", tmp_path / "install", "--json")
    rebuild(*options)
    assert rebuild("plan", *options).actions["mine"] == "keep"
    (tmp_path / "libgone.so").unlink()
    assert "libgone.so" in rebuild("plan", *options).json["steps"][-1]["reason"]


def test_the_installs_own_luarocks_builds_by_hand(prefix, tmp_path):
    checkout = copy_of_mini_torch(tmp_path)
    env = {"PATH": f"{cmake_program().parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    for folder, name in (("pkg", "torch"), ("extra", "nn")):
        make = [prefix / "bin/luarocks", "make", f"rocks/{name}-scm-1.rockspec"]
        done = subprocess.run(make, cwd=checkout / folder / name, env=env, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert not list(checkout.glob("pkg/torch/libTH*"))
    assert lua(prefix, "require 'nn'; print(torch.Tensor{1, 2}:sum())") == "3"
