"""Adds and removes rocks."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from rebuild import configuration
from rebuild.errors import RebuildError, UsageError, did_you_mean
from rebuild.events import Progress, silent, task
from rebuild.install.package_status import installed_packages
from rebuild.plan.inputs import Request
from rebuild.recipe.given import package_of, parse_spec
from rebuild.recipe.model import INTERPRETER
from rebuild.request import Options, StrPath
from rebuild.resolve.added_rocks import as_added, parse_rock_argument
from rebuild.resolve.workspace import Workspace
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.kept import text_of
from rebuild.sync import BuildResult, opened, sync_or_fail
from rebuild.system import files, trust
from rebuild.system.text import listed


def add_rocks(
    rocks: StrPath | Iterable[StrPath],
    options: Options | None = None,
    *,
    with_packages: str | Iterable[str] = (),
    without_packages: str | Iterable[str] = (),
    dry_run: bool = False,
    progress: Progress = silent,
) -> BuildResult:
    """Build rocks that have no recipe: NAME[@VERSION], a rockspec, a folder or GIT-URL[#REF].

    Each gets the conda-forge packages `with_packages` from now on, and loses `without_packages`.
    """
    config, words = configuration.resolve(options), words_in(rocks, "rebuild add threads")
    more, fewer = specs_in(with_packages), specs_in(without_packages)
    with opened(config, progress, dry_run=dry_run) as workspace:
        with task(progress, "rocks", "resolve"):
            request = giving(workspace, adding(workspace, words), more, fewer)
        try:
            return sync_or_fail(workspace, request)
        except RebuildError as error:
            error.hint = "\n".join([error.hint, *_save_derived_recipes(workspace, error)])
            raise


def remove_rocks(
    rocks: str | Iterable[str],
    options: Options | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = silent,
) -> BuildResult:
    """Make a generation without these rocks, unless another needs one of them."""
    config, words = configuration.resolve(options), words_in(rocks, "rebuild remove threads")
    with opened(config, progress, dry_run=dry_run) as workspace:
        return sync_or_fail(workspace, _removing(workspace, words))


def adding(workspace: Workspace, words: Sequence[str]) -> Request:
    """A word may also name a recipe or a stack."""
    resolver, rocks = workspace.resolver, dict(workspace.wanted.rocks)
    catalogue, book = resolver.catalogue, resolver.catalogue.book
    asked = [(word, parse_rock_argument(word, resolver)) for word in words]
    # New rocks have the first say in versions.
    for word, rock in sorted(asked, key=lambda pair: pair[1].name in book.files):
        if rock.name in book.stacks:
            continue
        resolver.resolve(rock, afresh=rock.name not in catalogue.recipes)
        if rock.name in workspace.new:
            rocks[rock.name] = as_added(word, rock, workspace)
        elif not (rock.owner or catalogue.is_replaceable(rock.name)):
            # By its name alone, a fork goes back to the recipe's own source.
            rocks.pop(rock.name, None)
    names = [catalogue.recipes.get(rock.name, rock.name) for _, rock in asked]
    return workspace.request(names, workspace.wanted.edited(rocks=rocks))


def giving(
    workspace: Workspace, request: Request, more: Sequence[str], fewer: Sequence[str] = ()
) -> Request:
    """Edits the conda-forge packages of those that the request names."""
    if not (more or fewer):
        return request
    stacks = workspace.resolver.catalogue.book.stacks
    if not request.names or any(name in stacks for name in request.names):
        raise UsageError(
            "--with and --without are for single rocks", "Name the rock that needs it."
        )
    had, going = request.wanted.given, {*map(package_of, fewer)}
    held = {package_of(spec) for name in request.names for spec in had.get(name, ())}
    if unknown := sorted(going - held):
        raise UsageError(
            f"no --with gave {listed(unknown, 'or')} to {listed(request.names, 'or')}",
            f"It gave {listed(sorted(held)) if held else 'nothing'}.",
        )
    given, reasons = dict(had), {}
    for name in request.names:
        # A later spec for a package takes the place of an earlier one.
        specs = {package_of(spec): spec for spec in (*had.get(name, ()), *more)}
        given[name] = tuple(specs[package] for package in sorted(specs.keys() - going))
        if given[name] != had.get(name, ()):
            reasons[name] = f"it gets {listed(given[name]) or 'nothing'} from --with"
    wanted = request.wanted.edited(given={name: own for name, own in given.items() if own})
    return replace(request, wanted=wanted, rebuild_reasons=reasons)


def specs_in(typed: str | Iterable[str]) -> list[str]:
    return [*map(parse_spec, [typed] if isinstance(typed, str) else typed)]


def words_in(given: StrPath | Iterable[StrPath], example: str) -> list[str]:
    """A path object always means a place, and never a name."""
    several = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not several or "" in several:
        raise UsageError("no rock was named", f"Try: {example}")
    return [word if isinstance(word, str) else os.path.abspath(word) for word in several]


def _save_derived_recipes(workspace: Workspace, error: RebuildError) -> Iterator[str]:
    """No install has those of the rocks that failed. Yields a sentence for each."""
    failed = [name for name, _ in error.failures] or list(workspace.new)
    for name in (name for name in failed if name in workspace.new and not workspace.dry_run):
        with suppress(OSError):
            file = trust.private_folder(workspace.config.cache, "derived") / f"{name}.toml"
            files.write_text(file, text_of(workspace.new[name]))
            yield f"The recipe that was derived for {name} is {file}"


def _removing(workspace: Workspace, words: Sequence[str]) -> Request:
    install, wanted = workspace.store.require_install(), workspace.wanted
    book = workspace.load_book(workspace.request(()))
    catalogue, installed = Catalogue(book, install), installed_packages(install, book)
    present = {*installed, *(rock for rock in install.rocks if rock not in catalogue.recipes)}
    going = list(dict.fromkeys(catalogue.recipes.get(word.lower(), word.lower()) for word in words))
    for name in (name for name in going if name not in present or name == INTERPRETER):
        why = "is the interpreter" if name in present else "is not installed"
        hint = f"'{workspace.config.prefix}/bin/luarocks list' lists the rocks."
        raise UsageError(f"{name} {why}", did_you_mean(name, present - {name}) + hint)
    needs = [(name, need) for name in installed for need in book.recipes[name].needs]
    for rock, need in catalogue.needs_of_rocks():
        needs.append((rock, catalogue.recipes.get(need.name, need.name)))
    broken = {*going}
    while more := {name for name, need in needs if need in broken} - broken:
        broken |= more
    if needers := sorted(broken - {*going}):
        needed = sorted({need for name, need in needs if need in going and name in needers})
        raise RebuildError(
            f"{listed(needed)} cannot be removed: {listed(needers)} would stop working",
            f"Remove them together: rebuild remove {' '.join([*going, *needers])}",
        )
    staying = (name for name in wanted.names if catalogue.recipes.get(name, name) not in going)
    return workspace.request((), wanted.edited(names=tuple(staying)))
