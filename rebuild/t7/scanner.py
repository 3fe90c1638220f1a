"""Reads the numbers and bytes that a file is made of, in binary or in ASCII."""

import struct
from typing import BinaryIO

from rebuild.t7.objects import ElementType, Span

_BLOCK = 1 << 20
_LONGEST_LINE = 4096


class MalformedError(Exception):
    """The argument completes the sentence 'cannot read FILE: ...'."""


class BinaryScanner:
    ascii = False

    def __init__(self, file: BinaryIO, long_width: int = 8) -> None:
        self.file, self.long_width = file, long_width
        self.length = file.seek(0, 2)
        file.seek(0)

    def integer(self) -> int:
        return int.from_bytes(self._take(4), "little", signed=True)

    def longs(self, count: int) -> tuple[int, ...]:
        code = "q" if self.long_width == 8 else "i"
        return struct.unpack(f"<{count}{code}", self._take(count * self.long_width))

    def double(self) -> float:
        return float(struct.unpack("<d", self._take(8))[0])

    def string(self, count: int) -> bytes:
        return self._take(count)

    def skip_elements(self, kind: ElementType, count: int) -> Span:
        return self._skip(count * (self.long_width if kind.name == "Long" else kind.width))

    def at_end(self) -> bool:
        """`torch.serialize` leaves a zero byte behind."""
        return self.file.read(2) in (b"", b"\0")

    def require(self, count: int, unit: str = "bytes") -> None:
        """Each thing that a count stands for takes at least a byte."""
        if count < 0:
            raise MalformedError(f"it claims {count} {unit}")
        if count > (left := self.length - self.file.tell()):
            raise MalformedError(
                f"it is cut short or damaged: {count:,} {unit} are due, and {left:,} bytes are left"
            )

    def _take(self, count: int) -> bytes:
        if len(data := self.file.read(count)) < count:
            raise MalformedError("it is cut short")
        return data

    def _skip(self, count: int) -> Span:
        self.require(count)
        return Span(self.file.tell(), self.file.seek(count, 1))


class AsciiScanner(BinaryScanner):
    """Each number or array of numbers is a line. Strings and arrays of bytes are as they are."""

    ascii = True

    def integer(self) -> int:
        return self.longs(1)[0]

    def longs(self, count: int) -> tuple[int, ...]:
        try:
            numbers = tuple(map(int, self._line().split())) if count else ()
        except ValueError:
            raise MalformedError("a line is not a whole number") from None
        if len(numbers) != count or any(not -(1 << 63) <= n < 1 << 63 for n in numbers):
            raise MalformedError("a line does not hold the numbers that are due")
        return numbers

    def double(self) -> float:
        try:
            return float(self._line())
        except ValueError:
            raise MalformedError("a line is not a number") from None

    def string(self, count: int) -> bytes:
        data = self._take(count)
        self._end_line(count)
        return data

    def skip_elements(self, kind: ElementType, count: int) -> Span:
        if kind.width == 1 or not count:
            span = self._skip(count)
            self._end_line(count)
            return span
        start, spaces, block = self.file.tell(), 0, b""
        while not block.endswith(b"\n"):
            if not (block := self.file.readline(_BLOCK)):
                raise MalformedError("it is cut short")
            spaces += block.count(b" ")
        if spaces + 1 != count:
            raise MalformedError(f"a storage claims {count:,} numbers and has {spaces + 1:,}")
        return Span(start, self.file.tell())

    def at_end(self) -> bool:
        return not self.file.read(_LONGEST_LINE).strip(b" \n\0") and not self.file.read(1)

    def _line(self) -> bytes:
        if not (line := self.file.readline(_LONGEST_LINE)).endswith(b"\n"):
            raise MalformedError("a line is too long" if self.file.read(1) else "it is cut short")
        return line

    def _end_line(self, count: int) -> None:
        if count and self._take(1) != b"\n":
            raise MalformedError("a string is longer than it claims")
