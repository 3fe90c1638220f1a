"""A failed build, and the first real error in its log."""

import re
from pathlib import Path

from rebuild.errors import NO_SPACE_HINT, RebuildError
from rebuild.plan.cautions import how_to_give
from rebuild.plan.inputs import PlanInputs
from rebuild.sources.work_copy import with_omissions

# From the most telling to the least: make and luarocks only repeat that something failed.
_ERRORS = (
    re.compile(
        r"\berror( #[\w-]+)?\s*:|\bfatal( error)?\s*:|^CMake Error|undefined reference to"
        r"|\bld: cannot find|^Killed\b|No space left on device|: (command )?not found$"
        r"|^\S*lua(jit)?: |^make\S*: \S+: (No such file|Command not found)"
    ),
    re.compile(r"^Error:|\*\*\* "),
)
# After one of these, the word belongs to a status line, a warning or luarocks' summary.
_NO_CAUSE = re.compile(r"^-- |\bwarning\b|^Error: Build ")
# As gcc, the loader, the shell, make, CMake, pkg-config, configure, luarocks and our checks say it.
_A_LACK = re.compile(
    r"\.h\w*: No such file|\bld: cannot find|undefined (reference|symbol)|cannot open shared object"
    r"|: ([Cc]ommand )?not found$|\bmake\S*: \S+: No such file|(?i:could not find)|NOTFOUND"
    r"|package configuration file|[Pp]ackages? .*not found|No package '|configure: error"
    r"|which this machine lacks",
    re.MULTILINE,
)
_LONGEST_EXCERPT = 6


class BuildError(RebuildError):
    """`log` is the whole output of the program that failed."""

    def __init__(self, what: str, log: Path, hint: str = "") -> None:
        excerpt = "".join(f"\n  {line[:300]}" for line in first_error(log))
        if re.search("No space left on device|Disk quota exceeded", excerpt):
            hint = NO_SPACE_HINT
        super().__init__(f"{what}:{excerpt}", f"{hint} The full log is {log}".strip())
        self.log = log


def with_likely_causes(error: RebuildError, name: str, inputs: PlanInputs) -> RebuildError:
    """For a package that failed to build, or failed a check."""
    if not (recipe := inputs.book.recipes.get(name)):
        return error
    may_be_too_new = recipe.libraries and isinstance(error, BuildError)
    if recipe.general_cures and (may_be_too_new or looks_like_a_lack(error.message)):
        error.hint += "\nIf it needs a library or a program, or another version of one, "
        error.hint += how_to_give(name, inputs)
    return with_omissions(error, name, recipe.source)


def looks_like_a_lack(text: str) -> bool:
    """Of a header, a library or a program."""
    return bool(_A_LACK.search(text))


def first_error(log: Path) -> list[str]:
    """The line, with the indented ones that explain it; the log's end if none stands out."""
    lines = log.read_text(errors="replace").splitlines()
    for pattern in _ERRORS:
        for index, line in enumerate(lines):
            if (found := pattern.search(line)) and not _NO_CAUSE.search(line, 0, found.start()):
                following = lines[index + 1 : index + _LONGEST_EXCERPT]
                end = next((i for i, text in enumerate(following) if not text[:1].isspace()), None)
                return [line, *following[:end]]
    return lines[-_LONGEST_EXCERPT:]
