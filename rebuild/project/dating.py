"""The day on which a project was written, which decides what its rocks' names mean."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path

from rebuild.errors import RebuildError, UsageError
from rebuild.sources.git import git

WITHOUT_HISTORY = date(2017, 7, 1)


def parse_date(typed: str | date) -> date:
    if isinstance(typed, date):
        return date(typed.year, typed.month, typed.day)
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", typed.strip()):
            return date.fromisoformat(typed.strip())
    raise UsageError(f"'{typed}' is not a date", "Write it as in --date 2016-05-31.")


def date_of(root: Path) -> date:
    """That of its last commit to a Lua file: a README is often edited years later."""
    with suppress(RebuildError, ValueError, OverflowError):
        log = git("log", "-1", "--no-show-signature", "--format=%at %ct", "--", "*.lua", cwd=root)
        # A rebase or an import renews only one of the two times.
        day = datetime.fromtimestamp(min(map(int, log.stdout.split())), UTC).date()
        is_shallow = git("rev-parse", "--is-shallow-repository", cwd=root).stdout.strip() == "true"
        # There the one commit seems to have touched every file.
        return min(day, WITHOUT_HISTORY) if is_shallow else day
    return WITHOUT_HISTORY
