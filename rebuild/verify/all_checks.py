"""All checks of an install, package by package."""

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial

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


def check_packages(
    install: Install,
    book: RecipeBook,
    names: Sequence[str],
    targets: Sequence[Target],
    survey: GpuSurvey,
    *,
    carried: Container[str] | None = None,
) -> list[Check]:
    """`carried` is given for a new generation, and names the packages that it did not build.

    A machine where CUDA cannot start is no fault of such a generation.
    """
    built = carried is not None
    checks = [
        _check_code(name, install, book, targets, survey, built)
        for name in names
        if book.recipes[name].gpu or (targets and install.gpu_code(book.recipes[name]))
    ]
    checks += (c for name in names for c in _check_linked_code(name, install, book, targets))
    if not built and any(target.serves(arch) for target in targets for arch in survey.archs):
        checks += [c for c in binaries.check_driver(install, survey) if c.package in names]
    scripts = list(lua_checks(install, book, names, carried=carried or ()))
    checks += run_on_cpu(install, [script for script in scripts if not script.on_gpu])
    if not cannot_start(checks):
        checks += run_on_gpus(install, [s for s in scripts if s.on_gpu], targets, survey, built)
    checks.sort(key=lambda check: names.index(check.package))
    for code in gpu_code_without_recipe(install, book) if targets else ():
        check = binaries.check_covers(OTHER_ROCKS, [code], targets)
        # No build of ours can mend it, so it must not keep a good one from going live.
        checks.append(
            replace(check, status="warning") if built and check.status == "failed" else check
        )
    return checks


def gpu_code_without_recipe(install: Install, book: RecipeBook) -> list[GpuCode]:
    known = {code.path for recipe in book.recipes.values() for code in install.gpu_code(recipe)}
    return [
        code for code in install.gpu_libraries if code.path not in known and not code.is_nvidias
    ]


def check_suites(
    install: Install,
    book: RecipeBook,
    names: Sequence[str],
    targets: Sequence[Target],
    survey: GpuSurvey,
    limits: SuiteLimits,
    progress: Progress,
) -> Iterator[Check]:
    chosen, why_not = devices.choose_devices(
        survey, targets, os.environ.get("CUDA_VISIBLE_DEVICES")
    )
    env = lua.users_library_path(install)
    for name in names:
        recipe = book.recipes[name]
        if recipe.suite and not recipe.gpu:
            yield from run_suite(name, recipe.suite, install, env, limits, progress)
        elif recipe.suite and not chosen:
            yield Check(name, "test suite", "not-run", why_not)
        elif recipe.suite:
            for device in chosen:
                room = replace(limits, memory=min(limits.memory, shareable_memory(device.selector)))
                checks = run_suite(name, recipe.suite, install, env | device.env, room, progress)
                yield from (replace(c, name=f"{c.name} on {device.gpu.name}") for c in checks)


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


def _check_code(
    name: str,
    install: Install,
    book: RecipeBook,
    targets: Sequence[Target],
    survey: GpuSurvey,
    built: bool,
) -> Check:
    recipe = book.recipes[name]
    libraries, required = install.gpu_code(recipe), recipe.must_hold_kernels
    found = find_package(install, name, recipe)
    if built and found and found.package and found.package.targets == tuple(map(str, targets)):
        return binaries.check_exact(name, libraries, targets, required=required)
    local = {target.arch.chip for target in targets} <= set(survey.archs)
    driver = survey.driver_cuda if local else None
    check = binaries.check_covers(name, libraries, targets, driver, required=required)
    excused = built and check.status == "failed" and is_foreign_build(install, book, name)
    return replace(check, status="warning") if excused else check


def _check_linked_code(
    name: str, install: Install, book: RecipeBook, targets: Sequence[Target]
) -> Iterator[Check]:
    """The kernels of the libraries that it links, as the loader finds those."""
    recipe = book.recipes[name]
    for library, gpu in ((each, each.gpu) for each in recipe.libraries if each.gpu):
        linked = (resolve_libraries(own).values() for own in install.libraries_of(recipe))
        paths = {path for found in linked for path in found if path}
        code = [read_gpu_code(p) for p in sorted(paths) if any(map(p.match, gpu.kernels))]
        yield replace(binaries.check_covers(name, code, targets), name=f"{library.name}'s GPU code")


def run_on_gpus(
    install: Install,
    scripts: Sequence[LuaCheck],
    targets: Sequence[Target],
    survey: GpuSurvey,
    built: bool,
) -> Iterator[Check]:
    chosen, why_not = devices.choose_devices(
        survey, targets, os.environ.get("CUDA_VISIBLE_DEVICES")
    )
    if why_not:
        for package in dict.fromkeys(script.package for script in scripts):
            yield Check(package, devices.NAME, "not-run", f"{why_not}: kernels not run")
    for device in chosen:
        env = lua.users_library_path(install) | device.env
        for script in scripts:
            outcome = lua.run_lua(install, script.code, env, _SECONDS_ON_GPU)
            check = script.judge(install, outcome)
            if built and devices.cuda_cannot_start(outcome.detail):
                detail = f"CUDA cannot start here, see 'rebuild doctor': {outcome.detail}"
                check = replace(check, status="not-run", detail=detail)
            yield replace(check, name=f"{check.name} on {device.gpu.name}")
