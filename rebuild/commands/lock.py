"""Writes down what an install is made of, and makes an install of that."""

import os
from dataclasses import dataclass
from pathlib import Path

from rebuild import configuration
from rebuild.errors import RebuildError
from rebuild.events import Progress, silent
from rebuild.install import lock_file
from rebuild.install.lock_file import DEFAULT_NAME, read_lock_file, stored_lock
from rebuild.install.package_status import installed_packages
from rebuild.install.record import Origin
from rebuild.request import Options, StrPath
from rebuild.resolve.departures import changed_folders
from rebuild.resolve.known_recipes import recipes_of, wanted_so_far
from rebuild.resolve.lock_contents import lock_file_of
from rebuild.store.layout import Store
from rebuild.sync import BuildResult, opened, sync_or_fail
from rebuild.system import places
from rebuild.system.text import some


@dataclass(frozen=True)
class WrittenLock:
    """`warnings` say what another machine will not get from the file alone."""

    path: Path
    sources: dict[str, Origin]
    warnings: tuple[str, ...]


def lock_install(file: StrPath = DEFAULT_NAME, options: Options | None = None) -> WrittenLock:
    """Write the exact sources, recipes and libraries of the live install into a lock file."""
    config, path = configuration.resolve(options), configuration.absolute(file)
    places.require_writable_file(path)
    if os.path.lexists(path) and not config.force:
        lock_file.require_replaceable(path)
    install = Store(config.prefix).require_install()
    book = recipes_of(install, config)
    installed = installed_packages(install, book)
    ours = {name: found.package for name, found in installed.items() if found.package}
    lock = lock_file_of(install.root, ours, book, wanted_so_far(install), stored_lock(install.root))
    if not lock.sources:
        raise RebuildError(
            f"nothing records what {config.prefix} was built from",
            "Build it once from known sources: rebuild torch-stack --force",
        )
    others = {*installed, *install.rocks} - {*ours, *(book.recipes[name].rock for name in ours)}
    lock = lock.model_copy(update={"by_hand": tuple(sorted(others))})
    lock_file.write_lock_file(lock, path)
    here = (Path(o.location) for o in lock.sources.values() if os.path.isabs(o.location))
    outside = (place for place in here if not place.is_relative_to(path.parent))
    folders = [lock.checkout if place.is_relative_to(lock.checkout) else place for place in outside]
    edited = [file for name in ours for file in installed[name].edited]
    lacks = {
        "It cannot hold what was installed by hand: {}.": lock.by_hand,
        "It does not hold your edits to {}.": edited,
        "It leaves out the logins, keys and tokens in the URLs that {} may need.": [
            *(name for name, rock in lock.rocks.items() if rock.lacks_secrets),
            *(recipe.name for recipe in lock.recipes if recipe.lacks_secrets),
        ],
        "Another machine also needs {}.": list(dict.fromkeys(folders)),
    }
    warnings = [text.format(some(names, 12)) for text, names in lacks.items() if names]
    return WrittenLock(path, lock.sources, (*warnings, *changed_folders(lock, book)))


def sync_install(
    file: StrPath = DEFAULT_NAME,
    options: Options | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = silent,
) -> BuildResult:
    """Make the install what a lock file says, for the targets and the toolkit of this machine."""
    config, lock = configuration.resolve(options), read_lock_file(configuration.absolute(file))
    with opened(config, progress, dry_run=dry_run) as workspace:
        workspace.obey(lock)
        return sync_or_fail(workspace, workspace.request(()))
