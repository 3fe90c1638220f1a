"""Nodes through Slurm's own commands. Each gets a job of its own, so that none holds up another."""

import math
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from rebuild.cluster.gres import guess_node, parse_gres
from rebuild.cluster.model import Answer, Node, Status, fold, last_line
from rebuild.errors import RebuildError, UsageError, did_you_mean
from rebuild.system import process

T = TypeVar("T")

_FORMAT = "%N|%G|%f|%T|%P|%c|%m|%l|%a"
_AT_ONCE = 64
_SECONDS_TO_START = 10
_BUILD_CORES, _BUILD_MB_PER_CORE = 16, 1500
_AWAY = ("drain", "fail", "maint", "inval", "future", "power", "reboot", "reserved")
_BUSY = ("nodes are busy", "timed out", "temporarily", "not available (down")
_KEPT_IN_A_JOB = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_ACCOUNT", "SLURM_QOS")


class Row(NamedTuple):
    """One node in one partition."""

    name: str
    gres: str
    features: str
    state: str
    partition: str
    cores: str = ""
    memory_mb: str = ""
    time_limit: str = ""
    availability: str = "up"


class Slurm:
    def __init__(self, partition: str | None, only: Sequence[str] | None) -> None:
        self._partition, self._only = partition, only
        self._rows: dict[str, Row] = {}
        self._job_name = f"rebuild-{os.urandom(4).hex()}"
        # SINFO_PARTITION would hide nodes, and inside a job srun would stay inside that job.
        dropped = ("SINFO_", "SCANCEL_", *(["SLURM_"] if "SLURM_JOB_ID" in os.environ else []))
        self._env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(dropped) or name in _KEPT_IN_A_JOB
        }

    def inventory(self) -> list[Node]:
        result = process.run(
            [_program("sinfo"), "-N", "-h", "-o", _FORMAT], env=self._env, timeout=120
        )
        if not result.ok:
            raise RebuildError(
                f"sinfo failed: {last_line(result.output, 'it did not answer')}",
                "Run this on a login node, and check the controller with 'scontrol ping'.",
            )
        self._rows = read_rows(result.stdout, self._partition)
        if not self._rows:
            raise RebuildError("Slurm lists no nodes", "Check what 'sinfo -N' shows you.")
        if unknown := [name for name in self._only or () if name not in self._rows]:
            raise UsageError(f"Slurm lists no {fold(unknown)}", "Check --nodes and --partition.")
        return [node_of(self._rows[name]) for name in self._only or self._rows]

    def run(
        self, names: Sequence[str], script: str, seconds: float, *, on_gpus: bool = False
    ) -> dict[str, list[Answer]]:
        def on_node(name: str) -> list[Answer]:
            requests = _gpu_requests(self._rows[name]) if on_gpus else [[]]
            # Read whole before it runs, or a command in it could swallow the rest.
            return [
                self._job(name, options, 'eval "$(cat)"', script.encode(), seconds)
                for options in requests
            ]

        return self._on_each(names, on_node)

    def send(
        self, names: Sequence[str], file: Path, script: str, seconds: float
    ) -> dict[str, Answer]:
        return self._on_each(names, lambda name: self._job(name, [], script, file, seconds))

    def options_for(self, names: Iterable[str]) -> list[str]:
        partition = ["--partition", self._partition] if self._partition else []
        return ["--slurm", *partition, "--nodes", fold(names)]

    def compile_on(
        self,
        names: Sequence[str],
        command: Sequence[str],
        cores: int | None,
        on_line: Callable[[str], None],
    ) -> None:
        """Runs a long command on the freest and largest of `names`, waiting in the queue for it."""
        rows = [self._rows[name] for name in names]
        row = max(rows, key=lambda r: (r.state == "idle", not parse_gres(r.gres), _number(r.cores)))
        cores = min(cores or _BUILD_CORES, _number(row.cores) or 1)
        options = [f"--cpus-per-task={cores}"]
        memory = min(cores * _BUILD_MB_PER_CORE, _number(row.memory_mb))
        if memory >= _BUILD_MB_PER_CORE and not any("SLURM_MEM_PER" in name for name in self._env):
            options.append(f"--mem={memory}M")
        if "SLURM_TIMELIMIT" not in self._env:
            options.append(f"--time={_minutes(row, 4 * 3600)}")
        with self._no_job_left():
            argv = [*self._srun(row), *options, *command]
            process.stream(argv, env=self._env, cwd=Path("/"), on_line=on_line)

    def _on_each(self, names: Sequence[str], job: Callable[[str], T]) -> dict[str, T]:
        with self._no_job_left():
            answers = process.in_parallel([partial(job, name) for name in names], _AT_ONCE)
        return dict(zip(names, answers, strict=True))

    def _job(
        self, name: str, options: list[str], script: str, stdin: bytes | Path, seconds: float
    ) -> Answer:
        row = self._rows[name]
        # Without --immediate, a node that is busy or has just gone down is waited for for ever.
        wait = math.ceil(min(_SECONDS_TO_START, seconds))
        options = [*options, f"--immediate={wait}", f"--time={_minutes(row, seconds)}"]
        argv = [*self._srun(row), *options, "/bin/sh", "-c", script]
        result = process.run(argv, env=self._env, stdin=stdin, timeout=wait + seconds)
        if result.timed_out:
            return Answer.read(result.stdout, f"no answer in {seconds:g} s", "unreachable")
        trouble = last_line(result.stderr, "the job ended without a word")
        busy = any(sign in result.stderr for sign in _BUSY)
        return Answer.read(result.stdout, trouble, "skipped" if busy else "unreachable")

    def _srun(self, row: Row) -> list[str]:
        return [
            *(_program("srun"), "--nodes=1", "--ntasks=1", "--chdir=/", "--mpi=none"),
            *(f"--nodelist={row.name}", f"--partition={row.partition.rstrip('*')}"),
            f"--job-name={self._job_name}",
        ]

    @contextmanager
    def _no_job_left(self) -> Iterator[None]:
        """A job outlives an srun that had to be killed."""
        try:
            yield
        finally:
            cancel = [_program("scancel"), f"--name={self._job_name}", f"--user={os.getuid()}"]
            process.run(cancel, env=self._env, timeout=30)


