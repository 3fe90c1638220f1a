"""Takes the libraries of this machine out of the CMake export files that a package installs.

CMake would have every dependent package link them by their absolute paths, which hold neither in
another container nor after an import. The package's own libraries bring them in at run time.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from rebuild.system import files

_LINK_LIST = re.compile(
    rb'((?:IMPORTED_LINK_INTERFACE_LIBRARIES\w*|INTERFACE_LINK_LIBRARIES) ")([^"]*)'
)


def drop_outside_libraries(root: Path, patterns: Iterable[str]) -> None:
    inside = os.fsencode(root) + b"/"

    def pruned(match: re.Match[bytes]) -> bytes:
        items = match[2].split(b";")
        return match[1] + b";".join(i for i in items if i[:1] != b"/" or i.startswith(inside))

    for path in (path for pattern in patterns for path in root.glob(pattern)):
        with files.writable(path):
            path.write_bytes(_LINK_LIST.sub(pruned, path.read_bytes()))
