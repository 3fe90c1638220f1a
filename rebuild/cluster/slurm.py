"""Nodes through Slurm's own commands. Each gets a job of its own, so that none holds up another."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from rebuild.cluster import slurm_requests as requests
from rebuild.cluster.model import Answer, Engine, Node, fold, last_line
from rebuild.cluster.slurm_client import Client
from rebuild.cluster.slurm_inventory import FORMAT, Row, node_of, parse_gres, read_rows
from rebuild.cluster.slurm_queue import Queue, WatchedJob
from rebuild.cluster.slurm_requests import own_reservations, this_user
from rebuild.errors import RebuildError, UsageError
from rebuild.events import Progress
from rebuild.system import process

T = TypeVar("T")

AT_ONCE = 64
_SECONDS_TO_START = 10


class Slurm(Engine):
    """`wait` is the seconds that the whole command may spend on busy nodes."""

    def __init__(
        self,
        partition: str | None,
        only: Sequence[str] | None,
        wait: float = 0,
        options: Sequence[str] = (),
    ) -> None:
        self.client = Client()
        self.wait_left = self._wait = wait
        self.may_wait = wait > 0
        self._partition, self._only = partition, only
        self._options = options
        self._with_variables = [*requests.from_variables(self.client.env), *options]
        self._listing = ""
        self._reserved: dict[str, str] = {}
        self._rows: dict[str, Row] = {}
        self._job_name = f"rebuild-{os.urandom(4).hex()}"
        self._queue: Queue | None = None
        self._demand_a_gpu: set[str] | None = None
        self._asking = threading.Lock()

    @contextmanager
    def waiting(self, progress: Progress) -> Iterator[None]:
        if not self.may_wait:
            yield
            return
        self._queue = queue = Queue(self.client, self._job_name, self.wait_left, progress)
        try:
            with self._no_job_left(), queue.watching():
                yield
        finally:
            self._queue, self.wait_left = None, queue.seconds_left

    def stop_waiting(self) -> None:
        if self._queue:
            self._queue.close()

    def inventory(self) -> list[Node]:
        self._rows = self.rows_in(self._partition)
        if not self._rows:
            raise RebuildError("Slurm lists no nodes", "Check what 'sinfo -N' shows you.")
        if unknown := [name for name in self._only or () if name not in self._rows]:
            raise UsageError(f"Slurm lists no {fold(unknown)}", "Check --nodes and --partition.")
        return [node_of(self._rows[name]) for name in self._only or self._rows]

    def rows_in(self, partition: str | None) -> dict[str, Row]:
        if not self._listing:
            result = self.client.run("sinfo", "-N", "-h", "-o", FORMAT)
            if not result.ok:
                raise RebuildError(
                    f"sinfo failed: {last_line(result.output, 'it did not answer')}",
                    "Run this on a login node, and check the controller with 'scontrol ping'.",
                )
            self._listing = result.stdout
            # The inventory is of use even where only sinfo is installed.
            with suppress(RebuildError):
                shown = self.client.run("scontrol", "-o", "show", "reservation", timeout=30)
                self._reserved = own_reservations(shown.stdout, *this_user(), self._with_variables)
        rows = read_rows(self._listing, partition).items()
        return {name: row._replace(reservation=self._reserved.get(name, "")) for name, row in rows}

    def run(
        self, names: Sequence[str], script: str, seconds: float, *, on_gpus: bool = False
    ) -> dict[str, list[Answer]]:
        stdin = script.encode(errors="surrogateescape")

        def on_node(row: Row) -> list[Answer]:
            gpus = requests.gpu_requests(row) if on_gpus else [None]
            # Read whole before it runs, or a command in it could swallow the rest.
            return [self._job(row, 'eval "$(cat)"', stdin, seconds, gpu) for gpu in gpus]

        return self._on_each(names, on_node)

    def send(
        self, names: Sequence[str], file: Path, script: str, seconds: float
    ) -> dict[str, Answer]:
        return self._on_each(names, lambda row: self._job(row, script, file, seconds))

    def submit_build(
        self, name: str, candidates: Sequence[Row], cores: int | None, script: str, output: Path
    ) -> str:
        """Queues a batch job for one of `candidates`, and returns its id."""
        row, allowed = requests.choose_builders(candidates)
        others = self.rows_in(row.partition_name).keys() - allowed
        options = [
            *requests.for_build(row, cores, self._with_variables),
            *self._with_variables,
            *self._place(row, name),
            *([f"--exclude={fold(others)}"] if others else []),
            *("--parsable", "--no-requeue", f"--output={output}"),
        ]
        stdin = script.encode(errors="surrogateescape")
        result = self._submit(
            row, lambda gpu: self.client.run("sbatch", *gpu, *options, stdin=stdin)
        )
        if not result.ok:
            raise RebuildError(
                f"Slurm refused the build job: {requests.quoted(result.stderr, 'no answer')}",
                "Give what it asks for with --slurm-option, or choose a --build-partition.",
            )
        return last_line(result.stdout, "").partition(";")[0]

    def _on_each(self, names: Sequence[str], job: Callable[[Row], T]) -> dict[str, T]:
        jobs = [partial(job, self._rows[name]) for name in names]
        # While waiting, other threads have jobs of the same name.
        with nullcontext() if self._queue else self._no_job_left():
            # Ctrl-C reaches the programs of a caller's threads, but not of threads that they start.
            answers = [jobs[0]()] if len(jobs) == 1 else process.in_parallel(jobs, AT_ONCE)
        return dict(zip(names, answers, strict=True))

    def _job(
        self,
        row: Row,
        script: str,
        stdin: bytes | Path,
        seconds: float,
        gpu: list[str] | None = None,
    ) -> Answer:
        """`gpu` is the request of a job that runs the checks."""
        queue = self._queue
        if queue and queue.closed:
            return Answer("skipped", "its job was not started")
        at_least = min(_SECONDS_TO_START, seconds, self._wait or math.inf)
        # Slurm takes --immediate=1 to mean that the job may not be queued at all.
        patience = max(2, math.ceil(max(at_least, queue.seconds_left if queue else 0)))
        watched = queue.enter(row.name, patience, seconds) if queue else None
        options = [
            *requests.for_script(row, seconds, self._with_variables, checks=gpu is not None),
            *self._options,
            *self._place(row, self._job_name),
            # Without it, a node that is busy or has just gone down is waited for for ever.
            *(f"--immediate={patience}", f"--nodelist={row.name}", "--mpi=none"),
            *(*(gpu or ()), "/bin/sh", "-c", script),
        ]

        def srun(more: Sequence[str]) -> process.Result:
            return self.client.run("srun", *more, *options, stdin=stdin, timeout=patience + seconds)

        return _answer(srun([]) if gpu else self._submit(row, srun), seconds, watched)

    def _submit(
        self, row: Row, attempt: Callable[[Sequence[str]], process.Result]
    ) -> process.Result:
        """For a job that needs no GPU. Only a refusal shows that a site's script demands one."""
        if not parse_gres(row.gres):
            return attempt([])
        demanding = self._partitions_that_demand_a_gpu()
        if row.partition_name in demanding:
            return attempt([requests.ANY_GPU])
        plain = attempt([])
        if not requests.is_refusal(plain.stderr):
            return plain
        with_gpu = attempt([requests.ANY_GPU])
        if not requests.is_refusal(with_gpu.stderr):
            demanding.add(row.partition_name)
        return with_gpu

    def _partitions_that_demand_a_gpu(self) -> set[str]:
        """A QOS that demands one need not refuse a job: it may leave it pending for ever."""
        with self._asking:
            if self._demand_a_gpu is None:
                show = partial(self.client.run, "scontrol", "--all", "-o", "show", timeout=30)
                self._demand_a_gpu = requests.demanding_a_gpu(
                    show("partition").stdout,
                    show("assoc_mgr", "flags=qos").stdout,
                    self._with_variables,
                )
            return self._demand_a_gpu

    def _place(self, row: Row, job_name: str) -> list[str]:
        one_task = ("--nodes=1", "--ntasks=1", "--chdir=/")
        reserved = [f"--reservation={row.reservation}"] if row.reservation else []
        return [*one_task, *reserved, f"--partition={row.partition_name}", f"--job-name={job_name}"]

    @contextmanager
    def _no_job_left(self) -> Iterator[None]:
        """A job outlives an srun that had to be killed."""
        try:
            yield
        finally:
            self.client.cancel(f"--name={self._job_name}")


def _answer(result: process.Result, seconds: float, watched: WatchedJob | None) -> Answer:
    started = "::node:: start" in result.stdout
    if watched and watched.waits_for and not started:
        return Answer("skipped", f"still waiting after --wait: {watched.waits_for}", busy=True)
    late = f"no answer in {seconds:g} s"
    if watched and watched.overran:
        # Slurm ends a job's processes one by one, so the script may still have reached its end.
        return (
            Answer("failed", f"it was stopped: {late}") if started else Answer("unreachable", late)
        )
    if result.timed_out:
        return Answer.read(result.stdout, late)
    silence = "the job ended without a word"
    if started:
        return Answer.read(result.stdout, last_line(result.stderr, silence))
    if requests.is_busy(result.stderr):
        return Answer("skipped", last_line(result.stderr, silence), busy=True)
    refused = "Slurm refused the job: " if requests.is_refusal(result.stderr) else ""
    return Answer("unreachable", refused + requests.quoted(result.stderr, silence))
