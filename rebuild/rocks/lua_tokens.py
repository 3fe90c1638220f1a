"""Lua's words, signs and strings, without its comments."""

import re
from bisect import bisect_left
from functools import cached_property

_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<code> [A-Za-z_]\w* | \d\w*(?:\.\w+)? | \.\.\.? | [=~<>]= | (?!--|\[=*\[)[^\s\w"'] )
    | --\[(?P<comment_level>=*)\[.*?(?:\](?P=comment_level)\]|\Z) | --[^\n\r]*
    | \[(?P<level>=*)\[(?P<long>.*?)(?:\](?P=level)\]|\Z)
    | "(?P<double>(?:\\z\s*+|\\\r\n|\\.|[^"\\\n])*+)"?
    | '(?P<single>(?:\\z\s*+|\\\r\n|\\.|[^'\\\n])*+)'?
    | \Z )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
STRING = '"'


class Tokens:
    """In `code`, each string stands as STRING, and `strings` has its text under its place."""

    def __init__(self, text: str) -> None:
        self.code: list[str] = []
        self.strings: dict[int, str] = {}
        self._text, self._ends = text, list[int]()
        for match in _TOKEN.finditer(text, text.find("\n") if text.startswith("#!") else 0):
            if (kind := match.lastgroup) == "code":
                self.code.append(match[kind])
            elif kind in ("long", "double", "single"):
                self.strings[len(self.code)] = match[kind]
                self.code.append(STRING)
            else:
                continue
            self._ends.append(match.end())

    def __getitem__(self, at: int) -> str:
        """Beyond either end there is nothing."""
        return self.code[at] if 0 <= at < len(self.code) else ""

    def are(self, at: int, *words: str) -> bool:
        return at >= 0 and tuple(self.code[at : at + len(words)]) == words

    def name_ending(self, at: int) -> str:
        """With its table, if it has one: `torch.load`."""
        return f"{self[at - 2]}.{self[at]}" if self[at - 1] in (".", ":") else self[at]

    def closing(self, at: int, limit: int) -> int:
        """The place of the bracket that closes the one here, or `limit` tokens on."""
        depth = 0
        for place, word in enumerate(self.code[at : at + limit], at):
            depth += (word == "(") - (word == ")")
            if depth == 0:
                return place
        return at + limit

    def line(self, at: int) -> int:
        return bisect_left(self._line_ends, self._ends[at]) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer(r"\r\n?|\n", self._text)]
