"""Gathers the facts about recipes, install and machine, and has the planner judge them.

Writes nothing and downloads nothing. When nothing is to be built, it starts no compiler.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rebuild.builder.cache import PackageCache
from rebuild.builder.identity import identities
from rebuild.builder.relink import find_relinks
from rebuild.builder.sources import choose_sources
from rebuild.builder.toolchain import find_toolchain, with_second_best
from rebuild.builder.trial import find_broken, require_replaceable_interpreter
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version, runs_machine_code
from rebuild.cuda.targets import TargetList
from rebuild.errors import UsageError
from rebuild.plan.cautions import cautions
from rebuild.plan.model import Plan, Step, Toolchain
from rebuild.plan.steps import Facts, plan_steps, with_cache
from rebuild.plan.targets import choose_targets
from rebuild.plan.toolkit import Needs, NoToolkitError
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER, in_range
from rebuild.settings import Settings
from rebuild.store.install import Install
from rebuild.store.installed import installed_packages
from rebuild.store.layout import Store
from rebuild.store.linking import fetched_libraries, missing_libraries
from rebuild.store.prefix import check_spelling, check_usable
from rebuild.store.record import Package
from rebuild.text import listed


@dataclass(frozen=True)
class Request:
    """`forced` and `least` are as in `Facts`.

    `self_contained` copies in what it needs of fetched toolchains, for those who cannot see them.
    """

    names: Sequence[str]
    settings: Settings
    book: RecipeBook
    gpus: GpuSurvey
    forced: Mapping[str, str] = field(default_factory=dict)
    least: bool = False
    self_contained: bool = False


def make_plan(request: Request) -> Plan:
    settings, store = request.settings, Store(request.settings.prefix)
    check_spelling(settings.prefix, "its prefix", "Choose a plainer --prefix.")
    install = store.live_install()
    checkout, facts = _gather(request, install)
    asked, targets_from = _targets(request, facts)
    facts = replace(facts, targets=asked.targets)
    steps, toolchain = plan_steps(facts), Toolchain()
    for step in (step for step in steps if step.name == INTERPRETER and step.action == "build"):
        if install:
            require_replaceable_interpreter(install, step.reason)
    # What `all` and --ptx mean is for the toolkit to say, even if nothing is to be built.
    open_ended = bool(targets_from) and (asked.everything or settings.ptx)
    if open_ended or any(step.action == "build" for step in steps):
        check_usable(settings.prefix)
        try:
            facts, steps, toolchain = _with_toolchain(request, facts, asked, install, open_ended)
        except NoToolkitError as error:
            return _instead_of_old_sources(request, facts, error)

    relinks, toolchain = _relinks(request, facts, install, toolchain)
    toolkit, toolkit_path = _last_toolkit(facts)
    if toolchain.toolkit:
        toolkit, toolkit_path = str(toolchain.toolkit.version), str(toolchain.toolkit.path)
    plan = Plan(
        prefix=settings.prefix,
        targets=tuple(facts.targets),
        targets_from=targets_from,
        steps=steps,
        toolchain=toolchain,
        toolkit=toolkit,
        toolkit_path=toolkit_path,
        checkout=checkout,
        upstream=settings.upstream,
        lua_heap=facts.lua_heap,
        relinks=relinks,
        copies_runtime=request.self_contained and bool(install and _leans_on_toolchains(install)),
        records_changes=request.self_contained and bool(install and install.changed_by_hand()),
        relocates=bool(install and install.moved_from),
    )
    plan = replace(plan, adopts=plan.changes_anything and store.is_plain())
    return replace(plan, warnings=tuple(cautions(plan, facts, asked)))


def _instead_of_old_sources(request: Request, facts: Facts, error: NoToolkitError) -> Plan:
    """A checkout that we picked ourselves gives way to the pinned commits if it is the obstacle."""
    reasons = [
        f"{source.origin} needs CUDA {limit.cuda}: {limit.why}."
        for source in facts.sources.values()
        for limit in source.limits
    ]
    if not reasons or request.settings.upstream:
        raise error
    if request.settings.source:
        hint = f"{reasons[0]} Use --upstream in place of --source. {error.hint}"
        raise NoToolkitError(error.message, hint.strip()) from None
    plan = make_plan(replace(request, settings=replace(request.settings, upstream=True)))
    return replace(plan, warnings=(*reasons, *plan.warnings))


def _gather(request: Request, install: Install | None) -> tuple[Path | None, Facts]:
    """The checkout in use, and all facts but the targets."""
    settings, book = request.settings, request.book
    wanted = book.in_order(request.names)
    installed = installed_packages(install, book) if install else {}
    recipes = {name: book.recipes[name] for name in book.in_order([*wanted, *installed])}
    heap = settings.lua_heap or (install.lua_heap if install else "small")
    checkout, sources = choose_sources(settings, recipes, install, installed, heap)
    forced = {
        name: why
        for name in wanted
        if install and name in installed and (package := installed[name].package)
        if (why := _unwanted_toolkit(package, settings) or _lost_library(package, install))
    }
    # Everything needs the interpreter, so it would be compiled by every --force.
    named = set(map(book.name_of, request.names))
    by_force = [
        name for name in wanted if settings.force and (name != INTERPRETER or name in named)
    ]
    forced |= dict.fromkeys(by_force, "--force") | dict(request.forced)
    present = [name for name in wanted if name in sources]
    broken = find_broken(install, book, installed, present, forced, heap) if install else {}
    return checkout, Facts(
        book,
        wanted,
        installed,
        sources,
        forced=forced,
        broken=broken,
        lua_heap=heap,
        least=request.least,
    )


def _relinks(
    request: Request, facts: Facts, install: Install | None, toolchain: Toolchain
) -> tuple[tuple[str, ...], Toolchain]:
    """The libraries that can be exchanged, and the toolchain with what that takes."""
    names = [name for name in facts.wanted if name in facts.installed]
    possible = []
    for relink in find_relinks(install, facts.book, names) if install else ():
        if not relink.folder:
            toolchain = with_second_best(toolchain, relink.library, request.settings)
        if relink.library not in toolchain.second_best:
            possible.append(str(relink))
    return tuple(possible), toolchain


def _targets(request: Request, facts: Facts) -> tuple[TargetList, str]:
    """None, from nowhere, if no GPU package comes into it."""
    recipes = request.book.recipes
    wanted = any(recipes[name].gpu for name in facts.wanted)
    if not wanted and not any(recipes[step.name].gpu for step in plan_steps(facts)):
        return TargetList(), ""
    installed = facts.installed.values()
    return choose_targets(request.settings, request.gpus, installed, dragged_in=not wanted)


def _last_toolkit(facts: Facts) -> tuple[str, str]:
    """The version and path of the toolkit that the install was built with."""
    packages = (found.package for found in facts.installed.values())
    return next(((p.toolkit, p.toolkit_path) for p in packages if p and p.toolkit), ("", ""))


def _leans_on_toolchains(install: Install) -> bool:
    return not install.record or bool(fetched_libraries(install.root, install.record.files))


def _lost_library(package: Package, install: Install) -> str:
    binaries = (install.root / name for name in package.files if ".so" in name)
    lost = sorted({need for binary in binaries for need in missing_libraries(binary)})
    return (
        f"it was built against {listed(lost)}, now gone" if lost and not install.moved_from else ""
    )


def _unwanted_toolkit(package: Package, settings: Settings) -> str:
    """Why the toolkit that a package was built with will not do, judged from its record alone."""
    named, driver = settings.toolkit, settings.driver_cuda
    if not package.toolkit:
        return ""
    version = Version.parse(package.toolkit)
    if named and Path(named).is_absolute():
        same = Path(named).resolve().is_relative_to(package.toolkit_path)
    else:
        same = not named or in_range(version, str(Version.parse(named)) if "." in named else named)
    if not same:
        return f"built with CUDA {version}, not with the toolkit asked for"
    if driver and not runs_machine_code(driver, version):
        return f"built with CUDA {version}, which a driver at CUDA {driver} cannot run"
    return ""


def _with_toolchain(
    request: Request, facts: Facts, asked: TargetList, install: Install | None, open_ended: bool
) -> tuple[Facts, tuple[Step, ...], Toolchain]:
    """The toolkit may change the targets and add steps, and those may need more tools."""
    settings, recipes = request.settings, request.book.recipes
    names: list[str] = []
    steps = plan_steps(facts)
    toolchain = Toolchain()
    while True:
        building = [
            s.name for s in steps if s.action == "build" or (open_ended and recipes[s.name].gpu)
        ]
        if set(building) <= set(names):
            break
        names = [*dict.fromkeys([*names, *building])]
        needs = _needs(request, facts, asked) if any(recipes[n].gpu for n in names) else None
        toolchain, targets = find_toolchain(settings, [recipes[n] for n in names], needs, install)
        if toolchain.toolkit:
            facts = replace(facts, targets=targets, toolkit=str(toolchain.toolkit.version))
        steps = plan_steps(facts)
    for source in (facts.sources[step.name] for step in steps if step.action == "build"):
        if source.problem:
            raise UsageError(source.problem, source.hint)
    tools = identities(toolchain, facts, steps, install)
    # Until the downloads are in, the keys are not the final ones.
    cached = () if settings.force or toolchain.downloads else PackageCache(settings.cache)
    return facts, with_cache(steps, facts, tools, cached), toolchain


def _needs(request: Request, facts: Facts, asked: TargetList) -> Needs:
    settings = request.settings
    gpu = {n: g for n in facts.sources if (g := request.book.recipes[n].gpu)}
    # This machine's driver matters only if the build is for one of its cards.
    local = request.gpus.archs
    ours = asked.everything or any(t.serves(arch) for t in asked.targets for arch in local)
    named = settings.toolkit or ""
    return Needs(
        targets=asked,
        ptx=settings.ptx,
        libraries=frozenset(library for needs in gpu.values() for library in needs.libraries),
        ranges=(
            *((name, needs.cuda) for name, needs in gpu.items()),
            *((f"this {name}", limit.cuda) for name in gpu for limit in facts.sources[name].limits),
        ),
        driver=settings.driver_cuda or (request.gpus.driver_cuda if ours else None),
        gpus=tuple(t.arch.chip for t in asked.targets) if settings.driver_cuda else tuple(local),
        version="" if Path(named).is_absolute() else ".".join(named.split(".")[:2]),
        preferred=_last_toolkit(facts)[1],
        may_fetch=settings.fetch_toolchain,
    )
