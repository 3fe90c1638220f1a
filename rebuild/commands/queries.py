"""Looks at this machine, the recipes and the install, and changes nothing."""

from dataclasses import dataclass
from pathlib import Path

from rebuild import configuration
from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler, find_compilers
from rebuild.cuda.gpus import GpuSurvey, usable_gpus
from rebuild.cuda.toolkits import Toolkit, find_toolkits
from rebuild.diagnose.doctor import examine, lost_link
from rebuild.diagnose.examination import Examination
from rebuild.diagnose.finding import Finding
from rebuild.errors import RebuildError
from rebuild.events import Progress, silent
from rebuild.install.package_status import installed_packages
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.request import Options
from rebuild.resolve.known_recipes import recipes_for
from rebuild.resolve.target_choice import targets_to_verify
from rebuild.store.layout import Store
from rebuild.system.resources import measure
from rebuild.toolchain.registry import fetched
from rebuild.verify.all_checks import Verifier
from rebuild.verify.check import Check
from rebuild.verify.lua_checks import cannot_start
from rebuild.verify.suites import SuiteLimits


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


@dataclass(frozen=True)
class Diagnosis:
    """`findings` is empty when the install is healthy; `checks` are those that were tried."""

    prefix: Path
    findings: tuple[Finding, ...]
    checks: tuple[Check, ...] = ()


def list_recipes(options: Options | None = None) -> RecipeBook:
    """The shipped recipes and stacks, with the user's over them."""
    return recipes_for(configuration.resolve(options))


def detect() -> Machine:
    """This machine's GPUs, driver, toolkits and host compilers."""
    toolkits, compilers = find_toolkits(fetched("cuda-")), find_compilers(fetched("gcc-"))
    return Machine(usable_gpus(), tuple(toolkits), tuple(compilers))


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
    book, gpus = recipes_for(resolved), usable_gpus()
    install = Store(resolved.prefix).require_install()
    installed = installed_packages(install, book)
    if list(installed) == [INTERPRETER] and not install.interpreter_package:
        raise RebuildError(f"{resolved.prefix} has no package that we know", "Check --prefix.")
    targets, origin = targets_to_verify(resolved, gpus, installed.values(), install.toolkit)
    verifier = Verifier(install, book, targets, gpus)
    checks = [
        Check(name, "files", "failed", f"missing or damaged: {', '.join(gone[:3])}")
        for name, found in installed.items()
        if (gone := found.missing + found.damaged)
    ]
    checks += verifier.check_packages(list(installed))
    if full and not cannot_start(checks):
        machine = measure()
        limits = SuiteLimits(test_timeout, resolved.jobs or machine.cores, machine.memory)
        checks += (c for name in installed for c in verifier.run_suite(name, limits, progress))
    return Verification(resolved.prefix, targets, origin, tuple(checks))


def doctor(options: Options | None = None) -> Diagnosis:
    """What is wrong with the install on this machine, root cause first."""
    config = configuration.resolve(options)
    store, book = Store(config.prefix), recipes_for(config)
    if finding := lost_link(store):
        return Diagnosis(store.prefix, (finding,))
    faults, checks = examine(Examination(store.require_install(), config, book, usable_gpus()))
    return Diagnosis(store.prefix, tuple(fault.finding for fault in faults), tuple(checks))
