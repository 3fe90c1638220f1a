"""One function for each command that works on an install of this machine."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from rebuild import configuration
from rebuild.artifact import bundle
from rebuild.builder import importing
from rebuild.builder.gather import make_plan
from rebuild.builder.known_recipes import recipes_for
from rebuild.builder.run import BuildResult, carry_out
from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler, find_compilers
from rebuild.cuda.gpus import GpuSurvey, detect_gpus
from rebuild.cuda.toolkits import Toolkit, find_toolkits
from rebuild.diagnose.doctor import Diagnosis, diagnose
from rebuild.diagnose.repair import RepairResult
from rebuild.diagnose.repair import repair as run_repair
from rebuild.errors import RebuildError, UsageError
from rebuild.events import Progress, silent, task
from rebuild.install.standing import installed_packages
from rebuild.plan.facts import Request
from rebuild.plan.model import Plan
from rebuild.plan.target_choice import targets_to_verify
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.request import Options, StrPath
from rebuild.store import gc, history
from rebuild.store.layout import Store
from rebuild.system import places
from rebuild.system.resources import check_disk, measure
from rebuild.toolchain.registry import fetched
from rebuild.verify.check import Check
from rebuild.verify.lua_checks import cannot_start
from rebuild.verify.packages import check_packages, check_suites
from rebuild.verify.suites import Limits


@dataclass(frozen=True)
class Machine:
    gpus: GpuSurvey
    toolkits: tuple[Toolkit, ...]
    compilers: tuple[Compiler, ...]


@dataclass(frozen=True)
class Verification:
    prefix: Path
    targets: tuple[Target, ...]
    targets_from: str
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return all(check.status != "failed" for check in self.checks)


def build(
    names: str | Iterable[str], options: Options | None = None, *, progress: Progress = silent
) -> BuildResult:
    """Bring recipes or stacks up to date for the targets, in a new, verified generation."""
    return carry_out(_request(names, options), progress)


def plan_build(names: str | Iterable[str], options: Options | None = None) -> Plan:
    """What `build` would do, and why. Writes nothing and downloads nothing."""
    return make_plan(_request(names, options))


def list_recipes(options: Options | None = None) -> RecipeBook:
    """The shipped recipes and stacks, with the user's over them."""
    return recipes_for(configuration.resolve(options))


def detect() -> Machine:
    """This machine's GPUs, driver, toolkits and host compilers."""
    toolkits, compilers = find_toolkits(fetched("cuda-")), find_compilers(fetched("gcc-"))
    return Machine(detect_gpus(), tuple(toolkits), tuple(compilers))


def verify_install(
    options: Options | None = None,
    *,
    full: bool = False,
    test_timeout: float = 300,
    progress: Progress = silent,
) -> Verification:
    """Check the live install against the targets; with `full`, run the packages' own tests too.

    With no targets named and no GPU here, it is checked against those it was built for.
    """
    resolved = configuration.resolve(options)
    book, gpus = recipes_for(resolved), detect_gpus()
    install = Store(resolved.prefix).require_install()
    installed = installed_packages(install, book)
    if list(installed) == [INTERPRETER] and not install.interpreter_package:
        raise RebuildError(f"{resolved.prefix} has no package that we know", "Check --prefix.")
    targets, origin = targets_to_verify(resolved, gpus, installed.values(), install.toolkit)
    names = list(installed)
    checks = [
        Check(name, "files", "failed", f"missing or damaged: {', '.join(gone[:3])}")
        for name, found in installed.items()
        if (gone := found.missing + found.damaged)
    ]
    checks += check_packages(install, book, names, targets, gpus, built=False)
    if full and not cannot_start(checks):
        machine = measure()
        limits = Limits(test_timeout, resolved.jobs or machine.cores, machine.memory)
        checks += check_suites(install, book, names, targets, gpus, limits, progress)
    return Verification(resolved.prefix, targets, origin, tuple(checks))


def doctor(options: Options | None = None) -> Diagnosis:
    """What is wrong with the install on this machine, root cause first."""
    resolved = configuration.resolve(options)
    return diagnose(resolved, recipes_for(resolved), detect_gpus())


def repair(
    options: Options | None = None, *, dry_run: bool = False, progress: Progress = silent
) -> RepairResult:
    """The least work that mends what `doctor` finds; none if it is healthy or none would help."""
    resolved = configuration.resolve(options)
    book = recipes_for(resolved)
    return run_repair(resolved, book, detect_gpus(), progress, dry_run=dry_run)


def list_generations(options: Options | None = None) -> list[history.Generation]:
    """The generations of the prefix, oldest first."""
    return history.list_generations(Store(configuration.resolve(options).prefix))


def rollback(number: int | None = None, options: Options | None = None) -> history.Rollback:
    """Make generation `number` live, or the one that was live before."""
    return history.roll_back(Store(configuration.resolve(options).prefix), number)


def collect_garbage(
    numbers: Collection[int] = (),
    options: Options | None = None,
    *,
    keep_days: float = gc.KEEP_DAYS,
    cache_bytes: int = gc.CACHE_BYTES,
    dry_run: bool = False,
) -> gc.Collected:
    """Remove the generations named, or whatever is no longer in use."""
    resolved = configuration.resolve(options)
    return gc.collect(
        Store(resolved.prefix),
        resolved.cache,
        numbers,
        keep_days=keep_days,
        cache_bytes=cache_bytes,
        dry_run=dry_run,
    )


def export_bundle(
    file: StrPath, options: Options | None = None, *, progress: Progress = silent
) -> bundle.Bundle:
    """Write the live install, and what it needs from fetched toolchains, as one file."""
    resolved, path = configuration.resolve(options), _absolute(file)
    store = Store(resolved.prefix)
    install = store.require_install()
    inside = any(path.resolve().is_relative_to(own.resolve()) for own in (install.root, store.path))
    if path.is_dir() or inside or not (path.parent.is_dir() and places.can_write(path.parent)):
        raise UsageError(f"cannot write the file {path}", "Name a file in a folder of yours.")
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a regular file", "A bundle cannot go to a pipe or device.")
    if path.exists() and not resolved.force and not bundle.is_bundle(path):
        raise RebuildError(f"{path} exists and is not a bundle", "Name another, or add --force.")
    check_disk(path.parent, bundle.size_of(install), "the bundle")
    with task(progress, path.name, "write"):
        return bundle.write_bundle(install, path)


def import_bundle(
    file: StrPath, options: Options | None = None, *, progress: Progress = silent
) -> importing.Imported:
    """Make a file from `export_bundle` the live install, at any prefix, with no compiler."""
    resolved = configuration.resolve(options)
    store, book = Store(resolved.prefix), recipes_for(resolved)
    return importing.import_bundle(_absolute(file), store, book, detect_gpus(), progress)


def _request(names: str | Iterable[str], options: Options | None) -> Request:
    resolved = configuration.resolve(options)
    several = [names] if isinstance(names, str) else list(names)
    if not several:
        raise UsageError("no recipe or stack was named", "Try: rebuild torch-stack")
    return Request(several, resolved, recipes_for(resolved), detect_gpus())


def _absolute(file: StrPath) -> Path:
    return Path(os.path.abspath(os.path.expanduser(file)))
