"""Makes the choices of a lock from the facts: sources, targets, then tools. It reads nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rebuild.configuration import Configuration
from rebuild.cuda.arch import Target, merge_targets
from rebuild.cuda.targets import TargetList
from rebuild.errors import RebuildError
from rebuild.install.package_status import served_targets
from rebuild.plan.cautions import how_to_give
from rebuild.plan.conditions import Conditions
from rebuild.plan.inputs import Facts, PlanInputs, Request
from rebuild.plan.lock import Lock
from rebuild.plan.reasons import find_reasons
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.source_choice import choose_sources
from rebuild.resolve.target_choice import TargetChoice, choose_targets
from rebuild.resolve.tool_choice import ToolChoice, choose_cuda, choose_toolchain, not_to_be_had
from rebuild.resolve.toolkit_choice import Choice, NoToolkit
from rebuild.system.text import listed, some


def resolve_sources(
    request: Request,
    config: Configuration,
    book: RecipeBook,
    facts: Facts,
    *,
    upstream: bool = False,
) -> PlanInputs:
    """With the install's own targets and toolkit, for now. `upstream` passes over any checkout."""
    upstream = upstream or bool(config.upstream)
    checkout, sources = choose_sources(request, config, book, facts, upstream=upstream)
    served = served_targets(facts.installed.values())
    conditions = Conditions(served, facts.cuda, request.wanted.lua_heap)
    lock = Lock(book, sources, conditions, checkout, upstream, left_out=request.left_out)
    return PlanInputs(request, config, facts, lock)


def needs_tools(inputs: PlanInputs) -> bool:
    """Whether this machine's tools must be known. With nothing to do, they need not."""
    config, (inputs, targets) = inputs.config, _resolve_targets(inputs)
    relinks = inputs.facts.install.relinks and config.fetch_toolchain
    is_open = config.tools_by_path or relinks or _is_open_ended(inputs, targets)
    return bool(is_open or find_reasons(inputs))


def resolve_tools(inputs: PlanInputs) -> PlanInputs:
    """The targets, the toolkit for them, and all else that the packages to be built need."""
    inputs, targets = _resolve_targets(inputs)
    cuda = None
    if targets and (_is_open_ended(inputs, targets) or _builds_gpu_code(inputs)):
        inputs = _with_sources_that_build(inputs, targets)
        asked, choice = _choose_toolkit(inputs, targets)
        if isinstance(choice, NoToolkit):
            return _with(inputs, no_toolkit=_refusal(inputs, choice))
        inputs, cuda = (
            _with_toolkit(inputs, choice, _of_the_targets(targets, asked, choice)),
            choice,
        )
    may_fetch = bool(inputs.config.fetch_toolchain)
    _require_possible(inputs, reasons := find_reasons(inputs))
    tools = choose_toolchain(inputs, reasons, cuda, may_fetch=may_fetch)
    if unbuildable := _optional_and_unbuildable(inputs, tools):
        inputs = _with(inputs, left_out={**inputs.lock.left_out, **unbuildable})
        tools = choose_toolchain(inputs, find_reasons(inputs), cuda, may_fetch=may_fetch)
    if error := not_to_be_had(tools.all_missing, may_fetch):
        raise _naming_with(error, tools, tools.libraries, inputs)
    return _with(inputs, toolchain=tools.toolchain)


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


def _with(inputs: PlanInputs, **choices: Any) -> PlanInputs:
    return replace(inputs, lock=replace(inputs.lock, **choices))


def _resolve_targets(inputs: PlanInputs) -> tuple[PlanInputs, TargetChoice | None]:
    """There are none without a GPU package."""
    if not (any(inputs.book.recipes[n].gpu for n in inputs.to_update) or _builds_gpu_code(inputs)):
        return inputs, None
    targets = choose_targets(inputs)
    conditions = replace(inputs.lock.conditions, targets=targets.asked.targets)
    return _with(inputs, conditions=conditions, targets_from=targets.origin), targets


def _builds_gpu_code(inputs: PlanInputs) -> bool:
    return any(inputs.book.recipes[name].gpu for name in find_reasons(inputs))


def _is_open_ended(inputs: PlanInputs, targets: TargetChoice | None) -> bool:
    """What `all` and --ptx mean is for the toolkit to say, even if nothing is to be built."""
    return bool(targets and (targets.asked.everything or inputs.config.ptx))


def _toolkit_for(inputs: PlanInputs, asked: TargetList) -> Choice | NoToolkit:
    return choose_cuda(inputs, asked, may_fetch=bool(inputs.config.fetch_toolchain))


