"""A lock and the live install in, a plan out."""

from collections.abc import Container, Iterator
from dataclasses import replace

from rebuild.plan.cautions import cautions
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.model import Plan, Step, WorkStep
from rebuild.plan.reasons import find_reasons
from rebuild.plan.specify import cache_keys, specify
from rebuild.recipe.model import INTERPRETER
from rebuild.system.text import listed, some

NEW_PLACE = "The install is in a new place; a new generation gets the right paths."


def compare(inputs: PlanInputs) -> Plan:
    lock, facts, config = inputs.lock, inputs.facts, inputs.config
    install, toolkit = facts.install, lock.toolchain.toolkit
    moves = tuple(str(r) for r in install.relinks if r.library not in lock.toolchain.second_best)
    plan = Plan(
        prefix=config.prefix,
        targets=lock.targets,
        targets_from=lock.targets_from,
        steps=_steps(inputs),
        toolchain=lock.toolchain,
        toolkit=str(toolkit.version if toolkit else facts.cuda or ""),
        toolkit_path=str(toolkit.path) if toolkit else facts.toolkit_path,
        checkout=lock.checkout,
        budget=facts.machine.budget(config.jobs),
        pace=facts.pace,
        chores=(*_chores(inputs), *(f"{move}; nothing is compiled for that." for move in moves)),
        relinks=moves,
        removed=tuple(install.unwanted),
        left_out=lock.left_out,
        live_generation=install.generation,
    )
    return replace(plan, warnings=(*lock.warnings, *cautions(plan, inputs)))


def _chores(inputs: PlanInputs) -> Iterator[str]:
    install = inputs.facts.install
    if install.was_moved:
        yield NEW_PLACE
    if install.needs_own_libraries:
        yield "A new generation gets copies of the libraries that others cannot reach."
    if install.has_changes_for_nodes:
        yield "Nodes get changes by hand only as part of a new generation."
    if inputs.config.forget:
        yield f"A new generation does without your recipe for {listed(inputs.config.forget)}."


def _steps(inputs: PlanInputs) -> tuple[Step, ...]:
    book, facts, lock, reasons = inputs.book, inputs.facts, inputs.lock, find_reasons(inputs)
    builds = {
        name: (origin, specify(book, name, lock.conditions, lock.toolchain, facts.tools))
        for name in reasons
        if (origin := lock.sources[name].origin)
    }
    keys, waits = cache_keys(inputs, builds), _nearest_builds(inputs, reasons)
    # Until the downloads are in, the keys are not the final ones.
    uncached = reasons if lock.toolchain.downloads else _forced(inputs)

    def step(name: str) -> Step:
        if name not in builds:
            return _kept(name, inputs)
        found, (origin, specification) = facts.installed.get(name), builds[name]
        late, own = specification.recipe.build.links_after, specification.recipe.source
        changed = (*found.edited, *found.damaged) if found else ()
        is_the_recipes = origin.identity in own.commits or origin.location == str(own.path)
        return WorkStep(
            name,
            "restore" if name not in uncached and keys[name] in facts.cached else "build",
            reasons[name],
            source=origin,
            replaces=(*changed, *facts.install.in_the_way.get(name, ())),
            key=keys[name],
            specification=specification,
            waits_for=tuple(other for other in waits[name] if other not in late),
            links_after=tuple(other for other in waits[name] if other in late),
            is_as_shipped=is_the_recipes and name not in book.forked,
        )

    # Where no toolkit fits, one that is wanted may have no source either.
    shown = {*inputs.to_update, *reasons} & {*builds, *facts.installed}
    return tuple(step(name) for name in lock.sources if name in shown)


def _forced(inputs: PlanInputs) -> set[str]:
    """What --force names, and what is compiled against that."""
    forced = inputs.forced
    for name in inputs.lock.sources:
        if not forced.isdisjoint(inputs.book.recipes[name].depends):
            forced.add(name)
    return forced


def _nearest_builds(inputs: PlanInputs, built: Container[str]) -> dict[str, list[str]]:
    """For each package, the builds among what it needs; one that is kept passes on its own."""
    nearest: dict[str, list[str]] = {}
    for name in inputs.lock.sources:
        needs = [*inputs.book.recipes[name].needs, *[INTERPRETER] * (name != INTERPRETER)]
        below = (b for need in needs for b in ([need] if need in built else nearest.get(need, ())))
        nearest[name] = list(dict.fromkeys(below))
    return nearest


def _kept(name: str, inputs: PlanInputs) -> Step:
    found = inputs.facts.installed[name]
    if not found.package:
        serves = ", and has code for every target" if found.gpu_code else ""
        return Step(name, "keep", f"installed by hand{serves}")
    edits = f"; your edits to {some(found.edited)} stay" if found.edited else ""
    return Step(name, "keep", f"up to date{edits}", found.package.origin)
