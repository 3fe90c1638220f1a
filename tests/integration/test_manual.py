"""Follows the manual's examples. tests/docs/walks.py lists them, and names these fixtures."""

import os
import shutil
import subprocess
import venv

import pytest

from tests.docs.pages import follow
from tests.docs.walks import ON_ONE_MACHINE, cases
from tests.integration.rig import BUILD, TARGETS
from tests.rocks.making import offer, rock
from tests.support import MINI_TORCH, PROJECT, rebuild, stand_in_gpus, write
from tests.t7.saving import MODELS

LMOD = "/usr/share/lmod/lmod/init/bash"


@pytest.mark.parametrize("walk", cases(ON_ONE_MACHINE))
def test_the_examples_work(built, request, walk):
    for fixture in walk.given:
        request.getfixturevalue(fixture)
    assert walk.prints in follow(walk.examples())


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Here, the install of the fixture `prefix` is the default one. No rocks server is asked."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "server").mkdir()
    monkeypatch.setenv("REBUILD_SERVER", str(tmp_path / "server"))
    return tmp_path


@pytest.fixture
def the_clone(monkeypatch):
    monkeypatch.chdir(PROJECT)


@pytest.fixture
def pip_and_pipx(home, monkeypatch):
    venv.create(home / "venv", with_pip=True)
    subprocess.run([home / "venv/bin/pip", "install", "--quiet", "pipx"], check=True)
    monkeypatch.setenv("PATH", str(home / "venv/bin"), prepend=":")


@pytest.fixture
def a_gtx_1080(home, monkeypatch):
    monkeypatch.setenv("PATH", stand_in_gpus(home / "bin", ("GeForce GTX 1080", "6.1")))


@pytest.fixture
def an_h100(home, monkeypatch):
    monkeypatch.setenv("PATH", stand_in_gpus(home / "bin", ("NVIDIA H100", "9.0")))


@pytest.fixture
def a_cpu_install():
    """With cuBLAS in it, a bundle would be a gigabyte."""
    rebuild("nn", "--source", MINI_TORCH)


@pytest.fixture
def two_generations(prefix):
    rebuild("moses", "--force")


@pytest.fixture
def a_shared_install(home, monkeypatch):
    if not os.path.exists(LMOD):
        pytest.skip("needs Lmod")
    monkeypatch.setenv("BASH_ENV", LMOD)
    # The page speaks to an ordinary user, and luarocks has no --local for root.
    monkeypatch.setenv("USER", "reader")
    rebuild(*BUILD, *TARGETS, "--prefix", home / "apps/torch")


@pytest.fixture
def a_paper(home):
    write(home / "paper/train.lua", "require 'nn'\nrequire 'cjson'\npcall(require, 'display')\n")
    build = 'type = "builtin", modules = { cjson = "lua-cjson.lua" }'
    offer(home / "server", "lua-cjson", build=build)
    offer(home / "server", "threads")


@pytest.fixture
def a_script_that_lacks_a_rock(home, monkeypatch):
    rebuild("trepl", "--source", MINI_TORCH)
    monkeypatch.setenv("PATH", str(home / "torch/install/bin"), prepend=":")
    write(home / "train.lua", "require 'cjson'\n")


@pytest.fixture
def a_makefile(home):
    write(home / "own.c", "int main(void) { return 0; }\n")
    write(home / "Makefile", "own: own.c\n")


@pytest.fixture
def my_rock(home):
    rock(home, "mine").rename(home / "my-rock")


@pytest.fixture
def a_model(home):
    shutil.copy(MODELS / "cudnn-classifier.t7", home / "net.t7")
