"""Old sources on CUDA 12.1, 12.9 and 13.0, and the compatibility layer that makes it possible."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from rebuild.cuda.compilers import Compiler
from rebuild.cuda.coverage import read_gpu_code
from rebuild.events import silent
from rebuild.toolchain.fetch import fetch
from rebuild.toolchain.model import Download
from rebuild.toolchain.registry import folder_of
from tests.integration import plain
from tests.integration.rig import (
    BUILD,
    CPU_PACKAGES,
    GPU_PACKAGES,
    TARGETS,
    command_rock,
    copy_of_mini_torch,
    hasty_luajit,
    luajit_from_here,
)
from tests.programs import needs
from tests.support import MINI_TORCH, PROJECT, TOOLS, lua, rebuild, write

COMPAT = PROJECT / "recipes/compat"
KERNEL = "__global__ void kernel(float *x) { *x = 1; }\n"


@pytest.fixture(scope="module")
def more_tools(built, real_tools):
    """A folder of their own, or every build of the other tests would look at each of these."""
    folder = TOOLS.with_name("more-data")
    (folder / "rebuild/toolchains").mkdir(parents=True, exist_ok=True)
    for usual in TOOLS.glob("rebuild/toolchains/*-*"):
        if not os.path.lexists(link := folder / usual.relative_to(TOOLS)):
            link.symlink_to(usual)
    return real_tools | {"XDG_DATA_HOME": str(folder)}


@pytest.fixture
def tools_in_use(more_tools):
    return more_tools


@pytest.fixture(scope="module")
def toolkit(more_tools, tmp_path_factory):
    """The folder of a toolkit, which is fetched by building a GPU rock with it."""
    folder, found = tmp_path_factory.mktemp("toolkits"), {}
    shutil.copytree(PROJECT / "examples/recipes/square", folder / "square")
    needs = '{ files = ["lib/lua/*/libsquare.so"], libraries = ["cublas", "curand", "cusparse"] }'
    write(folder / "square.toml", f'source.path = "square"\ngpu = {needs}\n')
    luajit_from_here(folder)

    def get(version):
        if version not in found:
            options = (
                "--recipes",
                folder,
                "--prefix",
                folder / f"p{version}",
                "--toolkit",
                version,
            )
            run = rebuild(
                "square", "--arch", "7.5", *options, "--fetch-toolchain", "--json", env=more_tools
            )
            found[version] = Path(run.json["toolkit"]["path"])
        return found[version]

    return get


def held(prefix):
    files = rebuild("inspect", prefix, "--json").json["files"]
    return [(file["sass"], file["ptx"]) for file in files]


def most_registers(binary):
    (cuobjdump,) = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/cuobjdump")
    usage = subprocess.run([cuobjdump, "-res-usage", binary], capture_output=True, text=True)
    return max(map(int, re.findall(r"REG:(\d+)", usage.stdout)))


def nvcc(toolkit, folder, source, *flags):
    needs("gcc", "g++")
    write(folder / "unit.cu", source)
    command = [toolkit / "bin/nvcc", "-w", "-Xcompiler", "-fPIC", *flags, "unit.cu"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_change_of_targets_rebuilds_the_gpu_packages_exactly(prefix, toolkit):
    run = rebuild(
        *BUILD, "--arch", "12.0+PTX", "--toolkit", toolkit("13.0"), "--prefix", prefix, "--json"
    )
    assert run.json["toolkit"]["version"] == "13.0"
    assert [name for name, action in run.actions.items() if action == "keep"] == CPU_PACKAGES
    assert held(prefix) == [(["12.0"], ["12.0"])] * 2
    edited = [edit["file"] for edit in run.json["edits"] if edit["applied"]]
    assert "lib/THCUNN/generic/LookupTable.cu" in edited
    libraries = ("lib/libTHC.so", "lib/lua/5.1/libTHCUNN.so")
    assert max(most_registers(prefix / name) for name in libraries) == 64
    back = rebuild(*BUILD, *TARGETS, "--toolkit", "12.1", "--prefix", prefix, "--json")
    assert [back.actions[name] for name in GPU_PACKAGES] == ["restore", "restore"]


@pytest.mark.thorough
def test_the_layer_serves_a_thrust_whose_make_pair_forwards_and_that_has_identity(tmp_path):
    bare = Download("nvcc-12.9", ("cuda-version=12.9", "cuda-nvcc-impl", "cuda-cudart-dev"))
    fetch([bare], silent, lambda: None, tmp_path)
    source = "#include <thrust/functional.h>\n"
    source += "__global__ void k(float *x, long i) { thrust::make_pair<float, long>(*x, i); }"
    flags = ("-arch=sm_120", "-ptx")
    assert "make_pair" in nvcc(folder_of(bare), tmp_path, source, *flags).stderr
    done = nvcc(folder_of(bare), tmp_path, source, *flags, f"--pre-include={COMPAT}/torch7_cuda.h")
    assert done.returncode == 0, done.stderr


@pytest.mark.thorough
def test_without_the_cap_pooling_takes_too_many_registers_for_blackwell(toolkit, prefix, tmp_path):
    folders = (
        MINI_TORCH / "extra/cunn/lib/THCUNN",
        *prefix.glob("include/TH*"),
        prefix / "include",
    )
    flags = [f"-I{folder}" for folder in folders]
    flags += ["-D__CUDA_NO_HALF_OPERATORS__", f"--pre-include={COMPAT}/torch7_cuda.h"]
    done = nvcc(
        toolkit("13.0"), tmp_path, '#include "Spatial.cu"', *flags, "-arch=sm_120", "-cubin"
    )
    assert done.returncode == 0, done.stderr
    assert most_registers(tmp_path / "unit.cubin") > 64


@pytest.mark.thorough
def test_old_era_sources_get_the_targets_and_an_absent_anchor_is_a_warning(prefix, tmp_path):
    checkout = copy_of_mini_torch(tmp_path)
    shutil.copytree(MINI_TORCH / "old-era", checkout, dirs_exist_ok=True)
    topk = checkout / "extra/cutorch/lib/THC/THCTensorTopK.cuh"
    topk.write_text(topk.read_text().replace("int smem[32];", "int smem[128];"))
    options = ("--source", checkout, "--prefix", prefix, "--json")
    run = rebuild("torch-stack", "--arch", "6.1+PTX,9.0a", *options)
    assert held(prefix) == [(["6.1", "9.0a"], ["6.1"])] * 2
    logs = [c["detail"] for c in run.json["checks"] if c["name"] == "build log"]
    assert logs == ["the line 'Compiling for CUDA architecture' names the targets"] * 2
    assert "edit skipped" in run.stderr
    assert not (prefix / "lib/libTHC.so.0").exists()


@pytest.mark.thorough
def test_without_the_layer_mini_torch_does_not_build(prefix, tmp_path):
    text = (PROJECT / "recipes/cutorch.toml").read_text()
    write(tmp_path / "recipes/cutorch.toml", re.sub(r"(?m)^(nvcc|c)_headers = .*", "", text))
    run = rebuild(
        *BUILD, *TARGETS, "--recipes", tmp_path / "recipes", "--prefix", prefix, "--json", status=1
    )
    assert run.causes[0] == "source-too-old-for-cuda"


def test_a_bad_combination_fails_in_the_probe(prefix, tmp_path):
    write(tmp_path / "recipes/bad.h", "#error this header and toolkit do not agree\n")
    write(tmp_path / "recipes/cunn.toml", 'amend = true\n[[settings]]\nnvcc_headers = ["bad.h"]\n')
    run = rebuild(
        *BUILD, *TARGETS, "--recipes", tmp_path / "recipes", "--prefix", prefix, "--force", status=1
    )
    assert "cannot compile a probe for cunn" in run.stderr
    assert "this header and toolkit do not agree" in run.stderr
    assert "build cutorch" not in run.stderr


def test_a_card_newer_than_the_toolkit_is_offered_ptx(built):
    options = ("plan", *BUILD, "--arch", "12.0", "--toolkit", plain.toolkit().path, "--json")
    assert "--ptx" in rebuild(*options, status=1).json["error"]["hint"]
    run = rebuild(*options, "--ptx")
    assert run.json["targets"] == ["9.0+PTX"]
    assert "first start takes minutes" in run.json["warnings"][0]


@pytest.mark.thorough
def test_a_fetched_compiler_builds_for_old_nodes(square, tmp_path):
    options = ("--source", MINI_TORCH, "--prefix", tmp_path / "install", "--fetch-toolchain")
    options += (*hasty_luajit(square[1]), "--arch", "6.1", "--compiler", "12.4")
    run = rebuild("square", "image", "trepl", *options, "--json")
    assert run.json["compiler"]["version"] == "12.4.0"
    assert (
        lua(tmp_path / "install", "require 'image'; require 'libpng'; require 'libjpeg'; print(1)")
        == "1"
    )
    names = ("lib/libTH.so", "lib/lua/5.1/libsquare.so", "libexec/luajit")
    libraries = [tmp_path / "install" / name for name in names]
    assert not [
        path for path in libraries if re.search(rb"GLIBC_2\.(1[89]|[2-9]\d)", path.read_bytes())
    ]


@pytest.mark.thorough
def test_a_fetched_compiler_gets_lapack_beside_a_system_openblas(built, tmp_path):
    # Like the system's, it needs a newer C library than the fetched compiler links against.
    code = "#include <sys/stat.h>\nint dgesv_(struct stat *s) { return fstat(0, s); }\n"
    gcc = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libopenblas.so.0", "-o", "libopenblas.so"]
    subprocess.run([*gcc, write(tmp_path / "blas.c", code)], cwd=tmp_path, check=True)
    first = f'amend = true\n[[settings]]\ncmake.CMAKE_LIBRARY_PATH = "{tmp_path}"\n'
    options = (*hasty_luajit(write(tmp_path / "recipes/torch.toml", first).parent), "--json")
    options += ("--source", MINI_TORCH, "--prefix", tmp_path / "install", "--fetch-toolchain")
    checks = rebuild("torch", "--compiler", "12.4", *options).json["checks"]
    assert [check["status"] for check in checks if check["name"] == "LAPACK"] == ["passed"]


def test_cuda_13_builds_with_a_gcc_whose_default_is_cxx14(toolkit, tmp_path):
    old = write(tmp_path / "old/g++", '#!/bin/sh\nexec g++ -std=gnu++14 "$@"\n', executable=True)
    source, flags = "#include <thrust/version.h>\n#include <thrust/pair.h>", ("-ccbin", old, "-E")
    assert "C++17" in nvcc(toolkit("13.0"), tmp_path, source, *flags).stderr
    cure = Compiler(old, old, (9, 5, 0)).nvcc_flags((13, 0))
    assert nvcc(toolkit("13.0"), tmp_path, source, *flags, *cure).returncode == 0


@pytest.mark.thorough
def test_the_layer_leaves_a_mended_fork_alone(toolkit, tmp_path):
    fork = """
