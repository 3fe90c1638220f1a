"""Turns the rocks that are to be added, or removed, into a request."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
from rebuild.errors import RebuildError, UsageError, did_you_mean
from rebuild.events import Event, Progress, task
from rebuild.install.package_status import installed_packages
from rebuild.plan.inputs import Request
from rebuild.recipe.conventions import conventions
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.gather import make_plan
from rebuild.resolve.known_recipes import recipes_for, recipes_of, with_or_without_cuda
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.knowledge import known
from rebuild.rocks.rockspec import rockspecs_in
from rebuild.rocks.servers import Server
from rebuild.rocks.versions import Dependency
from rebuild.sources.fetcher import SourceFetcher
from rebuild.sources.work_copy import to_keep
from rebuild.store.layout import Store
from rebuild.sync import BuildResult, carry_out
from rebuild.system.mirror import Mirror
from rebuild.system.text import listed, size

_BY_NAME = re.compile(r"(?:([A-Za-z0-9][\w.-]*)/)?([A-Za-z0-9][\w.+-]*)(?:@(\w[\w.-]*))?", re.ASCII)
_LARGE_SOURCE = 50_000_000
_A_FILE = re.compile(r"\.(rockspec|rock|zip|tar|t?gz|bz2|xz)$")


@contextmanager
def resolving(
    config: Configuration, progress: Progress, *, dry_run: bool, keeper: Mirror | None = None
) -> Iterator[Resolver]:
    """What it fetches lasts as long as this does. A dry run leaves nothing in the cache."""
    install = Store(config.prefix).live_install()
    catalogue = Catalogue(recipes_of(install, config), install)
    with tempfile.TemporaryDirectory(prefix="rebuild-rocks-") as name:
        scratch = Path(name)
        fetcher = SourceFetcher.of(scratch if dry_run else config.cache, config.mirror, keeper)
        acquirer = Acquirer(scratch, fetcher, lambda text: progress(Event("warning", text)))
        named = config.server or conventions().rocks_servers
        servers = [
            Server(place, catalogue.lua_version, scratch) for place in fetcher.servers(named)
        ]
        yield Resolver(catalogue, acquirer, servers, named[0])


def add(
    typed: Sequence[str], config: Configuration, gpus: GpuSurvey, progress: Progress, dry_run: bool
) -> BuildResult:
    with resolving(config, progress, dry_run=dry_run) as resolver:
        catalogue = resolver.catalogue
        with task(progress, "rocks", "resolve"):
            wanted = [parse_rock_argument(word, resolver) for word in typed]
            for rock in (rock for rock in wanted if rock.name not in catalogue.book.files):
                resolver.resolve(rock, afresh=rock.name not in catalogue.recipes)
            for rock in (rock for rock in wanted if rock.name in catalogue.book.recipes):
                resolver.resolve(rock, afresh=bool(config.force) and _is_on_offer(rock, resolver))
        # By its name alone, a fork goes back to the recipe's own source.
        forks = {r.name for r in wanted if not (r.owner or catalogue.is_replaceable(r.name))}
        dropped = forks & catalogue.book.derived.keys() - resolver.given.keys()
        names = [catalogue.recipes.get(rock.name, rock.name) for rock in wanted]
        request = request_for(names, resolver, config, gpus, dropped)
        return plan_or_build(request, progress, dry_run)


def remove(
    typed: Sequence[str], config: Configuration, gpus: GpuSurvey, progress: Progress, dry_run: bool
) -> BuildResult:
    install, book = Store(config.prefix).require_install(), recipes_for(config)
    catalogue, installed = Catalogue(book, install), installed_packages(install, book)
    present = {*installed, *(rock for rock in install.rocks if rock not in catalogue.recipes)}
    going = list(dict.fromkeys(catalogue.recipes.get(word.lower(), word.lower()) for word in typed))
    for name in (name for name in going if name not in present or name == INTERPRETER):
        why = "is the interpreter" if name in present else "is not installed"
        hint = f"'{config.prefix}/bin/luarocks list' lists the rocks."
        raise UsageError(f"{name} {why}", did_you_mean(name, present - {name}) + hint)
    plain = book.without_optional_cuda()
    needs = [(name, need) for name in installed for need in book.recipes[name].needs]
    needs += [
        (rock, catalogue.recipes.get(d.name, d.name)) for rock, d in catalogue.needs_of_rocks()
    ]
    if needers := sorted(_with_all_above(going, needs) - {*going}):
        needed = sorted({need for name, need in needs if need in going and name in needers})
        raise RebuildError(
            f"{listed(needed)} cannot be removed: {listed(needers)} would stop working",
            f"Remove them together: rebuild remove {' '.join([*going, *needers])}",
        )
    book = plain if conventions().gpu_base in going else book
    return plan_or_build(Request((), config, book, gpus, removed=tuple(going)), progress, dry_run)


def _with_all_above(names: Collection[str], needs: Sequence[tuple[str, str]]) -> set[str]:
    found = {*names}
    while more := {name for name, need in needs if need in found} - found:
        found |= more
    return found


def request_for(
    names: Sequence[str],
    resolver: Resolver,
    config: Configuration,
    gpus: GpuSurvey,
    dropped: Collection[str] = (),
) -> Request:
    install = resolver.catalogue.install
    book = recipes_of(install, config, resolver.new, dropped)
    book = with_or_without_cuda(book, install, names, has_targets=bool(config.targets or gpus.gpus))
    installed = installed_packages(install, book) if install else {}
    by_hand = (name for name in resolver.new if name in installed and not installed[name].package)
    faults = dict.fromkeys(by_hand, "it takes the place of the one installed by hand")
    faults |= dict.fromkeys(dropped, "it goes back to its recipe's own source")
    return Request(names, config, book, gpus, faults, adding=True)


def plan_or_build(request: Request, progress: Progress, dry_run: bool) -> BuildResult:
    for name in request.book.in_order(request.names):
        source = request.book.recipes[name].source
        folder = source.kept
        found = to_keep(folder, source.taken_from).members if folder and folder.is_dir() else ()
        if (total := sum(member.path.lstat().st_size for member in found)) > _LARGE_SOURCE:
            text = f"The source of {name} is {size(total)}, and the install keeps a copy of it."
            progress(Event("warning", f"{text} If it holds your data, add a clean checkout."))
    if dry_run:
        return BuildResult(make_plan(request), Store(request.config.prefix).live())
    return carry_out(request, progress)


def parse_rock_argument(word: str, resolver: Resolver) -> Dependency:
    """A bare word is a name, unless a rock's checkout here has it and no recipe does.

    `alice/dep` is a user's rock, unless there is a folder `alice` here.
    """
    by_name = None if _A_FILE.search(word) else _BY_NAME.fullmatch(word)
    is_checkout = os.path.isdir(word) and word.lower() not in resolver.catalogue.recipes
    is_a_path = bool(by_name and by_name[1] and os.path.isdir(by_name[1]))
    if by_name and not is_a_path and not (is_checkout and rockspecs_in(Path(word))):
        owner, name = (by_name[1] or "").lower(), by_name[2].lower()
        if name in ("lua", *known().provided) and name not in resolver.catalogue.recipes:
            raise UsageError(f"{name} is not needed: the install has its own", "Leave it out.")
        return Dependency(name, (("==", by_name[3]),) if by_name[3] else (), owner)
    source = resolver.acquirer.from_place(os.path.expanduser(word))
    resolver.given[source.rockspec.name] = source
    return Dependency(source.rockspec.name)


def _is_on_offer(rock: Dependency, resolver: Resolver) -> bool:
    is_added = rock.name not in resolver.given and resolver.catalogue.is_replaceable(rock.name)
    return is_added and any(resolver.offers(rock.name, rock.owner))
