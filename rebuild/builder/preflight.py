"""Compiles a probe with the packages' own toolkit, compiler, flags and headers, in seconds."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rebuild import files, process
from rebuild.builder.failure import BuildError
from rebuild.builder.workshop import Workshop
from rebuild.recipe.model import When

_KERNEL = """\
#include <cmath>
#include <cstring>
__global__ void rebuild_probe(float *x) { x[threadIdx.x] = sqrtf(x[threadIdx.x]); }
extern "C" int rebuild_launch(float *x) {
  rebuild_probe<<<1, 1>>>(x);
  return cudaGetLastError();
}
"""
_HOST = "#include <cuda_runtime.h>\nint rebuild_probe_host;\n"


def probe(workshops: Mapping[str, Workshop], logs: Path) -> None:
    """One probe with all their settings will do if it passes; if not, each gets its own."""
    shops = list(workshops.values())
    if len(shops) > 1 and not _trouble(shops):
        return
    for name, shop in workshops.items():
        if trouble := _trouble([shop]):
            toolkit, compiler = shop.toolchain.toolkit, shop.toolchain.compiler
            assert toolkit
            files.write_text(logs / f"{name}-probe.log", trouble)
            raise BuildError(
                f"CUDA {toolkit.version} with {compiler} cannot compile a probe for {name}",
                logs / f"{name}-probe.log",
                "Choose others with --toolkit and --compiler; 'rebuild detect' lists them.",
            )


def _trouble(shops: list[Workshop]) -> str:
    """The command that failed, and its output."""
    holding = [s.model_copy(update={"when": When()}) for shop in shops for s in shop.settings]
    shop = replace(shops[0], folder=shops[0].folder / "probe", all_settings=holding)
    toolkit = shop.toolchain.toolkit
    assert toolkit
    env = shop.set_up() | {"CCACHE_DISABLE": "1"}
    files.write_text(shop.folder / "kernel.cu", _KERNEL)
    files.write_text(shop.folder / "host.c", _HOST)
    includes = [f"-I{toolkit.root}/include"]
    libraries = [f"-L{place}" for place in toolkit.library_folders]
    libraries += [f"-l{name}" for s in shops if s.recipe.gpu for name in s.recipe.gpu.libraries]
    # The toolkit has vouched for each target; the newest is where the headers change most.
    for program, *arguments in (
        ["nvcc", *max(shop.targets).gencode(), "-Xcompiler", "-fPIC", "-c", "kernel.cu"],
        ["cc", "-std=c99", "-fPIC", *includes, "-c", "host.c"],
        ["c++", "-shared", "-o", "probe.so", "kernel.o", "host.o", *libraries],
    ):
        result = process.run([shop.programs / program, *arguments], env=env, cwd=shop.folder)
        if not result.ok:
            return f"$ {program} {' '.join(arguments)}\n{result.output}\n"
    return ""
