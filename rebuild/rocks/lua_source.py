"""What one Lua file loads, read from its tokens, so that comments and strings do not count."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rebuild.rocks.knowledge import known
from rebuild.rocks.lua_flow import PROTECTS, STEERS, Flow, Place
from rebuild.rocks.lua_flow import Need as Need
from rebuild.rocks.lua_tokens import STRING, Tokens

_RUNS_A_FILE = ("dofile", "loadfile", "include")
_RUNS_A_COMMAND = ("popen", "execute")
_COMPILER = re.compile(r"(^|[\s;&|(])(gcc|cc|cpp)\s")
_LUA_FILE = re.compile(r"\w\.lua$", re.IGNORECASE)
_LONGEST_ARGUMENTS = 40
_LONGEST_PATH = 200
# Not a pattern, nor the option of debug.getinfo, by which scripts find their own folder.
_PART_OF_A_PATH = re.compile(r"(?!S$)[\w ./;?%+-]*")

Kind = Literal["module", "file", "prefix"]


class Load(NamedTuple):
    """A `prefix` is the start of a name that is put together at run time."""

    kind: Kind
    name: str
    need: Need
    line: int = 0


class SearchPath(NamedTuple):
    """A template such as `lib/?.lua`. One that is `ahead` is searched before the install."""

    template: str
    ahead: bool = False


@dataclass
class LuaFile:
    """`opened` are libraries that it gives to the FFI. `tables` are names that it indexes.

    `computed` has the lines that load a name which is made at run time, and `on_gpu` those that
    move something to a GPU, each with how surely it runs.
    """

    loads: list[Load] = field(default_factory=list)
    computed: dict[int, Need] = field(default_factory=dict)
    on_gpu: dict[int, Need] = field(default_factory=dict)
    paths: list[SearchPath] = field(default_factory=list)
    opened: set[str] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    runs_commands: bool = False

    @property
    def runs_a_compiler(self) -> bool:
        return self.runs_commands and any(map(_COMPILER.search, self.strings))


def read_lua(data: bytes) -> LuaFile:
    return _Reader(Tokens(data.decode(errors="replace").removeprefix("\ufeff"))).read()


class _Reader:
    """Notes the place of each find. How surely that runs is known only at the end of the file."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.flow = tokens, Flow(tokens)
        self.found = LuaFile(strings=set(tokens.strings.values()))
        self.loads: list[tuple[Kind, str, Place, int]] = []
        self.computed: list[tuple[Place, int]] = []
        self.on_gpu: list[tuple[Place, int]] = []
        self.file_names = sorted(filter(_is_a_files_name, self.found.strings))
        self.runs_a_variable = False

    def read(self) -> LuaFile:
        tokens, flow, found, tables = self.tokens, self.flow, self.found, known()
        functions = tables.requires | tables.lenient_requires | tables.gpu_functions
        notable = {name.rpartition(".")[2] for name in functions}
        notable |= {*tables.gpu_methods, *_RUNS_A_FILE, *_RUNS_A_COMMAND, "load", "path", "cpath"}
        for at, word in enumerate(tokens.code):
            if word in STEERS:
                flow.step(at, word)
            elif word == ".":
                if tokens[at - 2] not in (".", ":") and tokens[at - 1].isidentifier():
                    found.tables.add(tokens[at - 1])
            elif word in notable and tokens[at - 1] != "function":
                self._note(at, word)
        found.loads = [
            Load(kind, name, flow.need_of(place), tokens.line(at))
            for kind, name, place, at in self.loads
        ]
        if self.runs_a_variable:
            found.loads += [Load("file", name, Need.SOMETIMES) for name in self.file_names]
        found.computed = {tokens.line(at): flow.need_of(place) for place, at in self.computed}
        found.on_gpu = {tokens.line(at): flow.need_of(place) for place, at in self.on_gpu}
        return found

    def _note(self, at: int, word: str) -> None:
        tokens, found, name = self.tokens, self.found, self.tokens.name_ending(at)
        start = at if name == word else at - 2
        place = self.flow.place(start)
        if name in known().lenient_requires:
            is_needed = tokens.are(at + 1, "(", STRING, ",", "true")
            self._note_module(at, place if is_needed else _at_most(place, Need.OPTIONAL))
        elif name in known().requires:
            if tokens[at + 1] != "," or tokens[start - 2] in PROTECTS:
                self._note_module(at, place)
        elif word in _RUNS_A_FILE:
            self._note_file(at, place)
        elif name == "ffi.load" and (library := self._whole_or_start(at)[0]):
            found.opened.add(library)
        elif name in ("package.path", "package.cpath") and tokens[at + 1] == "=":
            found.paths += _search_paths(tokens, at + 2)
        elif self._is_of_a_gpu(at) and self.flow.is_a_call(at):
            self.on_gpu.append((_at_most(place, self._need_in_its_line(at)), at))
        found.runs_commands |= word in _RUNS_A_COMMAND

    def _is_of_a_gpu(self, at: int) -> bool:
        if self.tokens[at - 1] == ":":
            return self.tokens[at] in known().gpu_methods
        return self.tokens.name_ending(at) in known().gpu_functions

    def _whole_or_start(self, at: int) -> tuple[str, bool]:
        """The string that the argument starts with, and whether that is all of it.

        After the function's name comes a string, a bracket, or in a pcall a comma.
        """
        bracketed = self.tokens[at + 1] in ("(", ",")
        text = self.tokens.strings.get(at + 1 + bracketed, "")
        is_whole = not bracketed or self.tokens[at + 3] in (")", ",", "")
        return (text.strip() if is_whole else text), is_whole

    def _note_module(self, at: int, place: Place) -> None:
        text, is_whole = self._whole_or_start(at)
        if text and is_whole:
            self.loads.append(("module", text, place, at))
        elif self.tokens[at + 1] == "," or self.flow.is_a_call(at):
            self.computed.append((place, at))
            if text.strip():
                self.loads.append(("prefix", text, _at_most(place, Need.SOMETIMES), at))

    def _note_file(self, at: int, place: Place) -> None:
        """Its name may be the last of several arguments, or of several joined strings."""
        tokens, (text, is_whole) = self.tokens, self._whole_or_start(at)
        is_a_call, is_dofile = self.flow.is_a_call(at), tokens[at] == "dofile"
        inside = range(at + 2, tokens.closing(at + 1, _LONGEST_ARGUMENTS) if is_a_call else 0)
        texts = [text, *(tokens.strings.get(n, "") for n in inside)]
        if names := [*filter(_is_a_files_name, texts)]:
            self.loads.append(("file", names[-1], place, at))
        elif text and is_whole:
            self.loads += [("file", text, place, at)] if is_dofile else []
        elif text.strip():
            self.loads.append(("prefix", text, _at_most(place, Need.SOMETIMES), at))
            self.computed.append((place, at))
        elif is_a_call and self.file_names and not any(map(_LUA_FILE.search, texts)):
            self.runs_a_variable = True
        elif is_a_call and is_dofile:
            self.computed.append((place, at))

    def _need_in_its_line(self, at: int) -> Need:
        """People write `gpu and x:cuda() or x`."""
        tokens = self.tokens
        earlier = range(max(0, at - _LONGEST_ARGUMENTS), at)
        choices = (n for n in earlier if tokens[n] in ("and", "or"))
        is_chosen = any(tokens.line(n) == tokens.line(at) for n in choices)
        return Need.SOMETIMES if is_chosen else Need.ALWAYS


def _is_a_files_name(text: str) -> bool:
    """As against the end of one, as in `kind .. '-net.lua'`."""
    return bool(_LUA_FILE.search(text)) and not text.startswith(("-", "_"))


def _at_most(place: Place, need: Need) -> Place:
    return Place(place.function, min(place.need, need))


def _search_paths(tokens: Tokens, start: int) -> Iterator[SearchPath]:
    """Of what is assigned to package.path. Each part that is computed is read as a slash."""
    text, depth, last = "", 0, "="
    for at, word in enumerate(tokens.code[start : start + _LONGEST_PATH], start):
        is_whole = depth == 0 and (last.isidentifier() or last in (STRING, ")", "]"))
        if word == ";" or (is_whole and word.isidentifier()):
            break
        depth += (word == "(") - (word == ")")
        if word == STRING:
            text += tokens.strings[at] if _PART_OF_A_PATH.fullmatch(tokens.strings[at]) else ""
        elif word != "..":
            text += ";%s;" if word == "package" else "/"
        last = word
    ahead = True
    for entry in (entry.strip("/") for entry in text.split(";")):
        ahead &= entry != "%s"
        if "?" in entry:
            yield SearchPath(entry.replace("%s", "."), ahead)
