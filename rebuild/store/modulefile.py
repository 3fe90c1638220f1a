"""The modulefile that each generation gets, for Lmod and Environment Modules."""

import re
from collections.abc import Container
from pathlib import Path

from rebuild.system import files

# A folder of versions. In release 0.1 it was the modulefile itself.
MODULE = "share/modulefiles/torch7"

_LONGEST_VERSION = 60
_HEADING = "#%Module1.0\n# Written by rebuild"
_MODULEFILE = Path(__file__).with_name("scripts") / "modulefile.tcl"
_DEFAULT = "A plain 'torch7' means this install, and not a site's with a higher number."


def version_of(prefix: Path) -> str:
    """The prefix's path: it tells two installs apart, and no switch changes it."""
    words = re.sub(r"[^\w.]+|\.(?!\d)", "-", str(prefix))
    return words[-_LONGEST_VERSION:].strip("-._") or "install"


def write_modulefile(prefix: Path, root: Path, by_hand: Container[str] = ()) -> None:
    """Replaces those that we wrote. One that someone else wrote, or changed `by_hand`, stays."""
    module, version = root / MODULE, version_of(prefix)
    if module.is_symlink():
        return
    for file in list(module.iterdir()) if module.is_dir() else [module]:
        if _is_ours(file) and str(file.relative_to(root)) not in by_hand:
            file.unlink()
    if module.is_file():
        return
    quoted = re.sub(r'([\s"$;\[\\\]{}])', r"\\\1", str(prefix))
    for name, text in (
        (version, _MODULEFILE.read_text().replace("set prefix {}", f"set prefix {quoted}")),
        (".version", f"{_HEADING}. {_DEFAULT}\nset ModulesVersion {version}\n"),
    ):
        if not (module / name).exists():
            files.write_text(module / name, text)


def _is_ours(file: Path) -> bool:
    is_plain = file.is_file() and not file.is_symlink()
    return is_plain and file.read_bytes().startswith(_HEADING.encode())
