"""From what a user calls a rock to its source, now and when it is fetched again."""

import os
import re
from pathlib import Path

from rebuild.errors import RebuildError, UsageError
from rebuild.install.record import AddedRock
from rebuild.resolve.rock_choice import Resolver
from rebuild.resolve.workspace import Workspace
from rebuild.rocks.knowledge import known
from rebuild.rocks.rockspec import BadRockspecError, rockspecs_in
from rebuild.rocks.versions import Dependency
from rebuild.sources.work_copy import ARCHIVE
from rebuild.system import logins

_BY_NAME = re.compile(r"(?:([A-Za-z0-9][\w.-]*)/)?([A-Za-z0-9][\w.+-]*)(?:@(\w[\w.-]*))?", re.ASCII)


def parse_rock_argument(word: str, resolver: Resolver) -> Dependency:
    """A bare word is a name, unless a rock's checkout here has it and no recipe does.

    `alice/dep` is a user's rock, unless there is a folder `alice` here.
    """
    rock = _by_name(word)
    is_checkout = os.path.isdir(word) and word.lower() not in resolver.catalogue.recipes
    if not rock or os.path.isdir(rock.owner) or (is_checkout and rockspecs_in(Path(word))):
        rock = _by_place(word, resolver)
    if rock.name in ("lua", *known().provided) and rock.name not in resolver.catalogue.recipes:
        raise UsageError(f"{rock.name} is not needed: the install has its own", "Leave it out.")
    return rock


def as_added(word: str, rock: Dependency, workspace: Workspace) -> AddedRock:
    """What means the same from any folder."""
    if rock.name not in workspace.resolver.given:
        return AddedRock(asked=word, servers=workspace.config.server)
    place = logins.take(os.path.expanduser(word))
    is_here = os.path.exists(place) or os.path.exists(place.partition("#")[0])
    return AddedRock(asked=os.path.abspath(place) if is_here else place)


def fetch_again(name: str, added: AddedRock, workspace: Workspace) -> None:
    """From where it came. If that is gone, the install's copy is built, with a warning."""
    resolver, usual = workspace.resolver, workspace.resolver.servers
    if added.servers and not workspace.config.server:
        resolver.servers = workspace.servers_at(added.servers)
    try:
        if rock := _locate(name, added.asked, workspace):
            resolver.resolve(rock, afresh=True)
    finally:
        resolver.servers = usual


def _locate(name: str, asked: str, workspace: Workspace) -> Dependency | None:
    resolver, why = workspace.resolver, "it is no longer to be had where it came from"
    try:
        rock = _by_name(asked) or _by_place(asked, resolver)
        may_be_served = rock.owner or resolver.catalogue.is_replaceable(name)
        is_served = _by_name(asked) and may_be_served and any(resolver.offers(name, rock.owner))
        if name in resolver.given or is_served:
            return rock
    except BadRockspecError:
        raise
    except RebuildError as error:
        why = error.message
    workspace.warn(
        f"{name} is built from the install's copy: {why}. For another source, run: rebuild add URL"
    )
    return None


def _by_name(word: str) -> Dependency | None:
    if (
        word.endswith(".rockspec")
        or ARCHIVE.search(word)
        or not (parts := _BY_NAME.fullmatch(word))
    ):
        return None
    version = (("==", parts[3]),) if parts[3] else ()
    return Dependency(parts[2].lower(), version, (parts[1] or "").lower())


def _by_place(word: str, resolver: Resolver) -> Dependency:
    source = resolver.acquirer.from_place(os.path.expanduser(word))
    name = source.rockspec.name
    if (first := resolver.given.setdefault(name, source)).origin != source.origin:
        raise UsageError(f"{first.origin} and {source.origin} both hold {name}", "Name only one.")
    return Dependency(name)
