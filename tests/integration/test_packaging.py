"""Installed outside the checkout, in each way, it does its main job."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.integration.rig import (
    BUILD,
    TARGETS,
    cache_with_luajit,
    command_rock,
    copy_of_mini_torch,
    luajit_from_here,
)
from tests.programs import needs, needs_namespaces
from tests.support import PROJECT, TOOLS, lua

UV = shutil.which("uv", path=f"{PROJECT}/.tools/uv/bin:{os.environ['PATH']}")
# The caller's own, for the settings and the cache of the package installer.
CALLER = dict(os.environ)

pytestmark = pytest.mark.skipif(not UV, reason="needs uv, which 'make test' installs")


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, requirement, python=sys.executable):
    run(UV, "venv", "--python", python, folder, env=CALLER)
    run(UV, "pip", "install", "--python", folder / "bin/python", requirement, env=CALLER)
    return folder / "bin/rebuild"


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--out-dir", folder, PROJECT, env=CALLER)
    (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
    run("tar", "-xf", sdist, "-C", folder)
    (repository,) = (path for path in folder.iterdir() if path.is_dir())
    git = ("git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.invalid")
    for words in ("init -q", "add .", "commit -qm all"):
        run(*git, *words.split())
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{repository}"}


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_it_brings_its_recipes_and_headers(built, forms, tmp_path, form):
    program = install(tmp_path / "venv", forms[form])
    assert str(tmp_path / "venv") in run(program, "recipes", "cutorch")
    # A restore shows that the headers are the same to the byte; one real build, that it can build.
    assert "build  " not in run(program, "plan", *BUILD, *TARGETS, "--prefix", tmp_path / "install")
    report = run(program, *BUILD, *TARGETS, "--prefix", tmp_path / "install")
    if form == "wheel":
        run(program, "nngraph", "--force", "--prefix", tmp_path / "install")
    assert "libTHCUNN.so holds exactly 5.2 and 6.1" in report
    assert lua(tmp_path / "install", "require 'nngraph'; print(1)") == "1"


@pytest.mark.parametrize("home", ["/usr/share", None], ids=["read-only home", "no home"])
def test_it_builds_offline_for_a_user_who_is_not_root(built, forms, home):
    if os.geteuid() != 0 or not os.path.exists("/usr/bin/python3"):
        pytest.skip("needs root to become another user, and a Python that any user can read")
    needs("setpriv")
    needs_namespaces("-m", "-n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        program = install(folder / "venv", forms["wheel"], "/usr/bin/python3")
        rock = command_rock(folder / "recipes", "mine", "echo 'int x;' | cc -c -xc -")
        luajit_from_here(folder / "recipes", copy_of_mini_torch(folder))
        cache = cache_with_luajit(folder / "cache")
        (folder / "data").mkdir()
        env = {"PATH": "/usr/bin:/bin", "XDG_DATA_HOME": f"{name}/data"} | (
            {"HOME": home} if home else {}
        )
        user = "setpriv --reuid=54321 --regid=54321 --clear-groups"
        script = f'mount --bind -o ro "$0" {name}/data && exec {user} "$@"'
        seed = (program, "luajit", *rock[1:], "--prefix", folder / "install", "--cache", cache)
        words = (program, *rock, "--prefix", folder / "install")
        run("unshare", "-m", "-n", "sh", "-c", script, TOOLS, *seed, env=env, cwd="/")
        run("unshare", "-m", "-n", "sh", "-c", script, TOOLS, *words, env=env, cwd="/")
        assert lua(folder / "install", "print((require 'mine'))") == "mine"
        assert (folder / "install").stat().st_uid == 54321
