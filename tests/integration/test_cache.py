"""Nothing is compiled twice, and nothing stale is ever restored."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import rebuild as library
from rebuild.install.linking import resolve_libraries
from rebuild.store.launcher import version_of
from rebuild.system import elf
from tests.integration import plain
from tests.integration.cudnn import stand_in_cudnn
from tests.integration.rig import (
    BUILD,
    TARGETS,
    append,
    cache_with_luajit,
    command_rock,
    copy_of_mini_torch,
    luajit_from_here,
)
from tests.support import COMMAND, PROJECT, lua, rebuild, write


def names_in(prefix):
    root = Path(prefix).resolve()
    names = (str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir())
    return {name.replace(version_of(Path(prefix)), "VERSION") for name in names}


def search_paths(prefix):
    root = Path(prefix).resolve()
    binaries = (path for path in root.rglob("*") if not path.is_symlink() and elf.is_elf(path))
    return {str(path.relative_to(root)): elf.read_linkage(path).rpath for path in binaries}


def test_another_prefix_restores_every_file_and_is_verified(built, tmp_path):
    run = rebuild(*BUILD, *TARGETS, "--prefix", tmp_path / "other", "--json")
    assert set(run.actions.values()) == {"restore"}
    assert names_in(tmp_path / "other") == names_in(built.json["prefix"])
    assert search_paths(tmp_path / "other") == search_paths(built.json["prefix"])
    assert {("cunn", "GPU code"), ("nn", "forward and backward")} <= {
        (check["package"], check["name"])
        for check in run.json["checks"]
        if check["status"] == "passed"
    }
    paths = (tmp_path / "other/share/lua/5.1/torch/paths.lua").read_text()
    assert f"{tmp_path}/other.generations/1" in paths


def test_a_container_with_its_tools_elsewhere_restores_too(built, real_tools, tmp_path):
    tools = tmp_path / "data/rebuild/toolchains"
    tools.mkdir(parents=True)
    originals = Path(real_tools["XDG_DATA_HOME"], "rebuild/toolchains")
    names = ["cuda-12.1", "lua", "openblas"]
    names += [name for name in ("gcc", "make") if not shutil.which(name)]
    for folder in (f for name in names for f in originals.glob(f"{name}*-*")):
        if subprocess.run(["cp", "-al", folder, tools], capture_output=True).returncode:
            shutil.rmtree(tools / folder.name, ignore_errors=True)
            shutil.copytree(folder, tools / folder.name, symlinks=True)
    run = rebuild(
        *BUILD,
        *TARGETS,
        "--prefix",
        tmp_path / "p",
        "--json",
        env={"XDG_DATA_HOME": tmp_path / "data"},
    )
    assert set(run.actions.values()) == {"restore"}
    mapped = lua(
        tmp_path / "p",
        "require 'torch'; package.loadlib(package.searchpath('libTHCUNN', package.cpath), 'x');"
        "print(io.open('/proc/self/maps'):read('*a'))",
    )
    assert f"{tools}/cuda-12.1" in mapped
    assert str(originals) not in mapped
    assert search_paths(tmp_path / "p") == {
        name: tuple(entry.replace(str(originals.resolve()), str(tools)) for entry in entries)
        for name, entries in search_paths(built.json["prefix"]).items()
    }
    # Or the next build here would want a file that only the first container has.
    naming = ["grep", "-rlIF", originals, "--exclude-dir=.rebuild", tmp_path / "p"]
    assert subprocess.run(naming, capture_output=True, text=True).stdout == ""


def test_a_restored_bridge_is_the_built_one_and_both_load_the_toolkits_cublas(built, tmp_path):
    cudnn = tmp_path / "cudnn"
    env = stand_in_cudnn(cudnn, 50, 60) | {
        "XDG_CACHE_HOME": cache_with_luajit(tmp_path / "c/rebuild").parent
    }
    # conda-forge's cuDNN comes with a cuBLAS of its own.
    for name in ("libcublas.so.12", "libcublasLt.so.12"):
        shutil.copy(cudnn / "lib/libcudnn.so.9", cudnn / "lib" / name)
    luajit_from_here(tmp_path / "recipes")
    anchors = []
    for action in ("build", "restore"):
        here = ("--prefix", tmp_path / action, "--recipes", tmp_path / "recipes", "--json")
        run = rebuild("cudnn-bridge", *TARGETS, *here, env=env)
        assert run.actions["cudnn-bridge"] == action
        anchors.append((tmp_path / action / "lib/libcudnn-bridge-anchor.so").resolve())
    assert names_in(tmp_path / "build") == names_in(tmp_path / "restore")
    assert search_paths(tmp_path / "build") == search_paths(tmp_path / "restore")
    assert anchors[0].read_bytes() == anchors[1].read_bytes()
    loaded = resolve_libraries(anchors[1])
    assert loaded["libcudnn.so.9"].parent == cudnn / "lib"
    assert loaded["libcublasLt.so.12"].parent == plain.toolkit().library_folders[0]


def change_source(scene):
    append(scene.checkout / "extra/cunn/init.lua", "\n")


def change_dependency(scene):
    append(scene.checkout / "pkg/cwrap/init.lua", "\n")


def change_recipe(scene):
    write(scene.recipes / "cunn.toml", 'amend = true\n[[settings]]\nnvcc_flags = ["-O2"]\n')


def change_edit(scene):
    text = (PROJECT / "recipes/cutorch.toml").read_text()
    write(scene.recipes / "cutorch.toml", text.replace("smem[64]", "smem[96]"))


def change_included_header(scene):
    shutil.copy(PROJECT / "recipes/cutorch.toml", scene.recipes)
    shutil.copytree(PROJECT / "recipes/compat", scene.recipes / "compat")
    assert scene.action() == "restore"
    append(scene.recipes / "compat/legacy_warp.h", "\n")


def change_targets(scene):
    scene.options["arch"] = "6.1+PTX,5.2"


def change_toolkit(scene):
    real = Path(scene.built.json["toolkit"]["path"])
    (scene.folder / "cuda").mkdir()
    (scene.folder / "cuda/targets").symlink_to(real / "targets")
    patched = f'#!/bin/sh\n{real}/bin/nvcc "$@" | sed "s/V12.1.[0-9]*/V12.1.999/"\n'
    scene.options["toolkit"] = write(scene.folder / "cuda/bin/nvcc", patched, executable=True)


def change_compiler(scene):
    cc = Path(scene.built.json["compiler"]["path"])
    for name in ("g++", "gcc"):
        script = f'#!/bin/sh\nexec {cc.with_name(cc.name.replace("gcc", name))} "$@"\n'
        scene.options["compiler"] = write(scene.folder / "bin" / name, script, executable=True)


def change_interpreter(scene):
    rock, *_ = command_rock(scene.recipes, "seed", "true")
    library.build(rock, library.Options(**scene.options))
    assert scene.action() == "restore"
    append(scene.options["prefix"] / "include/luajit.h", "\n")


def change_processor(scene):
    scene.monkeypatch.setattr(platform, "machine", lambda: "riscv64")


def change_libc(scene):
    scene.monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.5"))


class Scene:
    def __init__(self, built, folder, monkeypatch):
        self.built, self.folder, self.monkeypatch = built, folder, monkeypatch
        self.checkout, self.recipes = copy_of_mini_torch(folder), folder / "recipes"
        self.recipes.mkdir()
        self.options = {
            "arch": "5.2,6.1",
            "prefix": folder / "p",
            "source": self.checkout,
            "recipes": self.recipes,
        }

    def action(self):
        return library.plan_build("cunn", library.Options(**self.options)).steps[-1].action


@pytest.mark.parametrize(
    "change", [value for name, value in globals().items() if name.startswith("change_")]
)
def test_each_input_is_in_the_key(built, tmp_path, monkeypatch, change):
    scene = Scene(built, tmp_path, monkeypatch)
    assert scene.action() == "restore"
    change(scene)
    assert scene.action() == "build"


def test_a_damaged_entry_is_noticed_and_replaced(built, tmp_path):
    rock = (
        *command_rock(tmp_path / "recipes", "mine", "true"),
        "--cache",
        cache_with_luajit(tmp_path / "cache"),
        "--json",
    )
    before = set((tmp_path / "cache/packages").iterdir())
    rebuild(*rock, "--prefix", tmp_path / "first")
    (entry,) = set((tmp_path / "cache/packages").iterdir()) - before
    entry.write_bytes(entry.read_bytes().replace(b"return 'mine'", b"return 'evil'"))
    second = rebuild(*rock, "--prefix", tmp_path / "second")
    assert (second.actions["mine"], "damaged" in second.stderr) == ("build", True)
    assert rebuild(*rock, "--prefix", tmp_path / "third").actions["mine"] == "restore"
    assert lua(tmp_path / "third", "print((require 'mine'))") == "mine"


def test_an_open_cache_gets_nothing_but_entries(built, home, tmp_path):
    """ccache's objects and the programs of `exec` cannot be judged one by one."""
    cache = cache_with_luajit(tmp_path / "cache")
    cache.chmod(0o1777)
    options = ("--prefix", tmp_path / "p", "--cache", cache)
    env = {"XDG_CACHE_HOME": home}
    seen = f'echo "$CCACHE_DIR" > {tmp_path}/seen'
    rock = command_rock(tmp_path / "recipes", "mine", seen, "[gpu]\nfiles = []")
    rebuild(*rock, *TARGETS, *options, env=env)
    assert (tmp_path / "seen").read_text() == f"{home}/rebuild/ccache\n"
    compiler = rebuild("exec", *options, *rock[1:3], "--", "sh", "-c", "echo $CC", env=env).stdout
    assert compiler.startswith(f"{home}/rebuild/exec/")
    assert os.listdir(cache) == ["packages"]


