"""A build of upstream's shape on sixteen cores. SCALE is the share of its times that is slept."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import rebuild as library
from tests.benchmarks import by_hand
from tests.benchmarks.sleepers import CORES, Sleepers, shortest_schedule
from tests.benchmarks.timing import REBUILD, command, seconds
from tests.integration.rig import cache_with_luajit
from tests.support import MINI_TORCH, rebuild

SCALE = float(os.environ.get("SCALE", 1 / 3))
NAMES = ("torch-stack", "image")
SMALL_MEMORY_MB = 4000


def measure(folder):
    real = {"arch": "7.5", "source": MINI_TORCH, "prefix": folder / "real"}
    library.build(
        NAMES, library.Options(**real, fetch_toolchain=not os.environ.get("TEST_OFFLINE"))
    )
    rig = Sleepers(folder / "rig")
    rig.set_up(library.plan_build(NAMES, library.Options(**real, force=True)).toolchain)
    options = {
        "arch": "7.5",
        "source": rig.checkout,
        "recipes": rig.folder / "recipes",
        "toolkit": rig.folder / "cuda",
        "compiler": rig.folder / "bin/gcc",
        "jobs": CORES,
    }
    words = [*NAMES, *(f"--{name}={value}" for name, value in options.items())]

    def cold(name, **env):
        """The table has no times for the interpreter, so both sides find that ready."""
        places = ("--prefix", folder / name, "--cache", cache_with_luajit(folder / f"{name}.cache"))
        return seconds(command(REBUILD, *words, *places, env=os.environ | env))

    rig.set_scale(0)
    rebuild(*words, "--prefix", folder / "warm-up")
    plan = library.plan_build(NAMES, library.Options(**options, prefix=folder / "none"))
    memory = {step.name: step.specification.memory_mb for step in plan.steps}

    makes = by_hand.commands(folder / "hand", plan, [rig.folder / "bin"], JOBS="/dev/null")[1:]
    rig.set_scale(SCALE)
    with ThreadPoolExecutor() as pool:
        meanwhile = pool.submit(lambda: sum(map(seconds, makes)))
        ours, baseline = cold("cold"), meanwhile.result()
    jobs = rig.most_at_once(defaultdict(lambda: 1))
    shortest = SCALE * shortest_schedule()
    measured = f"{ours:.0f} s, {ours / shortest:.2f} of {shortest:.0f} s; {jobs} jobs at most"
    met = ours <= 1.1 * shortest and jobs <= CORES
    yield "Upstream's shape, against the shortest schedule", measured, "at most 1.10", met

    measured = f"{ours / baseline:.2f} of {baseline:.0f} s"
    yield "The same, against by hand", measured, "at most 0.75", ours <= 0.75 * baseline

    rig.set_scale(0.005)
    cold("small", SLURM_MEM_PER_NODE=str(SMALL_MEMORY_MB))
    peak = rig.most_at_once(memory)
    goal = f"at most {SMALL_MEMORY_MB} MiB"
    yield (
        "The same with little memory",
        f"jobs of {peak} MB at once",
        goal,
        peak * 1e6 <= SMALL_MEMORY_MB << 20,
    )
