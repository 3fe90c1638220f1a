"""Notices changes to the live install, which a switch to an earlier copy of it would lose."""

from rebuild.errors import RebuildError
from rebuild.store import record
from rebuild.store.layout import Store
from rebuild.text import some


class Snapshot:
    def __init__(self, store: Store) -> None:
        self._store = store
        live = store.live_install()
        self._root = live.root if live else None
        self._stamps = record.stamps(live.root) if live else {}

    def require_unchanged(self, during: str) -> None:
        now = Snapshot(self._store)
        if now._root != self._root:
            what = f"it is now {now._root or 'gone'}"
        elif changed := record.differing(self._stamps, now._stamps):
            what = some(changed)
        else:
            return
        raise RebuildError(
            f"the live install changed during {during}: {what}",
            "Nothing was switched. Run the command again to take those changes along; "
            "finished packages come from the cache.",
        )
