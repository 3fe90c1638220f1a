"""Measures the speed goals: `make bench`, or `make bench ONLY="startup scale"`."""

import os
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import building, cluster, model, scale, schedule, startup
from tests.support import TOOLS

PARTS = {
    "building": building,
    "schedule": schedule,
    "startup": startup,
    "scale": scale,
    "cluster": cluster,
    "model": model,
}

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
print("| Work | Measured | Goal | Met |\n|---|---|---|---|")
missed = False
for name in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {
            "XDG_DATA_HOME": str(TOOLS),
            "XDG_CACHE_HOME": f"{folder}/cache",
            "HOME": folder,
        }
        for work, measured, goal, met in PARTS[name].measure(Path(folder)):
            print(f"| {work} | {measured} | {goal} | {'yes' if met else '**no**'} |", flush=True)
            missed |= not met
sys.exit(missed)
