"""Which of this machine's tools a build uses, and what must be fetched for it."""

import platform
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from rebuild.configuration import is_version, release_named
from rebuild.cuda.compilers import Compiler
from rebuild.cuda.targets import TargetList
from rebuild.cuda.toolkits import Toolkit
from rebuild.errors import RebuildError
from rebuild.plan.cautions import how_to_give
from rebuild.plan.conditions import Conditions
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.model import Specification
from rebuild.plan.specify import resolved_settings
from rebuild.recipe.model import Gpu, Library, Recipe, Source, in_range
from rebuild.resolve.toolkit_choice import Choice, NoToolkit, choose_toolkit
from rebuild.resolve.toolkit_fit import FETCHED_GCC, ToolkitRequirements, unfitness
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
# What cannot be done without, by its name in messages, and how it could be fetched.
Missing = dict[str, Download | None]


@dataclass(frozen=True)
class ToolChoice:
    """`error` names all that is not to be had. The `unbuildable` packages lack a library."""

    toolchain: Toolchain
    error: RebuildError | None
    unbuildable: Mapping[str, RebuildError]


def choose_cuda(inputs: PlanInputs, asked: TargetList) -> Choice | NoToolkit:
    config, facts, sources = inputs.config, inputs.facts, inputs.lock.sources
    tools, nodes = facts.tools, facts.cluster
    gpu = {name: g for name in sources if (g := inputs.book.recipes[name].gpu)}
    # This machine's driver matters only if the build is for one of its cards.
    local, stated = facts.gpus.archs, inputs.driver_limit
    ours = asked.everything or any(t.serves(arch) for t in asked.targets for arch in local)
    needs = ToolkitRequirements(
        targets=asked,
        compilers=_named_compilers(inputs),
        ptx=bool(config.ptx),
        libraries=frozenset(library for needs in gpu.values() for library in needs.libraries),
        ranges=(
            *((name, needs.cuda) for name, needs in gpu.items()),
            *((f"this {name}", limit.cuda) for name in gpu for limit in sources[name].limits),
        ),
        driver=stated or (facts.gpus.driver_cuda if ours else None),
        gpus=tuple(t.arch.chip for t in asked.targets) if stated else tuple(local),
        version=release_named(config.toolkit),
        preferred=facts.toolkit_path,
        may_fetch=bool(config.fetch_toolchain),
        fetched=frozenset(tools.fetched),
        on_offer=tools.on_offer,
        gcc=gcc_to_fetch(config.compiler, tools),
        host=tools.host,
        node=facts.oldest_node,
        driver_node=nodes.driver_node if nodes and stated and stated == nodes.oldest_driver else "",
    )
    return choose_toolkit(needs, tools.toolkits, fetch=config.toolkit not in config.tools_by_path)


def choose_toolchain(inputs: PlanInputs, names: Iterable[str], cuda: Choice | None) -> ToolChoice:
    """For building `names`, and for giving the install the better build of a library."""
    tools, recipes = inputs.facts.tools, {name: inputs.book.recipes[name] for name in names}
    may_fetch = inputs.config.fetch_toolchain
    toolchain, missing = _programs(inputs, recipes.values(), cuda)
    optional = _on_offer([CCACHE], tools) if cuda and not tools.ccache else []
    libraries, given = {}, []
    lacked: dict[str, Missing] = {}
    for name, library in ((n, each) for n, recipe in recipes.items() for each in recipe.libraries):
        found = tools.libraries.get((library, toolchain.compiler))
        label, download = _label(library), download_of(library)
        if library.gpu and cuda:
            found, label, download = for_the_targets(library, cuda, tools)
        elif (may_fetch or library.given) and library in tools.to_fetch:
            found, download = None, tools.to_fetch[library]
        # A fetched compiler does not see the system's libraries.
        if found and (found.prefix or _GCC not in missing):
            libraries[library] = replace(found, name=library.name)
        elif download and download.given:
            given.append(download)
        elif library.without or library.if_present:
            optional += _on_offer([download], tools)
        else:
            lacked.setdefault(name, {})[label] = download
    second_best = [library for library, found in libraries.items() if found.second_best]
    second_best += [relink.library for relink in inputs.facts.install.relinks if not relink.folder]
    better = _better_builds(second_best, tools) if may_fetch else {}
    missing |= {label: download for own in lacked.values() for label, download in own.items()}
    downloads = [*filter(None, missing.values()), *optional, *better.values()]
    toolchain = replace(
        toolchain,
        libraries=libraries,
        second_best=tuple(each for each in dict.fromkeys(second_best) if each not in better),
        downloads=tuple(dict.fromkeys([*downloads, *given] if may_fetch else given)),
    )
    errors = {name: _not_to_be_had(inputs, own, {name: own}) for name, own in lacked.items()}
    unbuildable = {name: error for name, error in errors.items() if error}
    return ToolChoice(toolchain, _not_to_be_had(inputs, missing, lacked), unbuildable)


