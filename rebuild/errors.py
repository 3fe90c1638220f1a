"""Errors that a user can act on."""

from collections.abc import Iterable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

NO_SPACE_HINT = "Free some space ('rebuild gc' may help) and run again. The install is intact."


class RebuildError(Exception):
    """The job failed or was refused. `hint` is the next step.

    For the report, a failed build has its `log`. Where packages failed, `failures` has each one's
    own error, and `blocked` those that needed them.
    """

    exit_status = 1
    log: "Path | None" = None
    failures: "tuple[tuple[str, RebuildError], ...]" = ()
    blocked: tuple[str, ...] = ()

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(RebuildError):
    """An argument, a recipe or a setting is wrong."""

    exit_status = 2


def did_you_mean(typed: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    import difflib

    nearest = difflib.get_close_matches(typed.lower(), sorted(choices), n=1)
    return f"Did you mean '{nearest[0]}'? " if nearest else ""
