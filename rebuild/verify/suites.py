"""The packages' own tests, each in a process of its own: one GPU error fails all that follow."""

import itertools
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rebuild.events import Event, Progress, task
from rebuild.install.tree import Install
from rebuild.recipe.model import Suite
from rebuild.system import process
from rebuild.system.resources import Resources
from rebuild.system.scripts import literal
from rebuild.system.text import read_text
from rebuild.verify.check import Check, Status
from rebuild.verify.lua import LuaOutcome, run_lua

_RERUNS = 2
# Two threads still exercise the parallel code, and must not spin while others wait for a core.
_SHARING_CORES = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}


@dataclass(frozen=True)
class SuiteLimits:
    """`seconds` are for each test; `jobs` and `memory`, in bytes, for all that run at once."""

    seconds: float
    jobs: int
    memory: int

    def at_once(self, suite: Suite) -> int:
        return Resources(self.jobs, self.memory).jobs(suite.memory_mb)


def run_suite(
    package: str,
    suite: Suite,
    install: Install,
    env: Mapping[str, str],
    limits: SuiteLimits,
    progress: Progress,
) -> list[Check]:
    prelude = f"{read_text(suite.prelude)}\n" if suite.prelude else ""
    listing = run_lua(install, prelude + suite.list, env)
    if listing.status != "passed":
        return [Check(package, "test suite", listing.status, listing.detail)]
    if not listing.items:
        return [Check(package, "test suite", "failed", "it lists no tests")]
    runs: dict[str, list[LuaOutcome]] = {name: [] for name in sorted(listing.items)}
    due = [name for name in runs if name not in suite.known_wrong]
    started = itertools.count()

    def run(name: str) -> None:
        percent = min(99, 100 * next(started) // len(due))
        progress(Event("output", f"[{percent:3}%] {name}", package))
        code = f"{prelude}local name = {literal(name)}\n{suite.run}"
        # Some tests write a file of a fixed name into the current folder.
        with tempfile.TemporaryDirectory() as folder:
            own = {**_SHARING_CORES, **env}
            runs[name].append(run_lua(install, code, own, limits.seconds, cwd=Path(folder)))

    with task(progress, package, "test"):
        process.in_parallel([partial(run, name) for name in due], limits.at_once(suite))
        # Alone, in case it was a neighbour that took its memory or its time.
        for name, _ in itertools.product(due, range(_RERUNS)):
            if verdict(name, runs[name], suite)[0] == "failed":
                run(name)
    return [
        Check(package, f"test {name}", *verdict(name, outcomes, suite), of_suite=True)
        for name, outcomes in runs.items()
    ]


def verdict(name: str, outcomes: Sequence[LuaOutcome], suite: Suite) -> tuple[Status, str]:
    """What a test's runs amount to."""
    if name in suite.known_wrong:
        return "not-run", f"known to be wrong: {suite.known_wrong[name]}"
    first, last = outcomes[0], outcomes[-1]
    lacking = [what for what, sign in suite.needs.items() if sign in last.output]
    if last.status == "failed" and lacking:
        return "not-run", f"needs {lacking[0]}"
    if last.status == "passed" and len(outcomes) > 1:
        return "warning", f"passed only in run {len(outcomes)}; at first: {first.detail}"
    return last.status, last.detail
