"""One built install as one file."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rebuild import configuration
from rebuild.artifact import archive, bundle
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import usable_gpus
from rebuild.errors import RebuildError, UsageError
from rebuild.events import Progress, silent, task
from rebuild.install.package_status import installed_packages
from rebuild.install.tree import Install
from rebuild.plan.cautions import of_adoption
from rebuild.request import Options, StrPath
from rebuild.resolve.known_recipes import recipes_of
from rebuild.store.draft import drafting
from rebuild.store.history import hand_changes
from rebuild.store.layout import Store
from rebuild.sync import opened
from rebuild.system import places
from rebuild.system.glibc import this_machine
from rebuild.system.resources import check_disk
from rebuild.system.text import some
from rebuild.verify.all_checks import Verifier
from rebuild.verify.check import Check, require_passed


@dataclass(frozen=True)
class Imported:
    """Not `switched`: the live generation was this bundle already, untouched."""

    prefix: Path
    generation: int
    targets: tuple[Target, ...]
    checks: tuple[Check, ...]
    switched: bool = True


def export_bundle(
    file: StrPath, options: Options | None = None, *, progress: Progress = silent
) -> bundle.Bundle:
    """Write the live install, and what it needs from fetched toolchains, as one file."""
    resolved, path = configuration.resolve(options), configuration.absolute(file)
    store = Store(resolved.prefix)
    install = store.require_install()
    places.require_writable_file(path)
    if any(path.resolve().is_relative_to(own.resolve()) for own in (install.root, store.path)):
        raise UsageError(f"{path} is inside the install", "Name a file in another folder.")
    if path.exists() and not resolved.force and not bundle.is_bundle(path):
        raise RebuildError(f"{path} exists and is not a bundle", "Name another, or add --force.")
    with task(progress, path.name, "write"):
        return bundle.write_bundle(install, path)


def import_bundle(
    file: StrPath, options: Options | None = None, *, progress: Progress = silent
) -> Imported:
    """Make a file from `export_bundle` the live install, at any prefix, with no compiler."""
    config, path, gpus = configuration.resolve(options), configuration.absolute(file), usable_gpus()
    with task(progress, path.name, "check"):
        manifest = bundle.open_bundle(path)
    host = this_machine()
    if error := bundle.objection(manifest, platform.machine(), host.glibc if host else (), gpus):
        raise RebuildError(f"{path} is refused: {error.message}", error.hint)
    targets, checksum = tuple(map(Target.parse, manifest.targets)), archive.checksum_of(path)

    def verify(install: Install) -> tuple[Check, ...]:
        with task(progress, "checks", "verify"):
            book = recipes_of(install, config)
            names = list(installed_packages(install, book))
            checks = Verifier(install, book, targets, gpus, carried=names).check_packages(names)
            require_passed(checks)
        return tuple(checks)

    with opened(config, progress, gpus=gpus) as workspace:
        store = workspace.store
        if (number := store.live()) and _is_copy_of(checksum, store.generation(number)):
            checks = verify(Install(store.generation(number)))
            return Imported(store.prefix, number, targets, checks, switched=False)
        if workspace.refusal:
            raise workspace.refusal
        check_disk(store.path, manifest.size, "the bundle")
        with drafting(store) as draft:
            with task(progress, path.name, "unpack"):
                archive.extract(path, draft.root)
                draft.relocate_from([manifest.path])
                draft.bundle = checksum
                draft.finish()
            install = Install(draft.root)
            checks = verify(install)
            for text in (*draft.warnings, *_warnings(store, install)):
                workspace.warn(text)
            draft.make_live()
    return Imported(store.prefix, draft.number, targets, checks)


def _is_copy_of(checksum: str, root: Path) -> bool:
    install = Install(root, by_content=True)
    # A damaged record is one more reason to import it again.
    with suppress(RebuildError):
        if install.record and install.record.bundle == checksum:
            return not (install.moved_from or install.changed_by_hand())
    return False


def _warnings(store: Store, imported: Install) -> Iterator[str]:
    if not (live := store.live_install()):
        return
    if lacking := sorted(live.rocks.keys() - imported.rocks.keys()):
        yield f"The bundle has no {some(lacking, 10)}; 'rebuild rollback' brings them back."
    if changed := hand_changes(live, imported):
        yield f"Changes by hand stay in the old generation: {some(changed, 10)}."
    if store.is_plain():
        yield of_adoption(store.prefix)
