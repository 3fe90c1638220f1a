"""Gives the compilers of all packages their turns. `turn.sh` is the other end.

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

from rebuild.plan.model import Specification
from rebuild.scheduler.budget import Job, Kind, next_start
from rebuild.system.resources import Resources

# make asks for all files of a package within moments, in its own order. They are held until it
# pauses, so that the slow ones are among those to choose from.
_PAUSE_SECONDS, _LONGEST_HOLD_SECONDS = 0.2, 3
_USUAL_FILE_SECONDS = 10


@dataclass
class JobClient:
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


class JobServer:
    """Make it with `serving`."""

    def __init__(self, budget: Resources, folder: Path) -> None:
        self._budget, self._folder = budget, folder
        self._lock = threading.Lock()
        self._clients: list[JobClient] = []

    @contextmanager
    def client(
        self,
        specification: Specification,
        place: int,
        *,
        may_link: bool = True,
        on_configured: Callable[[], None] = lambda: None,
        on_compiled: Callable[[str, float], None] = lambda file, share: None,
    ) -> Iterator[JobClient]:
        with self._lock:
            number = len(self._clients)
            client = JobClient(
                self._folder, number, specification, place, may_link, on_configured, on_compiled
            )
            self._clients.append(client)
        try:
            yield client
        finally:
            with self._lock:
                # A compiler that was killed never said that it was done.
                client.running.clear()
            self.give_up(client)

    def allow_links(self, client: JobClient) -> None:
        client.may_link = True
        self.grant()

    def give_up(self, client: JobClient) -> None:
        client.given_up = True
        self.grant()

    def dismiss_waiting(self, client: JobClient) -> None:
        """After an error make waits for all jobs that it has started, and those may be all."""
        with self._lock:
            self._dismiss(client)

    def hear(self, line: str) -> None:
        verb, number, ticket, kind, file = [*line.split(" ", 4), "", "", "", ""][:5]
        # The rest of a line that a file's name has broken in two.
        if not number.isdecimal() or int(number) >= len(self._clients):
            return
        client = self._clients[int(number)]
        if verb == "configured":
            client.on_configured()
        with self._lock:
            if verb == "wants":
                self._enqueue(client, ticket, cast(Kind, kind), file)
            ended = client.running.pop(ticket, None) if verb == "done" else None
        if ended and ended[0].kind == "compile":
            client.done_seconds += ended[0].seconds or _USUAL_FILE_SECONDS
            client.on_compiled(ended[0].file, client.done_seconds / client.asked_seconds)

    def grant(self) -> None:
        with self._lock:
            for client in (client for client in self._clients if client.given_up):
                self._dismiss(client)
            now = time.monotonic()
            ready = {
                job: client
                for client in self._clients
                if not client.is_held(now)
                for job in client.waiting
                if client.may_link or job.kind == "compile"
            }
            while start := next_start(ready, self._running(), self._budget):
                client = ready.pop(start[0])
                if self._answer(ticket := client.waiting.pop(start[0]), start[1]):
                    client.running[ticket] = start

    def _dismiss(self, client: JobClient) -> None:
        while client.waiting:
            self._answer(client.waiting.popitem()[1], 0)

    def _running(self) -> Iterator[tuple[Job, int]]:
        return (turn for client in self._clients for turn in client.running.values())

    def _enqueue(self, client: JobClient, ticket: str, kind: Kind, file: str) -> None:
        spec = client.specification
        slow = spec.recipe.build.slow_files
        seconds = next((s for pattern, s in slow.items() if fnmatchcase(file, pattern)), 0)
        outlasts = seconds > spec.recipe.build.seconds / self._budget.jobs(spec.memory_mb)
        job = Job(kind, spec.memory_mb * 10**6, client.place, seconds, bool(slow), outlasts, file)
        if kind == "compile":
            client.asked_seconds += seconds or _USUAL_FILE_SECONDS
            if slow:
                now = time.monotonic()
                client.burst = client.burst[0] if client.waiting else now, now
        client.waiting[job] = ticket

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
def serving(budget: Resources) -> Iterator[JobServer]:
    with tempfile.TemporaryDirectory(prefix="rebuild-turns-") as folder:
        job_server, over = JobServer(budget, Path(folder)), threading.Event()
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
                                job_server.hear(os.fsdecode(line))
                    job_server.grant()

            listener = threading.Thread(target=listen, daemon=True)
            listener.start()
            try:
                yield job_server
            finally:
                over.set()
                requests.write(b"\n")
                listener.join()