#include <cuda_fp16.h>
#include <cusparse.h>
#include <thrust/functional.h>
namespace thrust { template <class T> struct identity { enum { mine = 1 }; }; }
static_assert(thrust::identity<int>::mine, "the fork's own wins");
constexpr int cusparseScsrmm(int x) { return x; }
static_assert(cusparseScsrmm(7) == 7, "the fork's own wins");
__global__ void kernel(half *h, __half2 *pair, float *x) {
  atomicAdd(h, h[1]);
  atomicAdd(pair, pair[1]);
  *x = __shfl_sync(0xffffffff, *x, 0);
}
"""
    headers = [f"--pre-include={COMPAT / name}" for name in ("torch7_cuda.h", "legacy_cusparse.h")]
    done = nvcc(toolkit("13.0"), tmp_path, fork, "-arch=sm_90", "-c", *headers)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("version", "adds"), [(7050, ""), (9020, ""), (10020, "atomicAdd"), (11080, "csrmm")]
)
def test_the_layer_adds_only_what_an_old_toolkit_has_lost(tmp_path, version, adds):
    write(tmp_path / "cuda_runtime_api.h", f"#define CUDART_VERSION {version}\n")
    for name in ("cuda_fp16.h", "cusparse.h"):
        write(tmp_path / name, "")
    headers = [
        word
        for name in ("torch7_cuda.h", "legacy_cusparse.h")
        for word in ("-include", COMPAT / name)
    ]
    command = ["g++", "-E", "-P", "-D__CUDACC__", f"-I{tmp_path}", *headers, "-xc++", "/dev/null"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert adds in text if adds else not text.strip()
    assert "thrust" not in text
    assert ("csrmm" in text) == (version >= 11000)


def test_the_wrapped_device_properties_keep_their_size(toolkit, tmp_path):
    same = 'struct cudaDeviceProp p; _Static_assert(sizeof p == sizeof p.current, "");'
    source = write(tmp_path / "unit.c", f"{same}\nint computeMode, clockRate;\n")
    include = next(toolkit("13.0").glob("targets/*/include"))
    flags = [
        "-std=c99",
        "-fms-extensions",
        "-fsyntax-only",
        "-include",
        COMPAT / "legacy_runtime.h",
    ]
    assert subprocess.run(["gcc", *flags, f"-I{include}", source]).returncode == 0


@pytest.mark.parametrize("version", [pytest.param("12.1", marks=pytest.mark.thorough), "13.0"])
def test_real_binaries_are_judged_container_by_container(toolkit, tmp_path, version):
    def library(name, source, *flags):
        done = nvcc(toolkit(version), tmp_path, source, "-shared", "-o", name, *flags)
        assert done.returncode == 0, done.stderr
        run = rebuild("inspect", tmp_path / name, "--arch", "8.0,9.0", "--json", status=None)
        return list(run.json["files"][0]["verdicts"].values())

    for arch in (80, 90):
        source = KERNEL.replace("kernel", f"kernel{arch}")
        flags = (f"-gencode=arch=compute_{arch},code=sm_{arch}", "-Xfatbin", "-compress-all")
        nvcc(toolkit(version), tmp_path, source, *flags, "-c", "-o", f"{arch}.o")
    # unit.cu and the link step each add a container for nvcc's default target, with no kernel.
    assert library("one.so", "", "90.o") == ["fails", "native"]
    assert library("both.so", "", "80.o", "90.o") == ["fails", "fails"]
    assert library("ptx.so", KERNEL, "-gencode=arch=compute_80,code=compute_80") == ["jit", "jit"]


def test_the_reader_agrees_with_cuobjdump(built):
    library = plain.toolkit().library_folders[0] / "libcurand.so"
    import nvidia

    program = next(path for folder in nvidia.__path__ for path in Path(folder).rglob("cuobjdump"))
    listing = subprocess.run(
        [program, "-lelf", "-lptx", library], capture_output=True, text=True
    ).stdout
    code = read_gpu_code(library)
    assert {arch.code for arch in code.sass} == set(re.findall(r"sm_(\w+)\.cubin", listing))
    assert {arch.code for arch in code.ptx} == set(re.findall(r"sm_(\w+)\.ptx", listing))


@pytest.mark.parametrize("own_copy", [True, False])
def test_sources_with_and_without_their_own_setfuncs_build_on_current_luajit(
    built, tmp_path, own_copy
):
    prefix = built.json["prefix"]
    copy = "static void luaL_setfuncs(lua_State *L, const luaL_Reg *l, int n)"
    copy += " { luaL_register(L, 0, l); }"
    source = write(
        tmp_path / "unit.c",
        f"#include <lauxlib.h>\n{copy * own_copy}\n"
        "static int two(lua_State *L) { lua_pushnumber(L, 2); return 1; }\n"
        'static const luaL_Reg all[] = {{"two", two}, {0, 0}};\n'
        "int luaopen_unit(lua_State *L) { lua_newtable(L); luaL_setfuncs(L, all, 0); return 1; }\n",
    )
    gcc = [
        "gcc",
        "-w",
        "-std=c99",
        "-shared",
        "-fPIC",
        f"-I{prefix}/include",
        source,
        "-o",
        tmp_path / "unit.so",
    ]
    assert (subprocess.run(gcc, capture_output=True).returncode != 0) == own_copy
    subprocess.run([*gcc, "-include", COMPAT / "legacy_lua.h"], check=True)
    assert (
        lua(prefix, f"print(package.loadlib('{tmp_path}/unit.so', 'luaopen_unit')().two())") == "2"
    )


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("THCTensorTypeUtils.cuh", "bool same(half a, half b) { return a.x == b.x; }"),
        ("THCHalf.cu", "int magnitude(half a) { return a.x & 0x7fff; }"),
    ],
)
def test_a_checkout_too_old_for_every_toolkit_is_known_before_compiling(
    built, tmp_path, file, code
):
    checkout = copy_of_mini_torch(tmp_path)
    options = ("--prefix", tmp_path / "install", "--json")
    rebuild("nn", "--source", checkout, *options)
    header = write(checkout / "extra/cutorch/lib/THC" / file, f"{code}\n")
    plan = ("plan", "cunn", "--arch", "7.5", *options)
    assert "--upstream" in rebuild(*plan, "--source", checkout, status=1).json["error"]["hint"]
    unnamed = rebuild(*plan).json
    assert "needs CUDA <9" in unnamed["warnings"][0]
    assert {step["source"]["kind"] for step in unnamed["steps"]} == {"git"}
    write(header, f"#if CUDA_VERSION < 9000\n{header.read_text()}#endif\n")
    assert {step["source"]["kind"] for step in rebuild(*plan).json["steps"]} == {"folder"}


@pytest.mark.thorough
def test_a_new_gcc_still_takes_old_c(built, tmp_path):
    old = "typedef int bool; int *f(long *x) { return x; }"
    rock = command_rock(tmp_path / "recipes", "mine", f"echo '{old}' | cc -c -xc -")
    plain.bare(tmp_path / "install")
    options = ("--compiler", "15", "--fetch-toolchain", "--prefix", tmp_path / "install", "--json")
    assert rebuild(*rock, *options).json["compiler"]["version"].startswith("15.")
