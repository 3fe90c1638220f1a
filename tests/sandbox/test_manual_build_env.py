import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from rebuild.errors import UsageError
from rebuild.install.relocate import relocate_files
from rebuild.plan.model import Specification
from rebuild.recipe.model import Recipe, Setting, Source
from rebuild.sandbox.manual_build_env import install_manual_build_env, write_manual_build_env
from tests.support import write

RELEASED_WRAPPER = """#!/bin/sh
# Written by rebuild. What luarocks compiles gets the install's build environment.
exit 1
"""


@pytest.fixture
def spec(tmp_path):
    cc = write(tmp_path / "tools/cc", '#!/bin/sh\necho "$@"\n', executable=True)
    compiler = SimpleNamespace(cc=cc, cxx=cc, lenient_c_flags=["-ours"], library_folder=None)
    recipe = Recipe(rock="mine", source=Source(folder="mine"), general_cures=True)
    setting = Setting(env={"ODD": "it's $HOME `x`"})
    return Specification(recipe, (setting,), "", compiler=compiler, make=Path("/usr/bin/make"))


def output(*command, **env):
    return subprocess.check_output(command, env={"PATH": "/usr/bin:/bin", **env}, text=True)


@pytest.mark.parametrize("cache", ["plain", "my cache", "it's (mine) $x"])
def test_cc_works_unquoted_whatever_the_cache_is_called(spec, tmp_path, cache):
    run = write_manual_build_env(spec, tmp_path / "install", tmp_path / cache)
    assert output(run, "sh", "-c", "$CC -Werror a.c") == "-ours a.c\n"
    makefile = write(tmp_path / "Makefile", "all:\n\t@$(CXX) -Werror b.cpp\n")
    assert output(run, "make", "-f", makefile) == "b.cpp\n"


def test_a_cache_that_path_cannot_hold_is_refused(spec, tmp_path):
    with pytest.raises(UsageError, match="PATH cannot hold"):
        write_manual_build_env(spec, tmp_path / "install", tmp_path / "a:b")


def test_values_stay_text_and_the_users_variables_stay(spec, tmp_path):
    run = write_manual_build_env(spec, tmp_path, tmp_path / "env")
    seen = output(run, "printenv", "ODD", "folder", "PATH", folder="mine").splitlines()
    assert seen == ["it's $HOME `x`", "mine", f"{tmp_path}/env/bin:/usr/bin:/bin"]


def test_a_released_wrapper_is_replaced_and_the_new_one_can_be_moved(spec, tmp_path):
    old, new = tmp_path / "1", tmp_path / "2"
    write(old / "bin/luarocks", RELEASED_WRAPPER, executable=True)
    write(old / "libexec/luarocks", '#!/bin/sh\necho "$CC"\n$CC "$@"\n', executable=True)
    install_manual_build_env(spec, old, (), [])
    shutil.move(old, new)
    names = [str(path.relative_to(new)) for path in new.rglob("*") if path.is_file()]
    relocate_files(new, names, {str(old): str(new)})
    assert output(new / "bin/luarocks", "make") == f"{new}/libexec/build/bin/cc\n-ours make\n"


def test_optional_cuda_is_found_only_once_the_gpu_packages_are_there(spec, tmp_path):
    """The first CMake is gone, so the spare one runs."""
    run = write_manual_build_env(spec, tmp_path, tmp_path / "env", tmp_path / "gone/cmake")
    write(tmp_path / "rock/FindCUDA.cmake", 'message(STATUS "looked for CUDA")\n')
    lines = "project(rock NONE)\nset(CMAKE_MODULE_PATH ${CMAKE_SOURCE_DIR})\nfind_package(CUDA)\n"
    rock = write(tmp_path / "rock/CMakeLists.txt", lines).parent
    configure = (run, "cmake", "-S", rock, "-B", rock / "build")
    assert "looked for CUDA" not in output(*configure)
    write(tmp_path / "share/lua/5.1/cutorch/init.lua", "")
    assert "looked for CUDA" in output(*configure)
