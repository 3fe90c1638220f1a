"""Toolkits and compilers on made-up machines, with shell scripts for programs."""

import os
import platform

import pytest

from rebuild.cuda import compilers, toolkits
from rebuild.cuda.arch import Arch
from tests.support import write

FULL = ("cudart", "cublas", "curand")
MULTIARCH = f"lib/{platform.machine()}-linux-gnu"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    for module in (toolkits, compilers):
        monkeypatch.setattr(module, "_ROOT", tmp_path)
    for name in (*toolkits._VARIABLES, "CC"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "usr/bin"))
    return tmp_path


def nvcc(folder, version, codes="sm_50 sm_90", help=""):
    script = f"""#!/bin/sh
case "$1" in
--version) echo "Cuda compilation tools, release {version}, V{version}.131" ;;
--list-gpu-code) test -n "{codes}" && echo {codes} ;;
--help) echo "{help}" ;;
--dryrun) echo '#$ _HERE_={folder}/bin' >&2 ;;
esac
"""
    return write(folder / "bin/nvcc", script, executable=True)


def furnish(folder, lib="lib64", names=FULL, config="crt/host_config.h", test="__GNUC__ > 13"):
    write(folder / "include" / config, f"#if defined(__GNUC__)\n#if {test}\n#error\n")
    for name in names:
        write(folder / lib / f"lib{name}.so", "")
        write(folder / "include" / ("cuda_runtime.h" if name == "cudart" else f"{name}.h"), "")


def standard(folder, version="12.4", **more):
    nvcc(folder, version)
    furnish(folder, **more)
    return folder


def test_a_standard_toolkit_is_found_once(root, monkeypatch):
    folder = standard(root / "usr/local/cuda-12.4")
    (root / "usr/local/cuda").symlink_to(folder)
    monkeypatch.setenv("PATH", str(root / "usr/local/cuda/bin"))
    assert toolkits.find_toolkits() == [
        toolkits.Toolkit(
            path=folder,
            version=(12, 4),
            chips=(Arch(5, 0), Arch(9, 0)),
            nvcc=folder / "bin/nvcc",
            root=folder,
            library_folders=(folder / "lib64",),
            libraries=frozenset(FULL),
            newest_gcc=(13, 99),
            build="12.4.131",
        )
    ]


def test_the_environment_comes_before_the_usual_places(root, monkeypatch):
    places = [standard(root / name) for name in ("home", "path", "opt/cuda", "fetched")]
    monkeypatch.setenv("CUDA_HOME", str(places[0]))
    monkeypatch.setenv("CUDA_PATH", str(root / "gone"))
    monkeypatch.setenv("PATH", str(places[1] / "bin"))
    assert [toolkit.path for toolkit in toolkits.find_toolkits([places[3]])] == places


def test_conda_keeps_its_files_below_targets(root):
    inner = root / "env/targets/x86_64-linux"
    program = nvcc(root / "env", "12.9")
    furnish(inner, "lib")
    (inner / "bin").mkdir()
    (inner / "bin/nvcc").symlink_to(program)
    found = toolkits.read_toolkit(root / "env")
    assert (found.path, found.root, found.nvcc) == (root / "env", inner, program)
    assert (found.library_folders, found.libraries) == ((inner / "lib",), set(FULL))
    assert toolkits.read_toolkit(inner) == found


def wrap(program, wrapper):
    return write(wrapper, f'#!/bin/sh\nexec {program} "$@"\n', executable=True)


def test_debian_spreads_it_over_usr(root):
    wrapper = wrap(nvcc(root / "usr/lib/nvidia-cuda-toolkit", "11.8"), root / "usr/bin/nvcc")
    furnish(root / "usr", MULTIARCH)
    (found,) = toolkits.find_toolkits()
    assert (found.root, found.nvcc, found.libraries) == (root / "usr", wrapper, set(FULL))
    assert found.library_folders == (root / "usr" / MULTIARCH,)


def test_a_wrapper_script_leads_to_the_real_toolkit(root):
    folder = standard(root / "apps/cuda")
    wrap(folder / "bin/nvcc", root / "usr/bin/nvcc")
    assert [(t.path, t.nvcc) for t in toolkits.find_toolkits()] == [(folder, folder / "bin/nvcc")]


def test_a_library_needs_its_header_and_a_link_that_leads_somewhere(root):
    folder = standard(root / "cuda", names=("cudart", "curand"))
    write(folder / "lib64/libcublas.so", "")
    write(folder / "include/cusparse.h", "")
    (folder / "lib64/libcusparse.so").symlink_to("libcusparse.so.12")
    assert toolkits.read_toolkit(folder).libraries == {"cudart", "curand"}


