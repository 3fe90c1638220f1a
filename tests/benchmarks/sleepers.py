"""mini-torch with upstream's files, in upstream's order, and compilers that sleep for each.

luarocks, CMake and make are real. A sleeping compiler takes no core, so any machine can stand in
for one of sixteen.
"""

import shlex
import shutil
import string
import subprocess
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from tests.integration.rig import append
from tests.support import MINI_TORCH, PROJECT, write

CORES = 16
_TYPES = ["Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double"]
_BY_HAND = """ReduceApplyUtils Blas Sleep Storage StorageCopy Tensor TensorCopy TensorMath
TensorMath2 TensorMathBlas TensorMathMagma TensorMathPairwise TensorMathReduce TensorMathScan
TensorIndex TensorConv TensorRandom TensorScatterGather TensorTopK TensorSort TensorTypeUtils
SortUtils TensorMode"""
_FOR_EACH_TYPE = ["Sort", "MathCompareT", "MathPointwise", "MathCompare", "MathReduce", "Masked"]
_POINTWISE = (
    "Abs ELU HardTanh LeakyReLU LogSigmoid RReLU Sigmoid SoftPlus Sqrt Square Tanh Threshold"
)
_CUTORCH = [
    *(f"THC{name}.cu" for name in _BY_HAND.split()),
    *(f"generated/THCTensor{name}{kind}.cu" for kind in _TYPES for name in _FOR_EACH_TYPE),
    "THCHalf.cu",
]
_OTHER_LAYERS = [f"{string.ascii_uppercase[n % 22]}Layer{n}" for n in range(54)]
_OTHER_LAYERS += ["LookupTable", "SparseLinear", "Spatial"]
_CUNN = sorted(f"{n}.cu" for n in ("FeatureLPPooling", *_POINTWISE.split(), *_OTHER_LAYERS))
_FILES = {
    "torch": ["lib/TH/THTensor.c", *(f"lib/TH/THOther{n}.c" for n in range(30))],
    "image": ["image.c"],
    "nn": ["lib/THNN/init.c"],
    "cutorch": [*_CUTORCH, "TensorMath.c"],
    "cunn": _CUNN,
}
_FOLDERS = {
    "torch": "pkg/torch",
    "image": "pkg/image",
    "nn": "extra/nn",
    "cutorch": "extra/cutorch/lib/THC",
    "cunn": "extra/cunn/lib/THCUNN",
}
# A .cu file is really compiled once, and from then on its object is copied.
_COMPILER = """#!/bin/sh
for word; do
    case $word in -c) compiles=yes ;; -M) lists=yes ;; *.c | *.cu) source=$word ;; esac
    [ "$last" != -o ] || object=$word
    last=$word
done
[ -z "$lists" ] || {{ echo "object : $source" >"$object"; exit; }}
[ -n "$compiles" ] || exec {real} "$@"
case $source in
{cases}
*) exec {real} "$@" ;;
esac
echo "+ $package" >>${{JOBS:-{folder}/jobs}}
sleep $(awk "{{ print $seconds * \\$1 }}" {folder}/scale)
kept={folder}/objects/${{source##*/}}.o
[ -s "$source" ] || kept={folder}/objects/empty.o
case $kept in
    *.c.o) {real} "$@" ;;
    *) if [ -e "$kept" ]; then cp "$kept" "$object"; else {real} "$@" && cp "$object" "$kept"; fi ;;
esac || exit
echo "- $package" >>${{JOBS:-{folder}/jobs}}
"""


