"""What a saved file holds. Elements stay in the file; a storage only says where they are."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias


class Tag(enum.IntEnum):
    """The int that each value starts with."""

    NIL = 0
    NUMBER = 1
    STRING = 2
    TABLE = 3
    INSTANCE = 4
    BOOLEAN = 5
    UNINDEXED_FUNCTION = 6
    OLD_FUNCTION = 7
    FUNCTION = 8


class ElementType(NamedTuple):
    name: str
    dtype: str
    width: int
    cuda: bool = False

    def class_name(self, suffix: str) -> str:
        name = f"Cuda{self.name}".removesuffix("Float") if self.cuda else self.name
        return f"torch.{name}{suffix}"

    @property
    def on_cpu(self) -> ElementType:
        return self._replace(cuda=False)


_ELEMENT_TYPES = [
    ElementType(name, dtype, width, cuda)
    for name, dtype, width in (
        ("Byte", "uint8", 1),
        ("Char", "int8", 1),
        ("Short", "int16", 2),
        ("Int", "int32", 4),
        ("Long", "int64", 8),
        ("Half", "float16", 2),
        ("Float", "float32", 4),
        ("Double", "float64", 8),
    )
    for cuda in (False, True)
]
TENSOR_TYPES = {kind.class_name("Tensor"): kind for kind in _ELEMENT_TYPES}
STORAGE_TYPES = {kind.class_name("Storage"): kind for kind in _ELEMENT_TYPES}

# Classes whose body is a long count, and then this many values for each.
COUNTED_BODIES = {"tds.Hash": 2, "tds.Vec": 1}


class BooleanKey(enum.Enum):
    """A dict would take `true` and 1 for the same key."""

    FALSE = 0
    TRUE = 1


class Span(NamedTuple):
    """Where a storage's elements are in the file."""

    start: int
    end: int


class Variance(NamedTuple):
    """Elements that are worked out from an old batch normalisation's `running_std`."""

    inverse_deviation: Tensor
    eps: float


@dataclass(eq=False, slots=True)
class Storage:
    kind: ElementType
    count: int = 0
    source: Span | Variance = field(default=Span(0, 0))

    @property
    def class_name(self) -> str:
        return self.kind.class_name("Storage")


@dataclass(eq=False, slots=True)
class Tensor:
    """A view of a storage. `offset` counts from 0."""

    kind: ElementType
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    offset: int = 0
    storage: Storage | None = None

    @classmethod
    def dense(cls, storage: Storage, shape: tuple[int, ...], offset: int = 0) -> Tensor:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(storage.kind, shape, strides, offset, storage)

    @property
    def class_name(self) -> str:
        return self.kind.class_name("Tensor")

    @property
    def count(self) -> int:
        return math.prod(self.shape) if self.shape else 0

    @property
    def extent(self) -> int:
        """How many elements of the storage lie from its first to its last."""
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    @property
    def contiguous(self) -> bool:
        steps = enumerate(zip(self.shape, self.strides, strict=True), 1)
        return all(n == 1 or step == math.prod(self.shape[axis:]) for axis, (n, step) in steps)


@dataclass(eq=False, slots=True)
class Table:
    entries: dict[Key, Value] = field(default_factory=dict)

    @classmethod
    def of(cls, *values: Value) -> Table:
        return cls({float(number): value for number, value in enumerate(values, 1)})

    def sequence(self) -> list[Value]:
        """The values from 1 on, as `ipairs` gives them."""
        values: list[Value] = []
        while (value := self.entries.get(len(values) + 1)) is not None:
            values.append(value)
        return values


@dataclass(eq=False, slots=True)
class Instance:
    """An object of a Torch class. `body` is what the class wrote: nearly always one table."""

    class_name: str
    version: int = 1
    body: list[Value] = field(default_factory=list)

    @property
    def fields(self) -> dict[Key, Value]:
        last = self.body[-1] if self.body and self.class_name not in COUNTED_BODIES else None
        return last.entries if isinstance(last, Table) else {}


@dataclass(eq=False, slots=True)
class Function:
    tag: Tag
    bytecode: bytes
    upvalues: Value = None


Object: TypeAlias = Table | Instance | Function | Tensor | Storage
Key: TypeAlias = float | str | BooleanKey | Object
Value: TypeAlias = bool | float | str | Object | None


def all_objects(root: Value) -> Iterator[Object]:
    """Each object once. What it holds is looked up only after the caller has had it."""
    seen: set[Object] = set()
    pending: list[Key | Value] = [root]
    while pending:
        found = pending.pop()
        if not isinstance(found, Object) or found in seen:
            continue
        seen.add(found)
        yield found
        match found:
            case Table():
                pending += [*found.entries, *found.entries.values()]
            case Instance():
                pending += found.body
            case Function():
                pending.append(found.upvalues)
            case Tensor():
                pending.append(found.storage)
