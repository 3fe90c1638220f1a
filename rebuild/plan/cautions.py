"""What the user should know of a plan before it is carried out."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from rebuild.cuda.releases import runs_machine_code
from rebuild.errors import RebuildError
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.model import Plan
from rebuild.recipe.model import INTERPRETER
from rebuild.system.text import listed, some


def cautions(plan: Plan, inputs: PlanInputs) -> Iterator[str]:
    yield from _of_sources(plan, inputs)
    yield from _of_libraries(plan, inputs)
    yield from (of_leaving_out(name, error, inputs) for name, error in plan.left_out.items())
    yield from _of_removals(plan, inputs)
    yield from _of_the_driver(plan, inputs)
    yield from _of_the_interpreter(plan, inputs)
    if plan.changes_anything and inputs.facts.install.is_plain:
        yield of_adoption(plan.prefix)


def of_leaving_out(name: str, error: RebuildError, inputs: PlanInputs) -> str:
    fate = "stays as it was" if name in inputs.facts.installed else "is left out"
    return f"{name} {fate}: {' '.join(error.message.split())}. {error.hint}"


def how_to_give(name: str, inputs: PlanInputs) -> str:
    """The end of a sentence. After a failure nothing is remembered, so the command has it all."""
    wanted = inputs.request.wanted
    added = wanted.rocks.get(name) if name not in inputs.facts.installed else None
    words = ["rebuild", "add", added.asked if added else name]
    for server in added.servers if added else ():
        words += ["--server", server]
    for spec in (*wanted.given.get(name, ()), "PACKAGE"):
        words += ["--with", spec]
    return f"name its package on conda-forge: {shlex.join(words)}"


def of_adoption(prefix: Path) -> str:
    return (
        f"{prefix} becomes a symlink, and its contents are kept for 'rebuild rollback'. "
        "Jobs running from it may fail at the switch; later switches are safe."
    )


def _of_removals(plan: Plan, inputs: PlanInputs) -> Iterator[str]:
    for name, edited in inputs.facts.install.unwanted.items():
        if edited:
            text = f"Removing {name} takes away what was changed by hand: {some(edited, 20)}."
            yield f"{text} {plan.where_it_stays}"


def _of_the_driver(plan: Plan, inputs: PlanInputs) -> Iterator[str]:
    gpus, used = inputs.facts.gpus, plan.toolchain.toolkit
    if not (used and gpus.driver_cuda):
        return
    # A card that the newer toolkits have dropped would gain nothing from a newer driver.
    toolkits = (used, *inputs.facts.tools.toolkits)
    fitting = {toolkit.version for toolkit in toolkits if all(map(toolkit.builds, gpus.archs))}
    if too_new := sorted(v for v in fitting if not runs_machine_code(gpus.driver_cuda, v)):
        yield (
            f"This machine's driver, {gpus.driver}, runs CUDA only up to {gpus.driver_cuda}. "
            f"Upgrade the driver to run what CUDA {listed(too_new, 'or')} builds."
        )


def _of_the_interpreter(plan: Plan, inputs: PlanInputs) -> Iterator[str]:
    built = {step.name for step in plan.work}
    if inputs.lock.conditions.lua_heap == "large":
        for name, recipe in ((name, inputs.book.recipes[name]) for name in inputs.lock.sources):
            if built & {name, INTERPRETER} and (why := inputs.facts.small_heap.get(recipe.rock)):
                yield f"{name} needs the small heap: {why} Build with --lua-heap small."
    asked, version = inputs.config.torch_lua_version, inputs.facts.install.lua_version
    in_use = "LUAJIT21" if version == "5.1" else f"LUA{version.replace('.', '')}"
    if asked and asked.upper() != in_use:
        yield (
            f"TORCH_LUA_VERSION={asked} is ignored: a new install gets LuaJIT 2.1, and an existing "
            "one keeps its interpreter. If you set it to get more memory, add --lua-heap large."
        )


def _of_sources(plan: Plan, inputs: PlanInputs) -> Iterator[str]:
    """No rock is ever downgraded in silence."""
    replaced = []
    for step in plan.work:
        found, choice = inputs.facts.installed.get(step.name), inputs.lock.sources[step.name]
        was_a_commit = found and found.package and found.package.origin.kind == "git"
        if inputs.book.recipes[step.name].source.kept or step.name in inputs.facts.locked:
            continue
        if choice.warning:
            yield choice.warning
        elif step.source.kind == "folder":
            if choice.differs:
                yield f"{step.source} differs from the installed {step.name}, and may be older."
        elif found and not was_a_commit and step.name != INTERPRETER:
            replaced.append(step.name)
        elif plan.checkout and inputs.book.recipes[step.name].source.folder:
            yield (
                f"{plan.checkout} has no {step.name}; it comes from {step.source}, "
                "which may be newer than the rest."
            )
    if replaced and inputs.lock.upstream:
        yield f"{listed(replaced)} will come from the pinned commits, which may be older."
    elif replaced:
        yield (
            f"{listed(replaced)} will come from the pinned commits, since no usable checkout "
            "matches the installed files. If they came from a fork, name it with --source."
        )


def _of_libraries(plan: Plan, inputs: PlanInputs) -> Iterator[str]:
    for library in plan.toolchain.second_best:
        assert library.prefer
        yield (
            f"The {library.name} here is not the {library.prefer.kind}, so "
            f"{library.prefer.otherwise}. Install that build, or add --fetch-toolchain."
        )
    coming = {download.name for download in plan.toolchain.downloads}
    for step in plan.work:
        recipe = inputs.book.recipes[step.name]
        for library in recipe.libraries:
            is_had = library in plan.toolchain.libraries or library.name in coming
            may_be_given = recipe.given and not library.conda
            if is_had or library.if_present or may_be_given:
                continue
            flag_helps = library.conda and not inputs.config.fetch_toolchain
            way_out = "add --fetch-toolchain." if flag_helps else how_to_give(step.name, inputs)
            yield f"{library.name} was not found, so {library.without}. Install it, or {way_out}"
