"""Collects the facts about sources, install and machine. It writes and downloads nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rebuild.artifact.cache import PackageCache
from rebuild.cuda import toolkits
from rebuild.install.linking import fetched_libraries
from rebuild.install.lock_file import LockFile
from rebuild.install.package_status import InstalledPackage, installed_packages, loose_files
from rebuild.install.record import Package
from rebuild.install.relink import find_relinks
from rebuild.install.sharing import private_libraries
from rebuild.install.tree import Install
from rebuild.plan.inputs import Facts, InstallFacts, Request
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Recipe
from rebuild.resolve.discovery import find_tools
from rebuild.resolve.live_checks import find_broken
from rebuild.resolve.workspace import Workspace
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.knowledge import known
from rebuild.sandbox.private_install import BaseTree, digest_of_shims
from rebuild.scheduler import pace
from rebuild.sources.checkout import Folder, find_checkout, read_folder
from rebuild.system import files, glibc, resources


def gather(workspace: Workspace, request: Request, book: RecipeBook) -> Facts:
    """All but the tools: with nothing to build, no compiler is started."""
    config, install, file = workspace.config, workspace.install, workspace.lock_file
    found = _read_install(workspace, install, request, book) if install else InstallFacts()
    installed = found.packages
    recipes = {name: book.recipes[name] for name in book.in_order([*request.names, *installed])}
    prefix = install.first_prefix(config.prefix) if install else config.prefix
    checkout = None
    if not config.upstream:
        recorded = request.wanted.checkout
        checkout = find_checkout(config.source, recorded, prefix, recipes, install, installed)
    folders = {n: read_folder(r.source.path, r) for n, r in recipes.items() if r.source.path}
    if file:
        folders = {name: folder for name, folder in folders.items() if name not in file.to_fetch}
        folders |= _locked_folders(file, recipes, config.source)
    return Facts(
        install=found,
        gpus=workspace.gpus,
        cluster=workspace.cluster,
        checkout=checkout,
        folders=folders,
        lock_file=file,
        small_heap=known().small_heap,
    )


def with_tools(
    workspace: Workspace, facts: Facts, book: RecipeBook, names: Collection[str]
) -> Facts:
    """What a build of some of `names` must know besides."""
    config, install = workspace.config, workspace.install
    if install:
        # Files are about to be replaced, and an edit may have kept its file's size and time.
        now = installed_packages(Install(install.root, by_content=True), book)
        packages = {name: found for name, found in now.items() if name in facts.installed}
        loose = BaseTree(install, book, [*names, *facts.install.unwanted]).digest_of_loose_files()
        facts = replace(facts, install=replace(facts.install, packages=packages, loose_files=loose))
    return replace(
        facts,
        tools=find_tools(config, install, facts, [book.recipes[name] for name in names]),
        shims=digest_of_shims(),
        cached=PackageCache(config.cache).keys(),
        machine=resources.measure(),
        pace=pace.recall(config),
    )


def _locked_folders(
    file: LockFile, recipes: Mapping[str, Recipe], checkout: Path | None
) -> dict[str, Folder]:
    folders = {}
    for name, origin in file.to_fetch.items():
        if origin.kind == "folder" and name not in file.rocks:
            path = Path(origin.location)
            if checkout and file.checkout and path.is_relative_to(file.checkout):
                path = checkout / path.relative_to(file.checkout)
            folders[name] = read_folder(path, recipes[name])
    return folders


def _read_install(
    workspace: Workspace, install: Install, request: Request, book: RecipeBook
) -> InstallFacts:
    recipe_of = Catalogue(book, install).recipes
    going = (name for name in workspace.wanted_so_far.names if name not in request.wanted.names)
    unwanted = [recipe_of.get(name, name) for name in going]
    installed = installed_packages(install, book)
    packages = {name: found for name, found in installed.items() if name not in unwanted}
    asked = [name for name in book.in_order(request.names) if name in packages]
    headers = (install.root / "include" / name for name in ("lua.h", "luajit.h"))
    record, for_nodes = install.record, bool(workspace.cluster)
    leans_on_tools = for_nodes and (not record or fetched_libraries(install.root, record.files))
    return InstallFacts(
        packages,
        unwanted={name: _edits(install, installed, name) for name in unwanted},
        exists=True,
        stored_lock=workspace.stored_lock,
        broken=find_broken(request, book, install, packages),
        relinks=tuple(find_relinks(install, book, asked)),
        lua_version=install.lua_version,
        has_luarocks_2=install.has_luarocks_2,
        lua_headers=tuple(files.digest_of(header) for header in headers if header.exists()),
        is_plain=workspace.is_plain,
        was_moved=bool(install.moved_from),
        needs_own_libraries=bool(leans_on_tools or private_libraries(install.root)),
        has_changes_for_nodes=for_nodes and bool(install.changed_by_hand()),
        glibc_needed={
            name: _glibc_needed(install, found.package)
            for name, found in packages.items()
            if workspace.cluster and workspace.cluster.oldest_glibc and found.package
        },
        generation=install.root if install.is_in_store else None,
        in_the_way={
            name: loose_files(install, book, spec.module_files(install.lua_version))
            for name in workspace.new
            if (spec := workspace.resolver.chosen_rockspec(name))
        },
    )


def _edits(install: Install, installed: Mapping[str, InstalledPackage], name: str) -> Sequence[str]:
    if name in installed:
        return installed[name].edited
    return install.edited_lua(install.rocks[name]) if name in install.rocks else ()


def _glibc_needed(install: Install, package: Package) -> glibc.Glibc | None:
    needs = [glibc.needed_by(install.root / file for file in package.files)]
    if package.cuda and package.toolkit_path:
        needs += [toolkits.glibc_needed(Path(package.toolkit_path), package.cuda)]
    return max(filter(None, needs), default=None)
