"""Builds and plans."""

from collections.abc import Iterable

from rebuild import configuration
from rebuild.cuda.compat import usable_gpus
from rebuild.errors import UsageError
from rebuild.events import Progress, silent
from rebuild.plan.inputs import Request
from rebuild.plan.model import Plan
from rebuild.request import Options
from rebuild.resolve.gather import make_plan
from rebuild.resolve.known_recipes import recipes_for
from rebuild.sync import BuildResult, carry_out


def build(
    names: str | Iterable[str], options: Options | None = None, *, progress: Progress = silent
) -> BuildResult:
    """Bring recipes or stacks up to date for the targets, in a new, verified generation."""
    return carry_out(_request(names, options), progress)


def plan_build(names: str | Iterable[str], options: Options | None = None) -> Plan:
    """What `build` would do, and why. Writes nothing and downloads nothing."""
    return make_plan(_request(names, options))


def _request(names: str | Iterable[str], options: Options | None) -> Request:
    resolved = configuration.resolve(options)
    several = [names] if isinstance(names, str) else list(names)
    if not several:
        raise UsageError("no recipe or stack was named", "Try: rebuild torch-stack")
    gpus = usable_gpus()
    return Request(
        several, resolved, recipes_for(resolved, several, has_gpus=bool(gpus.gpus)), gpus
    )
