"""Notices changes to the live install, which a switch to an earlier copy of it would lose."""

from rebuild.errors import RebuildError
from rebuild.install import record
from rebuild.store.layout import Store
from rebuild.system.text import some


class Snapshot:
    def __init__(self, store: Store) -> None:
        self._store = store
        live = store.live_install()
        self._root = live.root if live else None
        self._stamps = record.stamps(live.root) if live else {}

    def require_unchanged(self, during: str) -> None:
        now = Snapshot(self._store)
        changed, switched = record.differing(self._stamps, now._stamps), now._root != self._root
        if changed or switched:
            what = f"it is now {now._root or 'gone'}" if switched else some(changed)
            raise RebuildError(
                f"the live install changed during {during}: {what}",
                "Nothing was switched. Run the command again to take those changes along.",
            )
