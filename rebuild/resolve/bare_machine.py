"""Resolves for a machine with no install, no network and no tools."""

from dataclasses import replace
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.cuda.compilers import Compiler
from rebuild.errors import RebuildError
from rebuild.plan.inputs import PlanInputs, Request
from rebuild.plan.lock import Lock
from rebuild.resolve.choose import resolve_sources
from rebuild.resolve.discovery import with_locked_libraries
from rebuild.resolve.gather import gather
from rebuild.resolve.target_choice import choose_targets
from rebuild.resolve.tool_choice import choose_cuda, choose_toolchain
from rebuild.resolve.toolkit_choice import Choice, conflict_among
from rebuild.resolve.toolkit_fit import FETCHED_GCC
from rebuild.resolve.workspace import Workspace
from rebuild.toolchain.model import Tools


def resolve_for_bare_machine(workspace: Workspace, request: Request) -> Lock:
    """A toolkit or a compiler that is named by its path is one that the other machine has."""
    # There the mirror will stand for --fetch-toolchain.
    config, book = replace(workspace.config, fetch_toolchain=True), workspace.load_book(request)
    inputs = resolve_sources(request, config, book, gather(workspace, request, book))
    sources = inputs.lock.sources
    for problem in filter(None, (source.problem for source in sources.values())):
        raise problem
    recipes = [book.recipes[name] for name in sources]
    tools, theirs = Tools(), config.tools_by_path
    if config.compiler in theirs:
        gcc = Path(config.compiler)
        tools = Tools(compilers=(Compiler(gcc, gcc, (int(FETCHED_GCC), 0, 0)),))
    tools = with_locked_libraries(tools, config, inputs.facts, recipes, [])
    inputs = replace(inputs, facts=replace(inputs.facts, tools=tools))
    needs_cuda = any(recipe.gpu for recipe in recipes) and config.toolkit not in theirs
    cuda = _toolkit(inputs) if needs_cuda else None
    toolchain = choose_toolchain(inputs, sources, cuda).toolchain
    conditions = replace(inputs.lock.conditions, targets=cuda.targets if cuda else ())
    return replace(inputs.lock, toolchain=toolchain, conditions=conditions)


def left_to_the_machine(lock: Lock, config: Configuration) -> tuple[str, ...]:
    """What cannot be fetched, and must be installed there."""
    libraries = (each for name in lock.sources for each in lock.book.recipes[name].libraries)
    names = {library.name for library in libraries if not library.if_present}
    return (*config.tools_by_path, *sorted(names - {d.name for d in lock.toolchain.downloads}))


def _toolkit(inputs: PlanInputs) -> Choice:
    asked = choose_targets(inputs).asked
    if isinstance(choice := choose_cuda(inputs, asked), Choice):
        return choice
    if conflict_among([target.arch for target in asked.targets]):
        raise RebuildError(choice.message, choice.hint)
    # Its last line is about conda-forge; this machine's toolkits are beside the point.
    raise RebuildError(
        f"no CUDA toolkit can be fetched for {asked}:\n{choice.message.splitlines()[-1]}",
        "If the other machine has one, give --toolkit its path there.",
    )
