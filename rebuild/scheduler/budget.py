"""Which of the compilers that are waiting may start, within one budget of cores and memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rebuild.plan.model import Specification
from rebuild.system.resources import Resources

# "ccache" compiles too, unless ccache has the result.
Kind = Literal["compile", "ccache", "link", "parallel-link"]


@dataclass(frozen=True, eq=False)
class Job:
    """One call of a compiler. `memory` is in bytes, for each core that it gets.

    `seconds` is the recipe's for the file. `bulk` marks a package that names its slow files, and so
    has many. `place` is its package's in the plan. A file `outlasts` its package if it takes
    longer than all of that would on every core.
    """

    kind: Kind
    memory: int
    place: int = 0
    seconds: float = 0
    bulk: bool = False
    outlasts: bool = False
    file: str = ""

    @property
    def compiles(self) -> bool:
        return self.kind in ("compile", "ccache")

    @property
    def rank(self) -> tuple[bool, bool, bool, int, float]:
        """Links and small packages are quick, and others wait for them, as they do for an earlier
        package. Slow files go early, or one of them would run alone at the end."""
        return self.compiles, self.bulk, not self.outlasts, self.place, -self.seconds


def job_for(kind: Kind, file: str, spec: Specification, place: int, budget: Resources) -> Job:
    seconds = 0 if kind.endswith("link") else spec.seconds_for(file)
    outlasts = seconds > spec.seconds / budget.jobs(spec.memory_mb)
    return Job(kind, spec.memory_mb * 10**6, place, seconds, bool(spec.slow_files), outlasts, file)


def next_start(
    waiting: Iterable[Job], running: Iterable[tuple[Job, int]], budget: Resources
) -> tuple[Job, int] | None:
    """The job and its cores. None overtakes the first in rank, or a large one might never fit."""
    if not (job := min(waiting, key=lambda job: job.rank, default=None)):
        return None
    busy = list(running)
    cores = budget.cores - sum(taken for _, taken in busy)
    memory = budget.memory - sum(other.memory * taken for other, taken in busy)
    # A job that is too large for the budget may still try alone.
    fitting = max(min(cores, memory // job.memory), 0 if busy else 1)
    return (job, fitting if job.kind == "parallel-link" else 1) if fitting else None
