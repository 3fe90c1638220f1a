"""Which of this machine's tools a build uses, and what must be fetched for it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from rebuild.cuda.compilers import Compiler
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import TargetList
from rebuild.errors import RebuildError
from rebuild.install.record import Package
from rebuild.plan import toolkit_choice
from rebuild.plan.facts import Facts, Request
from rebuild.plan.source_choice import SourceChoice
from rebuild.plan.toolkit_choice import Choice
from rebuild.plan.toolkit_fit import FETCHED_GCC, Needs, unfitness
from rebuild.recipe.model import Library, Recipe, in_range
from rebuild.system.glibc import dotted, is_too_old
from rebuild.system.text import listed
from rebuild.toolchain.model import (
    CCACHE,
    LUAROCKS,
    MAKE,
    OLD_GLIBC,
    Download,
    FoundLibrary,
    Toolchain,
    Tools,
    download_of,
)

_GCC = "a gcc with g++"


def is_version(named: str | None) -> bool:
    """Whether a tool was named by its version, as against its path or not at all."""
    return bool(named) and not Path(str(named)).is_absolute()


def release_named(toolkit: str | None) -> str:
    """`12.4` of `12.4.1`. Empty unless the toolkit was named by its version."""
    return ".".join(str(toolkit).split(".")[:2]) if is_version(toolkit) else ""


def driver_limit(request: Request) -> Version | None:
    """The oldest driver that the build was said to be for."""
    drivers = (request.config.driver, request.cluster.oldest_driver if request.cluster else None)
    return min(filter(None, drivers), default=None)


def last_gpu_build(facts: Facts) -> Package | None:
    packages = (found.package for found in facts.installed.values())
    return next((package for package in packages if package and package.toolkit), None)


def choose_cuda(
    request: Request, facts: Facts, sources: Mapping[str, SourceChoice], asked: TargetList
) -> Choice:
    config, tools, last = request.config, facts.tools or Tools(), last_gpu_build(facts)
    gpu = {name: g for name in sources if (g := request.book.recipes[name].gpu)}
    # This machine's driver matters only if the build is for one of its cards.
    local, stated = request.gpus.archs, driver_limit(request)
    ours = asked.everything or any(t.serves(arch) for t in asked.targets for arch in local)
    nodes = request.cluster
    needs = Needs(
        targets=asked,
        ptx=bool(config.ptx),
        libraries=frozenset(library for needs in gpu.values() for library in needs.libraries),
        ranges=(
            *((name, needs.cuda) for name, needs in gpu.items()),
            *((f"this {name}", limit.cuda) for name in gpu for limit in sources[name].limits),
        ),
        driver=stated or (request.gpus.driver_cuda if ours else None),
        gpus=tuple(t.arch.chip for t in asked.targets) if stated else tuple(local),
        version=release_named(config.toolkit),
        preferred=last.toolkit_path if last else "",
        may_fetch=bool(config.fetch_toolchain),
        fetched=frozenset(tools.fetched),
        on_offer=tools.on_offer,
        gcc=gcc_to_fetch(config.compiler, tools),
        host=tools.host,
        node=request.oldest_node,
        driver_node=nodes.driver_node if nodes and stated and stated == nodes.oldest_driver else "",
    )
    by_path = bool(config.toolkit) and not is_version(config.toolkit)
    compilers = _named_compilers(request, facts)
    return toolkit_choice.choose_toolkit(needs, tools.toolkits, compilers, fetch=not by_path)


def choose_toolchain(
    request: Request, facts: Facts, recipes: Mapping[str, Recipe], cuda: Choice | None
) -> Toolchain:
    """For building `recipes`, and for giving the install the better build of a library."""
    config, tools = request.config, facts.tools or Tools()
    toolchain = Toolchain()
    # What cannot be done without, by its name in messages; and what is fetched if that is allowed.
    missing: dict[str, Download | None] = {}
    optional: list[Download] = []
    if cuda:
        extras = {name: tools.fetched.get(d.folder_name) for name, d in cuda.extras.items()}
        missing |= {name: cuda.extras[name] for name, folder in extras.items() if not folder}
        missing |= {"a CUDA toolkit": cuda.download} if cuda.download else {}
        optional += [] if tools.ccache else _on_offer([CCACHE], tools)
        prefixes = {n: toolkit_choice.prefix_in(f, tools.system) for n, f in extras.items() if f}
        toolchain = Toolchain(toolkit=cuda.toolkit, toolkit_extras=prefixes, ccache=tools.ccache)
    if any(recipe.build.compiles for recipe in recipes.values()):
        compilers = fitting_compilers(request, facts)
        compiler = toolkit_choice.choose_compiler(toolchain.toolkit, compilers)
        if not compiler:
            missing[_GCC] = _compiler_download(request, facts, toolchain)
        missing |= {} if tools.make else {"make": MAKE}
        toolchain = replace(toolchain, compiler=compiler, make=tools.make)
    if recipes and not facts.install:
        missing |= {} if tools.luarocks else {"luarocks 3": LUAROCKS}
        toolchain = replace(toolchain, luarocks=tools.luarocks)

    libraries = {}
    of_the_machine = bool(missing) and not (config.fetch_toolchain and all(missing.values()))
    lacked_by: dict[str, dict[str, Download | None]] = {}
    for name, library in ((n, each) for n, recipe in recipes.items() for each in recipe.libraries):
        found = tools.libraries.get((library, toolchain.compiler))
        label, download = _label(library), download_of(library)
        if library.gpu and cuda:
            found, label, download = for_the_targets(library, cuda, tools)
        # A fetched compiler does not see the system's libraries.
        if found and (found.prefix or _GCC not in missing):
            libraries[library] = replace(found, name=library.name)
        elif library.without or library.if_present:
            optional += _on_offer([download], tools)
        else:
            missing[label] = lacked_by.setdefault(name, {})[label] = download
    relinks = facts.install.relinks if facts.install else ()
    second_best = [library for library, found in libraries.items() if found.second_best]
    second_best += [relink.library for relink in relinks if not relink.folder]
    better = _better_builds(second_best, tools) if config.fetch_toolchain else {}

    if error := _not_to_be_had(missing, bool(config.fetch_toolchain)):
        own = ((n, _not_to_be_had(m, bool(config.fetch_toolchain))) for n, m in lacked_by.items())
        error.culprits = tuple((name, why) for name, why in own if why and not of_the_machine)
        raise error
    downloads = [*filter(None, missing.values()), *optional, *better.values()]
    return replace(
        toolchain,
        libraries=libraries,
        second_best=tuple(
            library for library in dict.fromkeys(second_best) if library not in better
        ),
        downloads=tuple(dict.fromkeys(downloads)) if config.fetch_toolchain else (),
    )


def fitting_compilers(request: Request, facts: Facts) -> list[Compiler]:
    """Those that fit --compiler and the nodes. The one that built the install comes first."""
    return [
        c for c in _named_compilers(request, facts) if not unfitness(c, None, request.oldest_node)
    ]


def gcc_to_fetch(named: str | None, tools: Tools) -> str:
    """Its version, or nothing if a compiler was named by its path."""
    if named and not is_version(named):
        return ""
    held = sorted(n.removeprefix("gcc-") for n in tools.on_offer or () if n.startswith("gcc-"))
    return named or (FETCHED_GCC if FETCHED_GCC in held or not held else held[0])


def _named_compilers(request: Request, facts: Facts) -> list[Compiler]:
    named, compilers = request.config.compiler, facts.tools.compilers if facts.tools else ()
    used = {found.package.compiler for found in facts.installed.values() if found.package}
    fitting = (
        c for c in compilers if not is_version(named) or f"{c.release}.".startswith(f"{named}.")
    )
    return sorted(fitting, key=lambda compiler: f"gcc {compiler.release}" not in used)


def _compiler_download(request: Request, facts: Facts, toolchain: Toolchain) -> Download:
    """For when none that is here will do."""
    config, node = request.config, request.oldest_node
    version = gcc_to_fetch(config.compiler, facts.tools or Tools())
    troubles = [unfitness(c, toolchain.toolkit, node) for c in _named_compilers(request, facts)]
    if node and is_too_old(node, OLD_GLIBC):
        raise RebuildError(
            f"{node}, and even conda-forge's gcc builds for {dotted(OLD_GLIBC)}",
            f"Leave {node.name} out with --nodes, or build on a machine like it.",
        )
    if troubles and not version:
        raise RebuildError(troubles[0], "Leave out --compiler, and add --fetch-toolchain.")
    if troubles and not config.fetch_toolchain:
        raise RebuildError(
            troubles[0],
            f"Add --fetch-toolchain: conda-forge's gcc builds for glibc {dotted(OLD_GLIBC)}.",
        )
    return toolkit_choice.compiler_download(version)


def _on_offer(downloads: Iterable[Download | None], tools: Tools) -> list[Download]:
    """What a build can do without, it does not ask of a mirror that lacks it."""
    return [d for d in downloads if d and (tools.on_offer is None or d.name in tools.on_offer)]


def _better_builds(libraries: Iterable[Library], tools: Tools) -> dict[Library, Download]:
    offered = ((library, download_of(library)) for library in libraries)
    return {
        library: d
        for library, d in offered
        if d and _on_offer([d], tools) and d.folder_name not in tools.fetched
    }


def _label(library: Library) -> str:
    if library.accepted:
        return f"{library.name} in a version of Torch7's time, with its headers"
    return f"{library.name} with its headers" if not library.opened else library.name


def for_the_targets(
    library: Library, cuda: Choice, tools: Tools
) -> tuple[FoundLibrary | None, str, Download | None]:
    """The copy that fits; or else what to call the one that is lacking, and how to get it."""
    assert library.gpu
    major, unfit = cuda.toolkit.version.major, []
    for copy in tools.gpu_libraries.get(library, ()):
        archs = [target.arch for target in cuda.targets]
        lacking = [a for a in archs if any(code.verdict(a) != "native" for code in copy.code)]
        if copy.cuda != major:
            unfit.append(f"{copy.file} is for CUDA {copy.cuda}")
        elif lacking or not copy.code:
            unfit.append(f"{copy.file} has no code for {listed(lacking or archs)}")
        else:
            return copy, "", None
    label = f"a {library.name} for CUDA {major} with code for {listed(cuda.targets)}"
    gpu, specs = library.gpu, library.gpu.conda.get(str(major), ())
    if not all(in_range(target.arch[:2], gpu.conda_targets) for target in cuda.targets):
        specs, unfit = (), [*unfit, f"conda-forge's has none, but {gpu.other_targets}"]
    download = Download(library.name, specs, gpu.download_mb, gpu.licence)
    helps = specs and download.folder_name not in tools.fetched
    return None, f"{label} ({'; '.join(unfit)})" if unfit else label, download if helps else None


def _not_to_be_had(missing: Mapping[str, Download | None], may_fetch: bool) -> RebuildError | None:
    if not missing or (may_fetch and all(missing.values())):
        return None
    them = "it" if len(missing) == 1 else "them"
    hint = f"Install {them} with the system's package manager."
    if all(missing.values()):
        licences = dict.fromkeys(d.licence for d in missing.values() if d and d.licence)
        size = sum(download.about_mb for download in missing.values() if download)
        hint = f"Add --fetch-toolchain to get {them} from conda-forge, or install {them}."
        hint += f" That is about {size} MB. {' '.join(licences)}" if licences else ""
    return RebuildError(f"this machine lacks {'; '.join(missing)}", hint)