def read_rows(text: str, partition: str | None = None) -> dict[str, Row]:
    """Each node once, in the partition to reach it through: one that is up, the default if any."""
    fields = (line.split("|") for line in text.splitlines())
    rows = [Row(*row) for row in fields if 5 <= len(row) <= len(Row._fields)]
    if partition:
        known = {row.partition.rstrip("*") for row in rows}
        wanted = set(partition.split(","))
        if unknown := sorted(wanted - known):
            raise UsageError(
                f"Slurm has no partition '{unknown[0]}' with nodes",
                f"{did_you_mean(unknown[0], known)}'sinfo -s' lists them.",
            )
        rows = [row for row in rows if row.partition.rstrip("*") in wanted]
    best: dict[str, Row] = {}
    for row in rows:
        best[row.name] = max(
            best.get(row.name, row), row, key=lambda r: (r.availability == "up", "*" in r.partition)
        )
    return best


def node_of(row: Row) -> Node:
    guess = guess_node(row.gres, row.features)
    status: Status = "ok"
    if row.state.startswith(("down", "unk")) or row.state.endswith("*"):
        status = "unreachable"
    elif row.state.startswith(_AWAY) or row.state.endswith(("~", "%", "$")):
        status = "skipped"
    return Node(
        name=row.name,
        status=status,
        detail="" if status == "ok" else f"Slurm has it as {row.state}",
        archs=tuple(sorted(guess.chips)),
        certain=guess.certain,
        models=tuple(gpu.type or "gpu" for gpu in parse_gres(row.gres)),
    )


def _gpu_requests(row: Row) -> list[list[str]]:
    """One job sees only the card that it was given, so each type needs a job."""
    return [
        [f"--gres=gpu:{gpu.type}:1" if gpu.type else "--gres=gpu:1"] for gpu in parse_gres(row.gres)
    ] or [[]]


def _minutes(row: Row, seconds: float) -> int:
    """A job that asks for more than its partition allows never starts."""
    wanted = math.ceil(seconds / 60) + 1
    limit = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", row.time_limit)
    if not limit:
        return wanted
    days, hours, minutes = (int(part or 0) for part in limit.groups())
    return max(1, min(wanted, (days * 24 + hours) * 60 + minutes))


def _number(text: str) -> int:
    return int(digits) if (digits := text.rstrip("+")).isdecimal() else 0


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise RebuildError(
        f"{name} is not on PATH",
        "Run this on a login node, or use --nodes without --slurm for SSH.",
    )
