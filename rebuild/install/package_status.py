"""How each package stands in an install: as we built it, edited, damaged, or put in by hand."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rebuild.cuda.arch import Target, merge_targets
from rebuild.cuda.coverage import GpuCode
from rebuild.install.record import Package
from rebuild.install.rocks import Rock
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER, Recipe
from rebuild.system import elf, files

# How much later than its rock's manifest a file may be, and still be from that same install.
_INSTALL_SECONDS = 600


@dataclass(frozen=True)
class InstalledPackage:
    """A package as found. Without `package`, someone else built it, and we know not from what.

    `edits_digest` stands for what its `edited` files hold now, or for all if it is not ours.
    One with `kernels_optional` has no say in what the install's targets are.
    """

    package: Package | None
    missing: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    damaged: tuple[str, ...] = ()
    gpu_code: tuple[GpuCode, ...] = ()
    edits_digest: str = ""
    kernels_optional: bool = False


def installed_packages(install: Install, book: RecipeBook) -> dict[str, InstalledPackage]:
    """Those that have a recipe, in build order."""
    return {
        name: found
        for name in book.in_order(book.recipes)
        if (found := find_package(install, name, book.recipes[name]))
    }


def find_package(install: Install, name: str, recipe: Recipe) -> InstalledPackage | None:
    package, rock = install.packages.get(name), install.rocks.get(recipe.rock)
    if package and not _was_installed_again(install, package, rock):
        return _as_we_built_it(install, recipe, package)
    if name == INTERPRETER:
        return InstalledPackage(None)
    if rock or recipe.rock in install.listed_rocks:
        return _as_built_by_hand(install, recipe, rock)
    return None


def files_of(install: Install, name: str, recipe: Recipe | None) -> set[str]:
    """All that belongs to a package, whoever installed it. A folder stands for its contents."""
    found = {*(install.owned_by(recipe) if recipe else ()), *install.recorded_files(name)}
    if rock := install.rocks.get(recipe.rock if recipe else name):
        found |= {*(rock.files or ()), *rock.commands, os.path.dirname(rock.folder)}
    return found


def loose_files(install: Install, book: RecipeBook, names: Iterable[str]) -> list[str]:
    """Those of `names` that the install has, and that belong to no package or rock."""
    if not (present := [name for name in names if os.path.lexists(install.root / name)]):
        return []
    owners = {*install.rocks, *installed_packages(install, book)}
    owned = {file for name in owners for file in files_of(install, name, book.recipes.get(name))}
    return [name for name in present if owned.isdisjoint([name, *map(str, Path(name).parents)])]


def _was_installed_again(install: Install, package: Package, rock: Rock | None) -> bool:
    """luarocks has run by hand since, if the rock's manifest is not the one we left."""
    if not rock or rock.files is None:
        return False
    return not _is_as_built(install, package, f"{rock.folder}/rock_manifest")


def _as_we_built_it(install: Install, recipe: Recipe, package: Package) -> InstalledPackage:
    root = install.root
    changed = [file for file in package.files if not _is_as_built(install, package, file)]
    present = [file for file in changed if install.digest(file)]
    damaged = [file for file in present if _is_binary(root / file) or _is_emptied(root / file)]
    edited = [file for file in present if file not in damaged]
    edited += [file for file in _owned_files(install, recipe) if file not in package.files]
    digests = [(file, install.digest(file)) for file in edited]
    return InstalledPackage(
        package,
        missing=tuple(file for file in changed if not install.digest(file)),
        edited=(*files.links_above(root, package.files), *edited),
        damaged=tuple(damaged),
        gpu_code=install.gpu_code(recipe),
        edits_digest=files.digest_text(digests) if digests else "",
        kernels_optional=not recipe.must_hold_kernels,
    )


def _as_built_by_hand(install: Install, recipe: Recipe, rock: Rock | None) -> InstalledPackage:
    root = install.root
    changed = _edited_by_hand(install, recipe, rock) if rock else ()
    owned = ((name, (root / name).lstat()) for name in _owned_files(install, recipe))
    sizes_and_times = [(name, status.st_size, int(status.st_mtime)) for name, status in owned]
    return InstalledPackage(
        None,
        missing=install.missing_files(recipe.rock),
        edited=tuple(file for file in changed if not _is_emptied(root / file)),
        damaged=tuple(file for file in changed if _is_emptied(root / file)),
        gpu_code=install.gpu_code(recipe),
        edits_digest=files.digest_text(rock and rock.files, sizes_and_times),
        kernels_optional=not recipe.must_hold_kernels,
    )


def _is_binary(path: Path) -> bool:
    return ".so" in path.name or elf.is_elf(path)


def _is_emptied(changed: Path) -> bool:
    """What a crash or a full disk leaves. An empty module loads, and defines nothing."""
    return changed.is_file() and changed.stat().st_size == 0


def _edited_by_hand(install: Install, recipe: Recipe, rock: Rock) -> tuple[str, ...]:
    """luarocks has no checksums of what was installed behind its back; there, times tell."""
    if rock.files is None:
        return ()
    root = install.root
    installed = (root / rock.folder / "rock_manifest").stat().st_mtime + _INSTALL_SECONDS
    return (
        *files.links_above(root, rock.files),
        *(f for f in install.edited_lua(rock) if Path(f).name not in recipe.source.generated),
        *(f for f in _owned_files(install, recipe) if (root / f).lstat().st_mtime > installed),
    )


def _owned_files(install: Install, recipe: Recipe) -> Iterator[str]:
    for name in install.owned_by(recipe):
        path = install.root / name
        if path.is_dir() and not path.is_symlink():
            yield from sorted(f"{name}/{inner}" for inner, _ in files.walk(path))
        else:
            yield name


def _is_as_built(install: Install, package: Package, name: str) -> bool:
    if not (now := install.digest(name)):
        return False
    return now == package.files.get(name) or now == _behind_links(package, name)


def _behind_links(package: Package, name: str) -> str | None:
    """The digest of what it led to: cp -L and many an upload put a copy in a symlink's place."""
    seen = set()
    while name not in seen and (digest := package.files.get(name, "")).startswith("-> "):
        seen.add(name)
        name = os.path.normpath(os.path.join(os.path.dirname(name), digest.removeprefix("-> ")))
    return package.files.get(name)


def served_targets(installed: Iterable[InstalledPackage]) -> tuple[Target, ...]:
    """The targets that an install's GPU libraries hold, or were built for if they are gone."""
    targets: list[Target] = []
    with_code = [f for f in installed if f.gpu_code or (f.package and f.package.targets)]
    leading = [found for found in with_code if not found.kernels_optional]
    for found in leading or [found for found in with_code if found.package]:
        held = [target for code in found.gpu_code for target in code.targets()]
        targets += map(Target.parse, found.package.targets) if found.package else held
    return merge_targets(targets)
