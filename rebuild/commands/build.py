"""Builds and plans."""

from collections.abc import Iterable

from rebuild import configuration
from rebuild.errors import UsageError
from rebuild.events import Progress, silent
from rebuild.plan.model import Plan
from rebuild.request import Options
from rebuild.sync import BuildResult, opened, sync_or_fail


def build(
    names: str | Iterable[str], options: Options | None = None, *, progress: Progress = silent
) -> BuildResult:
    """Bring recipes or stacks up to date for the targets, in a new, verified generation."""
    with opened(configuration.resolve(options), progress) as workspace:
        return sync_or_fail(workspace, workspace.request(_several(names)))


def plan_build(names: str | Iterable[str], options: Options | None = None) -> Plan:
    """What `build` would do, and why. It writes nothing, and fetches no package."""
    with opened(configuration.resolve(options), silent, dry_run=True) as workspace:
        return sync_or_fail(workspace, workspace.request(_several(names))).plan


def _several(names: str | Iterable[str]) -> list[str]:
    if not (several := [names] if isinstance(names, str) else list(names)):
        raise UsageError("no recipe or stack was named", "Try: rebuild torch-stack")
    return several
