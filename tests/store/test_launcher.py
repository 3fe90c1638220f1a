"""Which CUDNN_PATH the launcher lets through to the interpreter."""

import shutil
import subprocess

import pytest

from rebuild.store import launcher
from rebuild.store.layout import Store
from tests.support import write

CONTENTS = {
    "it's 5/libcudnn.so": "\0libcudnn.so.5\0",
    "6": "\0libcudnn.so.6\0",
    "7": "\0libcudnn.so.7\0",
    "9/libcudnn.so.9": "\0libcudnn.so.9\0",
    "renamed/libcudnn.so.5": "\0libcudnn.so.9\0",
}


@pytest.mark.parametrize(
    ("value", "bridges", "bindings", "stays"),
    [
        ("it's 5/libcudnn.so", "5", 5, True),
        ("it's 5", "5", 5, False),
        ("9/libcudnn.so.9", "5", 5, False),
        ("renamed/libcudnn.so.5", "5", 5, False),
        ("gone/libcudnn.so.5", "5", 5, False),
        ("", "5", 5, False),
        ("9", "5", None, False),
        ("9/libcudnn.so.9", "5", 7, True),
        ("9", "", None, True),
        ("9/libcudnn.so.9", "56", 6, False),
        ("9/libcudnn.so.9", "567", 7, False),
        ("9/libcudnn.so.9", "57", 5, False),
        ("9/libcudnn.so.9", "57", None, False),
        ("6", "567", 6, True),
        ("7", "567", 7, True),
        ("7", "567", 5, False),
        ("it's 5/libcudnn.so", "567", 7, False),
        ("it's 5/libcudnn.so", "567", None, True),
        ("7", "567", None, True),
    ],
)
def test_cudnn_path_gives_way_to_the_bridge(tmp_path, value, bridges, bindings, stays):
    store = Store(tmp_path / "install")
    root = store.generation(1)
    (root / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("printenv"), root / "bin/luajit")
    launcher.write_scripts(store, root)
    for name, content in CONTENTS.items():
        write(tmp_path / name, content)
    for major in bridges:
        write(root / f"lib/libcudnn.so.{major}", "")
    if bindings:
        write(root / "share/lua/5.1/cudnn/ffi.lua", f"load('libcudnn.so.{bindings}')")
    value = value and str(tmp_path / value)
    command = [root / "bin/luajit", "CUDNN_PATH"]
    done = subprocess.run(command, env={"CUDNN_PATH": value}, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{value}\n" * stays, "")


def printed(tmp_path, env):
    store = Store(tmp_path / "install")
    root = store.generation(1)
    write(root / "bin/luajit", "#!/bin/sh\n# Written by rebuild. An earlier launcher.\n", True)
    (root / "libexec").mkdir()
    shutil.copy(shutil.which("printenv"), root / "libexec/luajit")
    launcher.write_scripts(store, root)
    lines = subprocess.check_output([root / "bin/luajit"], env=env, text=True).splitlines()
    return dict(line.replace(str(root), "ROOT").split("=", 1) for line in lines)


def test_the_users_variables_reach_the_program(tmp_path):
    """Projects take their options from variables such as these."""
    env = dict.fromkeys(["name", "root", "result", "entry", "prefix", "path"], "mine")
    assert env.items() <= printed(tmp_path, env).items()


def test_the_order_of_the_search_path(tmp_path):
    (tmp_path / ".luarocks").mkdir()
    users = f"/a b/?.so;;{tmp_path}/install/x/?.so;{tmp_path}/install.generations/7/lib/?.so"
    seen = printed(tmp_path, {"HOME": str(tmp_path), "LUA_CPATH": "/no", "LUA_CPATH_5_1": users})
    assert "LUA_CPATH_5_1" not in seen
    assert seen["LUA_CPATH"].split(";") == [
        *("ROOT/lib/lua/5.1/?.so", "ROOT/lib/?.so", "/a b/?.so", "ROOT/x/?.so", "./?.so"),
        *(f"{tmp_path}/.luarocks/lib/lua/5.1/?.so", "/usr/local/lib/lua/5.1/?.so"),
    ]
