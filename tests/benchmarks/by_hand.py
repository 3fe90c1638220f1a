"""The way without rebuild: `luarocks make` for each rock, with the same toolchain."""

import os
import shutil

from rebuild.toolchain.own_cmake import cmake_program
from tests.benchmarks.timing import command
from tests.integration.rig import command_rock
from tests.support import LUAJIT_FOLDER, PROJECT, rebuild

COMPAT = PROJECT / "recipes/compat"


def commands(folder, plan, first_on_path=(), **variables):
    """One for each step of the plan, the interpreter first. Nothing is verified.

    The compatibility headers go in through the environment: nothing builds without them.
    luarocks is the plain one, without the wrapper that gives it our fixes.
    """
    rebuild(*command_rock(folder / "seed", "seed", "true"), "--prefix", folder / "install")
    root = (folder / "install").resolve()
    checkout = shutil.copytree(plan.checkout, folder / "checkout")
    toolchain = plan.toolchain
    path = (*first_on_path, cmake_program().parent, root / "bin", os.environ["PATH"])
    libraries = [found.file.parent for found in toolchain.libraries.values()]
    env = (
        os.environ
        | plan.env
        | {
            "PATH": ":".join(map(str, path)),
            "CC": str(toolchain.compiler.cc),
            "CUDA_PATH": str(toolchain.toolkit.root),
            "CUDA_NVCC_EXECUTABLE": str(toolchain.toolkit.nvcc),
            "CMAKE_PREFIX_PATH": str(root),
            "CMAKE_LIBRARY_PATH": ":".join(map(str, libraries)),
        }
    )
    layer = f"-D__CUDA_NO_HALF_OPERATORS__;-include;{COMPAT}/torch7_cuda.h;-include;{COMPAT}"
    extra = {
        "cutorch": {
            "TORCH_NVCC_FLAGS": f"{layer}/thrust_iterators.h",
            "CFLAGS": f"-fms-extensions -include {COMPAT}/legacy_runtime.h",
        },
        "cunn": {"TORCH_NVCC_FLAGS": f"{layer}/legacy_cusparse.h"},
    }
    _, *rocks = ((step.name, step.specification.recipe) for step in plan.steps)
    flags = "XCFLAGS=-DLUAJIT_ENABLE_LUA52COMPAT -DLUAJIT_DISABLE_GC64"
    # A plain `make` would compile each file twice, which would flatter us.
    once = ("-C", "src", "BUILDMODE=dynamic", "TARGET_O=libluajit.a")
    make = ("make", f"-j{len(os.sched_getaffinity(0))}", *once, flags)
    return [
        command(*make, cwd=checkout / LUAJIT_FOLDER),
        *(
            command(
                *(root / "libexec/luarocks", "make", "--deps-mode=none", recipe.build.rockspec),
                cwd=checkout / recipe.source.folder,
                env=env | variables | extra.get(name, {}),
            )
            for name, recipe in rocks
        ),
    ]
