"""Shows the library's events on stderr: bars on a terminal, plain lines elsewhere."""

from __future__ import annotations

import sys
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rebuild.cli.plan_report import plan_lines, warning_lines
from rebuild.cli.streams import write_remarks
from rebuild.events import Event
from rebuild.system.text import duration, roughly

if TYPE_CHECKING:
    from rebuild.cli.bars import Bars

SECONDS_BETWEEN_LINES = 60
_SECONDS_BETWEEN_LOOKS = 1


@dataclass
class _Task:
    label: str
    since: float
    share: float | None = None

    def describe(self) -> str:
        percent = "" if self.share is None else f"{self.share:.0%}, "
        return f"{self.label} ({percent}{duration(time.monotonic() - self.since)})"


class Display:
    """A `Progress`. Close it before printing anything else."""

    def __init__(self, *, verbose: bool, quiet: bool) -> None:
        self._verbose, self._quiet = verbose, quiet
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._running: dict[str, _Task] = {}
        self._packages: set[str] = set()
        self._done: set[str] = set()
        self._seconds_left: float | None = None
        self._last_line = time.monotonic()
        self._bars: Bars | None = None
        threading.Thread(target=self._keep_looking, daemon=True).start()

    def __call__(self, event: Event) -> None:
        with self._lock:
            if event.kind == "warning":
                self._say(f"warning: {event.text}")
            elif event.kind == "note":
                self._say(event.text)
            elif event.kind == "planned":
                from rebuild.plan.model import Planned

                assert isinstance(event, Planned)
                self._packages = {step.name for step in event.plan.work}
                self._done, self._seconds_left = set(), None
                lines = [*plan_lines(event.plan, verbose=self._verbose), ""]
                self._say(*(warning_lines(event.plan) if self._quiet else lines))
            elif event.kind == "estimate" and not event.task:
                self._seconds_left = event.seconds_left
            elif not self._quiet:
                self._follow(event)

    def look(self) -> None:
        """Says how things stand, unasked: a compiler may be silent for minutes."""
        with self._lock:
            if self._closed.is_set() or not self._running:
                return
            if self._bars:
                self._bars.sum_up(self._outlook())
            elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
                tasks = (task.describe() for task in self._running.values())
                self._say(f"{self._outlook()} Running: {', '.join(tasks)}".strip())

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if self._bars:
                self._bars.close()

    def _follow(self, event: Event) -> None:
        name = event.task
        if event.kind == "started":
            self._running[name] = task = _Task(f"{event.text} {name}", time.monotonic())
            if bars := self._terminal():
                bars.add(name, task.label)
            else:
                self._say(f"{task.label} ...")
        elif name not in self._running:
            # A compiler's last word may come just after its package's.
            return
        elif event.kind == "estimate":
            self._running[name].share = event.fraction
            if self._bars:
                self._bars.show_share(name, event.fraction)
        elif event.kind == "output":
            if self._bars:
                self._bars.show_line(name, event.text)
            if self._verbose:
                self._say(f"{name}: {event.text}")
        else:
            self._end(name, well=event.kind == "finished")

    def _end(self, name: str, *, well: bool) -> None:
        task, count = self._running.pop(name), ""
        if well and name in self._packages:
            self._done.add(name)
            count = f" ({self._count()})"
        if self._bars:
            self._bars.remove(name)
        elapsed = duration(time.monotonic() - task.since)
        self._say(f"{task.label}: {'done' if well else 'stopped'}, {elapsed}{count}")

    def _keep_looking(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            self.look()

    def _count(self) -> str:
        return f"{len(self._done)} of {len(self._packages)}"

    def _outlook(self) -> str:
        if self._done == self._packages:
            return ""
        left = "" if self._seconds_left is None else f"; about {roughly(self._seconds_left)} left"
        return f"{self._count()} packages done{left}."

    def _say(self, *lines: str) -> None:
        self._last_line = time.monotonic()
        if self._bars:
            self._bars.print_above(lines)
        else:
            write_remarks(lines)

    def _terminal(self) -> Bars | None:
        if not self._bars and sys.stderr.isatty():
            from rebuild.cli.bars import Bars

            self._bars = Bars()
        return self._bars
