"""Whether the flags that CMake generated for nvcc ask for nothing but the targets.

Those that they leave out, the shim for nvcc adds.
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from rebuild.cuda.arch import Target
from rebuild.system.text import listed
from rebuild.verify.check import Check

# What the gate leaves in the sandbox when it stops a build.
GATE_MARK = "wrong-flags"

_NAME = "generated flags"
_HINT = "If it hard-codes an architecture, give its recipe an edit that deletes that."
_FLAG_LINES = re.compile(r"^set\(CUDA_NVCC_FLAGS(?:_RELEASE)? (.*)", re.MULTILINE)
_OUTPUTS = re.compile(r"code=[\\\"\[]*((?:(?:sm|compute)_\w+,?)+)")
_SHORTHAND = re.compile(r"(?:-arch|--gpu-architecture)[=; ]+(?:sm|compute)_(\w+)")


def codes_in(flags: str) -> set[str]:
    """What nvcc flags put into a binary, such as `sm_61` and `compute_61`."""
    codes = {code for outputs in _OUTPUTS.findall(flags) for code in outputs.split(",") if code}
    return codes | {f"{kind}_{n}" for n in _SHORTHAND.findall(flags) for kind in ("sm", "compute")}


def codes_of(targets: Sequence[Target]) -> set[str]:
    return codes_in(" ".join(flag for target in targets for flag in target.gencode()))


def check_flags(package: str, folder: Path, targets: Sequence[Target]) -> Check:
    """Reads the script that FindCUDA writes for each .cu file, as soon as configuring ends."""
    scripts = sorted([*folder.rglob("*.cu.o.Release.cmake"), *folder.rglob("*.cu.o.cmake")])
    wanted = codes_of(targets)
    read = 0
    for script in scripts:
        if lines := _FLAG_LINES.findall(script.read_text(errors="replace")):
            read += 1
            if not (codes := codes_in(" ".join(lines))) <= wanted:
                source = script.name.partition("_generated_")[2].partition(".o.")[0]
                detail = f"{source} would get {listed(sorted(codes))}, not {listed(sorted(wanted))}"
                return Check(package, _NAME, "failed", detail, _HINT)
    if not read:
        return Check(package, _NAME, "not-run", "this build does not use FindCUDA")
    return Check(package, _NAME, "passed", f"{listed(sorted(wanted))} for each .cu file")


def gate() -> None:
    """Run by the `cmake` that a rockspec calls, so that a wrong list never reaches make."""
    folder, *targets = sys.argv[2:]
    check = check_flags("", Path(folder), [Target.parse(target) for target in targets])
    if check.status == "failed":
        Path(folder, GATE_MARK).touch()
        sys.exit(f"rebuild: stopped before compiling: {check.detail}")
