"""Makes the choices of a lock from the facts: sources, targets, then tools. It reads nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rebuild.configuration import Configuration
from rebuild.cuda.arch import merge_targets
from rebuild.cuda.targets import TargetList
from rebuild.errors import RebuildError
from rebuild.install.package_status import served_targets
from rebuild.plan.conditions import Conditions
from rebuild.plan.inputs import Facts, PlanInputs, Request
from rebuild.plan.lock import Lock
from rebuild.plan.reasons import find_reasons
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.source_choice import choose_sources
from rebuild.resolve.target_choice import TargetChoice, choose_targets
from rebuild.resolve.tool_choice import choose_cuda, choose_toolchain
from rebuild.resolve.toolkit_choice import Choice, NoToolkit
from rebuild.system.text import listed, some


def resolve_sources(
    request: Request, config: Configuration, book: RecipeBook, facts: Facts
) -> PlanInputs:
    """With the install's own targets and toolkit, for now."""
    lock = _first_lock(request, book, facts, upstream=bool(config.upstream))
    return PlanInputs(request, config, facts, lock)


def needs_tools(inputs: PlanInputs) -> bool:
    """Whether this machine's tools must be known. With nothing to do, they need not."""
    inputs, targets = _resolve_targets(inputs)
    relinks = inputs.facts.install.relinks and inputs.config.fetch_toolchain
    is_open = inputs.config.tools_by_path or relinks or _is_open_ended(inputs, targets)
    return bool(is_open or find_reasons(inputs))


def resolve_tools(inputs: PlanInputs) -> PlanInputs:
    """The targets, the toolkit for them, and all else that the packages to be built need."""
    inputs, targets = _resolve_targets(inputs)
    if not (targets and (_is_open_ended(inputs, targets) or _builds_gpu_code(inputs))):
        return _with_toolchain(inputs, None)
    inputs = _with_sources_that_build(inputs, targets.asked)
    kept = _within_reach(inputs, targets) if inputs.request.mend_only else targets.asked
    if isinstance(cuda := choose_cuda(inputs, kept), NoToolkit):
        return inputs.with_lock(no_toolkit=_refusal(inputs, targets, cuda))
    warnings = (*inputs.lock.warnings, *_of_the_targets(targets, kept, cuda))
    return _with_toolchain(_with_toolkit(inputs, cuda).with_lock(warnings=warnings), cuda)


def with_all_that_need(
    failed: Mapping[str, RebuildError], inputs: PlanInputs
) -> dict[str, RebuildError]:
    """A package that is installed stays, and still serves those that need it."""
    installed, found = inputs.facts.installed, dict(failed)
    for name in (name for name in inputs.to_update if name not in found and name not in installed):
        needs = inputs.book.recipes[name].needs
        if lacking := [need for need in needs if need in found and need not in installed]:
            found[name] = RebuildError(f"{name} needs {listed(lacking)}", found[lacking[0]].hint)
    return found


def _first_lock(request: Request, book: RecipeBook, facts: Facts, *, upstream: bool) -> Lock:
    checkout, sources = choose_sources(request, book, facts, upstream=upstream)
    served = served_targets(facts.installed.values())
    conditions = Conditions(served, facts.cuda, request.wanted.lua_heap)
    return Lock(book, sources, conditions, checkout, upstream, left_out=request.left_out)


def _resolve_targets(inputs: PlanInputs) -> tuple[PlanInputs, TargetChoice | None]:
    """There are none without a GPU package."""
    if not (any(inputs.book.recipes[n].gpu for n in inputs.to_update) or _builds_gpu_code(inputs)):
        return inputs, None
    targets = choose_targets(inputs)
    conditions = replace(inputs.lock.conditions, targets=targets.asked.targets)
    inputs = inputs.with_lock(conditions=conditions, has_targets=True, targets_from=targets.origin)
    return inputs, targets


def _builds_gpu_code(inputs: PlanInputs) -> bool:
    return any(inputs.book.recipes[name].gpu for name in find_reasons(inputs))


def _is_open_ended(inputs: PlanInputs, targets: TargetChoice | None) -> bool:
    """What `all` and --ptx mean is for the toolkit to say, even if nothing is to be built."""
    return bool(targets and (targets.asked.everything or inputs.config.ptx))


def _can_build(inputs: PlanInputs, targets: TargetList) -> bool:
    return isinstance(choose_cuda(inputs, targets), Choice)


