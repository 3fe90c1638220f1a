"""A lock and the live install in, a plan out."""

from collections.abc import Iterator
from dataclasses import replace

from rebuild.plan.cautions import cautions
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.model import Plan
from rebuild.plan.reasons import find_reasons
from rebuild.plan.steps import make_steps
from rebuild.system.text import listed

NEW_PLACE = "The install is in a new place; a new generation gets the right paths."


def compare(inputs: PlanInputs) -> Plan:
    lock, facts, config = inputs.lock, inputs.facts, inputs.config
    live, toolkit, last = facts.install, lock.toolchain.toolkit, facts.last_gpu_build
    relinks = live.relinks if live else ()
    moves = tuple(str(r) for r in relinks if r.library not in lock.toolchain.second_best)
    plan = Plan(
        prefix=config.prefix,
        targets=lock.targets,
        targets_from=lock.targets_from,
        steps=make_steps(inputs, find_reasons(inputs)),
        toolchain=lock.toolchain,
        toolkit=str(toolkit.version) if toolkit else last.toolkit if last else "",
        toolkit_path=str(toolkit.path) if toolkit else last.toolkit_path if last else "",
        checkout=lock.checkout,
        budget=facts.machine.budget(config.jobs),
        pace=facts.pace,
        chores=(*_chores(inputs), *(f"{move}; nothing is compiled for that." for move in moves)),
        relinks=moves,
        removed=live.unwanted if live else (),
        optional=inputs.optional,
        left_out=lock.left_out,
        live_generation=live.generation if live else None,
    )
    return replace(plan, warnings=(*lock.warnings, *cautions(plan, inputs)))


def _chores(inputs: PlanInputs) -> Iterator[str]:
    if not (live := inputs.facts.install):
        return
    if live.was_moved:
        yield NEW_PLACE
    if live.needs_own_libraries:
        yield "A new generation gets copies of the libraries that others cannot reach."
    if live.has_changes_for_nodes:
        yield "Nodes get changes by hand only as part of a new generation."
    if live.forgotten:
        yield f"A new generation does without your recipe for {listed(live.forgotten)}."
