"""Progress, as a stream of events. The library never prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Event:
    """`started`, `output`, `finished` and `failed` belong to a task; `planned` is a `Planned`.

    An `estimate` says what `fraction` of its task is done. One with no task has the `seconds_left`
    of the whole plan, or None if they are not known.
    """

    kind: Literal[
        "planned", "note", "warning", "started", "output", "estimate", "finished", "failed"
    ]
    text: str = ""
    task: str = ""
    fraction: float | None = None
    seconds_left: float | None = None


Progress = Callable[[Event], None]


def silent(event: Event) -> None:
    """The `Progress` of a caller who wants none."""


@contextmanager
def task(progress: Progress, name: str, text: str = "") -> Iterator[None]:
    progress(Event("started", text, name))
    try:
        yield
    except BaseException:
        progress(Event("failed", text, name))
        raise
    progress(Event("finished", text, name))
