"""All checks of an install, package by package."""

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from rebuild.cuda.arch import Target
from rebuild.cuda.coverage import GpuCode, read_gpu_code
from rebuild.cuda.gpus import GpuSurvey, shareable_memory
from rebuild.events import Progress
from rebuild.install.linking import resolve_libraries
from rebuild.install.package_status import find_package
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.system import process
from rebuild.system.scripts import literal
from rebuild.system.text import some
from rebuild.verify import binaries, devices, load, lua
from rebuild.verify.check import Check
from rebuild.verify.lua_checks import (
    AT_ONCE,
    SECONDS_TO_START,
    LuaCheck,
    cannot_start,
    is_foreign_build,
    lua_checks,
    run_on_cpu,
)
from rebuild.verify.suites import SuiteLimits, run_suite

OTHER_ROCKS = "other rocks"

# From PTX, the driver first compiles a library of 300 MB.
_SECONDS_ON_GPU = 1800


@dataclass(frozen=True)
class Verifier:
    """`carried` is given for a new generation, and names the packages that it did not build.

    A machine where CUDA cannot start is no fault of such a generation.
    """

    install: Install
    book: RecipeBook
    targets: Sequence[Target]
    gpus: GpuSurvey
    carried: Container[str] | None = None

    def check_packages(self, names: Sequence[str]) -> list[Check]:
        install, book, targets, is_new = self.install, self.book, self.targets, self._is_new
        checks = [check for name in names for check in self._check_code(name)]
        if not is_new and any(t.serves(arch) for t in targets for arch in self.gpus.archs):
            checks += [c for c in binaries.check_driver(install, self.gpus) if c.package in names]
        scripts = list(lua_checks(install, book, names, carried=self.carried or ()))
        checks += run_on_cpu(install, [script for script in scripts if not script.on_gpu])
        if not cannot_start(checks):
            checks += self.run_on_gpus([script for script in scripts if script.on_gpu])
        checks.sort(key=lambda check: names.index(check.package))
        for code in gpu_code_without_recipe(install, book) if targets else ():
            # No build of ours can mend it, so it must not keep a good one from going live.
            checks.append(self._excused(binaries.check_covers(OTHER_ROCKS, [code], targets)))
        return checks

    def run_on_gpus(self, scripts: Sequence[LuaCheck]) -> Iterator[Check]:
        chosen, why_not = self._devices
        for package in dict.fromkeys(script.package for script in scripts if why_not):
            yield Check(package, devices.NAME, "not-run", f"{why_not}: kernels not run")
        for device, script in product(chosen, scripts):
            env = lua.users_library_path(self.install) | device.env
            outcome = lua.run_lua(self.install, script.code, env, _SECONDS_ON_GPU)
            check = script.judge(self.install, outcome)
            if self._is_new and devices.cuda_cannot_start(outcome.detail):
                detail = f"CUDA cannot start here, see 'rebuild doctor': {outcome.detail}"
                check = replace(check, status="not-run", detail=detail)
            yield replace(check, name=f"{check.name} on {device.gpu.name}")

    def run_suite(self, name: str, limits: SuiteLimits, progress: Progress) -> Iterator[Check]:
        install, recipe, (chosen, why_not) = self.install, self.book.recipes[name], self._devices
        env = lua.users_library_path(install)
        if recipe.suite and not recipe.gpu:
            yield from run_suite(name, recipe.suite, install, env, limits, progress)
        elif recipe.suite and not chosen:
            yield Check(name, "test suite", "not-run", why_not)
        elif recipe.suite:
            for device in chosen:
                room = replace(limits, memory=min(limits.memory, shareable_memory(device.selector)))
                checks = run_suite(name, recipe.suite, install, env | device.env, room, progress)
                yield from (replace(c, name=f"{c.name} on {device.gpu.name}") for c in checks)

    @property
    def _is_new(self) -> bool:
        return self.carried is not None

    @property
    def _devices(self) -> tuple[list[devices.Device], str]:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return devices.choose_devices(self.gpus, self.targets, visible)

    def _excused(self, check: Check) -> Check:
        is_excused = self._is_new and check.status == "failed"
        return replace(check, status="warning") if is_excused else check

    def _check_code(self, name: str) -> Iterator[Check]:
        """Its own kernels, and those of the libraries that it links, as the loader finds them."""
        install, targets, recipe = self.install, self.targets, self.book.recipes[name]
        code, required = install.gpu_code(recipe), recipe.must_hold_kernels
        has_code = bool(recipe.gpu or (targets and code))
        found = find_package(install, name, recipe) if has_code and self._is_new else None
        if found and found.package and found.package.targets == tuple(map(str, targets)):
            yield binaries.check_exact(name, code, targets, required=required)
        elif has_code:
            local = {target.arch.chip for target in targets} <= set(self.gpus.archs)
            driver = self.gpus.driver_cuda if local else None
            check = binaries.check_covers(name, code, targets, driver, required=required)
            yield self._excused(check) if is_foreign_build(install, self.book, name) else check
        for library, gpu in ((each, each.gpu) for each in recipe.libraries if each.gpu):
            linked = (resolve_libraries(own).values() for own in install.libraries_of(recipe))
            paths = sorted({path for found in linked for path in found if path})
            held = [read_gpu_code(path) for path in paths if any(map(path.match, gpu.kernels))]
            check = binaries.check_covers(name, held, targets)
            yield replace(check, name=f"{library.name}'s GPU code")


def gpu_code_without_recipe(install: Install, book: RecipeBook) -> list[GpuCode]:
    known = {code.path for recipe in book.recipes.values() for code in install.gpu_code(recipe)}
    return [
        code for code in install.gpu_libraries if code.path not in known and not code.is_nvidias
    ]


def check_carried_rocks(install: Install, former: Install) -> list[Check]:
    """Compiled rocks that we did not build must open as well as they did before."""
    ours = {file for package in install.packages.values() for file in package.files}
    modules = (str(path.relative_to(install.root)) for path in install.root.glob("lib/lua/**/*.so"))
    carried = sorted(name for name in modules if name not in ours)

    def try_opening(place: Install, name: str) -> lua.LuaOutcome:
        code = f"open_library({literal(str(place.root / name))})"
        # Another interpreter may lack a function that the rock would call only later.
        env = lua.users_library_path(place) | lua.BIND_NOW
        return lua.run_lua(place, code, env, SECONDS_TO_START)

    outcomes = process.in_parallel([partial(try_opening, install, n) for n in carried], AT_ONCE)
    broken = [
        outcome.detail
        for name, outcome in zip(carried, outcomes, strict=True)
        if outcome.status != "passed" and try_opening(former, name).status == "passed"
    ]
    if broken:
        detail = f"{some(broken)}. Give that rock a recipe, or reinstall it with luarocks."
        return [Check(OTHER_ROCKS, load.NAME, "warning", detail)]
    return [Check(OTHER_ROCKS, load.NAME, "passed", "as they did before")] if carried else []