def _obstacles(inputs: PlanInputs) -> tuple[str, ...]:
    limits = ((s.origin, limit) for s in inputs.lock.sources.values() for limit in s.limits)
    return tuple(f"{origin} needs CUDA {limit.cuda}: {limit.why}." for origin, limit in limits)


def _with_sources_that_build(inputs: PlanInputs, targets: TargetChoice) -> PlanInputs:
    """If a checkout that the user did not name is too old for the toolkits, the pins are used."""
    request, config, facts = inputs.request, inputs.config, inputs.facts
    obstacles = () if config.source or facts.locked else _obstacles(inputs)
    if not obstacles or isinstance(_toolkit_for(inputs, targets.asked), Choice):
        return inputs
    pinned = resolve_sources(request, config, inputs.book, facts, upstream=True)
    return _with(_resolve_targets(pinned)[0], warnings=obstacles)


def _choose_toolkit(
    inputs: PlanInputs, targets: TargetChoice
) -> tuple[Sequence[Target], Choice | NoToolkit]:
    """Only a repair may drop targets, and it keeps as many as it can, the newest first."""
    if isinstance(for_all := _toolkit_for(inputs, targets.asked), Choice) or not targets.spare:
        return targets.asked.targets, for_all
    kept = [target for target in targets.asked.targets if target not in targets.spare]
    if not inputs.request.mend_only:
        hint = (
            f"{for_all.hint} The install's {some(targets.spare, 9)} stay, since other machines may "
            f"need them; to drop them, add --arch {TargetList(tuple(kept))}."
        )
        return (), for_all._replace(hint=hint)
    for target in reversed(targets.spare):
        more = TargetList(merge_targets([*kept, target]))
        kept += [target] if isinstance(_toolkit_for(inputs, more), Choice) else []
    for_fewer = _toolkit_for(inputs, fewer := TargetList(merge_targets(kept)))
    # If the flag would keep them all, that is the download to announce.
    announces_all = isinstance(for_fewer, NoToolkit) and for_all.fetching_helps
    return fewer.targets, for_all if announces_all else for_fewer


def _refusal(inputs: PlanInputs, why: NoToolkit) -> RebuildError:
    advice = [f"{text} Use --upstream in place of --source." for text in _obstacles(inputs)[:1]]
    return RebuildError(why.message, " ".join([*advice, why.hint]).strip())


def _with_toolkit(inputs: PlanInputs, cuda: Choice, warnings: Iterable[str]) -> PlanInputs:
    conditions = replace(inputs.lock.conditions, targets=cuda.targets, cuda=cuda.toolkit.version)
    inputs = _with(inputs, conditions=conditions, warnings=(*inputs.lock.warnings, *warnings))
    if _builds_gpu_code(inputs) or inputs.facts.cuda not in (None, cuda.toolkit.version):
        return _with(inputs, toolkit=str(cuda.toolkit.path))
    return inputs


def _of_the_targets(targets: TargetChoice, kept: Sequence[Target], cuda: Choice) -> Iterator[str]:
    if dropped := [target for target in targets.spare if target not in kept]:
        yield f"No toolkit within reach builds {listed(dropped)} too; that is dropped."
    for target in kept:
        if not any(built.arch.machine_code_runs_on(target.arch) for built in cuda.targets):
            yield (
                f"CUDA {cuda.toolkit.version} cannot build {target.arch}, so that card gets PTX. "
                "The first start takes minutes while the driver compiles it."
            )


def _optional_and_unbuildable(inputs: PlanInputs, tools: ToolChoice) -> dict[str, RebuildError]:
    """The packages that lack a library, if all of them can be done without."""
    may_fetch = bool(inputs.config.fetch_toolchain)
    errors = {name: not_to_be_had(own, may_fetch) for name, own in tools.libraries.items()}
    failed = with_all_that_need(
        {name: _naming_with(e, tools, [name], inputs) for name, e in errors.items() if e}, inputs
    )
    return failed if failed.keys() <= inputs.optional else {}


def _naming_with(
    error: RebuildError, tools: ToolChoice, names: Iterable[str], inputs: PlanInputs
) -> RebuildError:
    """For the added rocks that lack what we cannot fetch by ourselves."""
    for name in names:
        if inputs.book.recipes[name].general_cures and not all(tools.libraries[name].values()):
            error.hint += f"\nOr {how_to_give(name, inputs)}"
    return error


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