def _programs(
    inputs: PlanInputs, recipes: Collection[Recipe], cuda: Choice | None
) -> tuple[Toolchain, Missing]:
    tools, toolchain = inputs.facts.tools, Toolchain()
    missing: Missing = {}
    if cuda:
        extras = {name: tools.fetched.get(d.folder_name) for name, d in cuda.extras.items()}
        missing |= {name: cuda.extras[name] for name, folder in extras.items() if not folder}
        if cuda.download:
            missing["a CUDA toolkit"] = cuda.download
        # Where conda-forge puts the headers and libraries of CUDA.
        inner = "targets/x86_64-linux" if "x86_64" in tools.system else "targets/sbsa-linux"
        prefixes = {name: folder / inner for name, folder in extras.items() if folder}
        toolchain = Toolchain(toolkit=cuda.toolkit, toolkit_extras=prefixes, ccache=tools.ccache)
    if any(recipe.build.compiles for recipe in recipes):
        compiler = choose_compiler(toolchain.toolkit, _fitting_compilers(inputs))
        if not compiler:
            missing[_GCC] = _compiler_download(inputs, toolchain)
        if not tools.make:
            missing["make"] = MAKE
        toolchain = replace(toolchain, compiler=compiler, make=tools.make)
    if recipes and not inputs.facts.install.exists:
        if not tools.luarocks:
            missing["luarocks 3"] = LUAROCKS
        toolchain = replace(toolchain, luarocks=tools.luarocks)
    return toolchain, missing


def _fitting_compilers(inputs: PlanInputs) -> list[Compiler]:
    """Those that fit --compiler and the nodes. The one that built the install comes first."""
    return [c for c in _named_compilers(inputs) if not unfitness(c, None, inputs.facts.oldest_node)]


def choose_compiler(toolkit: Toolkit | None, compilers: Sequence[Compiler]) -> Compiler | None:
    return next((c for c in compilers if not unfitness(c, toolkit)), None)


def gcc_to_fetch(named: str | None, tools: Tools) -> str:
    """Its version, or nothing if a compiler was named by its path."""
    if named and not is_version(named):
        return ""
    held = sorted(n.removeprefix("gcc-") for n in tools.on_offer or () if n.startswith("gcc-"))
    return named or (FETCHED_GCC if FETCHED_GCC in held or not held else held[0])


def _named_compilers(inputs: PlanInputs) -> list[Compiler]:
    facts, named = inputs.facts, inputs.config.compiler
    used = {package.compiler for package in facts.built.values()}
    fitting = list(facts.tools.compilers)
    if is_version(named):
        fitting = [c for c in fitting if f"{c.release}.".startswith(f"{named}.")]
    return sorted(fitting, key=lambda compiler: f"gcc {compiler.release}" not in used)


def _compiler_download(inputs: PlanInputs, toolchain: Toolchain) -> Download | None:
    """For when none that is here will do."""
    config, node = inputs.config, inputs.facts.oldest_node
    version = gcc_to_fetch(config.compiler, inputs.facts.tools)
    troubles = [unfitness(c, toolchain.toolkit, node) for c in _named_compilers(inputs)]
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
    # The oldest C library that conda-forge has, so that the result runs on old nodes too.
    sysroot = f"sysroot_linux-{platform.machine().replace('x86_64', '64')}={dotted(OLD_GLIBC)}"
    specs = f"gcc={version}", f"gxx={version}", sysroot
    return Download(f"gcc-{version}", specs, 150) if version else None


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
    if accepted := library.accepted:
        why = f" ({accepted.otherwise})" if accepted.otherwise else ""
        return f"{library.name} in a version of Torch7's time, with its headers{why}"
    return library.name if library.opened or library.program else f"{library.name} with its headers"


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


def _not_to_be_had(
    inputs: PlanInputs, missing: Missing, by_package: Mapping[str, Missing]
) -> RebuildError | None:
    if not missing or (inputs.config.fetch_toolchain and all(missing.values())):
        return None
    them = "it" if len(missing) == 1 else "them"
    hint = f"Install {them} with the system's package manager."
    if all(missing.values()):
        licences = dict.fromkeys(d.licence for d in missing.values() if d and d.licence)
        size = sum(download.about_mb for download in missing.values() if download)
        hint = f"Add --fetch-toolchain to get {them} from conda-forge, or install {them}."
        hint += f" That is about {size} MB. {' '.join(licences)}" if licences else ""
    # An added rock can be given what we cannot fetch by ourselves.
    for name, own in by_package.items():
        if inputs.book.recipes[name].general_cures and not all(own.values()):
            hint += f"\nOr {how_to_give(name, inputs)}"
    return RebuildError(f"this machine lacks {'; '.join(missing)}", hint)


def specify_manual_build_env(inputs: PlanInputs) -> Specification:
    """For builds by hand: the install's own tools and targets. It downloads nothing."""
    chosen, targets = inputs.lock.toolchain, inputs.lock.conditions.targets
    toolkit = (chosen.toolkit or _toolkit_by_hand(inputs)) if targets else None
    compilers = [*filter(None, [chosen.compiler]), *_fitting_compilers(inputs)]
    gpu = Gpu() if toolkit else None
    recipe = Recipe(rock="by-hand", source=Source(folder="by-hand"), general_cures=True, gpu=gpu)
    conditions = Conditions(targets, toolkit.version if toolkit else None)
    settings = resolved_settings(inputs.book.settings_for(recipe), conditions)
    return Specification(
        recipe,
        tuple(setting for setting in settings if not setting.when.file),
        digest="",
        targets=targets if toolkit else (),
        toolkit=toolkit,
        compiler=choose_compiler(toolkit, compilers),
        make=inputs.facts.tools.make,
        toolkit_extras=chosen.toolkit_extras,
    )


def _toolkit_by_hand(inputs: PlanInputs) -> Toolkit | None:
    facts, targets = inputs.facts, inputs.lock.conditions.targets
    for toolkit in () if inputs.config.toolkit else facts.tools.toolkits:
        if str(toolkit.path) == facts.toolkit_path and all(toolkit.builds(t.arch) for t in targets):
            return toolkit
    # No package's demands count: it is for any rock.
    offline = replace(inputs, config=replace(inputs.config, fetch_toolchain=False))
    choice = choose_cuda(offline.with_lock(sources={}), TargetList(targets))
    return choice.toolkit if isinstance(choice, Choice) else None
