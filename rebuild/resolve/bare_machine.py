"""Resolves for a machine with no install, no network and no tools."""

from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.configuration import is_version
from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler
from rebuild.errors import RebuildError
from rebuild.install.record import Origin
from rebuild.plan.inputs import PlanInputs, Request
from rebuild.resolve.choose import resolve_sources
from rebuild.resolve.gather import gather, with_locked_libraries
from rebuild.resolve.target_choice import choose_targets
from rebuild.resolve.tool_choice import choose_cuda, choose_toolchain
from rebuild.resolve.toolkit_choice import Choice
from rebuild.resolve.toolkit_fit import FETCHED_GCC
from rebuild.resolve.toolkit_refusal import conflict_among
from rebuild.resolve.workspace import Workspace
from rebuild.toolchain.model import Download, Tools


@dataclass(frozen=True)
class BareMachineLock:
    """`left_to_the_machine` names what cannot be fetched, and must be installed there."""

    downloads: tuple[Download, ...]
    sources: dict[str, Origin]
    targets: tuple[Target, ...]
    toolkit: str
    left_to_the_machine: tuple[str, ...]


def resolve_for_bare_machine(workspace: Workspace, request: Request) -> BareMachineLock:
    """A toolkit or a compiler that is named by its path is one that the other machine has."""
    config, book = workspace.config, workspace.load_book(request)
    inputs = resolve_sources(request, config, book, gather(workspace, request, book))
    sources = inputs.lock.sources
    for problem in filter(None, (source.problem for source in sources.values())):
        raise problem
    recipes = [book.recipes[name] for name in sources]
    theirs = [tool for tool in (config.compiler, config.toolkit) if tool and not is_version(tool)]
    tools = Tools()
    if config.compiler in theirs:
        gcc = Path(config.compiler)
        tools = Tools(compilers=(Compiler(gcc, gcc, (int(FETCHED_GCC), 0, 0)),))
    tools = with_locked_libraries(tools, config, inputs.facts, recipes, [])
    inputs = replace(inputs, facts=replace(inputs.facts, tools=tools))
    needs_cuda = any(recipe.gpu for recipe in recipes) and config.toolkit not in theirs
    cuda = _toolkit(inputs) if needs_cuda else None
    downloads = choose_toolchain(inputs, sources, cuda, may_fetch=True).toolchain.downloads
    libraries = {each.name for r in recipes for each in r.libraries if not each.if_present}
    return BareMachineLock(
        downloads,
        sources={name: s.origin for name, s in sources.items() if s.origin},
        targets=cuda.targets if cuda else (),
        toolkit=str(cuda.toolkit.version) if cuda else "",
        left_to_the_machine=(*theirs, *sorted(libraries - {d.name for d in downloads})),
    )


def _toolkit(inputs: PlanInputs) -> Choice:
    asked = choose_targets(inputs).asked
    if isinstance(choice := choose_cuda(inputs, asked, may_fetch=True), Choice):
        return choice
    if conflict_among([target.arch for target in asked.targets]):
        raise RebuildError(choice.message, choice.hint)
    # Its last line is about conda-forge; this machine's toolkits are beside the point.
    raise RebuildError(
        f"no CUDA toolkit can be fetched for {asked}:\n{choice.message.splitlines()[-1]}",
        "If the other machine has one, give --toolkit its path there.",
    )
