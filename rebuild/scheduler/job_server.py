"""Gives the compilers of all packages their turns. `turn.sh` is the other end.

A compiler's shim writes a line to one pipe, and waits on a pipe of its own for the answer: the
cores that it may use, or 0 if its build is given up. Its turn lasts until that pipe closes, so
even one that is killed gives its cores back.
"""

import os
import select
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from rebuild.plan.estimate import File, Work
from rebuild.plan.model import Specification
from rebuild.scheduler.budget import Job, Kind, job_for, next_start
from rebuild.system.resources import Resources

# make asks for its first files within moments. They are held until it pauses, so that the slow
# ones are among those to choose from.
_PAUSE_SECONDS, _LONGEST_HOLD_SECONDS = 0.2, 3
_MILLISECONDS_BETWEEN_LOOKS = 50
_MOST_SLOTS = 4096


@dataclass
class Turn:
    """It `has_missed` once ccache has had to run the compiler."""

    job: Job
    cores: int
    pipe: int
    since: float
    has_missed: bool = False

    def file(self, now: float, *, has_ended: bool) -> File:
        took = (now - self.since) * self.cores
        if not has_ended:
            return File(self.job.seconds, "running", took)
        was_cached = self.job.kind == "ccache" and not self.has_missed
        return File(self.job.seconds, "cached" if was_cached else "done", took)


@dataclass
class JobClient:
    """One build's standing with the budget. Its turns are found by their tickets."""

    folder: Path
    number: int
    jobs: int
    specification: Specification
    place: int
    may_link: bool
    on_configured: Callable[[], None]
    waiting: dict[str, Job] = field(default_factory=dict)
    running: dict[str, Turn] = field(default_factory=dict)
    ended: list[File] = field(default_factory=list)
    listed: set[str] = field(default_factory=set)
    begun: set[str] = field(default_factory=set)
    given_up: bool = False
    burst: tuple[float, float] = (0, 0)

    def is_held(self, now: float) -> bool:
        first, last = self.burst
        return now < min(last + _PAUSE_SECONDS, first + _LONGEST_HOLD_SECONDS)

    def end(self, ticket: str, now: float) -> None:
        turn = self.running.pop(ticket)
        os.close(turn.pipe)
        self.ended.append(turn.file(now, has_ended=True))

    def work(self, now: float) -> Work:
        due = (File(self.specification.seconds_for(name)) for name in self.listed - self.begun)
        running = (turn.file(now, has_ended=False) for turn in self.running.values())
        return Work([*self.ended, *running, *due], bool(self.listed))


