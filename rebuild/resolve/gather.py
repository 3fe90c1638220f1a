"""Collects the facts about sources, install and machine, and hands them to the planner.

Writes nothing and downloads nothing. When nothing is to be built, it starts no compiler.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rebuild.artifact.cache import PackageCache
from rebuild.cuda import toolkits
from rebuild.cuda.releases import Version
from rebuild.install.linking import fetched_libraries
from rebuild.install.package_status import InstalledPackage, installed_packages
from rebuild.install.record import Package
from rebuild.install.relink import find_relinks
from rebuild.install.sharing import private_libraries
from rebuild.install.tree import Install
from rebuild.plan.inputs import Facts, LiveInstall, Request
from rebuild.plan.model import Plan
from rebuild.recipe.model import Recipe
from rebuild.resolve import choose
from rebuild.resolve.live_checks import find_broken
from rebuild.resolve.tool_choice import last_gpu_build
from rebuild.scheduler import pace
from rebuild.sources.checkout import Folder, find_checkout, read_folder
from rebuild.store.draft import linked_folders
from rebuild.store.layout import Store
from rebuild.store.prefix import check_usable
from rebuild.system import files, glibc, places, resources
from rebuild.toolchain.discovery import find_tools
from rebuild.toolchain.model import Tools
from rebuild.toolchain.registry import MARKER, check_toolchains_folder


def make_plan(request: Request) -> Plan:
    plan = choose.plan(request, gather(request))
    if plan.changes_anything:
        check_usable(plan.prefix)
    if plan.toolchain.downloads:
        check_toolchains_folder()
    return plan


def gather(request: Request) -> Facts:
    config, book, store = request.config, request.book, Store(request.config.prefix)
    places.require_plain(config.prefix, "its prefix", "Choose a plainer --prefix.")
    install = store.live_install()
    installed = _staying(install, request) if install else {}
    recipes = {name: book.recipes[name] for name in book.in_order([*request.names, *installed])}
    checkout = None
    if not config.upstream:
        prefix = install.first_prefix(config.prefix) if install else config.prefix
        checkout = find_checkout(config.source, prefix, recipes, install, installed)
    facts = Facts(
        install=_read_live(request, store, install, LiveInstall(installed)) if install else None,
        checkout=checkout,
        folders=_own_folders(recipes),
    )
    return (
        _with_tools(request, facts, recipes, install)
        if choose.needs_tools(request, facts)
        else facts
    )


def gather_sources(request: Request) -> Facts:
    """For another machine, of which nothing is known."""
    config, book = request.config, request.book
    recipes = {name: book.recipes[name] for name in book.in_order(request.names)}
    return Facts(
        checkout=find_checkout(config.source, config.prefix, recipes, None, {}),
        folders=_own_folders(recipes),
        tools=Tools(on_offer=_on_offer(request)),
    )


def _own_folders(recipes: Mapping[str, Recipe]) -> dict[str, Folder]:
    return {n: read_folder(r.source.path, r) for n, r in recipes.items() if r.source.path}


def gather_tools(request: Request, install: Install) -> Facts:
    """Only what the choice of tools depends on, for the packages that the request names."""
    facts = Facts(LiveInstall(installed_packages(install, request.book)))
    recipes = [request.book.recipes[name] for name in request.names]
    return replace(facts, tools=_find_tools(request, facts, recipes, None))


def _staying(install: Install, request: Request) -> dict[str, InstalledPackage]:
    found = installed_packages(install, request.book)
    return {name: package for name, package in found.items() if name not in request.removed}


def _find_tools(
    request: Request, facts: Facts, recipes: Collection[Recipe], install: Install | None
) -> Tools:
    config, last = request.config, last_gpu_build(facts)
    linked = linked_folders(install.root) if install else []
    tools = find_tools(
        recipes,
        toolkit=config.toolkit,
        compiler=config.compiler,
        last_toolkit=last.toolkit_path if last else "",
        in_use=_prefixes_in_use(install, linked) if install else (),
        linked=linked,
        node=request.oldest_node,
    )
    return replace(tools, on_offer=_on_offer(request))


def _on_offer(request: Request) -> frozenset[str] | None:
    mirror = request.config.fetcher.mirror
    return frozenset(mirror.contents.toolchains) if mirror else None


def _read_live(request: Request, store: Store, install: Install, live: LiveInstall) -> LiveInstall:
    wanted = [name for name in request.book.in_order(request.names) if name in live.packages]
    headers = (install.root / "include" / name for name in ("lua.h", "luajit.h"))
    record, for_nodes = install.record, request.cluster is not None
    return replace(
        live,
        broken=find_broken(request, install, live.packages),
        relinks=tuple(find_relinks(install, request.book, wanted)),
        built_from=record.checkout if record else "",
        lua_heap=install.lua_heap,
        lua_version=install.lua_version,
        has_luarocks_2=install.has_luarocks_2,
        lua_headers=tuple(files.digest_of(header) for header in headers if header.exists()),
        is_plain=store.is_plain(),
        was_moved=bool(install.moved_from),
        leans_on_toolchains=for_nodes
        and (not record or bool(fetched_libraries(install.root, record.files))),
        leans_on_private_files=bool(private_libraries(install.root)),
        was_changed_by_hand=for_nodes and bool(install.changed_by_hand()),
        glibc_needed={
            name: _glibc_needed(install, found.package)
            for name, found in live.packages.items()
            if request.oldest_node and found.package
        },
    )


def _glibc_needed(install: Install, package: Package) -> glibc.Glibc | None:
    needs = [glibc.needed_by(install.root / file for file in package.files)]
    if package.toolkit and package.toolkit_path:
        needs += [toolkits.glibc_needed(Path(package.toolkit_path), Version.parse(package.toolkit))]
    return max(filter(None, needs), default=None)


def _with_tools(
    request: Request, facts: Facts, recipes: Mapping[str, Recipe], install: Install | None
) -> Facts:
    config = request.config
    if install and facts.install:
        # Files are about to be replaced, and an edit may have kept its file's size and time.
        packages = _staying(Install(install.root, by_content=True), request)
        facts = replace(facts, install=replace(facts.install, packages=packages))
    tools = _find_tools(request, facts, recipes.values(), install)
    return replace(
        facts,
        tools=tools,
        cached=PackageCache(config.cache).keys(),
        machine=resources.measure(),
        pace=pace.recall(config),
    )


def _prefixes_in_use(install: Install, linked: Sequence[Path]) -> list[Path]:
    """A rebuild must not lose a library merely because it lies where only the old build looked."""
    folders = (folder for folder in linked if folder.name == "lib")
    prefixes = [folder.parent for folder in folders if str(folder.parent) not in install.built_at]
    return [
        p for p in prefixes if os.path.exists(p / MARKER) or not os.path.exists(p / "conda-meta")
    ]
