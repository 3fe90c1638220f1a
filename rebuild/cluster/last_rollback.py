"""Which nodes the last rollback reached, so that a second run finishes it and does not undo it."""

from collections.abc import Collection
from contextlib import suppress

from pydantic import BaseModel

from rebuild.cluster.model import Node
from rebuild.store.layout import Store
from rebuild.system import files


class _Note(BaseModel):
    """It counts until this machine switches again, which changes the digest `history`."""

    history: str
    reached: dict[str, bool] = {}


def is_unfinished(store: Store, names: Collection[str]) -> bool:
    """Whether the last switch here was a rollback that missed a node, or left out one of these."""
    reached = _recall(store).reached
    return bool(reached and store.history()) and not all(
        reached.get(name) for name in (*reached, *names)
    )


def begin(store: Store, names: Collection[str]) -> None:
    _remember(store, dict.fromkeys(names, False))


def end(store: Store, nodes: Collection[Node]) -> None:
    _remember(store, {node.name: node.status == "ok" for node in nodes})


def _remember(store: Store, reached: dict[str, bool]) -> None:
    note = _recall(store)
    note.reached |= reached
    # A full disk is when people roll back.
    with suppress(OSError), files.replacing(store.path / "last-rollback") as file:
        file.write(note.model_dump_json().encode())


def _recall(store: Store) -> _Note:
    history = files.digest_text(*map(tuple, store.history()))
    with suppress(OSError, ValueError):
        note = _Note.model_validate_json((store.path / "last-rollback").read_bytes())
        if note.history == history:
            return note
    return _Note(history=history)
