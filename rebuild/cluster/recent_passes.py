"""Lets the `verify` that follows a failed one check only the nodes that still need it."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel, TypeAdapter

from rebuild.cluster.model import Node
from rebuild.store.layout import Store
from rebuild.system import files

# With one node down for good, every run follows a failed one; the others are still due in the end.
_GOOD_FOR_SECONDS = 3600


class _Pass(BaseModel):
    state: str
    time: float
    detail: str
    unverified: bool


_PASSES = TypeAdapter(dict[str, _Pass])


class RecentPasses:
    """A pass counts while `checks` and all that the node says when `probed` stay the same."""

    def __init__(self, store: Store, checks: str, probed: Collection[Node]) -> None:
        self._file, self._now = store.path / "last-verify", time.time()
        self._probed = {node.name: node for node in probed}
        self._states = {node.name: files.digest_text(checks, node) for node in probed}
        self._passes: dict[str, _Pass] = {}

    def recall(self) -> dict[str, Node]:
        """The nodes that need no check. If that is all of them, a fresh look is what is wanted."""
        with suppress(OSError, ValueError):
            self._passes = {
                name: earlier
                for name, earlier in _PASSES.validate_json(self._file.read_bytes()).items()
                if earlier.state == self._states.get(name)
                and 0 <= self._now - earlier.time < _GOOD_FOR_SECONDS
            }
        if self._passes.keys() == self._probed.keys():
            self._passes = {}
        return {
            name: replace(self._probed[name], detail=_say(earlier), unverified=earlier.unverified)
            for name, earlier in self._passes.items()
        }

    def remember(self, checked: Iterable[Node]) -> None:
        passes = self._passes | {
            node.name: _Pass(
                state=self._states[node.name],
                time=self._now,
                detail=node.detail,
                unverified=node.unverified,
            )
            for node in checked
            if node.status == "ok"
        }
        # Anyone may verify; only the install's owner can write here.
        with suppress(OSError):
            if passes.keys() == self._probed.keys():
                self._file.unlink()
            else:
                files.write_text(self._file, _PASSES.dump_json(passes).decode())


def _say(earlier: _Pass) -> str:
    when = time.strftime("%H:%M", time.localtime(earlier.time))
    return "; ".join(filter(None, [f"passed at {when}, not checked again", earlier.detail]))
