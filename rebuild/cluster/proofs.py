"""The nodes on which a generation has passed, so that a second deployment can leave them be."""

from collections.abc import Iterable
from contextlib import suppress

from rebuild.cluster.model import Node
from rebuild.install.tree import Install
from rebuild.store.layout import Store
from rebuild.system import files


class Proofs:
    def __init__(self, store: Store, install: Install) -> None:
        self._file = store.path / "logs" / install.root.name / "verified-on"
        lines = self._file.read_text(errors="replace").splitlines() if self._file.is_file() else []
        self._lines = {line.partition(" ")[0]: line for line in lines}

    def __contains__(self, node: Node) -> bool:
        return self._lines.get(node.name) == _line(node)

    def add(self, nodes: Iterable[Node]) -> None:
        self._lines |= {node.name: _line(node) for node in nodes if node.status == "ok"}
        self._save()

    def withdraw(self, nodes: Iterable[Node]) -> None:
        if [node for node in nodes if node.status == "failed" and self._lines.pop(node.name, "")]:
            # Anyone may verify; only the install's owner can write here.
            with suppress(OSError):
                self._save()

    def _save(self) -> None:
        files.write_text(self._file, "".join(f"{line}\n" for line in self._lines.values()))


def _line(node: Node) -> str:
    """A new card or a new driver voids an earlier check."""
    return f"{node.name} {','.join(node.models)} {node.gpus.driver if node.gpus else ''}"
