"""Rewrites the paths in an install's files and symlinks, so that a copy stands alone."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from rebuild.system import elf, files

LARGEST_TEXT = 4 << 20
# A link to the install. The path that leads to it ends as a sandbox's does, since a linker lets
# short strings share the end of a long one.
_OWN_ROOT = ".rebuild/root"
# A sandbox's path, or what took its place. As the folder of some header, it is only for messages.
_COMPILED_END = re.compile(
    rb"/\.rebuild/(?:work/[^/\0]+/sandbox/(?:[\w-]+/)?)?root\b(?!/+(?:bin/\.\./)?include/)"
)
_PATH_TO_THE_END = re.compile(rb"/[\w./+@~\x80-\xff-]*\Z")
_LONGEST_PATH = 4096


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


def has_compiled_in_path(path: Path) -> bool:
    """Whether a binary's constants hold the path of a sandbox or of some generation."""
    return elf.is_elf(path) and bool(_COMPILED_END.search(elf.read_section(path, ".rodata")))


def relocate_binary(root: Path, name: str) -> bool:
    """Writes a path to `root` over each such one. False if there is no room for it.

    Slashes fill it up, because compiled code may know the length.
    """
    contents, start = bytearray((root / name).read_bytes()), 0
    for end in _COMPILED_END.finditer(bytes(contents)):
        start = max(start, end.start() - _LONGEST_PATH)
        if found := _PATH_TO_THE_END.search(bytes(contents[start : end.start()])):
            first, tail = start + found.start(), f"/{_OWN_ROOT}".encode()
            path = os.fsencode(root).ljust(end.end() - first - len(tail), b"/") + tail
            if len(path) > end.end() - first:
                return False
            contents[first : end.end()] = path
        start = end.end()
    with files.writable(root / name):
        (root / name).write_bytes(contents)
    files.make_way_for(root / _OWN_ROOT)
    (root / _OWN_ROOT).symlink_to("..")
    return True
