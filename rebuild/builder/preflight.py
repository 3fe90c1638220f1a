"""Compiles a probe with a package's own toolkit, compiler, flags and headers, in seconds."""

from pathlib import Path

from rebuild import files, process
from rebuild.builder.failure import BuildError
from rebuild.builder.workshop import Workshop

_KERNEL = """\
#include <cmath>
#include <cstring>
#include <vector>
__global__ void rebuild_probe(float *x) { x[threadIdx.x] = sqrtf(x[threadIdx.x]); }
extern "C" int rebuild_launch(float *x) {
  rebuild_probe<<<1, std::vector<int>(1).size()>>>(x);
  return cudaGetLastError();
}
"""
_HOST = "#include <cuda_runtime.h>\n#include <lua.h>\nint rebuild_probe_host;\n"


def probe(name: str, workshop: Workshop, log: Path) -> None:
    toolkit, compiler, gpu = (
        workshop.toolchain.toolkit,
        workshop.toolchain.compiler,
        workshop.recipe.gpu,
    )
    assert toolkit and compiler and gpu
    env = workshop.set_up() | {"CCACHE_DISABLE": "1"}
    folder = workshop.folder / "probe"
    files.write_text(folder / "kernel.cu", _KERNEL)
    files.write_text(folder / "host.c", _HOST)
    # The toolkit has vouched for each target; the newest is where the headers change most.
    newest = max(workshop.targets)
    includes = [f"-I{toolkit.root}/include", f"-I{workshop.root}/include"]
    libraries = [f"-L{place}" for place in toolkit.library_folders]
    libraries += [f"-l{library}" for library in gpu.libraries]
    commands = [
        ["nvcc", *newest.gencode(), "-Xcompiler", "-fPIC", "-c", "kernel.cu"],
        ["cc", "-std=c99", "-fPIC", *includes, "-c", "host.c"],
        ["c++", "-shared", "-o", "probe.so", "kernel.o", "host.o", *libraries],
    ]
    for program, *arguments in commands:
        result = process.run([workshop.programs / program, *arguments], env=env, cwd=folder)
        if not result.ok:
            files.write_text(log, f"$ {program} {' '.join(arguments)}\n{result.output}\n")
            raise BuildError(
                f"CUDA {toolkit.version} with {compiler} cannot compile a probe for {name}",
                log,
                "Choose others with --toolkit and --compiler; 'rebuild detect' lists them.",
            )
