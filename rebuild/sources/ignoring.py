"""What git tracks and what it ignores, in a folder of the user's."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rebuild.sources.git import git

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@dataclass(frozen=True)
class GitView:
    """`tracked` and `untracked` are git's answer, with the folders above each file.

    Where it has none, as for a copy with no history, the `.gitignore` files give `patterns`.
    """

    tracked: frozenset[Path] = frozenset()
    untracked: frozenset[Path] = frozenset()
    patterns: "tuple[tuple[Path, GitIgnoreSpec], ...]" = ()

    def inside(self, folder: Path, *, is_top: bool) -> "GitView":
        rules = self
        if is_top or os.path.exists(folder / ".git"):
            untracked = _listed(folder, "--others", "--exclude-standard")
            rules = GitView(_listed(folder, "--cached"), untracked)
        if rules.tracked or rules.untracked or not (file := folder / ".gitignore").is_file():
            return rules
        from pathspec import GitIgnoreSpec

        patterns = list(rules.patterns)
        for line in os.fsdecode(file.read_bytes()).splitlines():
            # git passes over a malformed line too.
            try:
                patterns.append((folder, GitIgnoreSpec.from_lines([line])))
            except ValueError:
                continue
        return replace(rules, patterns=tuple(patterns))

    def tracks(self, path: Path) -> bool:
        return path in self.tracked

    def ignores(self, path: Path) -> bool:
        """Of one that it does not track."""
        is_folder = path.is_dir() and not path.is_symlink()
        if self.tracked or self.untracked:
            is_empty = is_folder and os.access(path, os.R_OK) and not any(path.iterdir())
            return path not in self.untracked and not is_empty
        verdicts = (
            spec.check_file(f"{path.relative_to(folder)}{'/' * is_folder}").include
            for folder, spec in reversed(self.patterns)
        )
        return next((verdict for verdict in verdicts if verdict is not None), False)


def _listed(folder: Path, *which: str) -> frozenset[Path]:
    if not shutil.which("git"):
        return frozenset()
    listed = git("-c", "core.fsmonitor=", "ls-files", "-z", *which, cwd=folder).stdout
    names = map(Path, filter(None, listed.split("\0")))
    return frozenset(folder / part for name in names for part in (name, *name.parents))