def compile_times(*, fewer_kernels=True):
    """The seconds for each file of each package, in the order of its CMakeLists.txt."""
    lines = (PROJECT / "tests/data/compile-times.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if line.split("\t")[0] in _FILES]
    times = {package: {} for package in _FILES}
    for package, files, count, *seconds in sorted(rows, key=lambda row: row[1] == "others~"):
        patterns = files.rstrip("~").replace("others", "*").split(", ")
        if files.startswith("pointwise"):
            patterns = [f"{name}.cu" for name in _POINTWISE.split()]
        names = [n for n in _FILES[package] if n not in times[package]]
        names = [n for n in names if any(fnmatchcase(n, pattern) for pattern in patterns)]
        assert len(names) == int(count), files
        times[package] |= dict.fromkeys(names, int(seconds[fewer_kernels]))
    return {package: {n: times[package][n] for n in names} for package, names in _FILES.items()}


def shortest_schedule():
    """No order can beat this: all else needs torch, and TensorMath.c needs cutorch's library."""
    times = compile_times()
    torch, cutorch = times.pop("torch"), times["cutorch"]
    spread = sum(sum(files.values()) for files in times.values()) / CORES
    return max(torch.values()) + max(spread, max(cutorch.values()) + cutorch["TensorMath.c"])


@dataclass
class Sleepers:
    folder: Path
    checkout: Path = field(init=False)

    def set_up(self, toolchain):
        folder = self.folder
        self.checkout = shutil.copytree(MINI_TORCH, folder / "checkout")
        self._add_files()
        for name, real in (
            ("cuda/bin/nvcc", toolchain.toolkit.nvcc),
            ("bin/gcc", toolchain.compiler.cc),
        ):
            write(folder / name, self._compiler(real), executable=True)
        (folder / "bin/g++").symlink_to(toolchain.compiler.cxx)
        (folder / "cuda/include").symlink_to(toolchain.toolkit.root / "include")
        (folder / "cuda/lib64").symlink_to(toolchain.toolkit.library_folders[0])
        write(folder / "bin/getconf", f"#!/bin/sh\necho {CORES}\n", executable=True)
        no_ccache = 'amend = true\n[[settings]]\ninherited = true\nenv.CCACHE_DISABLE = "1"\n'
        write(folder / "recipes/cutorch.toml", no_ccache)
        # A sleeping compiler gains nothing from it, and the estimate would count on a gain.
        for name in ("torch", "nn"):
            write(folder / f"recipes/{name}.toml", "amend = true\nbuild.lto = false\n")
        empty = write(folder / "objects/empty.c", "")
        subprocess.run([toolchain.compiler.cc, "-c", empty], cwd=empty.parent, check=True)

    def set_scale(self, scale):
        write(self.folder / "scale", f"{scale}\n")
        write(self.folder / "jobs", "")

    def most_at_once(self, weights):
        """The highest sum of the weights of the packages whose compilers were running."""
        running = highest = 0
        for sign, package in map(str.split, (self.folder / "jobs").read_text().splitlines()):
            running += int(f"{sign}{weights[package]}")
            highest = max(highest, running)
        return highest

    def _add_files(self):
        cutorch = self.checkout / "extra/cutorch"
        for package, names in _FILES.items():
            for name in names:
                path = (
                    cutorch if name == "TensorMath.c" else self.checkout / _FOLDERS[package]
                ) / name
                if not path.exists():
                    write(path, "")
        for package, own, all_of_them in (
            ("cutorch", "THCTensorMath.cu THCTensorMode.cu THCTensorTopK.cu", _CUTORCH),
            ("cunn", "LookupTable.cu SparseLinear.cu Spatial.cu", _CUNN),
            ("torch", "lib/TH/THTensor.c", _FILES["torch"]),
            ("image", 'image ""', ["image", "image.c"]),
        ):
            lists = self.checkout / _FOLDERS[package] / "CMakeLists.txt"
            assert own in lists.read_text()
            lists.write_text(lists.read_text().replace(own, " ".join(all_of_them)))
        append(cutorch / "CMakeLists.txt", "target_sources(cutorch PRIVATE TensorMath.c)\n")

    def _compiler(self, real):
        cases = []
        for package, files in compile_times().items():
            inside = _FOLDERS[package].partition(f"/{package}")[2]
            for name, seconds in files.items():
                path = f"{inside * name.endswith('.cu')}/{name}"
                places = f"*/{package}{path} | */{package}/sandbox/source{path}"
                cases.append(f"{places}) package={package} seconds={seconds} ;;")
        quoted = {"real": shlex.quote(str(real)), "folder": shlex.quote(str(self.folder))}
        return _COMPILER.format(cases="\n".join(cases), **quoted)
