"""Installs one package into a new generation: built in its workshop, or restored from the cache."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from rebuild import files, process
from rebuild.builder import luarocks
from rebuild.builder.aside import set_aside
from rebuild.builder.cache import Entry, PackageCache
from rebuild.builder.exports import drop_outside_libraries
from rebuild.builder.failure import BuildError
from rebuild.builder.workshop import Workshop
from rebuild.events import Event, Progress
from rebuild.recipe.model import Recipe
from rebuild.store import deletion, linking, record, relocate
from rebuild.store.generation import Draft
from rebuild.store.install import Install
from rebuild.store.rocks import rocks_folder


def build_package(
    name: str, shop: Workshop, draft: Draft, log: Path, progress: Progress
) -> list[str]:
    """Returns the files that it installed, those outside luarocks' manifest included."""
    install, recipe = Install(draft.root), shop.recipe
    env = shop.set_up() | luarocks.environment(draft.root, shop.folder, shop.library_prefixes)
    listed = recipe.rock in install.listed_rocks or recipe.rock in install.rocks
    broken = listed and bool(install.missing_files(recipe.rock))
    _remove_old(name, recipe, draft, rock_too=broken)
    if broken:
        luarocks.rewrite_manifest(draft.root, shop.folder)
    hidden = [path for s in shop.settings for glob in s.hide for path in draft.root.glob(glob)]
    with set_aside(hidden, shop.folder / "hidden"):
        before = record.stamps(draft.root)
        with log.open("w", buffering=1, encoding="utf-8", errors="replace") as file:

            def on_line(line: str) -> None:
                file.write(line + "\n")
                progress(Event("output", line, name))

            status = 0
            for command, cwd in _commands(install, shop):
                file.write(f"$ {shlex.join(command)}\n")
                if status := process.stream(command, env=env, cwd=cwd, on_line=on_line):
                    break
        if status:
            raise BuildError(f"{name} failed to build", log)
        _install_by_recipe(name, shop, log)
        drop_outside_libraries(draft.root, recipe.build.exports)
        after = record.stamps(draft.root)
    manifest = f"{rocks_folder(draft.root, install.lua_version)}/manifest"
    installed = [n for n in record.differing(before, after) if n in after and n != manifest]
    if not installed:
        raise BuildError(f"{name} reported success and installed nothing", log)
    # A build learns the real path from its working folder, and the store may be a link.
    if (real := draft.root.resolve()) != draft.root:
        relocate.relocate_files(draft.root, installed, {str(real): str(draft.root)})
    _link(draft, installed, shop, withdrawn=[str(draft.work), str(draft.work.resolve())])
    return installed


def restore_package(
    name: str, shop: Workshop, draft: Draft, cache: PackageCache, entry: Entry
) -> None:
    _remove_old(name, shop.recipe, draft, rock_too=True)
    cache.extract(entry.package.key, draft.root)
    relocate.relocate_files(draft.root, entry.package.files, {entry.root: str(draft.root)})
    _link(draft, entry.package.files, shop, withdrawn=entry.tools)


def _commands(install: Install, shop: Workshop) -> list[tuple[list[str], Path]]:
    if shop.recipe.build.kind == "luarocks":
        return [(luarocks.make_command(install, shop.recipe, shop.source), shop.source)]
    if shop.recipe.build.kind == "make":
        return [
            ([str(shop.programs / "make"), *map(shop.fill, shop.recipe.build.make)], shop.source)
        ]
    build = shop.folder / "build"
    build.mkdir(exist_ok=True)
    configure = [
        *(str(shop.programs / "cmake"), str(shop.source), "-DCMAKE_BUILD_TYPE=Release"),
        *(f"-DCMAKE_INSTALL_PREFIX={install.root}", "-DCMAKE_INSTALL_LIBDIR=lib"),
    ]
    return [(configure, build), ([str(shop.programs / "make"), "install"], build)]


def _install_by_recipe(name: str, shop: Workshop, log: Path) -> None:
    for pattern, place in shop.recipe.build.install.items():
        if not (built := sorted(filter(Path.is_file, shop.source.glob(pattern)))):
            raise BuildError(f"{name} built no {pattern}", log, "Correct build.install.")
        for file in built:
            target = shop.root / place / (file.name if place.endswith("/") else "")
            files.make_way_for(target)
            files.copy_file(file, target)
    for link, neighbour in shop.recipe.build.links.items():
        files.make_way_for(shop.root / link)
        (shop.root / link).symlink_to(neighbour)


def _remove_old(name: str, recipe: Recipe, draft: Draft, *, rock_too: bool) -> None:
    """A stale header would be compiled against, and a stale library would pass the checks.

    luarocks removes its own files when it builds, and stumbles if they are gone.
    """
    install = Install(draft.root)
    rock = install.rocks.get(recipe.rock)
    rocks_own = {*(rock.files or ()), *rock.commands} if rock else set()
    former = draft.packages.pop(name, None)
    others = {file for package in draft.packages.values() for file in package.files}
    doomed = {file for file in (former.files if former else ()) if file not in others}
    doomed.update(install.owned_by(recipe))
    if rock and rock_too:
        doomed |= {*rocks_own, str(Path(rock.folder).parent)}
    elif rock:
        doomed = {f for f in doomed - rocks_own if not f.startswith(rock.folder + "/")}
    for file in doomed:
        deletion.remove(draft.root / file)


def _link(draft: Draft, names: Iterable[str], shop: Workshop, withdrawn: Sequence[str]) -> None:
    offered = [f for f in shop.library_folders if f not in linking.BUILT_IN_FOLDERS]
    aliases = list({str(draft.root.resolve())} - {str(draft.root)})
    for name in names:
        linking.set_search_path(
            draft.root, name, former_roots=aliases, offered=offered, withdrawn=withdrawn
        )
