"""Mends what `doctor` finds."""

from rebuild import configuration
from rebuild.cuda.compat import usable_gpus
from rebuild.diagnose.repair import RepairResult
from rebuild.diagnose.repair import repair as run_repair
from rebuild.diagnose.repair_copy import repair_copy
from rebuild.events import Progress, silent
from rebuild.request import Options, StrPath
from rebuild.resolve.known_recipes import recipes_for


def repair(
    options: Options | None = None,
    *,
    into: StrPath | None = None,
    gpu_optional: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
) -> RepairResult:
    """The least work that mends what `doctor` finds; none if it is healthy or none would help.

    With `into`, the install is only read, and a copy at that prefix is mended.
    With `gpu_optional`, it `works` on a machine where no GPU is visible.
    """
    resolved, gpus = configuration.resolve(options), usable_gpus()
    if into is None:
        result = run_repair(resolved, recipes_for(resolved), gpus, progress, dry_run=dry_run)
    else:
        copy = configuration.prefix_named(into, "--into")
        result = repair_copy(resolved, copy, gpus, progress, dry_run=dry_run)
    return result.without_needing_a_gpu() if gpu_optional else result
