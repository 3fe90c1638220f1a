"""Gives the compilers of all packages their turns. `shims.turn` is the other end.

A compiler's shim writes a line to one pipe, and waits on a pipe of its own for the answer: the
cores that it may use, or 0 if its build is given up.
"""

import os
import select
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import cast

from rebuild.builder.budget import Job, Kind, next_start
from rebuild.plan.model import Specification
from rebuild.system.resources import Resources

# make asks for all files of a package within moments, in its own order. They are held until it
# pauses, so that the slow ones are among those to choose from.
_PAUSE_SECONDS, _LONGEST_HOLD_SECONDS = 0.2, 3
_USUAL_FILE_SECONDS = 10


@dataclass
class Seat:
    """One build's standing with the budget. `on_compiled` gets a file and the share now done."""

    folder: Path
    number: int
    specification: Specification
    place: int
    may_link: bool
    on_configured: Callable[[], None]
    on_compiled: Callable[[str, float], None]
    waiting: dict[Job, str] = field(default_factory=dict)
    running: dict[str, tuple[Job, int]] = field(default_factory=dict)
    given_up: bool = False
    asked_seconds: float = 0
    done_seconds: float = 0
    burst: tuple[float, float] = (0, 0)

    def is_held(self, now: float) -> bool:
        first, last = self.burst
        return now < min(last + _PAUSE_SECONDS, first + _LONGEST_HOLD_SECONDS)


class Turns:
    """Make it with `serving`."""

    def __init__(self, budget: Resources, folder: Path) -> None:
        self._budget, self._folder = budget, folder
        self._lock = threading.Lock()
        self._seats: list[Seat] = []

    @contextmanager
    def seat(
        self,
        specification: Specification,
        place: int,
        *,
        may_link: bool = True,
        on_configured: Callable[[], None] = lambda: None,
        on_compiled: Callable[[str, float], None] = lambda file, share: None,
    ) -> Iterator[Seat]:
        with self._lock:
            number = len(self._seats)
            seat = Seat(
                self._folder, number, specification, place, may_link, on_configured, on_compiled
            )
            self._seats.append(seat)
        try:
            yield seat
        finally:
            with self._lock:
                # A compiler that was killed never said that it was done.
                seat.running.clear()
            self.give_up(seat)

    def allow_links(self, seat: Seat) -> None:
        seat.may_link = True
        self.grant()

    def give_up(self, seat: Seat) -> None:
        seat.given_up = True
        self.grant()

    def dismiss_waiting(self, seat: Seat) -> None:
        """After an error make waits for all jobs that it has started, and those may be all."""
        with self._lock:
            self._dismiss(seat)

    def hear(self, line: str) -> None:
        verb, number, ticket, kind, file = [*line.split(" ", 4), "", "", "", ""][:5]
        # The rest of a line that a file's name has broken in two.
        if not number.isdecimal() or int(number) >= len(self._seats):
            return
        seat = self._seats[int(number)]
        if verb == "configured":
            seat.on_configured()
        with self._lock:
            if verb == "wants":
                self._enqueue(seat, ticket, cast(Kind, kind), file)
            ended = seat.running.pop(ticket, None) if verb == "done" else None
        if ended and ended[0].kind == "compile":
            seat.done_seconds += ended[0].seconds or _USUAL_FILE_SECONDS
            seat.on_compiled(ended[0].file, seat.done_seconds / seat.asked_seconds)

    def grant(self) -> None:
        with self._lock:
            for seat in (seat for seat in self._seats if seat.given_up):
                self._dismiss(seat)
            now = time.monotonic()
            ready = {
                job: seat
                for seat in self._seats
                if not seat.is_held(now)
                for job in seat.waiting
                if seat.may_link or job.kind == "compile"
            }
            while start := next_start(ready, self._running(), self._budget):
                seat = ready.pop(start[0])
                if self._answer(ticket := seat.waiting.pop(start[0]), start[1]):
                    seat.running[ticket] = start

    def _dismiss(self, seat: Seat) -> None:
        while seat.waiting:
            self._answer(seat.waiting.popitem()[1], 0)

    def _running(self) -> Iterator[tuple[Job, int]]:
        return (turn for seat in self._seats for turn in seat.running.values())

    def _enqueue(self, seat: Seat, ticket: str, kind: Kind, file: str) -> None:
        spec = seat.specification
        slow = spec.recipe.build.slow_files
        seconds = next((s for pattern, s in slow.items() if fnmatchcase(file, pattern)), 0)
        outlasts = seconds > spec.recipe.build.seconds / self._budget.jobs(spec.memory_mb)
        job = Job(kind, spec.memory_mb * 10**6, seat.place, seconds, bool(slow), outlasts, file)
        if kind == "compile":
            seat.asked_seconds += seconds or _USUAL_FILE_SECONDS
            if slow:
                now = time.monotonic()
                seat.burst = seat.burst[0] if seat.waiting else now, now
        seat.waiting[job] = ticket

    def _answer(self, ticket: str, cores: int) -> bool:
        """False if the shim has gone."""
        with suppress(OSError):
            pipe = os.open(self._folder / ticket, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.unlink(self._folder / ticket)
                return bool(os.write(pipe, b"%d\n" % cores))
            finally:
                os.close(pipe)
        return False


@contextmanager
def serving(budget: Resources) -> Iterator[Turns]:
    with tempfile.TemporaryDirectory(prefix="rebuild-turns-") as folder:
        turns, over = Turns(budget, Path(folder)), threading.Event()
        os.mkfifo(f"{folder}/requests")
        with open(f"{folder}/requests", "r+b", buffering=0) as requests:

            def listen() -> None:
                rest = b""
                while not over.is_set():
                    if select.select([requests], [], [], _PAUSE_SECONDS / 4)[0]:
                        *lines, rest = (rest + requests.read(1 << 16)).split(b"\n")
                        for line in lines:
                            # A callback that fails must not leave every compiler waiting.
                            with suppress(Exception):
                                turns.hear(os.fsdecode(line))
                    turns.grant()

            listener = threading.Thread(target=listen, daemon=True)
            listener.start()
            try:
                yield turns
            finally:
                over.set()
                requests.write(b"\n")
                listener.join()
