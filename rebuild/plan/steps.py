"""The steps of a plan: each with its specification, its key, and what it waits for."""

from collections.abc import Container, Mapping

from rebuild.plan.cache_keys import cache_keys
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.model import Step
from rebuild.plan.specify import specify
from rebuild.recipe.model import INTERPRETER
from rebuild.system.text import some
from rebuild.toolchain.model import Tools


def make_steps(inputs: PlanInputs, reasons: Mapping[str, str]) -> tuple[Step, ...]:
    toolchain = inputs.lock.toolchain
    book, facts, order = inputs.book, inputs.facts, list(inputs.lock.sources)
    builds = {
        name: (
            origin,
            specify(book, name, inputs.lock.conditions, toolchain, facts.tools or Tools()),
        )
        for name in reasons
        if (origin := inputs.lock.sources[name].origin)
    }
    keys, waits = cache_keys(inputs, builds), _nearest_builds(inputs, reasons)
    # Until the downloads are in, the keys are not the final ones.
    uncached = reasons if toolchain.downloads else _forced(inputs)

    def step(name: str) -> Step:
        if name not in builds:
            return _kept(name, inputs)
        found, (origin, specification) = facts.installed.get(name), builds[name]
        late = specification.recipe.build.links_after
        loose = facts.install.in_the_way.get(name, ()) if facts.install else ()
        return Step(
            name,
            "restore" if name not in uncached and keys[name] in facts.cached else "build",
            reasons[name],
            origin,
            replaces=(*found.edited, *found.damaged, *loose) if found else (*loose,),
            key=keys[name],
            specification=specification,
            waits_for=tuple(other for other in waits[name] if other not in late),
            links_after=tuple(other for other in waits[name] if other in late),
            is_as_shipped=name not in book.forked
            and (
                origin.identity in specification.recipe.source.commits
                or origin.location == str(specification.recipe.source.path)
            ),
        )

    shown = {*inputs.to_update, *reasons}
    return tuple(step(name) for name in order if name in shown)


def _forced(inputs: PlanInputs) -> set[str]:
    """What --force names, and what is compiled against that."""
    request = inputs.request
    forced = inputs.book.members(request.names) if inputs.config.force else set()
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
