"""The CMake that comes with us, and a copy of it that stays when we are uninstalled."""

import importlib.util
import os
from contextlib import suppress
from pathlib import Path

from rebuild.system import deletion, files, places
from rebuild.toolchain.registry import MARKER, mark_complete


def cmake_program() -> Path:
    """PyPI's CMake itself. The `cmake` on PATH may be version 4, or a slow Python wrapper."""
    package = importlib.util.find_spec("cmake")
    assert package and package.origin
    return Path(package.origin).parent / "data/bin/cmake"


def lasting_cmake() -> Path | None:
    """Among the toolchains, so that all installs share it. None if nothing can be written there."""
    program = cmake_program()
    name = f"cmake-{files.digest_text(program.stat().st_size)[:8]}"
    folder = places.toolchains_folder() / name
    if not os.path.exists(folder / MARKER):
        with suppress(OSError):
            _copy(program.parents[1], folder)
    return folder / "bin/cmake" if os.path.exists(folder / MARKER) else None


def _copy(original: Path, folder: Path) -> None:
    partial = folder.with_name(f".{folder.name}.{os.urandom(4).hex()}.partial")
    try:
        for name, _ in files.walk(original):
            if name == "bin/cmake" or "/Modules/" in name or "/Templates/" in name:
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                files.link_or_copy(original / name, partial / name)
        mark_complete(partial)
        if not os.path.exists(folder / MARKER):
            deletion.remove(folder)
            partial.rename(folder)
    finally:
        deletion.remove(partial)
