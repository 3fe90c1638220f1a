"""Versions and dependencies, by luarocks' rules."""

import re
from dataclasses import dataclass
from functools import cmp_to_key
from itertools import zip_longest

_WORDS = {
    "dev": 120_000_000,
    "scm": 110_000_000,
    "cvs": 100_000_000,
    "rc": -1000,
    "pre": -10_000,
    "beta": -100_000,
    "alpha": -1_000_000,
}
_NAME = re.compile(r"\s*(?:([a-z0-9][\w.-]*)/)?([a-z0-9][\w.+-]*)\s*", re.ASCII | re.IGNORECASE)
_CONSTRAINT = re.compile(r"@?(==|~=|!=|>=|<=|~>|=|>|<|)\s*(\w[\w.-]{0,99})[\s,]*", re.ASCII)
_SPELLINGS = {"": "==", "=": "==", "!=": "~="}


@dataclass(frozen=True)
class Dependency:
    """`owner` is the user in `alice/dep`. A `guessed` one was named by nobody."""

    name: str
    constraints: tuple[tuple[str, str], ...] = ()
    owner: str = ""
    guessed: bool = False

    @classmethod
    def parse(cls, text: str) -> "Dependency":
        if not (name := _NAME.match(text)):
            raise ValueError(f"'{text}' names no rock")
        constraints, at = [], name.end()
        while at < len(text):
            if not (found := _CONSTRAINT.match(text, at)):
                raise ValueError(f"'{text}' is not a dependency such as 'nn >= 1.0'")
            constraints.append((_SPELLINGS.get(found[1], found[1]), found[2]))
            at = found.end()
        return cls(name[2].lower(), tuple(constraints), (name[1] or "").lower())

    def accepts(self, version: str) -> bool:
        return all(_holds(version, *constraint) for constraint in self.constraints)

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}" if self.owner else self.name

    def __str__(self) -> str:
        return f"{self.full_name} {', '.join(map(' '.join, self.constraints))}".strip()


def compare(first: str, second: str) -> int:
    """Revisions count only if both have one."""
    (one, one_revision), (other, other_revision) = _parse(first), _parse(second)
    pairs: list[tuple[float, float]] = list(zip_longest(one, other, fillvalue=0))
    if one_revision is not None and other_revision is not None:
        pairs.append((one_revision, other_revision))
    return next((1 if a > b else -1 for a, b in pairs if a != b), 0)


by_version = cmp_to_key(compare)


def _holds(version: str, operator: str, wanted: str) -> bool:
    (parts, revision), (wanted_parts, wanted_revision) = _parse(version), _parse(wanted)
    order = compare(version, wanted)
    same = order == 0 and len(parts) == len(wanted_parts)
    begins_so = [*parts, *[0] * len(wanted_parts)][: len(wanted_parts)] == wanted_parts
    return {
        "==": same,
        "~=": not same,
        ">": order > 0,
        "<": order < 0,
        ">=": order >= 0,
        "<=": order <= 0,
        "~>": begins_so and wanted_revision in (None, revision),
    }[operator]


def _parse(text: str) -> tuple[list[float], int | None]:
    """A word and the number after it share one place: `rc2` lies just above `rc1`."""
    with_revision = re.fullmatch(r"(.*)-([0-9]{1,30})", text)
    main, revision = (with_revision[1], int(with_revision[2])) if with_revision else (text, None)
    parts: list[float] = []
    word: float | None = None
    for token in re.findall(r"[0-9]{1,30}|[A-Za-z]+", main):
        if token.isdecimal():
            parts.append(int(token) if word is None else word + int(token) / 100_000)
            word = None
        else:
            word = _WORDS.get(token, ord(token[0]) / 1000)
    return parts if word is None else [*parts, word], revision
