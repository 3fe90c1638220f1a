"""The planner's main function: a request and facts in, a plan out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rebuild.cuda.arch import Target
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import TargetList
from rebuild.errors import RebuildError, UsageError
from rebuild.plan.cautions import cautions
from rebuild.plan.inputs import Facts, Request
from rebuild.plan.leaving_out import without_the_failed
from rebuild.plan.model import Plan
from rebuild.plan.reasons import PlanInputs, find_reasons
from rebuild.plan.specify import Conditions
from rebuild.plan.steps import make_steps
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.manual_build_tools import specify_manual_build_env
from rebuild.resolve.source_choice import choose_sources
from rebuild.resolve.target_choice import (
    TargetChoice,
    choose_targets,
    most_that_fit,
    served_targets,
)
from rebuild.resolve.tool_choice import choose_cuda, choose_toolchain, is_version, last_gpu_build
from rebuild.resolve.toolkit_choice import Choice
from rebuild.resolve.toolkit_refusal import NoToolkitError
from rebuild.system.text import listed


def plan(request: Request, facts: Facts) -> Plan:
    try:
        return _plan_all(request, facts)
    except RebuildError as error:
        if not (rest := without_the_failed(request, facts.installed, error)):
            raise
    return plan(rest, facts)


def _plan_all(request: Request, facts: Facts) -> Plan:
    """If a checkout that the user did not name is too old to build, the pinned commits are used."""
    inputs, checkout, targets = _open_case(request, facts, upstream=bool(request.config.upstream))
    try:
        return _decide(inputs, checkout, targets, upstream=bool(request.config.upstream))
    except NoToolkitError as error:
        obstacles = [
            f"{source.origin} needs CUDA {limit.cuda}: {limit.why}."
            for source in inputs.sources.values()
            for limit in source.limits
        ]
        if not obstacles or request.config.upstream:
            raise
        if request.config.source:
            hint = f"{obstacles[0]} Use --upstream in place of --source. {error.hint}"
            raise NoToolkitError(error.message, hint.strip()) from None
    pinned = _decide(*_open_case(request, facts, upstream=True), upstream=True)
    return replace(pinned, warnings=(*obstacles, *pinned.warnings))


def needs_tools(request: Request, facts: Facts) -> bool:
    """Whether `plan` must know this machine's tools. With nothing to do, it need not."""
    config = request.config
    inputs, _, targets = _open_case(request, facts, upstream=bool(config.upstream))
    by_path = any(tool and not is_version(tool) for tool in (config.toolkit, config.compiler))
    relinks = facts.install and facts.install.relinks and config.fetch_toolchain
    return bool(by_path or relinks or _is_open_ended(request, targets) or find_reasons(inputs))


def _open_case(
    request: Request, facts: Facts, *, upstream: bool
) -> tuple[PlanInputs, Path | None, TargetChoice | None]:
    """All that is decided before the tools. There are no targets without a GPU package."""
    book, last = request.book, last_gpu_build(facts)
    recipes = {n: book.recipes[n] for n in book.in_order([*request.names, *facts.installed])}
    heap = request.config.lua_heap or (facts.install.lua_heap if facts.install else "small")
    checkout, sources = choose_sources(recipes, facts, heap, upstream=upstream)
    served = served_targets(facts.installed.values())
    conditions = Conditions(served, Version.parse(last.toolkit) if last else None, heap)
    inputs = PlanInputs(request, facts, sources, conditions)
    if not any(recipes[name].gpu for name in (*inputs.wanted, *find_reasons(inputs))):
        return inputs, checkout, None
    targets = choose_targets(request, facts.installed.values())
    conditions = replace(conditions, targets=targets.asked.targets)
    return replace(inputs, conditions=conditions), checkout, targets


