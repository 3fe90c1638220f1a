"""The module or rock that a log is about, and the words that a remedy may use for it."""

import re
import tomllib
from functools import cache, cached_property
from typing import Any

from rebuild.diagnose.causes import Rule
from rebuild.diagnose.logfacts import LogFacts
from rebuild.recipe.shipped import SHIPPED, is_shipped

# What luarocks appends to a rock's name, in a file and in its build folder.
_VERSION = r"-(?:scm|dev|cvs|git|v?\d[^-]*)-\d+(?:-\w+)?$"


class Subject:
    """A mapping for `str.format_map`. causes.toml lists its keys; an unknown one is a KeyError."""

    def __init__(self, rule: Rule, facts: LogFacts) -> None:
        self._rule, self._facts, self._table = rule, facts, facts.table

    def fill(self, text: str) -> str:
        """Empty if it needs a word that the log does not give."""
        try:
            return text.format_map(self)
        except KeyError:
            return ""

    def __getitem__(self, key: str) -> str:
        if key in self._table.names:
            word = self._facts.name(key)
        else:
            word = self._facts.numbers.get(key) or getattr(self, key, "")
        if not word:
            raise KeyError(key)
        return word

    @cached_property
    def rock(self) -> str:
        if self._rule.about == "loading" and self._facts.holds("own-library"):
            return ""
        name = self._facts.name(self._rule.about)
        if self._rule.about == "building":
            return re.sub(_VERSION, "", name).lower()
        if not (top := re.split(r"[./]", name)[0]) or self.built_in or self.unavailable:
            return ""
        # Torch's rocks call their compiled half libNAME.
        bare = re.sub(r"^lib(?=[a-zA-Z]\w)", "", top)
        known: dict[str, str] = _shipped("rocks")["modules"] | self._table.owners
        return known.get(top) or known.get(bare) or bare.lower()

    @property
    def addon(self) -> str:
        return "" if self.shipped else self.rock

    @property
    def any_addon(self) -> str:
        return self.addon if self.rock else "ROCK"

    @property
    def shipped(self) -> str:
        return self.rock if self.rock and is_shipped(self.rock) else ""

    @property
    def build(self) -> str:
        if self.rock in self._table.stack_of:
            return f"rebuild {self._table.stack_of[self.rock]}"
        if self.rock:
            return f"rebuild {self.rock}" if self.shipped else f"rebuild add {self.rock}"
        if self._rule.about != "building":
            return ""
        return "rebuild " + self._table.unnamed["gpu" if self._facts.holds("gpu-build") else "cpu"]

    @property
    def add(self) -> str:
        return self.build if self.rock else "rebuild add ROCK"

    @property
    def is_a_guess(self) -> bool:
        return not self.rock and not self._facts.holds("gpu-build")

    @property
    def _module(self) -> str:
        return self._facts.name(self._rule.about).partition(".")[0]

    @property
    def renamed(self) -> str:
        return str(_shipped("rocks")["modules"].get(self._module, ""))

    @property
    def built_in(self) -> str:
        return self._module if self._module in _shipped("rocks")["built_in"] else ""

    @property
    def unavailable(self) -> str:
        return str(_shipped("rocks")["unavailable"].get(self._module, ""))

    @property
    def fetchable(self) -> str:
        linked = self._facts.name("library").removeprefix("lib").partition(".so")[0]
        offered = (entry for entry in _shipped("libraries")["libraries"] if entry.get("conda"))
        fitting = (e for e in offered if linked in (*e.get("link", ()), *e.get("asked_as", ())))
        return next((str(entry["name"]) for entry in fitting), "")


@cache
def _shipped(name: str) -> dict[str, Any]:
    """Read as plain TOML, since the recipes' models take longer to import than a log to explain."""
    return tomllib.loads((SHIPPED / "torch7" / f"{name}.toml").read_text(encoding="utf-8"))
