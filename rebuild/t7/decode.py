"""Reads a file's objects, and passes over their elements. Nothing in the file is run."""

import math
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from rebuild.errors import RebuildError
from rebuild.system.text import printable
from rebuild.t7.objects import (
    COUNTED_BODIES,
    STORAGE_TYPES,
    TENSOR_TYPES,
    BooleanKey,
    Function,
    Instance,
    Object,
    Storage,
    Table,
    Tag,
    Tensor,
    Value,
)
from rebuild.t7.rules import rock_of
from rebuild.t7.scanner import AsciiScanner, BinaryScanner, MalformedError

# More than Lua's own stack lets torch.save write.
DEEPEST_NESTING = 20_000
MOST_ENTRIES = 10_000_000
MOST_DIMENSIONS = 32
LONGEST_STRING = 1 << 28
_LONGEST_CLASS_NAME = 200

# From these versions on, the devices come before the fields.
_TWO_PART_BODIES = {"nn.DataParallelTable": 2, "nn.GPU": 0}
_OTHER_FORMATS = {
    rb"PK\x03\x04": "It is a zip archive, or PyTorch's own format. Unpack it, or use torch.load.",
    rb"\x80[\x02-\x05]": "It is a Python pickle, which PyTorch's torch.load may open.",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "It is compressed. Unpack it first.",
    rb"version https://git-lfs": "It is only a pointer to the file. Run 'git lfs pull'.",
    rb"\s*<": "It is a web page. Download the model again, from its direct address.",
    rb"": "Give a file that Torch7's torch.save wrote.",
}


class SavedFile(NamedTuple):
    root: Value
    ascii: bool
    long_width: int


def decode(file: BinaryIO, name: str) -> SavedFile:
    """No header tells the width of a long, so each is tried. A wrong one cannot reach the end."""
    file.seek(0)
    start = file.read(32)
    if not re.match(rb"[0-8]\n|[\0-\x08]\0\0\0", start):
        hint = next(text for mark, text in _OTHER_FORMATS.items() if re.match(mark, start))
        raise RebuildError(f"{name} is {'not a Torch7 file' if start else 'empty'}", hint)
    failures = []
    scanner_class = AsciiScanner if start[1:2] == b"\n" else BinaryScanner
    for long_width in (8,) if scanner_class.ascii else (8, 4):
        decoder = _Decoder(scanner_class(file, long_width))
        try:
            return SavedFile(decoder.read(), scanner_class.ascii, long_width)
        except MalformedError as error:
            failures.append((decoder.objects, long_width, file.tell(), error, decoder.hint()))
        if not decoder.met_long:
            break
    # The width that got further is the right one, and its error is the true one.
    *_, place, why, hint = max(failures)
    raise RebuildError(f"cannot read {name}: {why} (at byte {place:,})", hint)


