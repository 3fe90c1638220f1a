"""Shows the library's events on stderr: a live line on a terminal, plain lines elsewhere."""

import re
import sys
import threading
import time
from typing import Any

from rebuild.cli import parts
from rebuild.events import Event
from rebuild.text import printable

_SECONDS_BETWEEN_LINES = 60
_PERCENT = re.compile(r"\[ *(\d+)%\]")


class Display:
    """A `Progress`. Close it before printing anything else."""

    def __init__(self, *, verbose: bool, quiet: bool) -> None:
        self._verbose, self._quiet = verbose, quiet
        self._lock = threading.Lock()
        self._running: dict[str, tuple[str, float]] = {}
        self._last_line = time.monotonic()
        self._live: Any = None
        self._rows: dict[str, Any] = {}

    def __call__(self, event: Event) -> None:
        with self._lock:
            if event.kind == "warning":
                self._say(f"warning: {event.text}")
            elif event.kind == "note":
                self._say(event.text)
            elif event.plan:
                lines = [*parts.plan_lines(event.plan), ""]
                self._say(*(line for line in lines if not self._quiet or line.startswith("warn")))
            elif not self._quiet:
                self._follow(event)

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _follow(self, event: Event) -> None:
        if event.kind == "started":
            label = printable(f"{event.text} {event.task}")
            self._running[event.task] = label, time.monotonic()
            if sys.stderr.isatty():
                self._rows[event.task] = self._terminal().add_task(label, line="")
            else:
                self._say(f"{label} ...")
            return
        label, since = self._running[event.task]
        elapsed = _duration(time.monotonic() - since)
        if event.kind != "output":
            if self._live:
                self._live.remove_task(self._rows.pop(event.task))
            self._say(f"{label}: {'done' if event.kind == 'finished' else 'stopped'}, {elapsed}")
        elif self._verbose:
            self._say(event.text)
        elif self._live:
            self._live.update(self._rows[event.task], line=printable(event.text))
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES and (
            percent := _PERCENT.match(event.text)
        ):
            self._say(f"{label}: {percent[1]}%, {elapsed}")

    def _say(self, *lines: str) -> None:
        self._last_line = time.monotonic()
        for line in map(printable, lines):
            if self._live:
                self._live.console.out(line, highlight=False)
            else:
                print(line, file=sys.stderr, flush=True)

    def _terminal(self) -> Any:
        if not self._live:
            from rich.console import Console
            from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
            from rich.table import Column

            last_line = Column(no_wrap=True, overflow="ellipsis", ratio=1)
            self._live = Progress(
                SpinnerColumn(),
                TextColumn("{task.description}", markup=False),
                TimeElapsedColumn(),
                TextColumn("{task.fields[line]}", "dim", markup=False, table_column=last_line),
                console=Console(stderr=True),
                transient=True,
                expand=True,
                redirect_stdout=False,
                refresh_per_second=4,
            )
            self._live.start()
        return self._live


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"
