"""Errors that a user can act on."""

from collections.abc import Iterable


class RebuildError(Exception):
    """The job failed or was refused. `hint` is the next step."""

    exit_status = 1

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