class _Decoder:
    """Makes each object empty, and fills it from a stack of generators: graphs nest deeply."""

    def __init__(self, scanner: BinaryScanner) -> None:
        self.scanner = scanner
        self.indexed: dict[int, Object] = {}
        self.unfinished: list[Iterator[bool]] = []
        self.objects = self.entries = 0
        self.met_long = self.has_more = False
        self.unknown_class = ""

    def read(self) -> Value:
        root = self._value()
        while self.unfinished:
            if len(self.unfinished) > DEEPEST_NESTING:
                raise MalformedError(f"it nests more than {DEEPEST_NESTING:,} deep")
            if not next(self.unfinished[-1], False):
                self.unfinished.pop()
        if not self.scanner.at_end():
            self.has_more = True
            raise MalformedError("more follows its first object")
        return root

    def hint(self) -> str:
        if self.has_more:
            return (
                "It was not written by torch.save, or a class in it saves in a form of its own. "
                "Only the code that wrote it can read it; load it with that, and save it again."
            )
        again = "Copy or download it again, and compare its size with the original's."
        if not self.unknown_class:
            return again
        name = printable(self.unknown_class)
        return f"{again} Or its class {name} saves in a form that only it can read."

    def _value(self) -> Value:
        match tag := self.scanner.integer():
            case Tag.NUMBER:
                return self.scanner.double()
            case Tag.STRING:
                return self._text(LONGEST_STRING)
            case Tag.NIL:
                return None
            case Tag.BOOLEAN:
                return self.scanner.integer() == 1
            case Tag.UNINDEXED_FUNCTION:
                return self._new_object(tag)
            case Tag.TABLE | Tag.INSTANCE | Tag.OLD_FUNCTION | Tag.FUNCTION:
                if not -(1 << 31) <= (index := self.scanner.integer()) < 1 << 31:
                    raise MalformedError(f"{index} is no object's index")
                if index not in self.indexed:
                    self.indexed[index] = self._new_object(tag)
                return self.indexed[index]
        raise MalformedError(f"no value starts with {tag}")

    def _new_object(self, tag: int) -> Object:
        self.objects += 1
        if tag == Tag.TABLE:
            self.unfinished.append(self._fill_table(table := Table()))
            return table
        if tag != Tag.INSTANCE:
            function = Function(Tag(tag), self._bytes(LONGEST_STRING))
            self.unfinished.append(self._fill_function(function))
            return function
        name, version = self._text(_LONGEST_CLASS_NAME), 0
        if stated := re.fullmatch(r"V ([0-9]{1,9})", name):
            name, version = self._text(_LONGEST_CLASS_NAME), int(stated[1])
        if kind := STORAGE_TYPES.get(name):
            (count,) = self._longs(1)
            return Storage(kind, count, self.scanner.skip_elements(kind, count))
        if kind := TENSOR_TYPES.get(name):
            self.unfinished.append(self._fill_tensor(tensor := Tensor(kind)))
            return tensor
        if not rock_of(name):
            self.unknown_class = name
        self.unfinished.append(self._fill_instance(instance := Instance(name, version)))
        return instance

    def _fill_table(self, table: Table) -> Iterator[bool]:
        for _ in range(self._counted(self.scanner.integer())):
            key = self._value()
            yield True
            if key is None or (isinstance(key, float) and math.isnan(key)):
                raise MalformedError("a table has a key that Lua does not allow")
            if (value := self._value()) is not None:
                table.entries[BooleanKey(key) if isinstance(key, bool) else key] = value
            yield True

    def _fill_function(self, function: Function) -> Iterator[bool]:
        function.upvalues = self._value()
        yield True

    def _fill_instance(self, instance: Instance) -> Iterator[bool]:
        if each := COUNTED_BODIES.get(instance.class_name):
            parts = each * self._counted(*self._longs(1))
        else:
            two_from = _TWO_PART_BODIES.get(instance.class_name, math.inf)
            parts = 2 if instance.version >= two_from else 1
        for _ in range(parts):
            instance.body.append(self._value())
            yield True

    def _fill_tensor(self, tensor: Tensor) -> Iterator[bool]:
        if not 0 <= (dimensions := self.scanner.integer()) <= MOST_DIMENSIONS:
            raise MalformedError(f"a tensor claims {dimensions:,} dimensions")
        tensor.shape, tensor.strides = self._longs(dimensions), self._longs(dimensions)
        tensor.offset = self._longs(1)[0] - 1
        storage = self._value()
        if not (storage is None or (isinstance(storage, Storage) and storage.kind == tensor.kind)):
            raise MalformedError("a tensor has no storage of its own type")
        tensor.storage = storage
        if min((*tensor.shape, *tensor.strides, tensor.offset)) < 0 or (
            tensor.count and tensor.offset + tensor.extent > (storage.count if storage else 0)
        ):
            raise MalformedError("a tensor claims elements that its storage does not have")
        yield True

    def _longs(self, count: int) -> tuple[int, ...]:
        self.met_long = True
        return self.scanner.longs(count)

    def _counted(self, count: int) -> int:
        self.scanner.require(count, "entries")
        self.entries += count
        if self.entries > MOST_ENTRIES:
            raise MalformedError(f"its tables have more than {MOST_ENTRIES:,} entries")
        return count

    def _bytes(self, limit: int) -> bytes:
        self.scanner.require(count := self.scanner.integer())
        if count > limit:
            raise MalformedError(f"a string claims {count:,} bytes, and the limit is {limit:,}")
        return self.scanner.string(count)

    def _text(self, limit: int) -> str:
        return self._bytes(limit).decode(errors="surrogateescape")
