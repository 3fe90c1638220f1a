"""The nodes on which a generation has passed, so that a second deployment can leave them be."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from rebuild.cluster.model import Node
from rebuild.install.tree import Install
from rebuild.store.layout import Store
from rebuild.system import files

_STRICT = " strict"


class VerifiedNodes:
    """A pass without --strict does not count for a run with it."""

    def __init__(self, store: Store, install: Install, *, strict: bool = False) -> None:
        self._mode = _STRICT if strict else ""
        self._file = store.path / "logs" / install.root.name / "verified-on"
        lines = self._file.read_text(errors="replace").splitlines() if self._file.is_file() else []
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
        if [node for node in nodes if node.status == "failed" and self._lines.pop(node.name, "")]:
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
