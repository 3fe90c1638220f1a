"""Rewrites the paths in an install's text files and symlinks, so that a copy stands alone."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from rebuild.system import elf, files

LARGEST_TEXT = 4 << 20


def read_if_text(path: Path) -> bytes | None:
    with path.open("rb") as file:
        head = file.read(4096)
        if b"\0" in head:
            return None
        text = head + file.read(LARGEST_TEXT)
        return None if b"\0" in text or file.read(1) else text


def substitute(text: bytes, moves: Mapping[str, str]) -> bytes:
    """Replaces whole paths only: /a/install is no part of /a/install2 or /b/a/install."""
    encoded = {os.fsencode(old): os.fsencode(new) for old, new in moves.items()}
    if not any(old in text for old in encoded):
        return text
    choices = b"|".join(map(re.escape, sorted(encoded, key=len, reverse=True)))
    # A flag may be glued to the front of a path, as in -I/a/install.
    start = rb"(?:(?<![\w.+~\x80-\xff-])|(?<=-[IL])|(?<=:-))"
    pattern = start + b"(?:" + choices + rb")(?![\w.+@~\x80-\xff-])"
    return re.sub(pattern, lambda match: encoded[match[0]], text)


def relocate_files(root: Path, names: Iterable[str], moves: Mapping[str, str]) -> None:
    for name in names:
        path = root / name
        if path.is_symlink():
            _relocate_link(root, path, moves)
        elif (text := read_if_text(path)) and (moved := substitute(text, moves)) != text:
            with files.writable(path):
                path.write_bytes(moved)


def _relocate_link(root: Path, link: Path, moves: Mapping[str, str]) -> None:
    old = os.readlink(link)
    new = os.fsdecode(substitute(os.fsencode(old), moves))
    if Path(new).is_relative_to(root):
        new = os.path.relpath(new, link.parent)
    if new != old:
        link.unlink()
        link.symlink_to(new)


def anchor_outward_links(root: Path, former_root: Path) -> None:
    """A relative symlink that leaves the install would miss from the copy's deeper place."""
    for name, _ in list(files.walk(root)):
        link = root / name
        if link.is_symlink() and not os.path.isabs(target := os.readlink(link)):
            reached = os.path.normpath(os.path.join(os.path.dirname(name), target))
            if reached.split("/")[0] == "..":
                link.unlink()
                link.symlink_to(os.path.normpath(former_root / reached))


def is_compiled_in(place: Path, root: Path, names: Iterable[str]) -> bool:
    """Whether a binary's constants name `place`, other than as the folder of some header."""
    mention = re.compile(re.escape(os.fsencode(place)) + rb"(?!/+(bin/\.\./)?include/)")
    binaries = filter(elf.is_elf, (root / name for name in names))
    return any(mention.search(elf.read_constants(path)) for path in binaries)
