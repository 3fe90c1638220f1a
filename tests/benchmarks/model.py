"""A 2 GB model takes under 200 MB to show or convert, and about the time of copying it."""

import os
import statistics
import subprocess
import time

from rebuild.t7.encode import encode
from rebuild.t7.objects import TENSOR_TYPES, Instance, Storage, Table, Tensor
from tests.benchmarks.timing import REBUILD

LAYERS, PLANES, RUNS = 53, 1024, 3


def write_model(path):
    """Convolutions of cudnn's, whose weights are views of one storage, as after getParameters."""
    shape, count = (PLANES, PLANES, 3, 3), PLANES * PLANES * 9
    storage = Storage(TENSOR_TYPES["torch.CudaTensor"], LAYERS * count)
    sizes = {"nInputPlane": PLANES, "nOutputPlane": PLANES, "kW": 3, "kH": 3}
    fields = (sizes | {"weight": Tensor.dense(storage, shape, n * count)} for n in range(LAYERS))
    layers = (Instance("cudnn.SpatialConvolution", 1, [Table(each)]) for each in fields)
    model = Instance("nn.Sequential", 1, [Table({"modules": Table.of(*layers)})])
    block = os.urandom(PLANES * 9 * 4)
    with path.open("wb") as file:
        encode(model, file, lambda _, out: out.writelines([block] * PLANES * LAYERS))
        os.fsync(file.fileno())


def seconds_and_megabytes(out, *words):
    """The peak resident set counts mapped files too, and is never below this process's own."""
    out.unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def measure(folder):
    model, out = folder / "model.t7", folder / "out"
    write_model(model)
    commands = {
        "copy": ("sh", "-c", 'cp --reflink=never "$0" "$1" && sync "$1"', model, out),
        "model": (REBUILD, "model", model),
        "model --to-cpu": (REBUILD, "model", model, "--to-cpu", out),
        "model --weights": (REBUILD, "model", model, "--weights", out),
    }
    rounds = [{n: seconds_and_megabytes(out, *w) for n, w in commands.items()} for _ in range(RUNS)]
    times = {name: statistics.median(each[name][0] for each in rounds) for name in commands}
    copying = times.pop("copy")
    for name, taken in times.items():
        peak = max(each[name][1] for each in rounds)
        yield (
            f"`{name}` on {model.stat().st_size / 1e9:.1f} GB",
            f"{taken:.1f} s, against {copying:.1f} s to copy it; {peak:.0f} MB resident",
            "at most 1.5 times the copy; under 200 MB",
            taken <= 1.5 * copying and peak < 200,
        )
