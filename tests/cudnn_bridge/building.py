"""Builds the bridge, and what its tests need around it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from tests.cudnn_bridge.rig import ANCHOR

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
SOURCES = PROJECT / "recipes/cudnn-bridge"
STAND_IN = HERE / "stand_in.c"
LUAJIT_SOURCES = PROJECT / "examples/mini-torch/exe/luajit-rocks/luajit-2.1"


def run(*command, **environment):
    words = [str(word) for word in command]
    env = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_bridge(folder, cudnn, *targets, **environment):
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    run("make", "-C", folder, *targets, CUDNN_LIBRARY=cudnn, **environment)
    return folder


def build_stand_in(folder, version):
    """A cuDNN that computes nothing. 8907 is version 8.9.7, and 91002 is 9.10.2."""
    library = folder / f"libcudnn.so.{str(version)[0]}"
    folder.mkdir(exist_ok=True)
    linking = f"-Wl,-soname,{library.name},--default-symver"
    run("cc", "-shared", "-fPIC", f"-DVERSION={version}", linking, "-o", library, STAND_IN)
    return library


def another_install(built, root, version):
    """The bridges that are built, on a stand-in of another version."""
    cudnn = build_stand_in(root / "cudnn", version)
    folder = build_bridge(root / "lib", cudnn, ANCHOR)
    for bridge in built[0].glob("libcudnn.so.?"):
        shutil.copy(bridge, folder)
    return folder, cudnn


def python(code, folder):
    """In a process of its own, where no cuDNN is loaded yet."""
    return run(sys.executable, "-c", dedent(code), LD_LIBRARY_PATH=folder).splitlines()


def real_cudnn():
    """The one that CUDNN_LIBRARY names, or else that of NVIDIA's wheel, if there is one."""
    if named := os.environ.get("CUDNN_LIBRARY"):
        return Path(named)
    in_wheel = "nvidia/cudnn/lib/libcudnn.so.[89]"
    return next((file for folder in sys.path for file in Path(folder).glob(in_wheel)), None)


def find_or_build_luajit(folder):
    if found := shutil.which("luajit"):
        return found
    shutil.copytree(LUAJIT_SOURCES, folder)
    run("make", "-C", folder / "src", f"-j{os.cpu_count()}", "luajit")
    return folder / "src/luajit"


def lua_on_real_cudnn(folder):
    """Gives a function that runs LuaJIT with the bridge and the modules of lua/ within reach."""
    bridge = build_bridge(folder / "bridge", real_cudnn())
    luajit = find_or_build_luajit(folder / "luajit")
    settings = {
        "CUDNN_BRIDGE_TF32": "",
        "CUDNN_LIBRARY": real_cudnn(),
        "LD_LIBRARY_PATH": f"{bridge}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
        "LUA_PATH": f"{HERE}/lua/?.lua;{SOURCES}/?.lua",
    }
    return lambda code, **environment: run(luajit, "-e", code, **settings | environment)
