"""Writes objects as `torch.save` does by default: in binary, with longs of 8 bytes."""

import itertools
import struct
from collections.abc import Callable, Iterable
from typing import BinaryIO

from rebuild.t7.objects import (
    COUNTED_BODIES,
    BooleanKey,
    Function,
    Instance,
    Key,
    Object,
    Storage,
    Table,
    Tag,
    Tensor,
    Value,
)


def encode(root: Value, out: BinaryIO, copy_storage: Callable[[Storage, BinaryIO], None]) -> None:
    indices: dict[Object, int] = {}
    pending: list[Key | Value] = [root]
    while pending:
        match value := pending.pop():
            case None:
                out.write(_ints(Tag.NIL))
            case bool() | BooleanKey():
                out.write(_ints(Tag.BOOLEAN, value is True or value is BooleanKey.TRUE))
            case float() | int():
                out.write(struct.pack("<id", Tag.NUMBER, value))
            case str():
                out.write(_ints(Tag.STRING) + _string(value))
            case Function(tag=Tag.UNINDEXED_FUNCTION):
                out.write(_ints(value.tag, len(value.bytecode)) + value.bytecode)
                pending.append(value.upvalues)
            case _ if value in indices:
                out.write(_ints(_tag(value), indices[value]))
            case _:
                indices[value] = len(indices) + 1
                head, parts = _body(value)
                out.write(_ints(_tag(value), indices[value]) + head)
                pending += reversed([*parts])
                if isinstance(value, Storage):
                    copy_storage(value, out)


def _tag(value: Object) -> Tag:
    if isinstance(value, Function):
        return value.tag
    return Tag.TABLE if isinstance(value, Table) else Tag.INSTANCE


def _body(value: Object) -> tuple[bytes, Iterable[Key | Value]]:
    """What follows an object's index: bytes, and then further values."""
    match value:
        case Table():
            return _ints(len(value.entries)), itertools.chain(*value.entries.items())
        case Function():
            return _ints(len(value.bytecode)) + value.bytecode, [value.upvalues]
        case Storage():
            return _class(value.class_name) + _longs(value.count), []
        case Tensor():
            view = _ints(len(value.shape)) + _longs(*value.shape, *value.strides, value.offset + 1)
            return _class(value.class_name) + view, [value.storage]
        case Instance():
            each = COUNTED_BODIES.get(value.class_name)
            count = _longs(len(value.body) // each) if each else b""
            return _class(value.class_name, value.version) + count, value.body


def _class(name: str, version: int = 1) -> bytes:
    return _string(f"V {version}") + _string(name)


def _string(text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    return _ints(len(data)) + data


def _ints(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def _longs(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)
