"""What one Lua file loads, read from its tokens, so that comments and strings do not count."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from rebuild.rocks.knowledge import known

_TOKEN = re.compile(
    r"""
      --\[(?P<comment_level>=*)\[.*?(?:\](?P=comment_level)\]|\Z) | --[^\n\r]*
    | \[(?P<level>=*)\[(?P<long>.*?)(?:\](?P=level)\]|\Z)
    | "(?P<double>(?:\\z\s*+|\\\r\n|\\.|[^"\\\n])*+)"?
    | '(?P<single>(?:\\z\s*+|\\\r\n|\\.|[^'\\\n])*+)'?
    | (?P<word>[A-Za-z_]\w*) | \d\w*(?:\.\w+)? | (?P<sign>\.\.\.?|[^\s\w])
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_OPENS = ("function", "if", "do", "repeat")
_CLOSES = ("end", "until")
_PROTECTS = ("pcall", "xpcall")
_RUNS_A_FILE = ("dofile", "loadfile", "include")
_RUNS_A_COMMAND = ("popen", "execute")
_COMPILER = re.compile(r"(^|[\s;&|(])(gcc|cc|cpp)\s")
_LUA_FILE = r"\w\.lua$"
_LOOK_AHEAD = 12
_LONGEST_PATH = 200
# Not a pattern, nor the option of debug.getinfo, by which scripts find their own folder.
_PART_OF_A_PATH = re.compile(r"(?!S$)[\w ./;?%+-]*")


class Need(IntEnum):
    """How surely something is loaded."""

    OPTIONAL = 0
    SOMETIMES = 1
    ALWAYS = 2


class Load(NamedTuple):
    """A `prefix` is the start of a name that is put together at run time."""

    kind: Literal["module", "file", "prefix"]
    name: str
    need: Need


class SearchPath(NamedTuple):
    """A template such as `lib/?.lua`. One that is `ahead` is searched before the install."""

    template: str
    ahead: bool = False


@dataclass
class LuaFile:
    """`opened` are libraries that it gives to the FFI. `tables` are names that it indexes."""

    loads: list[Load] = field(default_factory=list)
    paths: list[SearchPath] = field(default_factory=list)
    opened: set[str] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    runs_commands: bool = False

    @property
    def runs_a_compiler(self) -> bool:
        return self.runs_commands and any(map(_COMPILER.search, self.strings))


class _Token(NamedTuple):
    kind: Literal["word", "string", "sign"]
    text: str

    @property
    def code(self) -> str:
        return "" if self.kind == "string" else self.text


def read_lua(data: bytes) -> LuaFile:
    text = data.decode(errors="replace").removeprefix("\ufeff")
    tokens = list(_tokens(text.partition("\n")[2] if text.startswith("#!") else text))
    code = ["", "", *(token.code for token in tokens), ""]
    found, lenient = LuaFile(), known().lenient_requires
    # The blocks and brackets that are open, each with how surely what is inside it runs.
    inside, by_variable = [Need.ALWAYS], False
    for at, token in enumerate(tokens):
        owner, before, word, after = code[at : at + 4]
        member = before in (".", ":")
        if token.kind == "string":
            found.strings.add(token.text)
        elif word == "(":
            inside.append(Need.OPTIONAL if before in _PROTECTS else inside[-1])
        elif word in _OPENS:
            inside.append(min(inside[-1], Need.SOMETIMES))
        elif word == ")" or word in _CLOSES:
            del inside[max(1, len(inside) - 1) :]
        elif token.kind == "word" and before != "function":
            following = tokens[at + 1 : at + _LOOK_AHEAD]
            need = min(inside[-1], Need.SOMETIMES) if before in ("and", "or") else inside[-1]
            if (f"{owner}.{word}" if member else word) in lenient:
                found.loads += _module(following, Need.OPTIONAL)
            elif word == "require" and not member and (after != "," or inside[-1] == Need.OPTIONAL):
                found.loads += _module(following, need)
            elif word in _RUNS_A_FILE:
                found.loads += (named := _file(following, need))
                by_variable |= not named and after == "("
            elif word == "load" and member and owner == "ffi":
                found.opened |= {load.name for load in _module(following, need)}
            elif word in ("path", "cpath") and (owner, after) == ("package", "="):
                found.paths += _search_paths(tokens[at + 2 : at + _LONGEST_PATH])
            found.runs_commands |= word in _RUNS_A_COMMAND
            if after == "." and not member:
                found.tables.add(word)
    if by_variable:
        names = (text for text in sorted(found.strings) if re.search(_LUA_FILE, text))
        found.loads += [Load("file", name, Need.SOMETIMES) for name in names]
    return found


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        match match.lastgroup:
            case "word":
                yield _Token("word", match[0])
            case "sign":
                yield _Token("sign", match[0])
            case "long" | "double" | "single":
                yield _Token("string", match[match.lastgroup])


def _search_paths(following: list[_Token]) -> Iterator[SearchPath]:
    """Of what is assigned to package.path. Each part that is computed is read as a slash."""
    text, depth, last = "", 0, _Token("sign", "=")
    for token in following:
        is_whole = depth == 0 and (last.kind != "sign" or last.code in (")", "]"))
        if token.code == ";" or (is_whole and token.kind == "word"):
            break
        depth += (token.code == "(") - (token.code == ")")
        if token.kind == "string":
            text += token.text if _PART_OF_A_PATH.fullmatch(token.text) else ""
        elif token.code != "..":
            text += ";%s;" if token.code == "package" else "/"
        last = token
    ahead = True
    for entry in (entry.strip("/") for entry in text.split(";")):
        ahead &= entry != "%s"
        if "?" in entry:
            yield SearchPath(entry.replace("%s", "."), ahead)


def _module(following: list[_Token], need: Need) -> list[Load]:
    """After `require` comes a string, a bracket and a string, or in a pcall a comma."""
    bracketed = bool(following) and following[0].code in ("(", ",")
    first, then = [*following[bracketed:], _Token("sign", ""), _Token("sign", "")][:2]
    if first.kind != "string" or not first.text.strip():
        return []
    if bracketed and then.code == "..":
        return [Load("prefix", first.text, min(need, Need.SOMETIMES))]
    return [Load("module", first.text.strip(), need)]


def _file(following: list[_Token], need: Need) -> list[Load]:
    """Its name may be the last of several arguments, or of several joined strings."""
    end = next((at for at, token in enumerate(following) if token.code == ")"), len(following))
    arguments = following[:1] if following and following[0].kind == "string" else following[:end]
    names = [t.text for t in arguments if t.kind == "string" and re.search(_LUA_FILE, t.text)]
    if names and (len(arguments) == 1 or arguments[0].code in ("(", ",")):
        return [Load("file", names[-1], need)]
    return [load for load in _module(following, need) if load.kind == "prefix"]
