"""Turns what is wanted into a lock: rocks and recipes, then sources, targets and tools."""

from dataclasses import replace
from functools import partial

from rebuild.errors import RebuildError
from rebuild.events import task
from rebuild.install.lock_file import LockFile
from rebuild.install.package_status import find_package
from rebuild.install.record import AddedRock, Wanted
from rebuild.plan.inputs import PlanInputs, Request
from rebuild.plan.model import Plan
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Recipe
from rebuild.resolve.added_rocks import fetch_again
from rebuild.resolve.choose import needs_tools, resolve_sources, resolve_tools
from rebuild.resolve.departures import departures, missing_secrets
from rebuild.resolve.gather import gather, with_tools
from rebuild.resolve.tool_choice import specify_manual_build_env
from rebuild.resolve.workspace import Workspace
from rebuild.sources.work_copy import fetch_commits, origin_of_copy, to_keep
from rebuild.store.draft import linked_toolchains
from rebuild.system import glibc, places
from rebuild.system.text import listed, size
from rebuild.toolchain import registry

_LARGE_SOURCE = 50_000_000


def resolve(workspace: Workspace, request: Request) -> PlanInputs:
    """Tools that are yet to be fetched are among the lock's downloads."""
    places.require_plain(workspace.config.prefix, "its prefix", "Choose a plainer --prefix.")
    return _resolve_packages(workspace, *_resolve_rocks(workspace, request))


def _resolve_rocks(workspace: Workspace, request: Request) -> tuple[Request, RecipeBook]:
    """With --force, an added rock goes back to where it came from."""
    book, wanted, new = workspace.load_book(request), request.wanted, workspace.new
    if workspace.config.force and not (request.mend_only or workspace.lock_file):
        for name in sorted(book.members(request.names) & wanted.rocks.keys() - new.keys()):
            with task(workspace.progress, name, "resolve"):
                fetch_again(name, wanted.rocks[name], workspace)
            book = workspace.load_book(request)
    for name in (name for name in book.in_order(request.names) if name in new):
        _warn_if_large(workspace, name, book)
    wanted = wanted.edited(rocks=_origins_of_new_rocks(workspace) | wanted.rocks)
    reasons = {
        name: why
        for name in book.in_order(request.names)
        if (why := _why_replaced(workspace, wanted, name, book.recipes[name]))
    }
    reasons |= request.rebuild_reasons
    names = [*request.names, *(name for name in workspace.config.forget if name in book.recipes)]
    return replace(request, wanted=wanted, names=names, rebuild_reasons=reasons), book


def fetch_tools(workspace: Workspace, inputs: PlanInputs, plan: Plan) -> PlanInputs:
    """The lock of the same rocks, with the tools in place of their downloads."""
    fetch_needs(workspace, plan)
    # One that was lost and is fetched again has forgotten who uses it.
    for root in map(workspace.store.generation, workspace.store.finished()):
        registry.register(root, linked_toolchains(root))
    # What had lost a library may load again.
    inputs = _resolve_packages(workspace, inputs.request, inputs.book)
    if useless := next(filter(registry.is_fetched, inputs.lock.toolchain.downloads), None):
        raise RebuildError(
            f"the fetched {useless.name} is damaged, or does not run on this machine",
            f"Remove {registry.folder_of(useless)} and run again. If that does not help, install "
            "the tool with the system's package manager.",
        )
    return inputs


def fetch_needs(workspace: Workspace, plan: Plan) -> None:
    """Toolchain and sources side by side, so that an unreachable repository shows at once."""
    from rebuild.toolchain.fetch import fetch

    claim, cluster = workspace.store.fetch_claim, workspace.cluster
    claim.touch()
    pinned = [step.source for step in plan.work if not step.specification.recipe.source.kept]
    cloning = partial(fetch_commits, pinned, workspace.config.fetcher)
    hosts = (cluster.oldest_node if cluster else None, glibc.this_machine())
    oldest, mirror = min(filter(None, hosts), default=None), workspace.config.mirror
    fetch(plan.toolchain.downloads, workspace.progress, cloning, claim, mirror, oldest)


def _resolve_packages(workspace: Workspace, request: Request, book: RecipeBook) -> PlanInputs:
    inputs = resolve_sources(request, workspace.config, book, gather(workspace, request, book))
    if tools_matter := needs_tools(inputs):
        facts = with_tools(workspace, inputs.facts, book, inputs.lock.sources)
        inputs = replace(inputs, facts=facts)
    inputs = resolve_tools(inputs)
    if inputs.lock.toolchain.downloads:
        registry.check_toolchains_folder()
    env = specify_manual_build_env(inputs) if tools_matter else None
    warnings = (*inputs.lock.warnings, *departures(inputs), *missing_secrets(inputs))
    return inputs.with_lock(manual_build_env=env, warnings=warnings)


def _why_replaced(workspace: Workspace, wanted: Wanted, name: str, recipe: Recipe) -> str:
    """Why a package must be built although the install has one that would serve, if it must."""
    install, before = workspace.install, workspace.wanted_so_far.rocks.get(name)
    file, stored = workspace.lock_file or LockFile(), workspace.stored_lock.libraries
    if before and name not in wanted.rocks:
        return "it goes back to its recipe's own source"
    if not (install and (name in file.sources or name in workspace.new)):
        return ""
    if not (found := find_package(install, name, recipe)):
        return ""
    if not found.package:
        return "it takes the place of the one installed by hand"
    if name in workspace.new and (added := wanted.rocks.get(name)) and added != before:
        return f"it is now taken from {added.asked}"
    may_fetch = workspace.config.fetch_toolchain
    pinned = {each.name for each in recipe.libraries if each.conda and (may_fetch or each.given)}
    other = [n for n, pin in file.libraries.items() if n in pinned and pin != stored.get(n)]
    return f"the lock file has another {listed(other)}" if other else ""


def _origins_of_new_rocks(workspace: Workspace) -> dict[str, AddedRock]:
    if not workspace.new:
        return {}
    resolver, servers = workspace.resolver, workspace.config.server
    rocks = {name: AddedRock(asked=s.origin.location) for name, s in resolver.given.items()}
    for offer in resolver.offers_taken():
        asked = offer.former or f"{offer.owner}/{offer.name}".lstrip("/")
        rocks[offer.name] = AddedRock(asked=asked, servers=servers)
    return rocks


def _warn_if_large(workspace: Workspace, name: str, book: RecipeBook) -> None:
    source = book.recipes[name].source
    found = to_keep(source.kept, origin_of_copy(source)).members if source.kept else ()
    if (total := sum(member.path.lstat().st_size for member in found)) > _LARGE_SOURCE:
        text = f"The source of {name} is {size(total)}, and the install keeps a copy of it."
        workspace.warn(f"{text} If it holds your data, add a clean checkout.")
