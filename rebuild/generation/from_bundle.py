"""Makes a bundle the live generation. Nothing is compiled, and nothing changes until it passes."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rebuild.artifact import archive, bundle
from rebuild.configuration import Configuration
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, task
from rebuild.install.package_status import installed_packages
from rebuild.install.tree import Install
from rebuild.plan.cautions import of_adoption
from rebuild.resolve.known_recipes import recipes_of
from rebuild.store.draft import drafting
from rebuild.store.history import hand_changes
from rebuild.store.layout import Store
from rebuild.store.prefix import check_usable
from rebuild.store.switch import exclusive, is_interrupted
from rebuild.system.glibc import this_machine
from rebuild.system.resources import check_disk
from rebuild.system.text import some
from rebuild.verify.all_checks import check_packages
from rebuild.verify.check import Check, require_passed


@dataclass(frozen=True)
class Imported:
    """Not `switched`: the live generation was this bundle already, untouched."""

    prefix: Path
    generation: int
    targets: tuple[Target, ...]
    checks: tuple[Check, ...]
    switched: bool = True


def import_bundle(
    file: Path, config: Configuration, gpus: GpuSurvey, progress: Progress
) -> Imported:
    store = Store(config.prefix)
    with task(progress, file.name, "check"):
        manifest = bundle.open_bundle(file)
    host = this_machine()
    if error := bundle.objection(manifest, platform.machine(), host.glibc if host else (), gpus):
        raise RebuildError(f"{file} is refused: {error.message}", error.hint)
    if is_interrupted(store):
        with exclusive(store):
            pass
    check_usable(store.prefix)
    targets, checksum = tuple(map(Target.parse, manifest.targets)), archive.checksum_of(file)

    def verify(install: Install) -> tuple[Check, ...]:
        with task(progress, "checks", "verify"):
            book = recipes_of(install, config)
            names = list(installed_packages(install, book))
            checks = check_packages(install, book, names, targets, gpus, carried=names)
            require_passed(checks)
        return tuple(checks)

    if (number := store.live()) and _is_copy_of(checksum, store.generation(number)):
        checks = verify(Install(store.generation(number)))
        return Imported(store.prefix, number, targets, checks, switched=False)
    check_disk(store.path, manifest.size, "the bundle")
    with exclusive(store), drafting(store) as draft:
        with task(progress, file.name, "unpack"):
            archive.extract(file, draft.root)
            draft.relocate_from([manifest.path])
            draft.bundle = checksum
            draft.finish()
        install = Install(draft.root)
        checks = verify(install)
        for text in (*draft.warnings, *_warnings(store, install)):
            progress(Event("warning", text))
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
