"""Whether what a build said of its architectures agrees with the targets."""

import re
from collections.abc import Sequence
from pathlib import Path

from rebuild.cuda.arch import Target
from rebuild.plan.spelling import spellable
from rebuild.verify.check import Check
from rebuild.verify.flags import codes_in, codes_of

_NAME = "build log"
_STATEMENT = re.compile(
    r"-- (?:Compiling for CUDA architecture:(?P<numbers>.*)|CUDA_NVCC_FLAGS:(?P<flags>.*)"
    r"|Autodetected CUDA architecture|Automatic GPU detection failed)"
)


def check_log(package: str, log: Path, targets: Sequence[Target]) -> Check:
    with log.open(errors="replace") as lines:
        statements = [(line.strip(), m) for line in lines if (m := _STATEMENT.match(line))]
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
