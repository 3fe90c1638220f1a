"""Describes a file as pieces of its earlier version, and the pieces that are new."""

from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

Content = bytes | mmap

# A node starts two programs for each piece, which bounds their number and their least length.
_MOST_PIECES, _SHORTEST = 2000, 128
# How far a piece is looked for from where the last one would put it.
_REACH = 4 << 20
_LARGEST_COMPARISON = 1 << 20


class Piece(NamedTuple):
    """`start` counts in the old file if `is_old`, else in the new one."""

    is_old: bool
    start: int
    length: int


def pieces(old: Content, new: Content) -> Iterator[Piece]:
    """In order, they make up `new`."""
    width = max(_SHORTEST, len(new) // _MOST_PIECES)
    done = position = shift = 0
    stride = width
    while position + width <= len(new):
        found = _find(old, new[position : position + width], position + shift)
        if found < 0:
            # Ever longer steps, so that a file which is all new costs few searches.
            position += stride
            stride = min(stride * 2, max(width, len(new) // 100))
            continue
        before = _run(old, found, new, position, min(found, position - done), backwards=True)
        after = _run(old, found, new, position, min(len(old) - found, len(new) - position))
        if position - before > done:
            yield Piece(False, done, position - before - done)
        yield Piece(True, found - before, before + after)
        shift, stride = found - position, width
        done = position = position + after
    if done < len(new):
        yield Piece(False, done, len(new) - done)


def _find(old: Content, sample: bytes, expected: int) -> int:
    if old[expected : expected + len(sample)] == sample:
        return expected
    return old.find(sample, max(0, expected - _REACH), expected + _REACH + len(sample))


def _run(
    old: Content, in_old: int, new: Content, in_new: int, limit: int, *, backwards: bool = False
) -> int:
    """How many bytes are equal from these two places on, or up to them."""
    length, step = 0, _LARGEST_COMPARISON
    while step := min(step, limit - length):
        offset = -length - step if backwards else length
        ours, theirs = in_old + offset, in_new + offset
        if old[ours : ours + step] == new[theirs : theirs + step]:
            length += step
        else:
            step //= 2
    return length
