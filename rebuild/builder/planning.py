"""Gathers the facts about recipes, install and machine, and has the planner judge them.

Writes nothing and downloads nothing. When nothing is to be built, it starts no compiler.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rebuild.builder.cache import PackageCache
from rebuild.builder.sources import choose_sources
from rebuild.builder.toolchain import find_toolchain, identities
from rebuild.cuda.arch import Target, merge_targets
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version, runs_machine_code
from rebuild.cuda.targets import EXAMPLES, TargetList
from rebuild.errors import UsageError
from rebuild.plan.model import Plan, Step, Toolchain
from rebuild.plan.steps import Facts, plan_steps, with_cache
from rebuild.plan.toolkit import Needs
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import in_range
from rebuild.settings import Settings
from rebuild.store.install import Install, Installed
from rebuild.store.layout import Store
from rebuild.store.linking import fetched_libraries
from rebuild.store.prefix import check_spelling, check_usable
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
    settings, book = request.settings, request.book
    check_spelling(settings.prefix, "its prefix", "Choose a plainer --prefix.")
    wanted = book.in_order(request.names)
    store = Store(settings.prefix)
    install = store.live_install()
    installed = install.packages(book) if install else {}
    recipes = {name: book.recipes[name] for name in book.in_order([*wanted, *installed])}
    checkout, sources = choose_sources(settings, recipes, install, installed)
    forced = dict.fromkeys(wanted if settings.force else (), "--force") | dict(request.forced)
    for name, found in installed.items():
        if why := _unwanted_toolkit(found, request):
            forced.setdefault(name, why)
    facts = Facts(book, wanted, installed, sources, forced=forced, least=request.least)

    gpu_wanted = any(recipes[name].gpu for name in wanted)
    asked, targets_from = _targets(request, installed) if gpu_wanted else (TargetList(), "")
    facts = replace(facts, targets=asked.targets)
    steps = plan_steps(facts)
    if not gpu_wanted and any(recipes[step.name].gpu for step in steps):
        # Only dragged in: they keep their targets, unless the user names others.
        kept = TargetList(served_targets(installed.values()))
        asked, targets_from = (
            (kept, "the install")
            if kept.targets and not settings.targets
            else _targets(request, installed)
        )
        facts = replace(facts, targets=asked.targets)

    toolchain = Toolchain()
    depends_on_toolkit = gpu_wanted and (asked.everything or settings.ptx)
    if depends_on_toolkit or any(step.action == "build" for step in steps):
        check_usable(settings.prefix)
        facts, steps, toolchain = _with_toolchain(
            request, facts, asked, install, depends_on_toolkit
        )

    gpu_package = next((p for f in installed.values() if (p := f.package) and p.targets), None)
    toolkit = toolchain.toolkit
    plan = Plan(
        prefix=settings.prefix,
        targets=tuple(facts.targets),
        targets_from=targets_from,
        steps=steps,
        toolchain=toolchain,
        toolkit=str(toolkit.version) if toolkit else gpu_package.toolkit if gpu_package else "",
        toolkit_path=str(toolkit.path)
        if toolkit
        else gpu_package.toolkit_path
        if gpu_package
        else "",
        checkout=checkout,
        copies_runtime=request.self_contained and bool(install and _leans_on_toolchains(install)),
        relocates=bool(install and install.moved_from),
    )
    plan = replace(plan, adopts=plan.changes_anything and store.is_plain())
    return replace(plan, warnings=tuple(_warnings(plan, facts, asked)))


def served_targets(installed: Iterable[Installed]) -> tuple[Target, ...]:
    """The targets that an install's GPU libraries hold, or were built for if they are gone."""
    targets: list[Target] = []
    for found in installed:
        held = [target for code in found.gpu_code for target in code.targets()]
        targets += map(Target.parse, found.package.targets) if found.package else held
    return merge_targets(targets)


def local_targets(survey: GpuSurvey, installed: Iterable[Installed] = ()) -> TargetList:
    if unknown := [gpu.name for gpu in survey.gpus if not gpu.arch]:
        raise UsageError(f"cannot tell the architecture of {listed(unknown)}", EXAMPLES)
    if survey.gpus:
        return TargetList(tuple(Target(arch) for arch in survey.archs))
    why = f" ({survey.problem})" if survey.problem else ""
    served = ",".join(map(str, served_targets(installed)))
    now = f" The install was built with --arch {served}." if served else ""
    raise UsageError(
        f"no targets were named, and this machine has no GPU to take them from{why}",
        f"{EXAMPLES} REBUILD_ARCH, or arch in rebuild.toml, does the same. On a login node, "
        f"'rebuild cluster survey --slurm' lists the nodes' targets.{now}",
    )


