"""Makes a bundle the live generation. Nothing is compiled, and nothing changes until it passes."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rebuild.builder.resources import check_disk
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress, task
from rebuild.recipe.book import RecipeBook
from rebuild.store import archive, bundle
from rebuild.store.generation import drafting
from rebuild.store.history import hand_changes
from rebuild.store.install import Install
from rebuild.store.installed import installed_packages
from rebuild.store.layout import Store
from rebuild.store.prefix import check_usable
from rebuild.store.record import read_record
from rebuild.store.switch import exclusive, is_interrupted
from rebuild.text import some
from rebuild.verify.check import Check, require_passed
from rebuild.verify.install import check_packages


@dataclass(frozen=True)
class Imported:
    prefix: Path
    generation: int
    targets: tuple[Target, ...]
    checks: tuple[Check, ...]


def import_bundle(
    file: Path, store: Store, book: RecipeBook, gpus: GpuSurvey, progress: Progress
) -> Imported:
    with task(progress, file.name, "check"):
        manifest = bundle.open_bundle(file)
    if error := bundle.objection(manifest, platform.machine(), bundle.local_glibc(), gpus):
        raise RebuildError(f"{file} is refused: {error.message}", error.hint)
    if is_interrupted(store):
        with exclusive(store):
            pass
    check_usable(store.prefix)
    check_disk(store.path, manifest.size, "the bundle")
    targets = tuple(map(Target.parse, manifest.targets))
    with exclusive(store), drafting(store) as draft:
        with task(progress, file.name, "unpack"):
            archive.extract(file, draft.root)
            draft.take_over(read_record(draft.root), [manifest.path])
            draft.finish()
        install = Install(draft.root)
        names = list(installed_packages(install, book))
        with task(progress, "checks", "verify"):
            checks = check_packages(install, book, names, targets, gpus)
            require_passed(checks)
        for text in (*draft.warnings, *_warnings(store, install)):
            progress(Event("warning", text))
        draft.make_live()
    return Imported(store.prefix, draft.number, targets, tuple(checks))


def _warnings(store: Store, imported: Install) -> Iterator[str]:
    if not (live := store.live_install()):
        return
    if lacking := sorted(live.rocks.keys() - imported.rocks.keys()):
        yield f"The bundle has no {some(lacking, 10)}; 'rebuild rollback' brings them back."
    if changed := hand_changes(live, imported):
        yield f"Changes by hand stay in the old generation: {some(changed, 10)}."
    if store.is_plain():
        yield (
            f"{store.prefix} becomes a symlink, and its contents are kept for 'rebuild rollback'. "
            "Jobs running from it may fail at the switch; later switches are safe."
        )
