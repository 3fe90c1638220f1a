"""The commands that people expect to answer at once."""

import sys
from pathlib import Path

import nvidia

from tests.benchmarks.timing import REBUILD, command, median_seconds, peak_heap_mb
from tests.integration.rig import BUILD
from tests.support import PROJECT, rebuild


def measure(folder):
    # Today's cuobjdump gives up on the cuSPARSE of CUDA 12.1.
    options = ("--arch", "7.5", "--toolkit", "13.0")
    built = rebuild(*BUILD, *options, "--prefix", folder / "install", "--fetch-toolchain", "--json")
    bare = median_seconds(command(sys.executable, "-c", "pass"), runs=21)
    for name, words in {
        "--help": [],
        "inspect": [folder / "install/lib/libTHC.so.0", "--arch", "7.5"],
        "explain": [PROJECT / "tests/data/explain/docker-cuda75-pascal.log"],
    }.items():
        taken = median_seconds(command(REBUILD, name, *words), runs=21)
        measured = f"{taken * 1000:.0f} ms, {taken / bare:.1f} times `python -c pass`"
        yield f"`rebuild {name}`", measured, "at most 8 times", taken <= 8 * bare

    large = next(Path(built.json["toolkit"]["path"]).rglob("libcusparse.so")).resolve()
    cuobjdump = next(path for place in nvidia.__path__ for path in Path(place).rglob("cuobjdump"))
    theirs = median_seconds(command(cuobjdump, "-lelf", "-lptx", large), runs=3)
    ours = median_seconds(command(REBUILD, "inspect", large))
    heap = peak_heap_mb(f"import rebuild; rebuild.inspect_files({str(large)!r})")
    yield (
        f"`inspect` on cuSPARSE, {large.stat().st_size / 1e6:.0f} MB",
        f"{ours * 1000:.0f} ms, {theirs / ours:.0f} times faster than cuobjdump; "
        f"{heap:.0f} MB of heap",
        "10 times; under 100 MB",
        theirs >= 10 * ours and heap < 100,
    )
