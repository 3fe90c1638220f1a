"""Anchored edits and patch files, applied to a work copy."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.recipe.model import Edit, Expected, Setting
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
    # What is optional must not take away the text that a user's own edit or patch looks for.
    for setting in sorted(settings, key=lambda setting: setting.optional):
        for patch in setting.patches:
            _apply_patch(name, patch, copy)
            changes.append(Change(name, patch.name, "a patch file", applied=True))
        cure = setting.cure.name if setting.cure else ""
        groups = [setting.edits] if setting.all_or_none else [(edit,) for edit in setting.edits]
        for group in groups:
            try:
                edited = _apply_group(group, setting, copy)
            except _MisfitError as misfit:
                if pinned and not setting.optional:
                    raise RebuildError(
                        f"{name}: {misfit.file} at the pinned commit {misfit}",
                        "The recipe's commit and its edits no longer agree; correct one of them.",
                    ) from None
                changes += [Change(name, misfit.file, edit.why, False, cure) for edit in group]
            else:
                changes += [Change(name, file, why, True, cure) for file, why in edited]
    return list(dict.fromkeys(changes))


class _MisfitError(Exception):
    def __init__(self, file: str, problem: str) -> None:
        super().__init__(problem)
        self.file = file


def _apply_group(edits: Sequence[Edit], setting: Setting, copy: Path) -> list[tuple[str, str]]:
    """Writes nothing until all are known to fit. Returns each edited file, with the reason."""
    texts: dict[Path, bytes] = {}
    edited = []
    for expected in setting.expects:
        _find(expected, copy, texts)
    for edit in edits:
        for file, parts in _find(edit, copy, texts).items():
            if setting.all_or_none and len(parts) > 2:
                raise _MisfitError(edit.file, f"has the anchor '{edit.anchor}' more than once")
            text = edit.replacement.encode().join(parts)
            if edit.preamble:
                text = edit.preamble.read_bytes() + text.removeprefix(BOM_UTF8)
            texts[file.resolve()] = text
            edited.append((str(file.relative_to(copy)), edit.why))
    for file, text in texts.items():
        file.write_bytes(text)
    return edited


def _find(
    sought: Edit | Expected, copy: Path, texts: Mapping[Path, bytes]
) -> dict[Path, list[bytes]]:
    """The files that have the anchor, each cut at it. `texts` are edited, but not yet written."""
    pattern = rb"\s+".join(re.escape(word) for word in sought.anchor.encode().split())
    found = {}
    files = [copy / sought.file] if (copy / sought.file).exists() else copy.glob(sought.file)
    for file in sorted(files):
        if file.is_file() and (real := file.resolve()).is_relative_to(copy.resolve()):
            parts = re.split(pattern, texts[real] if real in texts else real.read_bytes())
            if len(parts) > 1:
                found[file] = parts
    if not found:
        raise _MisfitError(sought.file, f"lacks the anchor '{sought.anchor}'")
    return found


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
