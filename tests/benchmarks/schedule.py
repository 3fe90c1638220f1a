"""A build of upstream's shape on sixteen cores. SCALE is the share of its times that is slept."""

import os
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import rebuild as library
from rebuild.plan.estimate import forecast
from tests.benchmarks import by_hand
from tests.benchmarks.sleepers import CORES, Sleepers, shortest_schedule
from tests.benchmarks.timing import REBUILD, command, seconds
from tests.integration.rig import cache_with_luajit
from tests.scheduler.simulation import worst_error
from tests.support import MINI_TORCH, rebuild, threads_below

SCALE = float(os.environ.get("SCALE", 0.45))
NAMES = ("torch-stack", "image")
SMALL_MEMORY_MB = 4000
PROCESSES_PER_CORE = 20


def measure(folder):
    rig = set_up(folder)
    yield from the_schedule(rig)
    yield from little_memory(rig)
    yield from the_estimate(rig, CORES, SCALE)
    yield from the_estimate(rig, 2, SCALE / 3)


def set_up(folder):
    real = {"arch": "7.5", "source": MINI_TORCH, "prefix": folder / "real"}
    library.build(
        NAMES, library.Options(**real, fetch_toolchain=not os.environ.get("TEST_OFFLINE"))
    )
    rig = Sleepers(folder / "rig")
    rig.set_up(library.plan_build(NAMES, library.Options(**real, force=True)).toolchain)
    rig.set_scale(0)
    rebuild(*words(options(rig, "warm-up")))
    return rig


def options(rig, name, jobs=CORES):
    """The table has no times for the interpreter, so every build finds that ready."""
    return {
        "arch": "7.5",
        "source": rig.checkout,
        "recipes": rig.folder / "recipes",
        "toolkit": rig.folder / "cuda",
        "compiler": rig.folder / "bin/gcc",
        "jobs": jobs,
        "prefix": rig.folder / name,
    } | ({} if name == "warm-up" else {"cache": cache_with_luajit(rig.folder / f"{name}.cache")})


def words(options):
    return [*NAMES, *(f"--{name}={value}" for name, value in options.items())]


def plan_of(rig):
    return library.plan_build(NAMES, library.Options(**options(rig, "none")))


def cold_build(rig):
    """Its seconds, and the most processes and threads that it had."""
    argv, most = [REBUILD, *words(options(rig, "cold"))], 0
    started = time.monotonic()
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as build:
        while build.poll() is None:
            most = max(most, threads_below(build.pid))
            time.sleep(0.5)
    assert build.returncode == 0
    return time.monotonic() - started, most


def the_schedule(rig):
    first_on_path = [rig.folder / "bin"]
    makes = by_hand.commands(rig.folder / "hand", plan_of(rig), first_on_path, JOBS="/dev/null")[1:]
    rig.set_scale(SCALE)
    with ThreadPoolExecutor() as pool:
        meanwhile = pool.submit(lambda: sum(map(seconds, makes)))
        (ours, processes), baseline = cold_build(rig), meanwhile.result()
    jobs = rig.most_at_once(defaultdict(lambda: 1))
    shortest = SCALE * shortest_schedule()
    measured = f"{ours:.0f} s, {ours / shortest:.2f} of {shortest:.0f} s; {jobs} jobs at most"
    met = ours <= 1.1 * shortest and jobs <= CORES
    yield "Upstream's shape, against the shortest schedule", measured, "at most 1.10", met

    measured = f"{ours / baseline:.2f} of {baseline:.0f} s"
    yield "The same, against by hand", measured, "at most 0.75", ours <= 0.75 * baseline

    most = PROCESSES_PER_CORE * CORES
    yield "Its processes and threads", f"{processes} at most", f"at most {most}", processes <= most


def little_memory(rig):
    memory = {step.name: step.specification.memory_mb for step in plan_of(rig).steps}
    rig.set_scale(0.005)
    env = os.environ | {"SLURM_MEM_PER_NODE": str(SMALL_MEMORY_MB)}
    command(REBUILD, *words(options(rig, "small")), env=env)()
    peak = rig.most_at_once(memory)
    goal, met = f"at most {SMALL_MEMORY_MB} MiB", peak * 1e6 <= SMALL_MEMORY_MB << 20
    yield "The same with little memory", f"jobs of {peak} MB at once", goal, met


def the_estimate(rig, cores, scale):
    """The estimate is pure, so one run's facts serve for every pace that a plan may assume."""
    facts = []

    def noting(*arguments):
        facts.append((time.monotonic(), *arguments))
        return forecast(*arguments)

    rig.set_scale(scale)
    given = library.Options(**options(rig, f"estimate-{cores}", cores))
    with mock.patch("rebuild.scheduler.pace.forecast", noting):
        started = time.monotonic()
        library.build(NAMES, given)
        whole = time.monotonic() - started
    errors = []
    for slowness in (1, 2, 0.5):
        said = [
            (now - started, forecast(replace(plan, pace=scale / slowness), *rest).seconds_left)
            for now, plan, *rest in facts
        ]
        errors.append(worst_error(said, whole))
    work = f"The time left on {cores} cores: as assumed, twice as slow, twice as fast"
    yield work, ", ".join(f"{e:.0%}" for e in errors), "within 25%", max(errors) <= 0.25
