"""Anchored edits and patch files, applied to a work copy."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.recipe.model import Edit, Setting
from rebuild.sources.git import git


@dataclass(frozen=True)
class Change:
    """`cure` names the cure that it is a part of, if any."""

    package: str
    file: str
    why: str
    applied: bool
    cure: str = ""

    def __str__(self) -> str:
        return f"{self.file}: {self.why}"


def apply_changes(
    name: str, settings: Iterable[Setting], copy: Path, *, pinned: bool
) -> list[Change]:
    """At a pinned commit every anchor must match. A user's checkout may be mended already."""
    changes = []
    for setting in settings:
        for patch in setting.patches:
            _apply_patch(name, patch, copy)
            changes.append(Change(name, patch.name, "a patch file", applied=True))
        for edit in setting.edits:
            files = [copy / edit.file] if (copy / edit.file).exists() else copy.glob(edit.file)
            applied = [file for file in sorted(files) if _apply_edit(edit, file, copy)]
            if pinned and not applied:
                raise RebuildError(
                    f"{name}: {edit.file} at the pinned commit lacks the anchor '{edit.anchor}'",
                    "The recipe's commit and its edits no longer agree; correct one of them.",
                )
            names = [str(file.relative_to(copy)) for file in applied] or [edit.file]
            cure = setting.cure.name if setting.cure else ""
            changes += [Change(name, file, edit.why, bool(applied), cure) for file in names]
    return changes


def _apply_edit(edit: Edit, file: Path, copy: Path) -> bool:
    if not file.is_file() or not file.resolve().is_relative_to(copy.resolve()):
        return False
    pattern = rb"\s+".join(re.escape(word) for word in edit.anchor.encode().split())
    text, count = re.subn(pattern, lambda _: edit.replacement.encode(), file.read_bytes())
    if count:
        preamble = edit.preamble.read_bytes() if edit.preamble else b""
        file.write_bytes(preamble + text.removeprefix(BOM_UTF8) if preamble else text)
    return count > 0


def _apply_patch(name: str, patch: Path, copy: Path) -> None:
    # Inside someone's repository, git apply would silently skip paths outside the current folder.
    result = git(
        *("apply", "--ignore-whitespace", "--", str(patch)),
        cwd=copy,
        GIT_CEILING_DIRECTORIES=str(copy.parent),
    )
    if not result.ok:
        raise RebuildError(
            f"{name}: the patch {patch} does not apply: {result.output}",
            "Make it with 'git diff' at the top of that package's source.",
        )
