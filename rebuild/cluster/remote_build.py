"""The login node's side of a build job. The store keeps a note of it, which outlives the login."""

import json
import os
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rebuild.cluster import job
from rebuild.cluster.slurm import Slurm
from rebuild.cluster.slurm_client import pause_between_looks
from rebuild.cluster.slurm_inventory import Row
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, silent
from rebuild.install import record
from rebuild.install.record import StoredModel
from rebuild.plan.model import Plan, Planned
from rebuild.store.layout import Store
from rebuild.system import files
from rebuild.system.interrupts import HangUp

FORMAT = 1

_SECONDS_BETWEEN_READS = 0.2
# A network filesystem may show a job's last lines only a while after its end.
_SECONDS_FOR_LAST_LINES = 3


class _Note(StoredModel):
    """`name` is the job's in Slurm. `outcome` stands for the generation that it is to make."""

    format: int = FORMAT
    name: str
    outcome: str
    order: dict[str, Any]


class RemoteBuild:
    """Hold the store's deployment lock."""

    def __init__(self, slurm: Slurm, store: Store, progress: Progress) -> None:
        self._slurm, self._store, self._progress = slurm, store, progress
        self._note_file, self._output = store.path / "build-job", store.path / "build-job.out"

    def pick_up(self, order: dict[str, Any], plan: Plan) -> int | None:
        """The generation from an earlier run's job, if that is still what `plan` would make."""
        if not (note := self._read_note()):
            return None
        jobs = self._slurm.client.jobs(note.name)
        if jobs and any(order[key] != note.order.get(key) for key in ("names", "options")):
            raise RebuildError(
                f"job {jobs[0].id} is building {self._store.prefix} with other names or options",
                f"Repeat the command that started it, or end it: scancel {jobs[0].id}",
            )
        is_current = note.outcome == self._outcome(plan)
        if jobs == [] and not (is_current and "generation" in _Output(self._output).result()):
            # Whatever stopped it may have been mended since.
            self._forget()
            return None
        which = f"job {jobs[0].id}" if jobs else "the job"
        self._progress(Event("note", f"Picking up {which} that an earlier run started."))
        if jobs:
            self._progress(Planned(plan=plan))
        number = self._follow(note.name)
        # Its packages are in the cache, so the next build does only what has changed.
        return number if is_current and number in self._store.finished() else None

    def run(self, order: dict[str, Any], plan: Plan, candidates: Sequence[Row]) -> int | None:
        """The number of the generation that a new job built, which is not yet live."""
        name = f"rebuild-build-{os.urandom(4).hex()}"
        note = _Note(name=name, outcome=self._outcome(plan), order=order)
        # Before the job exists, so that there is never a job without its note.
        self._forget()
        with files.replacing(self._note_file) as file:
            file.write(json.dumps(note.model_dump()).encode())
        command = shlex.join([sys.executable, "-m", job.__name__, str(self._note_file)])
        script, cores = f"#!/bin/sh\nexec {command}\n", order["options"]["jobs"]
        job_id = self._slurm.submit_build(name, candidates, cores, script, self._output)
        text = f"Building in job {job_id}. If this login is lost, run the same command again."
        self._progress(Event("note", text))
        return self._follow(name)

    def _follow(self, name: str) -> int | None:
        output = _Output(self._output)
        try:
            result = self._await_result(name, output)
        except KeyboardInterrupt as interruption:
            if not isinstance(interruption, HangUp):
                self._slurm.client.cancel(f"--name={name}")
            raise
        self._forget()
        if not result:
            raise RebuildError(
                f"the build job ended without a result: {output.last_words or 'it wrote nothing'}",
                "Run it again; finished packages are kept. Its node must stay up, and must see "
                f"{self._store.path} and this Python.",
            )
        if "message" in result:
            error = RebuildError(result["message"], result["hint"])
            error.log = Path(result["log"]) if result["log"] else None
            raise error
        number: int | None = result["generation"]
        return number

    def _await_result(self, name: str, output: "_Output") -> dict[str, Any]:
        """Empty if the job ends without one."""
        started = next_look = time.monotonic()
        allowed, reason, ended = self._slurm.wait_left, "", None
        while not (result := output.result(self._progress)):
            now = time.monotonic()
            if ended and now > ended + _SECONDS_FOR_LAST_LINES:
                break
            if now >= next_look and not ended:
                next_look = now + pause_between_looks(now - started)
                jobs = self._slurm.client.jobs(name)
                ended = now if jobs == [] else None
                if jobs and (waits_for := jobs[0].waits_for):
                    if waits_for != reason:
                        self._progress(Event("note", f"Waiting for the build job: {waits_for}"))
                    reason, self._slurm.wait_left = waits_for, max(0, allowed - (now - started))
                    if self._slurm.may_wait and now - started > max(allowed, 2):
                        raise RebuildError(
                            f"the build job is still waiting after --wait: {reason}",
                            "It stays in the queue, and the same command picks it up again. "
                            f"To end it: scancel {jobs[0].id}",
                        )
            time.sleep(_SECONDS_BETWEEN_READS)
        return result

    def _outcome(self, plan: Plan) -> str:
        """A generation is a copy of the live one, with the plan's packages put in."""
        live = self._store.live_install()
        base = (str(live.root), sorted(record.stamps(live.root).items())) if live else None
        return files.digest_text(base, [(step.name, step.key) for step in plan.work])

    def _read_note(self) -> _Note | None:
        try:
            data = json.loads(self._note_file.read_bytes())
            if data["format"] > FORMAT:
                later = f"{self._note_file} was written by a later release"
                raise RebuildError(later, "Upgrade rebuild.")
            return _Note.model_validate(data)
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return None

    def _forget(self) -> None:
        self._note_file.unlink(missing_ok=True)
        self._output.unlink(missing_ok=True)


class _Output:
    """A job's output file, read as it grows."""

    def __init__(self, file: Path) -> None:
        self._file, self._position = file, 0
        self.last_words = ""

    def result(self, progress: Progress = silent) -> dict[str, Any]:
        """Passes on what is new. Empty until the job has said how it went."""
        for line in self._new_lines():
            said = None
            with suppress(ValueError):
                said = json.loads(line[len(job.TAG) :]) if line.startswith(job.TAG) else None
            if not isinstance(said, dict):
                self.last_words = line.strip() or self.last_words
                progress(Event("note", line))
            elif "kind" in said:
                progress(Event(**said))
            else:
                return said
        return {}

    def _new_lines(self) -> list[str]:
        # Opened each time: NFS shows another machine's writes only then.
        try:
            with self._file.open("rb") as file:
                file.seek(self._position)
                *whole, _ = file.read().split(b"\n")
        except FileNotFoundError:
            return []
        self._position += sum(len(line) + 1 for line in whole)
        return [line.decode(errors="replace") for line in whole]
