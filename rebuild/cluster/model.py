"""Nodes, what they answer, and the small interface that Slurm and SSH both offer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ClusterShell.NodeSet import NodeSet

from rebuild.cuda.arch import Arch
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.events import Progress
from rebuild.verify.check import Check

Status = Literal["ok", "failed", "unreachable", "skipped"]

_TAGGED = re.compile(r"^::node:: (\S+) ?(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Node:
    """`archs` are candidates unless `certain`. `gpus` is what the node itself said, if asked.

    `listing` is a checksum of the names, sizes and times of the install's files as it sees them.
    `changed` names a few files or folders of its own copy that were changed by hand.
    `busy` says that it was skipped for a reason that waiting would mend.
    `gres` keeps Slurm's names for its GPUs, once `models` has the node's own.
    `unverified` says that it passed its checks, but ran none of the install's kernels.
    """

    name: str
    status: Status = "ok"
    detail: str = ""
    archs: tuple[Arch, ...] = ()
    certain: bool = False
    models: tuple[str, ...] = ()
    gpus: GpuSurvey | None = None
    machine: str = ""
    glibc: tuple[int, ...] = ()
    shares_store: bool = False
    live_id: str = ""
    listing: str = ""
    changed: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    busy: bool = False
    gres: tuple[str, ...] = ()
    sent_bytes: int = 0
    unverified: bool = False
    was_asked: bool = False

    @property
    def driver(self) -> str:
        return self.gpus.driver if self.gpus else ""

    @property
    def driver_cuda(self) -> Version | None:
        """The driver of a node that offers no GPU limits nothing."""
        return self.gpus.driver_cuda if self.gpus and self.archs else None

    @property
    def offers_no_gpu(self) -> bool:
        """It has none, or Slurm gives none of them to a job."""
        return self.certain and not self.models

    def after(self, answer: "Answer | Node") -> "Node":
        asked = replace(self, was_asked=True)
        return replace(asked, status=answer.status, detail=answer.detail, busy=answer.busy)


@dataclass(frozen=True)
class Answer:
    """A script's output, or why there is none. Exit codes are no evidence, and are not kept."""

    status: Status
    detail: str = ""
    output: str = ""
    busy: bool = False

    @classmethod
    def read(cls, output: str, trouble: str) -> "Answer":
        """`ok` only if the script's own end marker says so."""
        said = dict(_TAGGED.findall(output))
        if "fail" in said:
            return cls("failed", said["fail"], output)
        if "end" in said:
            return cls("ok", "", output)
        if "start" in said:
            return cls("failed", f"it stopped before the end: {trouble}", output)
        return cls("unreachable", trouble, output)

    def all(self, key: str) -> list[str]:
        return [value.strip() for tag, value in _TAGGED.findall(self.output) if tag == key]

    def one(self, key: str) -> str:
        return "".join(self.all(key)[:1])


class Engine(ABC):
    """Every call works on its nodes side by side, and each node has `seconds` of its own."""

    # Whether the user has allowed time for busy nodes, and the seconds that are left of it.
    may_wait = False
    wait_left = 0.0

    def waiting(self, progress: Progress) -> AbstractContextManager[None]:
        """Calls made in this block wait for busy nodes, and may come from several threads."""
        return nullcontext()

    def stop_waiting(self) -> None:  # noqa: B027
        """Gives up on the calls of that block which have not begun to run."""

    @abstractmethod
    def inventory(self) -> list[Node]:
        """The nodes, and what is known of them without asking them."""

    @abstractmethod
    def run(
        self, names: Sequence[str], script: str, seconds: float, *, on_gpus: bool = False
    ) -> dict[str, list[Answer]]:
        """Runs a POSIX sh script: once, or with `on_gpus` once for each kind of GPU."""

    @abstractmethod
    def send(
        self, names: Sequence[str], file: Path, script: str, seconds: float
    ) -> dict[str, Answer]:
        """Runs a one-line script with `file` on its standard input."""


def fold(names: Iterable[str]) -> str:
    """`gpu[1-3,7]`."""
    return str(NodeSet.fromlist(list(names)))


def last_line(text: str, otherwise: str) -> str:
    return text.strip().rpartition("\n")[2].strip() or otherwise