def test_builds_at_the_same_time_share_one_cache(built, tmp_path):
    words = [
        *command_rock(tmp_path / "recipes", "mine", "true"),
        "--cache",
        cache_with_luajit(tmp_path / "cache"),
        "-q",
    ]
    before = len(os.listdir(tmp_path / "cache/packages"))
    running = [
        subprocess.Popen([*COMMAND, *words, "--prefix", tmp_path / f"p{n}"]) for n in range(4)
    ]
    assert [process.wait() for process in running] == [0] * 4
    assert len(os.listdir(tmp_path / "cache/packages")) == before + 1
    assert rebuild("plan", *words, "--prefix", tmp_path / "new", "--json").actions == {
        "luajit": "restore",
        "mine": "restore",
    }


def test_a_cache_that_cannot_be_written_is_only_a_warning(built, tmp_path):
    rock = command_rock(tmp_path / "recipes", "mine", "true")
    rebuild("luajit", *rock[1:], "--prefix", tmp_path / "p")
    run = rebuild(*rock, "--cache", write(tmp_path / "a file", ""), "--prefix", tmp_path / "p")
    assert "mine was not cached" in run.stderr


def test_after_a_failure_finished_packages_and_object_files_are_kept(built, tmp_path):
    recipes = shutil.copytree(PROJECT / "examples/recipes", tmp_path / "recipes")
    recipe = recipes / "square.toml"
    recipe.write_text(recipe.read_text().replace('["cutorch"]', '["first"]'))
    command_rock(recipes, "first", "true")
    rockspec = recipes / "square/square-scm-1.rockspec"
    rockspec.write_text(
        rockspec.read_text().replace(
            "cd build && $(MAKE) install",
            f"test -e {tmp_path}/mended && cd build && $(MAKE) install",
        )
    )
    # As in THC's generic headers, #line gives a name that is no path from the build folder.
    generic = write(recipes / "square/generic/body.cu", "__device__ int one() { return 1; }\n")
    append(recipes / "square/square.cu", '#line 1 "generic/body.cu"\n#include "generic/body.cu"\n')
    log = tmp_path / "ccache.log"
    append(recipe, f'[[settings]]\nenv.CCACHE_STATSLOG = "{log}"\n')
    options = ("square", "--arch", "6.1", "--recipes", recipes)
    options += ("--cache", cache_with_luajit(tmp_path / "cache"))
    options += ("--prefix", tmp_path / "p", "--json")

    def last_compile():
        return re.findall(r"(?m)^(?:\w+_)?cache_(hit|miss)$", log.read_text())[-1]

    rebuild(*options, status=1)
    assert last_compile() == "miss"
    (tmp_path / "mended").touch()
    assert rebuild(*options).actions == {"luajit": "restore", "first": "restore", "square": "build"}
    assert last_compile() == "hit"

    append(generic, "__device__ int two() { return 2; }\n")
    rebuild(*options)
    assert last_compile() == "miss"
