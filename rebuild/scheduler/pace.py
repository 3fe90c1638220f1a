"""Tells how far a run has come, and remembers how this machine compares with the recipes' times."""

import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.events import Event, Progress
from rebuild.plan.estimate import Work, forecast, seconds_left
from rebuild.plan.model import Plan
from rebuild.scheduler.job_server import JobServer
from rebuild.system import files, trust

# A shorter build is mostly start-up, and says little about the pace.
_TELLING_SECONDS = 60
_SECONDS_BETWEEN_ESTIMATES = 1


class Reporter:
    """Sends the `estimate` events."""

    def __init__(self, plan: Plan, progress: Progress, is_done: Callable[[str], bool]) -> None:
        self._plan, self._progress, self._is_done = plan, progress, is_done
        self._shares: dict[str, float] = {}
        self._next_at = 0.0

    def look(self, job_server: JobServer) -> None:
        if time.monotonic() >= self._next_at:
            self._next_at = time.monotonic() + _SECONDS_BETWEEN_ESTIMATES
            self.report(job_server.work())

    def report(self, work: Mapping[int, Work]) -> None:
        plan = self._plan
        begun = {step.name: work[place] for place, step in enumerate(plan.steps) if place in work}
        now = forecast(plan, begun, {step.name for step in plan.work if self._is_done(step.name)})
        for name, share in now.shares.items():
            if self._shares.get(name) != (fraction := round(share, 2)):
                self._shares[name] = fraction
                self._progress(Event("estimate", task=name, fraction=fraction))
        self._progress(Event("estimate", seconds_left=now.seconds_left))


def recall(config: Configuration) -> float:
    with suppress(OSError, ValueError):
        if 0 < (pace := float(_file(config).read_text())) < 1000:
            return pace
    return 1


def remember(config: Configuration, plan: Plan, work: Mapping[int, Work], seconds: float) -> None:
    """A run that ccache has helped says nothing about the next."""
    helped = any(file.state == "cached" for each in work.values() for file in each.files)
    if not helped and (estimate := seconds_left(plan)) >= _TELLING_SECONDS:
        with suppress(OSError):
            files.write_text(_file(config), f"{seconds / estimate:.4g}\n")


def _file(config: Configuration) -> Path:
    """Machines share caches, and a checkout may be far smaller than what the weights are for."""
    folder = trust.private_folder(config.cache, "pace")
    return folder / files.digest_text(socket.gethostname(), config.source)[:16]
