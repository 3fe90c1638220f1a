"""Runs a plan's steps side by side. Each starts when what it waits for is done."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from rebuild.artifact.model import Artifact
from rebuild.errors import RebuildError
from rebuild.install.record import Package
from rebuild.plan.model import Plan, Step
from rebuild.sources.edits import Change
from rebuild.system import process
from rebuild.verify.check import Check


@dataclass(frozen=True)
class StepResult:
    """What one step gave, by building or by restoring."""

    artifact: Artifact
    package: Package
    checks: tuple[Check, ...] = ()
    changes: tuple[Change, ...] = ()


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

    def run(
        self, make: Callable[[Step], StepResult], probe: Callable[[], None]
    ) -> dict[str, StepResult]:
        """A failed step stops only those that need it. A failed `probe` stops all."""
        failures: dict[str, RebuildError] = {}

        def run_probe() -> None:
            probe()
            self._probed.set_result(None)

        def run_step(step: Step) -> None:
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
        process.in_parallel(jobs, len(jobs), on_stop=self._stop)
        if failures:
            in_order = {name: failures[name] for name in self._results if name in failures}
            unmade = [n for n, made in self._results.items() if made.exception()]
            raise _report(in_order, [name for name in unmade if name not in failures])
        return {name: made.result() for name, made in self._results.items()}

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


def _report(failures: Mapping[str, RebuildError], blocked: list[str]) -> RebuildError:
    """The first error, with the others added to it."""
    report, *others = failures.values()
    report.failures = tuple((name, _copy(error)) for name, error in failures.items())
    report.message = "\n".join([report.message, *(error.message for error in others)])
    report.hint = "\n".join(dict.fromkeys([report.hint, *(error.hint for error in others)]))
    report.blocked, report.args = tuple(blocked), (report.message,)
    return report


def _copy(error: RebuildError) -> RebuildError:
    copy = RebuildError(error.message, error.hint)
    copy.log, copy.checks = error.log, error.checks
    return copy
