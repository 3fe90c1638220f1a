"""Where the targets come from: the user, this machine's GPUs, or the install."""

from collections.abc import Iterable

from rebuild.cuda.arch import Target, merge_targets
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.targets import EXAMPLES, TargetList
from rebuild.errors import UsageError
from rebuild.settings import Settings
from rebuild.store.installed import Installed
from rebuild.text import listed


def choose_targets(
    settings: Settings, gpus: GpuSurvey, installed: Iterable[Installed], *, dragged_in: bool = False
) -> tuple[TargetList, str]:
    """The targets, and their origin. GPU packages that are only `dragged_in` keep theirs."""
    if settings.targets:
        return settings.targets, settings.targets_from
    served = served_targets(installed)
    if dragged_in and served:
        return TargetList(served), "the install"
    if unknown := [gpu.name for gpu in gpus.gpus if not gpu.arch]:
        raise UsageError(f"cannot tell the architecture of {listed(unknown)}", EXAMPLES)
    trouble = f"; the driver says: {gpus.problem}" if gpus.problem else ""
    if gpus.gpus:
        models = listed(dict.fromkeys(gpu.name for gpu in gpus.gpus))
        origin = f"this machine's GPUs ({models}{trouble})"
        return TargetList(tuple(map(Target, gpus.archs))), origin
    now = f" The install was built with --arch {TargetList(served)}." if served else ""
    raise UsageError(
        f"no targets were named, and this machine has no GPU to take them from{trouble}",
        f"{EXAMPLES} REBUILD_ARCH, or arch in rebuild.toml, does the same. On a login node, "
        f"'rebuild cluster survey --slurm' lists the nodes' targets.{now}",
    )


def served_targets(installed: Iterable[Installed]) -> tuple[Target, ...]:
    """The targets that an install's GPU libraries hold, or were built for if they are gone."""
    targets: list[Target] = []
    for found in installed:
        held = [target for code in found.gpu_code for target in code.targets()]
        targets += map(Target.parse, found.package.targets) if found.package else held
    return merge_targets(targets)