def _obstacles(inputs: PlanInputs) -> tuple[str, ...]:
    limits = ((s.origin, limit) for s in inputs.lock.sources.values() for limit in s.limits)
    return tuple(f"{origin} needs CUDA {limit.cuda}: {limit.why}." for origin, limit in limits)


def _with_sources_that_build(inputs: PlanInputs, asked: TargetList) -> PlanInputs:
    """If a checkout that the user did not name is too old for the toolkits, the pins are used."""
    obstacles = () if inputs.config.source or inputs.facts.locked else _obstacles(inputs)
    if not obstacles or _can_build(inputs, asked):
        return inputs
    pinned = _first_lock(inputs.request, inputs.book, inputs.facts, upstream=True)
    inputs, _ = _resolve_targets(replace(inputs, lock=pinned))
    return inputs.with_lock(warnings=obstacles)


def _within_reach(inputs: PlanInputs, targets: TargetChoice) -> TargetList:
    """A repair drops as few targets as it can, the oldest first, and none for an old checkout."""
    if not targets.spare or _obstacles(inputs):
        return targets.asked
    if isinstance(for_all := choose_cuda(inputs, targets.asked), Choice):
        return targets.asked
    kept = targets.needed
    for target in reversed(targets.spare):
        if _can_build(inputs, more := TargetList(merge_targets([*kept.targets, target]))):
            kept = more
    # If the flag would keep them all, that is the download to announce.
    return targets.asked if for_all.fetching_helps and not _can_build(inputs, kept) else kept


def _refusal(inputs: PlanInputs, targets: TargetChoice, why: NoToolkit) -> RebuildError:
    advice = [f"{text} Use --upstream in place of --source." for text in _obstacles(inputs)[:1]]
    advice.append(why.hint)
    if targets.spare and not inputs.request.mend_only:
        advice.append(
            f"The install's {some(targets.spare, 9)} stay, since other machines may need them; "
            f"to drop them, add --arch {targets.needed}."
        )
    return RebuildError(why.message, " ".join(advice).strip())


def _of_the_targets(targets: TargetChoice, kept: TargetList, cuda: Choice) -> Iterator[str]:
    if dropped := [target for target in targets.spare if target not in kept.targets]:
        yield f"No toolkit within reach builds {listed(dropped)} too; that is dropped."
    for target in kept.targets:
        if not any(built.arch.machine_code_runs_on(target.arch) for built in cuda.targets):
            yield (
                f"CUDA {cuda.toolkit.version} cannot build {target.arch}, so that card gets PTX. "
                "The first start takes minutes while the driver compiles it."
            )


def _with_toolkit(inputs: PlanInputs, cuda: Choice) -> PlanInputs:
    conditions = replace(inputs.lock.conditions, targets=cuda.targets, cuda=cuda.toolkit.version)
    inputs = inputs.with_lock(conditions=conditions)
    if _builds_gpu_code(inputs) or inputs.facts.cuda not in (None, cuda.toolkit.version):
        return inputs.with_lock(toolkit=str(cuda.toolkit.path))
    return inputs


def _with_toolchain(inputs: PlanInputs, cuda: Choice | None) -> PlanInputs:
    """The packages that lack a library are left out, if all of them can be done without."""
    _require_possible(inputs, reasons := find_reasons(inputs))
    tools = choose_toolchain(inputs, reasons, cuda)
    failed = with_all_that_need(tools.unbuildable, inputs)
    if failed and failed.keys() <= inputs.optional:
        inputs = inputs.with_lock(left_out={**inputs.lock.left_out, **failed})
        tools = choose_toolchain(inputs, find_reasons(inputs), cuda)
    if tools.error:
        raise tools.error
    return inputs.with_lock(toolchain=tools.toolchain)


def _require_possible(inputs: PlanInputs, reasons: Mapping[str, str]) -> None:
    version = inputs.facts.install.lua_version
    # LuaJIT has the C interface of Lua 5.1.
    if INTERPRETER in reasons and version != "5.1":
        raise RebuildError(
            f"LuaJIT cannot take the place of this install's Lua {version} "
            f"({reasons[INTERPRETER]})",
            "Mend the interpreter by hand, or build a new install with --prefix.",
        )
    for name in reasons:
        if problem := inputs.lock.sources[name].problem:
            raise problem
