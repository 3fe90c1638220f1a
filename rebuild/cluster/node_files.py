"""The files that a node with its own disk has already, and what it therefore need not be sent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rebuild.cluster.model import Answer

# Of SHA-256, in hex digits. The list of a node's files travels too.
DIGEST_LENGTH = 32

_LINE = re.compile(r"([0-9]{1,9})/(.+) ([0-7]{1,4}) ([0-9a-f]{32})")


class FileVersion(NamedTuple):
    """One version of a file, and a generation on the node that has it."""

    generation: int
    mode: int
    digest: str


@dataclass(frozen=True)
class NodeFiles:
    """Each name's versions, the live one first. `mask` is what unpacking takes from a mode."""

    files: Mapping[str, list[FileVersion]]
    mask: int = 0
    has_gzip: bool = False

    @classmethod
    def read(cls, answer: Answer) -> "NodeFiles":
        files: dict[str, list[FileVersion]] = {}
        for match in filter(None, map(_LINE.fullmatch, answer.all("has"))):
            version = FileVersion(int(match[1]), int(match[3], 8), match[4])
            files.setdefault(match[2], []).append(version)
        mask = answer.one("mask")
        known = re.fullmatch("[0-7]+", mask)
        return cls(files, int(mask, 8) if known else 0, bool(answer.one("gzip")))

    def generation_with(self, name: str, mode: int, digest: str) -> int | None:
        """One whose file can serve as it is. A hard link has the mode too, so that must agree."""
        wanted = (mode & 0o777 & ~self.mask, digest[:DIGEST_LENGTH])
        versions = self.files.get(name, ())
        return next((v.generation for v in versions if (v.mode, v.digest) == wanted), None)
