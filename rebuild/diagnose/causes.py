"""The table of causes in causes.toml, as typed values."""

import os
import tomllib
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from rebuild.diagnose.finding import Helps


class Rule(NamedTuple):
    """One way to recognise a cause, and what to say then. causes.toml explains each key."""

    cause: str
    summary: str
    remedy: str
    rebuild_helps: Helps
    patterns: Sequence[str] = ()
    when: Sequence[str] = ()
    unless: Sequence[str] = ()
    candidates: Sequence[str] = ()
    follows: Sequence[str] = ()
    elsewhere: str = ""
    for_python: bool = False
    about: str = "building"
    notes: Sequence[str] = ()
    weak: bool = False


class Note(NamedTuple):
    """Advice for a setting, which is added to a remedy or `replaces` it."""

    when: str
    text: str
    replaces: bool = False


class CauseTable:
    """`rules` are in the order of precedence; `frameworks` maps a fact to its advice."""

    def __init__(self, text: str) -> None:
        data = tomllib.loads(text)
        self.word_lists: dict[str, str] = data["words"]
        self.facts: dict[str, list[str]] = data["facts"]
        self.frameworks: dict[str, str] = data["frameworks"]
        self.names: dict[str, list[str]] = data["names"]
        self.owners: dict[str, str] = data["owners"]
        self.stack_of: dict[str, str] = data["stack_of"]
        self.unnamed: dict[str, str] = data["unnamed"]
        self.notes = {name: Note(**keys) for name, keys in data["notes"].items()}
        self.rules: list[Rule] = []
        for cause, general in data["causes"].items():
            cases = [general | case for case in general.pop("case", [])]
            self.rules += [Rule(cause, **keys) for keys in [*cases, general]]
        self.rules.sort(key=lambda rule: rule.weak)
        of_rules = (rule.patterns for rule in self.rules)
        self.patterns = set(chain(*self.facts.values(), *self.names.values(), *of_rules))


@cache
def load_table() -> CauseTable:
    # Importing pathlib would take longer than explaining a small log.
    with open(os.path.join(os.path.dirname(__file__), "causes.toml"), encoding="utf-8") as file:
        return CauseTable(file.read())
