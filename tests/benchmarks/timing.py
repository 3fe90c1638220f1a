import statistics
import subprocess
import sys
import time
from pathlib import Path

REBUILD = Path(sys.executable).with_name("rebuild")


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_seconds(action, runs=5):
    action()
    return statistics.median(seconds(action) for _ in range(runs))


def command(*words, status=0, **options):
    """An action that runs a whole process."""

    def run():
        done = subprocess.run(list(map(str, words)), capture_output=True, **options)
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]

    return run


def peak_heap_mb(code):
    """The most that Python's allocator held while `code` ran, in a process of its own."""
    script = f"import tracemalloc as t; t.start()\n{code}\nprint(t.get_traced_memory()[1])"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return int(done.stdout.split()[-1]) / 1e6