def _leans_on_toolchains(install: Install) -> bool:
    return not install.record or bool(fetched_libraries(install.root, install.record.files))


def _targets(request: Request, installed: Mapping[str, Installed]) -> tuple[TargetList, str]:
    if request.settings.targets:
        return request.settings.targets, request.settings.targets_from
    targets = local_targets(request.gpus, installed.values())
    models = listed(dict.fromkeys(gpu.name for gpu in request.gpus.gpus))
    trouble = f"; the driver says: {request.gpus.problem}" if request.gpus.problem else ""
    return targets, f"this machine's GPUs ({models}{trouble})"


def _unwanted_toolkit(found: Installed, request: Request) -> str:
    """Why the toolkit that a package was built with will not do, judged from its record alone."""
    named, driver = request.settings.toolkit, request.settings.driver_cuda
    if not (package := found.package) or not package.toolkit:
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
    request: Request, facts: Facts, asked: TargetList, install: Install | None, always_gpu: bool
) -> tuple[Facts, tuple[Step, ...], Toolchain]:
    """The toolkit may change the targets and add steps, and those may need more tools."""
    settings, recipes = request.settings, request.book.recipes
    names: list[str] = []
    steps = plan_steps(facts)
    toolchain = Toolchain()
    while True:
        building = [
            s.name for s in steps if s.action == "build" or (always_gpu and recipes[s.name].gpu)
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
    tools = identities(toolchain, {name: recipes[name] for name in names}, install)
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
    previous = (found.package.toolkit_path for found in facts.installed.values() if found.package)
    return Needs(
        targets=asked,
        ptx=settings.ptx,
        libraries=frozenset(library for needs in gpu.values() for library in needs.libraries),
        ranges=tuple((name, needs.cuda) for name, needs in gpu.items()),
        driver=settings.driver_cuda or (request.gpus.driver_cuda if ours else None),
        gpus=tuple(t.arch.chip for t in asked.targets) if settings.driver_cuda else tuple(local),
        version="" if Path(named).is_absolute() else ".".join(named.split(".")[:2]),
        preferred=next(filter(None, previous), ""),
        may_fetch=settings.fetch_toolchain,
    )


def _warnings(plan: Plan, facts: Facts, asked: TargetList) -> Iterator[str]:
    for target in asked.targets:
        if not any(built.arch.machine_code_runs_on(target.arch) for built in plan.targets):
            yield (
                f"CUDA {plan.toolkit} cannot build {target.arch}, so that card gets PTX. The first "
                "start takes minutes while the driver compiles it; set "
                "CUDA_CACHE_MAXSIZE=4294967296, or every start will."
            )
    replaced = []
    for step in plan.work:
        found, source = facts.installed.get(step.name), facts.sources[step.name]
        assert step.source
        from_git = step.source.kind == "git"
        if found and not (found.package and found.package.origin.kind == "git"):
            if from_git:
                replaced.append(step.name)
            elif source.differs:
                yield f"{step.source} differs from the installed {step.name}, and may be older."
        elif plan.checkout and from_git and facts.book.recipes[step.name].source.folder:
            yield f"{plan.checkout} has no {step.name}; it comes from {step.source}."
        for library in facts.book.recipes[step.name].libraries:
            coming = any(d.name == library.name for d in plan.toolchain.downloads)
            if library.name not in plan.toolchain.libraries and not coming:
                yield (
                    f"{library.name} was not found, so {library.without}. "
                    "Install it, or add --fetch-toolchain."
                )
    if replaced:
        yield (
            f"{listed(replaced)} will come from the pinned commits, since no checkout that matches "
            "the installed files is known. If they came from a fork, name it with --source."
        )
    if plan.adopts:
        yield (
            f"{plan.prefix} becomes a symlink, and its contents are kept for 'rebuild rollback'. "
            "Jobs running from it may fail at the switch; later switches are safe."
        )