class JobServer:
    """Make it with `serving`."""

    def __init__(
        self, budget: Resources, folder: Path, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._budget, self._folder, self._clock = budget, folder, clock
        self._lock = threading.Lock()
        self._clients: list[JobClient] = []

    @contextmanager
    def client(
        self,
        spec: Specification,
        place: int,
        may_link: bool = True,
        on_configured: Callable[[], None] = lambda: None,
    ) -> Iterator[JobClient]:
        with self._lock:
            number, jobs = len(self._clients), self._budget.jobs(spec.memory_mb)
            client = JobClient(self._folder, number, jobs, spec, place, may_link, on_configured)
            self._clients.append(client)
        try:
            yield client
        finally:
            with self._lock:
                for ticket in list(client.running):
                    client.end(ticket, self._clock())
                client.given_up = True
            self.grant()

    def allow_links(self, client: JobClient) -> None:
        client.may_link = True
        self.grant()

    def give_up(self, client: JobClient) -> None:
        client.given_up = True
        self.grant()

    def dismiss_waiting(self, client: JobClient) -> None:
        """After an error make waits for all jobs that it has started."""
        with self._lock:
            self._dismiss(client)

    def work(self) -> dict[int, Work]:
        """Of each build that has begun, by its place in the plan."""
        with self._lock:
            return {client.place: client.work(self._clock()) for client in self._clients}

    def hear(self, line: str) -> None:
        verb, number, ticket, kind, file = [*line.split(" ", 4), "", "", "", ""][:5]
        # The rest of a line that a file's name has broken in two.
        if not number.isdecimal() or int(number) >= len(self._clients):
            return
        client = self._clients[int(number)]
        if verb == "configured":
            client.on_configured()
        with self._lock:
            if verb == "has":
                client.listed.add(file)
            elif verb == "wants":
                self._enqueue(client, ticket, cast(Kind, kind), file)
            elif verb == "missed" and ticket in client.running:
                client.running[ticket].has_missed = True

    def pipes(self) -> list[int]:
        with self._lock:
            return [turn.pipe for client in self._clients for turn in client.running.values()]

    def end_closed_turns(self) -> None:
        with self._lock:
            for client in self._clients:
                for ticket, turn in list(client.running.items()):
                    if _has_no_reader(turn.pipe):
                        client.end(ticket, self._clock())

    def grant(self) -> None:
        with self._lock:
            for client in (client for client in self._clients if client.given_up):
                self._dismiss(client)
            now = self._clock()
            ready = {
                job: (client, ticket)
                for client in self._clients
                if not client.is_held(now)
                for ticket, job in client.waiting.items()
                if client.may_link or job.compiles
            }
            while start := next_start(ready, self._running(), self._budget):
                job, cores = start
                client, ticket = ready.pop(job)
                del client.waiting[ticket]
                if (pipe := self._answer(ticket, cores)) is not None:
                    client.running[ticket] = Turn(job, cores, pipe, now)
                    client.begun.add(job.file)

    def _dismiss(self, client: JobClient) -> None:
        while client.waiting:
            if (pipe := self._answer(client.waiting.popitem()[0], 0)) is not None:
                os.close(pipe)

    def _running(self) -> Iterator[tuple[Job, int]]:
        turns = (turn for client in self._clients for turn in client.running.values())
        return ((turn.job, turn.cores) for turn in turns)

    def _enqueue(self, client: JobClient, ticket: str, kind: Kind, file: str) -> None:
        job = job_for(kind, file, client.specification, client.place, self._budget)
        if job.compiles and job.bulk:
            now = self._clock()
            client.burst = client.burst[0] if client.waiting else now, now
        client.waiting[ticket] = job

    def _answer(self, ticket: str, cores: int) -> int | None:
        """Our end of the shim's pipe, or None if the shim has gone."""
        try:
            pipe = os.open(self._folder / ticket, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return None
        with suppress(OSError):
            os.unlink(self._folder / ticket)
            os.write(pipe, b"%d\n" % cores)
        return pipe


@contextmanager
def serving(budget: Resources, on_look: Callable[[JobServer], None]) -> Iterator[JobServer]:
    """`on_look` is called many times a second."""
    with (
        tempfile.TemporaryDirectory(prefix="rebuild-turns-") as folder,
        _new_pipe(Path(folder, "requests")) as requests,
        _new_pipe(Path(folder, "slots")) as slots,
    ):
        job_server, over = JobServer(budget, Path(folder)), threading.Event()
        # For make.sh. Each make also has one slot of its own, so none can be starved.
        os.write(slots, b"+" * min(budget.cores, _MOST_SLOTS))

        def listen() -> None:
            rest = b""
            while not over.is_set():
                _wait_for_news(requests, job_server.pipes())
                with suppress(BlockingIOError):
                    *lines, rest = (rest + os.read(requests, 1 << 16)).split(b"\n")
                    for line in lines:
                        # A callback that fails must not leave every compiler waiting.
                        with suppress(Exception):
                            job_server.hear(os.fsdecode(line))
                job_server.end_closed_turns()
                job_server.grant()
                with suppress(Exception):
                    on_look(job_server)

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        try:
            yield job_server
        finally:
            over.set()
            os.write(requests, b"\n")
            listener.join()


@contextmanager
def _new_pipe(path: Path) -> Iterator[int]:
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        yield pipe
    finally:
        os.close(pipe)


def _wait_for_news(requests: int, turns: list[int]) -> None:
    news = select.poll()
    for pipe in (requests, *turns):
        news.register(pipe, select.POLLIN)
    news.poll(_MILLISECONDS_BETWEEN_LOOKS)


def _has_no_reader(pipe: int) -> bool:
    error = select.poll()
    error.register(pipe, select.POLLERR)
    return bool(error.poll(0))
