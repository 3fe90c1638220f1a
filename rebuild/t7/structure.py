"""Finds the layers and tensors in a file, and gives each its path of keys."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from rebuild.t7.objects import COUNTED_BODIES, BooleanKey, Instance, Key, Object, Table, Value

LONGEST_PATH = 1000
_CONTAINERS = (Table, Instance)


@dataclass(eq=False, slots=True)
class Position:
    """One way to reach a value. Only the first way to a table or an instance has `children`."""

    value: Value
    key: str = ""
    parent: Position | None = None
    in_layer: bool = False
    first: Position | None = None
    children: list[Position] = field(default_factory=list)

    @property
    def path(self) -> str:
        keys: list[str] = []
        here, length = self, 0
        while here.parent and length <= LONGEST_PATH:
            keys.append(here.key)
            here, length = here.parent, length + len(here.key) + 1
        path = ".".join(reversed(keys))
        return f"...{path[-LONGEST_PATH:]}" if here.parent or len(path) > LONGEST_PATH else path

    @property
    def shows_layer(self) -> bool:
        """A layer counts again where a container uses it again, but not for each stray link."""
        is_member = bool(self.parent and self.parent.key == "modules")
        return is_layer(self.value) and (is_member or not (self.first and self.in_layer))

    def walk(self) -> Iterator[Position]:
        pending = [self]
        while pending:
            yield (here := pending.pop())
            pending += reversed(here.children)


def is_layer(value: Value) -> bool:
    return isinstance(value, Instance) and (
        (value.class_name.startswith(("nn.", "cudnn.")) and value.class_name.count(".") == 1)
        or any(key in value.fields for key in ("output", "gradInput", "modules"))
    )


def members(layer: Instance) -> list[Instance]:
    return instances_in(layer.fields.get("modules"))


def instances_in(value: Value) -> list[Instance]:
    found = value.sequence() if isinstance(value, Table) else []
    return [item for item in found if isinstance(item, Instance)]


def survey(root: Value, *, only_containers: bool = False) -> Position:
    """The shortest path wins, but a container's layers are named through its `modules`.

    What is outside layers goes first, so that data which a layer also holds counts as data.
    """
    top = Position(root)
    firsts: dict[Object, Position] = {root: top} if isinstance(root, _CONTAINERS) else {}
    outside, inside = deque([top]), deque[Position]()
    while outside or inside:
        here = (outside or inside).popleft()
        in_layer = here.in_layer or is_layer(here.value)
        wanted = _CONTAINERS if in_layer or only_containers else object
        for key, value in entries_of(here.value, wanted):
            here.children.append(child := Position(value, key, here, in_layer))
            if not isinstance(value, _CONTAINERS):
                continue
            if value in firsts:
                child.first = firsts[value]
                continue
            firsts[value] = child
            if in_layer and "modules" in (key, here.key):
                outside.appendleft(child)
            else:
                (inside if in_layer else outside).append(child)
    return top


def entries_of(value: Value, wanted: type | tuple[type, ...] = object) -> list[tuple[str, Value]]:
    """Numbered entries first, and all in an order that does not depend on Lua's hashing."""
    pairs: list[tuple[Key | Value, Value]] = []
    if isinstance(value, Table):
        pairs += value.entries.items()
    elif isinstance(value, Instance):
        if COUNTED_BODIES.get(value.class_name) == 2:
            pairs += zip(value.body[::2], value.body[1::2], strict=True)
        elif value.class_name in COUNTED_BODIES or not isinstance(value.body[-1], Table):
            pairs += enumerate(value.body, 1)
        else:
            pairs += value.fields.items()
    named = [(key, _key_text(key), held) for key, held in pairs if isinstance(held, wanted)]
    named.sort(key=lambda e: (0, e[0], "") if isinstance(e[0], (float, int)) else (1, 0, e[1]))
    return [(text, held) for _, text, held in named]


def number_text(number: float) -> str:
    return repr(number).removesuffix(".0")


def _key_text(key: Key | Value) -> str:
    match key:
        case str():
            return key.encode(errors="surrogateescape").decode(errors="backslashreplace")
        case bool():
            return str(key).lower()
        case BooleanKey():
            return key.name.lower()
        case float() | int():
            return number_text(key)
    return f"<{type(key).__name__.lower()}>"
