"""What a machine with no network and no tools needs for a build."""

from dataclasses import dataclass, replace

from rebuild.cuda.arch import Target
from rebuild.errors import RebuildError, UsageError
from rebuild.install.record import Origin
from rebuild.plan.inputs import Facts, Request
from rebuild.resolve.source_choice import choose_sources
from rebuild.resolve.target_choice import choose_targets
from rebuild.resolve.tool_choice import choose_cuda, for_the_targets, gcc_to_fetch, is_version
from rebuild.resolve.toolkit_choice import compiler_download
from rebuild.resolve.toolkit_refusal import NoToolkitError, conflict_among
from rebuild.toolchain.model import CCACHE, LUAROCKS, MAKE, Download, Tools, download_of


@dataclass(frozen=True)
class Provisions:
    """`left_to_the_machine` names what cannot be fetched, and must be installed there."""

    downloads: tuple[Download, ...]
    sources: dict[str, Origin]
    targets: tuple[Target, ...]
    toolkit: str
    left_to_the_machine: tuple[str, ...]


def provisions(request: Request, facts: Facts) -> Provisions:
    """`facts` have no install, and of the tools only what is on offer.

    A toolkit or a compiler that is named by its path is one that the other machine has.
    """
    config, book, tools = request.config, request.book, facts.tools or Tools()
    recipes = {name: book.recipes[name] for name in book.in_order(request.names)}
    _, sources = choose_sources(recipes, facts, config.lua_heap or "small", upstream=False)
    for source in (source for source in sources.values() if source.problem):
        raise UsageError(source.problem, source.hint)
    recipes = {name: recipes[name] for name in sources}
    wanted: dict[str, Download | None] = {"luarocks": LUAROCKS}
    gcc, cuda = gcc_to_fetch(config.compiler, tools), None
    if any(recipe.build.compiles for recipe in recipes.values()):
        wanted |= {"make": MAKE, config.compiler or "gcc": compiler_download(gcc) if gcc else None}
    if any(recipe.gpu for recipe in recipes.values()):
        wanted["ccache"] = CCACHE
        if config.toolkit and not is_version(config.toolkit):
            wanted[config.toolkit] = None
        else:
            bare = replace(config, fetch_toolchain=True, compiler=gcc or None)
            asked = choose_targets(request, ()).asked
            try:
                cuda = choose_cuda(replace(request, config=bare), facts, sources, asked)
            except NoToolkitError as error:
                if conflict := conflict_among([target.arch for target in asked.targets]):
                    raise conflict from None
                # Its last line is about conda-forge; this machine's toolkits are beside the point.
                why = error.message.splitlines()[-1]
                raise RebuildError(
                    f"no CUDA toolkit can be fetched for {asked}:\n{why}",
                    "If the other machine has one, give --toolkit its path there.",
                ) from None
            wanted["CUDA"] = cuda.download
    libraries = dict.fromkeys(each for recipe in recipes.values() for each in recipe.libraries)
    needs = [*wanted.items()]
    for library in (library for library in libraries if not library.if_present):
        for_gpus = for_the_targets(library, cuda, tools)[2] if library.gpu and cuda else None
        needs.append((library.name, for_gpus or download_of(library)))
    return Provisions(
        downloads=tuple(dict.fromkeys(download for _, download in needs if download)),
        sources={name: source.origin for name, source in sources.items() if source.origin},
        targets=cuda.targets if cuda else (),
        toolkit=str(cuda.toolkit.version) if cuda else "",
        left_to_the_machine=tuple(name for name, download in needs if not download),
    )
