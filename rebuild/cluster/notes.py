"""The store's notes of which nodes are done, so that the next run need not do them again.

Each lapses in its own way: a deployment's with a node's card or driver, that of `verify` within
the hour, and a rollback's with the next switch.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import BaseModel, TypeAdapter

from rebuild.cluster.model import Node
from rebuild.install.tree import Install
from rebuild.store.layout import Store
from rebuild.system import files
from rebuild.system.text import text_or_nothing

_STRICT = " strict"
# With one node down for good, every run follows a failed one; the others are still due in the end.
_GOOD_FOR_SECONDS = 3600


class VerifiedNodes:
    """Where a generation has passed. A pass without --strict does not count for a run with it."""

    def __init__(self, store: Store, install: Install, *, strict: bool = False) -> None:
        self._mode = _STRICT if strict else ""
        self._file = store.path / "logs" / install.root.name / "verified-on"
        lines = text_or_nothing(self._file).splitlines()
        self._lines = {line.partition(" ")[0]: line for line in lines}

    def recall(self, node: Node) -> Node | None:
        """The node with its earlier verdict, if it has passed."""
        verdicts = (replace(node, unverified=either) for either in (True, False))
        return next(filter(self._has, verdicts), None)

    def add(self, nodes: Iterable[Node]) -> None:
        passed = (node for node in nodes if node.status == "ok" and not self._has(node))
        self._lines |= {node.name: _line(node) + self._mode for node in passed}
        self._save()

    def withdraw(self, nodes: Iterable[Node]) -> None:
        failed = {node.name for node in nodes if node.status == "failed"}
        if failed & self._lines.keys():
            self._lines = {name: line for name, line in self._lines.items() if name not in failed}
            # Anyone may verify; only the install's owner can write here.
            with suppress(OSError):
                self._save()

    def _has(self, node: Node) -> bool:
        return self._lines.get(node.name) in (_line(node) + self._mode, _line(node) + _STRICT)

    def _save(self) -> None:
        files.write_text(self._file, "".join(f"{line}\n" for line in self._lines.values()))


def _line(node: Node) -> str:
    """A new card or a new driver voids an earlier check."""
    verdict = "unverified" if node.unverified else "ok"
    return f"{node.name} {','.join(node.models)} {node.driver} {verdict}"


@dataclass(frozen=True)
class _Pass:
    state: str
    time: float
    detail: str
    unverified: bool


_PASSES = TypeAdapter(dict[str, _Pass])


class RecentPasses:
    """Lets the `verify` that follows a failed one check only the nodes that still need it.

    A pass counts while `checks` and all that the node says when `probed` stay the same.
    """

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
            node.name: _Pass(self._states[node.name], self._now, node.detail, node.unverified)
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


class _Rollback(BaseModel):
    """It counts until this machine switches again, which changes the digest `history`."""

    history: str
    reached: dict[str, bool] = {}


class LastRollback:
    """Which nodes it reached, so that a second run finishes it and does not undo it."""

    def __init__(self, store: Store) -> None:
        self._store, self._file = store, store.path / "last-rollback"

    def is_unfinished(self, names: Collection[str]) -> bool:
        """Whether the last switch was a rollback that missed a node, or left out one of these."""
        reached = self._recall().reached
        has_missed = not all(reached.get(name) for name in (*reached, *names))
        return bool(reached and self._store.history()) and has_missed

    def remember(self, reached: Mapping[str, bool]) -> None:
        note = self._recall()
        note.reached |= reached
        # A full disk is when people roll back.
        with suppress(OSError), files.replacing(self._file) as file:
            file.write(note.model_dump_json().encode())

    def _recall(self) -> _Rollback:
        history = files.digest_text(*map(tuple, self._store.history()))
        with suppress(OSError, ValueError):
            note = _Rollback.model_validate_json(self._file.read_bytes())
            if note.history == history:
                return note
        return _Rollback(history=history)
