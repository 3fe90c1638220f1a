"""Gets the added rocks of a lock file, each with the recipe that it had then."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.install.lock_file import LockedRock, LockFile, decoded, not_as_locked
from rebuild.install.record import Origin
from rebuild.recipe.book import Derived
from rebuild.rocks.acquire import Acquirer, RockSource, from_folder
from rebuild.rocks.derive import source_table
from rebuild.rocks.rockspec import Rockspec, read_rockspec, rockspecs_in
from rebuild.sources.selection import select, strip_logins


def fetch_locked_rocks(
    lock: LockFile, stored: LockFile, acquirer: Acquirer
) -> dict[str, tuple[RockSource, Derived]]:
    """Those that the install has just so are left alone."""
    found = {}
    for name, rock in lock.rocks.items():
        origin = lock.sources[name]
        if (stored.rocks.get(name), stored.sources.get(name)) == (rock, origin):
            continue
        file = Path(tempfile.mkdtemp(dir=acquirer.scratch), f"{name}.rockspec")
        file.write_bytes(decoded(rock.rockspec))
        spec = read_rockspec(file, f"the lock file's rockspec of {name}")
        if origin.kind == "folder":
            source = _in_its_folder(spec, rock, origin, acquirer.scratch)
        else:
            source = _fetched(spec, rock, origin, acquirer)
        data = rock.recipe | {"source": source_table(source)}
        found[name] = source, Derived(file.with_suffix(".toml"), data, rockspec=file)
    return found


def digest_of_files(folder: Path) -> str:
    """Of a source in a folder of ours, whichever way it came."""
    strip_logins(folder)
    return select(folder, fetched=True).digest(modes=False)


def _in_its_folder(spec: Rockspec, rock: LockedRock, origin: Origin, scratch: Path) -> RockSource:
    folder = Path(origin.location)
    # A rock that is only a list of dependencies has no source.
    if not (spec.source["url"] or os.path.isdir(folder)):
        folder = Path(tempfile.mkdtemp(dir=scratch))
    source = from_folder(folder, spec) if os.path.isdir(folder) else None
    # A copy may have lost its modes, or the logins in its rockspec.
    if source and (
        source.origin.identity == origin.identity
        or select(folder, fetched=False).digest(modes=False) == rock.files
    ):
        return source
    raise not_as_locked(spec.name, folder, is_there=bool(source))


def _fetched(spec: Rockspec, rock: LockedRock, origin: Origin, acquirer: Acquirer) -> RockSource:
    try:
        source = acquirer.source_at(spec, origin)
    except RebuildError:
        # A source rock goes with its server, and the place that it was packed from may remain.
        with suppress(RebuildError):
            source = acquirer.source_of(spec, "")
            if digest_of_files(source.folder) == rock.files:
                return replace(source, origin=origin)
        raise
    # The source's own rockspec may name a folder inside it.
    own = rockspecs_in(source.folder).get(spec.name)
    inner = read_rockspec(own).build_folder() if own else None
    for folder in filter(None, (source.folder, inner)):
        if folder.is_relative_to(source.folder) and digest_of_files(folder) == rock.files:
            return replace(source, folder=folder)
    acquirer.warn(f"{origin} holds other files than the lock file has for {spec.name}.")
    return source
