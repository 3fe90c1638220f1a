"""Runs a plan's steps side by side. Each starts when what it waits for is done."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from rebuild.artifact.merge import Artifact
from rebuild.errors import RebuildError
from rebuild.install.record import Package
from rebuild.plan.model import Plan, WorkStep
from rebuild.sources.edits import Change
from rebuild.system import process
from rebuild.verify.check import Check

# Most steps that have a thread are waiting for another step.
_THREADS_PER_CORE, _SPARE_THREADS = 2, 10


@dataclass(frozen=True)
class StepResult:
    """What one step gave, by building or by restoring."""

    artifact: Artifact
    package: Package
    checks: tuple[Check, ...] = ()
    changes: tuple[Change, ...] = ()
    was_restored: bool = False


@dataclass(frozen=True)
class Outcomes:
    """What became of each step. Those that are `blocked` waited for one that failed."""

    results: Mapping[str, StepResult]
    failures: Mapping[str, RebuildError]
    blocked: tuple[str, ...] = ()

    def error(self) -> RebuildError:
        """One for all failures, with the first one's log."""
        errors = self.failures.values()
        hints = dict.fromkeys(error.hint for error in errors)
        report = RebuildError("\n".join(error.message for error in errors), "\n".join(hints))
        report.failures, report.blocked = tuple(self.failures.items()), self.blocked
        report.log = report.failures[0][1].log
        return report


class BlockedError(Exception):
    """What a step waits for has failed, or the whole run is being stopped."""


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self._plan, self.is_stopped = plan, False
        self._results: dict[str, Future[StepResult]] = {step.name: Future() for step in plan.work}
        self._headers: dict[str, Future[Artifact]] = {step.name: Future() for step in plan.work}
        self._probed: Future[None] = Future()
        # Most of a package's time is spent waiting for its turns, so one more than there are cores.
        self._room = threading.Semaphore(plan.budget.cores + 1)

    def run(self, make: Callable[[WorkStep], StepResult], probe: Callable[[], None]) -> Outcomes:
        """A failed step stops only those that need it. A failed `probe` stops all."""
        failures: dict[str, RebuildError] = {}

        def run_probe() -> None:
            probe()
            self._probed.set_result(None)

        def run_step(step: WorkStep) -> None:
            try:
                result = make(step)
                self.offer_headers(step.name, result.artifact)
                self._results[step.name].set_result(result)
            except RebuildError as error:
                failures[step.name] = error
            except (BlockedError, InvalidStateError):
                pass
            _block([self._headers[step.name], self._results[step.name]])

        jobs: list[Callable[[], None]] = [run_probe]
        jobs += [partial(run_step, step) for step in self._plan.work]
        # A step waits only for earlier ones, which have their threads before it does.
        threads = _THREADS_PER_CORE * self._plan.budget.cores + _SPARE_THREADS
        process.in_parallel(jobs, threads, on_stop=self._stop)
        unmade = [name for name, made in self._results.items() if made.exception()]
        return Outcomes(
            {name: made.result() for name, made in self._results.items() if name not in unmade},
            {name: failures[name] for name in unmade if name in failures},
            tuple(name for name in unmade if name not in failures),
        )

    def result(self, name: str) -> StepResult:
        return self._results[name].result()

    def headers(self, name: str) -> Artifact:
        """The package's headers as soon as it has them, or else all of it."""
        return self._headers[name].result()

    def offer_headers(self, name: str, artifact: Artifact) -> None:
        with suppress(InvalidStateError):
            self._headers[name].set_result(artifact)

    def wait_for_the_probe(self) -> None:
        self._probed.result()

    def is_done(self, name: str) -> bool:
        return self._results[name].done()

    def when_done(self, name: str, then: Callable[[], None]) -> None:
        """Whether it succeeded or not."""
        self._results[name].add_done_callback(lambda _: then())

    @contextmanager
    def room(self, *, may_wait_inside: bool) -> Iterator[None]:
        """A build that waits for others takes no room, since they might need it."""
        with nullcontext() if may_wait_inside else self._room:
            if self.is_stopped:
                raise BlockedError
            yield

    def _stop(self) -> None:
        self.is_stopped = True
        _block([self._probed, *self._headers.values(), *self._results.values()])


def _block(futures: "Iterable[Future[StepResult] | Future[Artifact] | Future[None]]") -> None:
    for future in futures:
        with suppress(InvalidStateError):
            future.set_exception(BlockedError())
