"""Watches our jobs while they wait: says why they do, and holds each to its time limits."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rebuild.cluster.model import fold
from rebuild.cluster.slurm_client import Client, Job, pause_between_looks
from rebuild.events import Event, Progress


@dataclass
class WatchedJob:
    """A node's job. It may wait until `deadline`, and then run for `seconds`."""

    deadline: float
    seconds: float
    waits_for: str = ""
    running_since: float | None = None
    overran: bool = False


class Queue:
    def __init__(self, client: Client, job_name: str, seconds: float, progress: Progress) -> None:
        self._client, self._job_name, self._progress = client, job_name, progress
        self._deadline = time.monotonic() + seconds
        self._watched: dict[str, WatchedJob] = {}
        self._ended = threading.Event()
        self.closed = False

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @contextmanager
    def watching(self) -> Iterator[None]:
        watcher = threading.Thread(target=self._keep_looking, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            self._ended.set()
            watcher.join()

    def enter(self, node: str, patience: float, seconds: float) -> WatchedJob:
        self._watched[node] = WatchedJob(time.monotonic() + patience, seconds)
        return self._watched[node]

    def close(self) -> None:
        self.closed = True
        self._look()

    def _keep_looking(self) -> None:
        started = time.monotonic()
        while not self._ended.wait(pause_between_looks(time.monotonic() - started)):
            self._look()

    def _look(self) -> None:
        # Copied first, or a node's last job could be taken for its next.
        watched_jobs = dict(self._watched)
        news: dict[str, list[str]] = {}
        due = []
        for job in self._client.jobs(self._job_name) or ():
            if watched := watched_jobs.get(job.node):
                if job.waits_for not in ("", watched.waits_for):
                    news.setdefault(job.waits_for, []).append(job.node)
                due += [job.id] if self._is_over(job, watched) else []
        for reason, nodes in news.items():
            self._progress(Event("note", f"Waiting for {fold(nodes)}: {reason}"))
        if due:
            self._client.cancel(*due)

    def _is_over(self, job: Job, watched: WatchedJob) -> bool:
        now = time.monotonic()
        if job.waits_for:
            watched.waits_for, watched.running_since = job.waits_for, None
            return self.closed or now > watched.deadline
        if job.state != "RUNNING":
            return False
        watched.waits_for, watched.running_since = "", watched.running_since or now
        watched.overran = now - watched.running_since > watched.seconds
        return watched.overran
