"""One built install as one file."""

from rebuild import configuration
from rebuild.artifact import bundle
from rebuild.cuda.compat import usable_gpus
from rebuild.errors import RebuildError, UsageError
from rebuild.events import Progress, silent, task
from rebuild.generation import from_bundle
from rebuild.request import Options, StrPath
from rebuild.store.layout import Store
from rebuild.system import places
from rebuild.system.resources import check_disk


def export_bundle(
    file: StrPath, options: Options | None = None, *, progress: Progress = silent
) -> bundle.Bundle:
    """Write the live install, and what it needs from fetched toolchains, as one file."""
    resolved, path = configuration.resolve(options), configuration.absolute(file)
    store = Store(resolved.prefix)
    install = store.require_install()
    inside = any(path.resolve().is_relative_to(own.resolve()) for own in (install.root, store.path))
    if path.is_dir() or inside or not (path.parent.is_dir() and places.can_write(path.parent)):
        raise UsageError(f"cannot write the file {path}", "Name a file in a folder of yours.")
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a regular file", "A bundle cannot go to a pipe or device.")
    if path.exists() and not resolved.force and not bundle.is_bundle(path):
        raise RebuildError(f"{path} exists and is not a bundle", "Name another, or add --force.")
    check_disk(path.parent, bundle.size_of(install), "the bundle")
    with task(progress, path.name, "write"):
        return bundle.write_bundle(install, path)


def import_bundle(
    file: StrPath, options: Options | None = None, *, progress: Progress = silent
) -> from_bundle.Imported:
    """Make a file from `export_bundle` the live install, at any prefix, with no compiler."""
    resolved = configuration.resolve(options)
    return from_bundle.import_bundle(
        configuration.absolute(file), resolved, usable_gpus(), progress
    )
