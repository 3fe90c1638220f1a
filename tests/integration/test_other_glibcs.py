"""Real builds in a Debian 13 root, and real runs on glibc 2.17. The roots need root."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rebuild import Options, configuration
from rebuild.events import silent
from rebuild.plan.inputs import Cluster
from rebuild.store.switch import switch
from rebuild.sync import opened, sync
from tests.integration.rig import BUILD, TARGETS
from tests.support import COMMAND, MINI_TORCH, PROJECT, Run, rebuild, targets_in, write

pytestmark = pytest.mark.thorough


def debian_13(real_tools, *packages):
    if os.geteuid() or not shutil.which("debootstrap"):
        pytest.skip("needs root and debootstrap")
    root = Path(real_tools["XDG_CACHE_HOME"], "-".join(["debian-13", *packages]))
    if not (root / "ready").exists():
        # Our Python needs libffi.
        include = f"--include={','.join(['libffi8', *packages])}"
        subprocess.run(["debootstrap", "--variant=minbase", include, "trixie", root], check=True)
        (root / "ready").touch()
    return root


def inside(root, home, *command, status=0):
    """With no network. Besides the root it sees only our Python, this checkout and `home`."""
    seen = ("/proc", "/dev", sys.base_prefix, sys.prefix, PROJECT, home.parent)
    steps = [["mkdir", "-p", *(f"{root}{folder}" for folder in seen)]]
    steps += [["mount", "--rbind", folder, f"{root}{folder}"] for folder in seen]
    steps += [["exec", "chroot", root, "env", "-i", "PATH=/usr/bin", f"HOME={home}", *command]]
    script = " && ".join(shlex.join(map(str, step)) for step in steps)
    done = subprocess.run(["unshare", "-mn", "sh", "-c", script], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return Run(done.returncode, done.stdout, done.stderr)


@pytest.fixture(scope="module")
def kit(real_tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    rebuild("fetch", *BUILD, *TARGETS, "--to", folder, env=real_tools)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def home_there(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path / ".local", ignore_errors=True)


def test_a_machine_with_no_tools_builds_the_whole_stack_from_a_mirror(real_tools, kit, home_there):
    root = debian_13(real_tools)
    assert not any((root / "usr/bin" / name).exists() for name in ("gcc", "make", "git", "ld"))
    done = inside(root, home_there, *COMMAND, *BUILD, *TARGETS, "--mirror", kit, "--json").json
    assert done["switched"] and done["toolkit"]["version"] == "12.1"
    assert [check for check in done["checks"] if check["status"] in ("failed", "warning")] == []


def test_debian_13s_own_gcc_is_passed_over_for_cuda_12(real_tools, kit, square, home_there):
    root, home = debian_13(real_tools, "g++", "g++-12", "make"), home_there
    build = (*COMMAND, "square", *square, "--arch", "6.1", "--mirror", kit, "--json")
    done = inside(root, home, *build).json
    assert done["compiler"]["path"].startswith(f"{home}/.local/share/rebuild/toolchains/gcc-12-")

    nvcc = (f"{done['toolkit']['path']}/bin/nvcc", "-ccbin", "g++-12", "-o", home / "empty.o")
    assert "cospi" in inside(root, home, *nvcc, "-c", write(home / "empty.cu", ""), status=2).stderr
    refused = inside(root, home, *build, "--compiler", "/usr/bin/gcc-12", status=1).json["error"]
    assert "headers of glibc 2.41, which clash with those of CUDA 12.1" in refused["message"]


def test_an_install_is_rebuilt_for_a_node_with_glibc_2_17_and_runs_on_it(prefix, real_tools):
    options = Options(prefix=prefix, source=MINI_TORCH, fetch_toolchain=True)
    nodes = Cluster(tuple(targets_in("6.1")), None, (2, 17), "old1")
    before = prefix.resolve()
    with opened(configuration.resolve(options), silent, cluster=nodes) as workspace:
        built = sync(workspace, workspace.request(["torch-stack"]))
        switch(workspace.store, built.generation)
    assert built.plan.steps[0].reason.endswith("and the node old1 has glibc 2.17")

    (old,) = built.plan.toolchain.compiler.cc.parents[1].glob("*/sysroot/lib64")
    assert (old / "libc-2.17.so").exists()

    def on_the_old_glibc(root):
        # Started as a command, that old loader mishandles position-independent programs.
        luajit = shutil.copy(root / "libexec/luajit", root / "libexec/old-luajit")
        patchelf = Path(sys.executable).with_name("patchelf")
        subprocess.run([patchelf, "--set-interpreter", old / "ld-2.17.so", luajit], check=True)
        code = "require 'nngraph'; local a = torch.Tensor{{2, 0}, {0, 2}}"
        code += "; print(torch.inverse(torch.mm(a, a)):sum())"
        code += f"; require('ffi').load('{root}/lib/libTHC.so')"
        paths = {"LUA_PATH": f"{root}/share/lua/5.1/?.lua;{root}/share/lua/5.1/?/init.lua"}
        paths |= {"LUA_CPATH": f"{root}/lib/lua/5.1/?.so;{root}/lib/?.so"}
        paths |= {"LD_LIBRARY_PATH": str(old)}
        done = subprocess.run([luajit, "-e", code], env=paths, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert "version `GLIBC_2." in on_the_old_glibc(before)
    assert on_the_old_glibc(prefix.resolve()) == "0.5\n"
