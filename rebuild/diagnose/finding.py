"""A cause, with what shows it and what to do about it."""

from typing import Literal, NamedTuple

Helps = Literal["yes", "no", "after-fix", "unknown"]


class Finding(NamedTuple):
    """`cause` is a stable id; `summary` says it in a sentence; `remedy` holds the next command.

    `candidates` are other causes that the evidence cannot rule out.
    """

    cause: str
    rebuild_helps: Helps
    summary: str
    evidence: str
    remedy: str
    candidates: tuple[str, ...] = ()