def _decide(
    inputs: PlanInputs, checkout: Path | None, targets: TargetChoice | None, *, upstream: bool
) -> Plan:
    request, facts = inputs.request, inputs.facts
    recipes, live = request.book.recipes, facts.install
    reasons, cuda = find_reasons(inputs), None
    warnings: list[str] = []
    if targets and (_is_open_ended(request, targets) or any(recipes[n].gpu for n in reasons)):
        cuda, warnings = _choose_cuda(inputs, targets)
        conditions = replace(inputs.conditions, targets=cuda.targets, cuda=cuda.toolkit.version)
        inputs = replace(inputs, conditions=conditions)
        if any(recipes[name].gpu for name in find_reasons(inputs)) or _changes_version(facts, cuda):
            inputs = replace(inputs, toolkit=str(cuda.toolkit.path))
        reasons = find_reasons(inputs)
    _require_possible(inputs, reasons)
    toolchain = choose_toolchain(request, facts, {name: recipes[name] for name in reasons}, cuda)
    last = last_gpu_build(facts)
    relinks = (r for r in (live.relinks if live else ()) if r.library not in toolchain.second_best)
    decided = Plan(
        prefix=request.config.prefix,
        targets=inputs.conditions.targets if targets else (),
        targets_from=targets.origin if targets else "",
        steps=make_steps(inputs, reasons, toolchain),
        toolchain=toolchain,
        toolkit=str(cuda.toolkit.version) if cuda else last.toolkit if last else "",
        toolkit_path=str(cuda.toolkit.path) if cuda else last.toolkit_path if last else "",
        checkout=checkout,
        upstream=upstream,
        budget=replace(facts.machine, cores=request.config.jobs or facts.machine.cores),
        pace=facts.pace,
        lua_heap=inputs.conditions.lua_heap,
        relinks=tuple(map(str, relinks)),
        relocates=bool(live and live.was_moved),
        copies_runtime=bool(request.cluster and live and live.leans_on_toolchains)
        or bool(live and live.leans_on_private_files),
        records_changes=bool(request.cluster and live and live.was_changed_by_hand),
        removed=request.removed,
        left_out=request.left_out,
        kit=specify_manual_build_env(request, facts, inputs.conditions.targets, toolchain),
    )
    decided = replace(decided, adopts=decided.changes_anything and bool(live and live.is_plain))
    asked = targets.asked.targets if targets and not warnings else ()
    return replace(decided, warnings=(*warnings, *cautions(decided, inputs, asked)))


def _is_open_ended(request: Request, targets: TargetChoice | None) -> bool:
    """What `all` and --ptx mean is for the toolkit to say, even if nothing is to be built."""
    return bool(targets and (targets.asked.everything or request.config.ptx))


def _changes_version(facts: Facts, cuda: Choice) -> bool:
    last = last_gpu_build(facts)
    return bool(last and last.toolkit != str(cuda.toolkit.version))


def _choose_cuda(inputs: PlanInputs, targets: TargetChoice) -> tuple[Choice, list[str]]:
    """The toolkit, and a warning if the install's old targets had to go for it."""

    def choose(some: Sequence[Target]) -> Choice:
        asked = TargetList(tuple(sorted(some)), targets.asked.everything)
        return choose_cuda(inputs.request, inputs.facts, inputs.sources, asked)

    def fits(some: Sequence[Target]) -> bool:
        try:
            return bool(choose(some))
        except NoToolkitError:
            return False

    try:
        return choose(targets.asked.targets), []
    except NoToolkitError as error:
        error.hint = f"{error.hint} {targets.hint}".strip()
        kept = most_that_fit(targets, fits)
        # With the flag it would keep them all, so that is the download to announce.
        if not targets.droppable or (error.fetching_helps and not fits(kept)):
            raise
    dropped = [target for target in targets.droppable if target not in kept]
    return choose(kept), [f"No toolkit within reach builds {listed(dropped)} too; that is dropped."]


def _require_possible(inputs: PlanInputs, reasons: Mapping[str, str]) -> None:
    live = inputs.facts.install
    # LuaJIT has the C interface of Lua 5.1.
    if INTERPRETER in reasons and live and live.lua_version != "5.1":
        raise RebuildError(
            f"LuaJIT cannot take the place of this install's Lua {live.lua_version} "
            f"({reasons[INTERPRETER]})",
            "Mend the interpreter by hand, or build a new install with --prefix.",
        )
    for source in (inputs.sources[name] for name in reasons):
        if source.problem:
            raise UsageError(source.problem, source.hint)
