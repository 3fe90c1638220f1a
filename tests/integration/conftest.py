"""Real luarocks, CMake and nvcc. One cold build fills a cache that the other tests restore from.

To keep that cache between runs, name a folder for it in TEST_CACHE.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rebuild.system.lock import locked
from tests.integration import plain
from tests.integration.rig import BUILD, TARGETS, luajit_from_here
from tests.integration.users import machine_with_two_users
from tests.support import PROJECT, TOOLS, Run, rebuild, write

SQUARE = """
[source]
path = "square"
[gpu]
files = ["lib/lua/*/libsquare.so"]
[[checks]]
name = "the node's own trouble"
lua = '''
local trouble = io.open(%r .. (io.popen('uname -n'):read()))
if trouble then assert(loadstring(trouble:read('*a')))() end
'''
"""


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all parallel workers see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def real_tools(shared):
    with locked(shared / "luajit.lock", "LuaJIT's source", wait=True):
        subprocess.run([PROJECT / ".ci/fetch-luajit"], check=True)
    cache = Path(os.environ.get("TEST_CACHE") or shared / "cache")
    return {"XDG_DATA_HOME": str(TOOLS), "XDG_CACHE_HOME": str(cache)}


@pytest.fixture
def tools_in_use(real_tools):
    return real_tools


@pytest.fixture(autouse=True)
def _use_real_tools(tools_in_use, monkeypatch):
    for name, value in tools_in_use.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def built(real_tools, shared):
    """The run of the main job. Its prefix is `built.json["prefix"]`; leave that as it is."""
    folder = shared / "built"
    folder.mkdir(exist_ok=True)
    with locked(folder / "lock", "the main job", wait=True):
        if not (folder / "report").exists():
            options = ("--prefix", folder / "install", "--fetch-toolchain", "--json")
            env = real_tools | {"HOME": folder}
            write(
                folder / "report", rebuild(*BUILD, *TARGETS, *options, env=env, cwd=folder).stdout
            )
    return Run(0, (folder / "report").read_text(), "")


@pytest.fixture
def tmp_path(tmp_path, tmp_path_factory):
    """One path for all tests of a worker, so that an install made for one can be copied for all."""
    same = tmp_path.rename(tmp_path_factory.getbasetemp() / "current")
    yield same
    same.rename(tmp_path)


@pytest.fixture
def prefix(built, tmp_path):
    """An install of its own for 5.2 and 6.1."""
    path, kept = tmp_path / "torch/install", tmp_path.with_name("restored")
    if kept.exists():
        shutil.copytree(kept, path.parent, symlinks=True)
    else:
        rebuild(*BUILD, *TARGETS, "--prefix", path)
        shutil.copytree(path.parent, kept, symlinks=True)
    return path


@pytest.fixture
def old(built, tmp_path, monkeypatch):
    """A plain install with luarocks 2, an empty server, and a cache of its own."""
    (tmp_path / "server").mkdir()
    monkeypatch.setenv("REBUILD_SERVER", str(tmp_path / "server"))
    monkeypatch.setenv("REBUILD_PREFIX", str(tmp_path / "torch/install"))
    monkeypatch.setenv("REBUILD_CACHE", str(tmp_path / "cache"))
    return plain.bare(tmp_path / "torch/install")


@pytest.fixture
def machine(built):
    """One with an admin and a second user."""
    with machine_with_two_users() as found:
        yield found


@pytest.fixture
def square(built, tmp_path):
    """The options that build a small GPU rock with no Torch below it, in seconds."""
    shutil.copytree(PROJECT / "examples/recipes/square", tmp_path / "recipes/square")
    write(tmp_path / "recipes/square.toml", SQUARE % str(tmp_path / "trouble-on-"))
    luajit_from_here(tmp_path / "recipes")
    return "--recipes", tmp_path / "recipes"
