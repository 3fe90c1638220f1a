"""Copies an install that cannot be written to into a store that can."""

from rebuild.errors import RebuildError, UsageError
from rebuild.events import Event, Progress, task
from rebuild.install.record import Original, files_in
from rebuild.install.tree import Install
from rebuild.store.draft import drafting
from rebuild.store.history import hand_changes
from rebuild.store.layout import Store
from rebuild.store.prefix import check_usable
from rebuild.store.switch import exclusive
from rebuild.system import files, places
from rebuild.system.resources import check_disk
from rebuild.system.text import some

_ELSEWHERE = "Give --into a new or empty folder of yours."


def describe(source: Store) -> Original:
    """Each mount of an image has the same sizes and whole seconds, but not the same inodes."""
    install = source.require_install()
    found = files_in(install.root).items()
    states = sorted((name, status.st_size, int(status.st_mtime)) for name, status in found)
    state = files.digest_text(install.record and install.record.id, states)
    return Original(prefix=str(source.prefix), state=state)


def is_copy(store: Store, original: Original) -> bool:
    """Whether its live generation descends from the original as that is now."""
    live = store.live_install()
    return bool(live and live.copy_of == original)


def check_place(store: Store, source: Store) -> None:
    """Refuses a place where the copy would take the place of anything but an earlier copy."""
    if any(store.prefix.is_relative_to(own) for own in (source.prefix, source.path)):
        raise UsageError(
            f"{store.prefix} is the install itself, or lies inside it",
            f"{_ELSEWHERE} To mend the install where it is, leave out --into.",
        )
    if live := store.live_install():
        if not live.copy_of or live.copy_of.prefix != str(source.prefix):
            raise RebuildError(
                f"{store.prefix} holds an install that is no copy of {source.prefix}", _ELSEWHERE
            )
    elif store.prefix.is_symlink() and not store.prefix.exists() and store.live() is None:
        raise RebuildError(f"{store.prefix} is a link that leads nowhere", _ELSEWHERE)
    try:
        check_usable(store.prefix)
    except RebuildError as error:
        error.hint = _ELSEWHERE
        if store.prefix.is_dir() and places.can_write(store.prefix):
            error.hint += f" That may be {store.prefix / 'install'}."
        raise


def copy_install(source: Store, original: Original, store: Store, progress: Progress) -> None:
    """Makes a relocated copy the live generation. It is not checked: repair comes next."""
    install = source.require_install()
    check_disk(store.path, files.tree_size(install.root), "the copy")
    with exclusive(store), drafting(store) as draft, task(progress, str(source.prefix), "copy"):
        draft.copy(install)
        draft.copy_of = original
        draft.finish()
        for text in (*draft.warnings, *_left_behind(store, Install(draft.root))):
            progress(Event("warning", text))
        draft.make_live()


def _left_behind(store: Store, fresh: Install) -> list[str]:
    if not (earlier := store.live_install()):
        return []
    own = [*sorted(earlier.rocks.keys() - fresh.rocks.keys()), *hand_changes(earlier, fresh)]
    text = "The original has changed, so it was copied again."
    if own:
        text += f" These stay behind, for 'rebuild rollback {store.live()}': {some(own, 10)}."
    return [text]
