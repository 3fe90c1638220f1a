"""Whether what a build said of its architectures agrees with the targets."""

import re
from collections.abc import Sequence
from pathlib import Path

from rebuild.cuda.arch import Target
from rebuild.plan.arch_flags import spellable
from rebuild.recipe.conventions import conventions
from rebuild.verify.check import Check
from rebuild.verify.flags import codes_in, codes_of

_NAME = "build log"


def check_log(package: str, log: Path, targets: Sequence[Target]) -> Check:
    pattern = re.compile(conventions().architecture_line)
    with log.open(errors="replace") as lines:
        statements = [(line.strip(), m) for line in lines if (m := pattern.match(line))]
    for line, statement in statements:
        if statement["numbers"] is not None:
            # It names only machine code, and `2.1(2.0)` is one target.
            numbers = re.findall(r"(?<![(\d])\d+\.\d", statement["numbers"])
            agrees = set(numbers) == {str(target.arch) for target in spellable(targets)}
        elif statement["flags"] is not None:
            agrees = codes_in(statement["flags"]) == codes_of(targets)
        else:
            return Check(package, _NAME, "failed", f"it ignored the targets and guessed: {line}")
        if not agrees:
            return Check(package, _NAME, "failed", f"it names other targets: {line}")
    if not statements:
        return Check(package, _NAME, "not-run", "this version does not print its architectures")
    heading = statements[0][0].removeprefix("-- ").partition(":")[0]
    return Check(package, _NAME, "passed", f"the line '{heading}' names the targets")
