"""The result of one check."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rebuild.errors import RebuildError

Status = Literal["passed", "failed", "warning", "not-run"]

_USUAL_HINT = "'rebuild doctor' checks this machine; a build with --force does without the cache."


@dataclass(frozen=True)
class Check:
    """`not-run` is a result of its own: never a pass, and never a failure."""

    package: str
    name: str
    status: Status
    detail: str = ""
    hint: str = ""
    of_suite: bool = False

    @property
    def as_a_failure(self) -> str:
        return f"{self.package} failed the check '{self.name}': {self.detail}"


class VerificationError(RebuildError):
    """`checks` holds all that were made, the passed ones too."""

    def __init__(self, checks: Iterable[Check]) -> None:
        self.checks = tuple(checks)
        first = next(check for check in self.checks if check.status == "failed")
        super().__init__(first.as_a_failure, f"Nothing was switched. {first.hint or _USUAL_HINT}")


def require_passed(checks: Iterable[Check]) -> None:
    checks = tuple(checks)
    if any(check.status == "failed" for check in checks):
        raise VerificationError(checks)
