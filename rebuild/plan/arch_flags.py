"""Targets in the spellings that Torch7's CMake files accept."""

from collections.abc import Sequence

from rebuild.cuda.arch import Target
from rebuild.cuda.targets import ARCH_LIST


def spellable(targets: Sequence[Target]) -> list[Target]:
    """Upstream's parser takes one digit, a dot and one digit, and garbles 2.1 with PTX."""
    return [
        target
        for target in targets
        if target.arch.major < 10
        and not target.arch.variant
        and not (target.ptx and target.arch != target.arch.virtual)
    ]


def environment(targets: Sequence[Target]) -> dict[str, str]:
    if not targets:
        return {}
    spelt = [_number(target) + ("+PTX" if target.ptx else "") for target in spellable(targets)]
    # An empty list would mean "detect"; a list of one space means "nothing".
    env = {ARCH_LIST: " ".join(spelt) or " "}
    if gencode := placeholders(targets)["gencode"]:
        env["TORCH_NVCC_FLAGS"] = gencode
    return env


def placeholders(targets: Sequence[Target]) -> dict[str, str]:
    """What recipes may write in braces. `gencode` is a CMake list of the remaining targets."""
    plain = spellable(targets)
    return {
        "arch_bin": " ".join(map(_number, plain)),
        "arch_ptx": " ".join(str(target.arch) for target in plain if target.ptx),
        "gencode": ";".join(flag for t in targets if t not in plain for flag in t.gencode()),
    }


def _number(target: Target) -> str:
    arch = target.arch
    return str(arch) if arch == arch.virtual else f"{arch}({arch.virtual})"