@pytest.mark.parametrize(("version", "has_it"), [("10.1", True), ("11.0", False)])
def test_only_cuda_10_has_its_cublas_among_the_system_libraries(root, version, has_it):
    folder = standard(root / "cuda", version, names=("cudart",))
    furnish(root / "usr", MULTIARCH, ("cublas",))
    assert ("cublas" in toolkits.read_toolkit(folder).libraries) is has_it


def test_an_old_nvcc_lists_its_targets_in_its_help(root):
    text = "For example, '--gpu-code=sm_13'. Allowed values: 'compute_20','sm_20','sm_21','sm_52'."
    nvcc(root / "cuda", "7.5", codes="", help=text)
    test = "__GNUC__ > 4 || (__GNUC__ == 4 && __GNUC_MINOR__ > 9)"
    furnish(root / "cuda", config="host_config.h", test=test)
    found = toolkits.read_toolkit(root / "cuda")
    assert ([str(chip) for chip in found.chips], found.newest_gcc) == (
        ["2.0", "2.1", "5.2"],
        (4, 9),
    )


def test_the_table_answers_for_an_nvcc_that_does_not(root):
    found = toolkits.read_toolkit(nvcc(root / "cuda", "8.0", codes=""))
    assert (found.chips[0], found.chips[-1], found.libraries) == (Arch(2, 0), Arch(6, 2), set())


@pytest.mark.parametrize("script", ["#!/bin/sh\nexit 1", "#!/bin/sh\necho hello", "\x7fELF junk"])
def test_a_broken_nvcc_is_no_toolkit(root, script):
    write(root / "usr/bin/nvcc", script, executable=True)
    assert toolkits.find_toolkits() == []


def gcc(path, version, with_cxx=True, more=""):
    names = ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    macros = "".join(f"#define {n} {v}\n" for n, v in zip(names, version.split("."), strict=True))
    script = f"""#!/bin/sh
case "$1" in
-dM) echo '{macros}{more}' ;;
-E) grep -q jpeglib.h ;;
*=libstdc++.so.6|*=libjpeg.so) echo "{path.parent.parent}/lib/${{1#*=}}" ;;
*) echo "${{1#*=}}" ;;
esac
"""
    if with_cxx:
        write(path.with_name(path.name.replace("gcc", "g++")), script, executable=True)
    return write(path, script, executable=True)


def test_compilers_come_in_the_order_of_preference(root, monkeypatch):
    for version in ("9.5.0", "12.2.0", "13.1.0"):
        gcc(root / f"usr/bin/gcc-{version.split('.')[0]}", version)
    (root / "usr/bin/gcc").symlink_to("gcc-12")
    (root / "usr/bin/g++").symlink_to("g++-12")
    gcc(root / "opt/rh/devtoolset-7/root/usr/bin/gcc", "7.3.1")
    gcc(root / "fetched/bin/gcc", "12.4.0")
    monkeypatch.setenv("CC", str(gcc(root / "own/bin/x86_64-linux-gcc", "4.9.4")))
    found = [compiler.release for compiler in compilers.find_compilers([root / "fetched"])]
    assert found == ["4.9.4", "12.2.0", "7.3.1", "13.1.0", "9.5.0", "12.4.0"]


def test_what_is_not_a_usable_gcc(root, monkeypatch):
    gcc(root / "usr/bin/gcc-11", "11.4.0", with_cxx=False)
    gcc(root / "usr/bin/gcc", "4.2.1", more="#define __clang__ 1")
    gcc(root / "conda/bin/gcc", "14.1.0")
    gcc(root / "ccache/gcc", "12.2.0")
    (root / "conda/conda-meta").mkdir()
    # Like a folder that we may not enter, a name that is too long makes stat fail.
    folders = ("conda/bin", "ccache", "x" * 300, "usr/bin")
    monkeypatch.setenv("PATH", os.pathsep.join(str(root / folder) for folder in folders))
    assert compilers.find_compilers() == []


def test_what_a_compiler_sees(root):
    found = compilers.read_compiler(gcc(root / "usr/bin/gcc", "12.2.0"))
    assert (found.cxx, found.library_folder) == (root / "usr/bin/g++", root / "usr/lib")
    assert [found.finds_header(name) for name in ("jpeglib.h", "png.h")] == [True, False]
    assert found.find_library("jpeg") == root / "usr/lib/libjpeg.so"
    assert found.find_library("png") is None
