"""How surely each place in a Lua file runs, as far as its blocks and its own calls show."""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from rebuild.rocks.lua_tokens import Tokens

PROTECTS = ("pcall", "xpcall")
_OPENS = ("function", "if", "do", "repeat")
_CLOSES = ("end", "until")
STEERS = frozenset((*_OPENS, *_CLOSES, "(", ")", "for", "while", "then", "else", "return"))
_COMPARES = frozenset(("not", "==", "~=", "<", ">", "<=", ">="))
# How many tokens on from a pcall its result is looked for.
_REACH = 200
_TOP_LEVEL = ""


class Need(IntEnum):
    """How surely something is loaded."""

    OPTIONAL = 0  # inside a pcall whose failure is borne
    SOMETIMES = 1  # under a condition
    LIKELY = 2  # in a loop, or in a function that only other files call
    ALWAYS = 3


class Place(NamedTuple):
    """`need` is how surely it runs once `function` is called."""

    function: str
    need: Need


@dataclass
class _Block:
    """A block or a bracket. `otherwise` is the need of its `else`."""

    opener: str
    start: int
    function: str
    need: Need
    otherwise: Need = Need.SOMETIMES


class Flow:
    """It is told of the STEERS in turn. Only after the last does `need_of` know all calls."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._open = [_Block("function", -1, _TOP_LEVEL, Need.ALWAYS)]
        self._calls: defaultdict[str, set[Place]] = defaultdict(set)
        self._needs = {_TOP_LEVEL: Need.ALWAYS}
        self._parameters = -1

    def step(self, at: int, word: str) -> None:
        block = self._open[-1]
        if word == "(":
            self._open_bracket(at)
        elif word == ")" or word in _CLOSES:
            del self._open[max(1, len(self._open) - 1) :]
        elif word == "function":
            self._open_function(at)
        elif word == "then":
            block.need = min(block.need, Need.SOMETIMES)
        elif word == "else":
            block.need = min(self._open[max(0, len(self._open) - 2)].need, block.otherwise)
        elif word == "do" and block.opener in ("for", "while"):
            block.opener, block.need = "do", min(block.need, Need.LIKELY)
        elif word == "return":
            self._return(at)
        else:
            self._open.append(_Block(word, at, block.function, block.need))

    def place(self, at: int) -> Place:
        block = self._open[-1]
        if self._tokens[at - 1] in ("and", "or"):
            return Place(block.function, min(block.need, Need.SOMETIMES))
        return Place(block.function, block.need)

    def is_a_call(self, at: int) -> bool:
        """As against the name in a function's definition."""
        return self._tokens[at + 1] == "(" and at + 1 != self._parameters

    def need_of(self, place: Place) -> Need:
        return min(place.need, self._need_of_function(place.function, depth=0))

    def _need_of_function(self, name: str, depth: int) -> Need:
        if name not in self._needs and depth < _REACH:
            # A call that leads back here adds nothing.
            self._needs[name] = Need.OPTIONAL
            callers = sorted(call for call in self._calls[name] if call.function != name)
            needs = (min(c.need, self._need_of_function(c.function, depth + 1)) for c in callers)
            self._needs[name] = max(needs, default=Need.LIKELY)
        return self._needs.get(name, Need.LIKELY)

    def _open_bracket(self, at: int) -> None:
        tokens, outer = self._tokens, self._open[-1]
        need = outer.need
        if tokens[at - 1] in PROTECTS:
            need = need if _is_insisted_on(tokens, at) else Need.OPTIONAL
            # What it calls is its first argument.
            last = at + 3 if tokens[at + 2] in (".", ":") else at + 1
            self._calls[tokens.name_ending(last)].add(Place(outer.function, need))
        elif at != self._parameters:
            name = tokens.name_ending(at - 1)
            self._calls[name].add(self.place(at - (3 if "." in name else 1)))
        self._open.append(_Block("(", at, outer.function, need))

    def _open_function(self, at: int) -> None:
        tokens, outer = self._tokens, self._open[-1]
        self._parameters = next((at + n for n in range(1, 12) if tokens[at + n] == "("), -1)
        if self._parameters > at + 1:
            name = tokens.name_ending(self._parameters - 1)
        else:
            name = tokens.name_ending(at - 2) if tokens[at - 1] == "=" else ""
        runs_now = tokens[at - 1] == "(" and tokens[at - 2] in PROTECTS
        need = outer.need if name or runs_now else min(outer.need, Need.LIKELY)
        self._open.append(_Block("function", at, name or outer.function, need))

    def _return(self, at: int) -> None:
        """What follows a return in an `if` runs only sometimes.

        Not so for the `if loaded then return` at a file's top, which is false at first.
        """
        if (block := self._open[-1]).opener != "if":
            return
        condition = self._tokens.code[block.start : min(at, block.start + _REACH)]
        if len(self._open) == 2 and _COMPARES.isdisjoint(condition):
            block.otherwise = Need.ALWAYS
            return
        for outer in reversed(self._open[-_REACH:]):
            outer.need = min(outer.need, Need.SOMETIMES)
            if outer.opener == "function":
                return


def _is_insisted_on(tokens: Tokens, bracket: int) -> bool:
    """Whether the program ends if this pcall fails."""
    before, after = bracket - 2, tokens.closing(bracket, _REACH) + 1
    if tokens[before] == "=":
        first = before - 1
        while tokens[first - 1] == ",":
            first -= 2
        uses = (at for at in range(after, after + _REACH) if tokens[at] == tokens[first])
        use = next(uses, -1)
        before, after = use - 1, use + 1
    if tokens.are(before - 1, "assert", "("):
        return tokens[after] in (",", ")")
    is_tested = tokens.are(before - 1, "if", "not") and tokens[after] == "then"
    return is_tested and _ends_the_program(tokens, after + 1)


def _ends_the_program(tokens: Tokens, start: int) -> bool:
    """Of the block that starts here, leaving out the blocks inside it."""
    depth = 0
    for at in range(start, start + _REACH):
        depth += (tokens[at] in _OPENS) - (tokens[at] in _CLOSES)
        if depth < 0 or (depth == 0 and tokens[at] in ("else", "elseif")):
            return False
        if depth == 0 and tokens.name_ending(at) in ("error", "os.exit"):
            return True
    return False
