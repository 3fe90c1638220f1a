"""What a project's README and install scripts tell people to type. None of it is ever run."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rebuild.system import logins
from rebuild.system.download import file_name
from rebuild.system.text import encoding_of

_LONGEST = 1 << 20
_README = re.compile(r"readme(\.\w+)?", re.IGNORECASE)
_FOR_INSTALLING = re.compile(
    r"""([^/]*/)? ( Dockerfile
        | (\w*[_.-])? (install|setup|deps|dependencies) [\w-]* (\.(sh|bash|md|rst|txt))? )""",
    re.IGNORECASE | re.VERBOSE,
)
# A command reaches to the end of its line or its quotation, or to the shell's next one.
_REST = r"[ \t]+(?=([^\n`;&|<>#]{1,500}))"
_TH = re.compile(rf"(?<![\w.'-])th{_REST}")
_INSTALLING = re.compile(rf"\b(luarocks|git[ \t]+clone){_REST}")
_ADDRESS = re.compile(r"(https?|git|git\+\w+|ssh|file)://[\w.:@~%+/-]+|git@[\w.-]+:[\w./~-]+")
_ROCK = re.compile(r"[A-Za-z0-9][\w.-]*")


class Address(NamedTuple):
    """`place` is as `rebuild add` takes it. `is_made` if luarocks is then told to build it."""

    place: str
    file: str
    is_made: bool = True

    @property
    def name(self) -> str:
        return file_name(self.place.partition("#")[0].rstrip("/")).removesuffix(".git").lower()


@dataclass
class Instructions:
    """`started` has the words after each `th`, and `rocks` those that are installed by name."""

    started: list[list[str]] = field(default_factory=list)
    rocks: set[str] = field(default_factory=set)
    addresses: list[Address] = field(default_factory=list)


def read_instructions(root: Path, names: Iterable[str]) -> Instructions:
    found = Instructions()
    for name in names:
        if (is_readme := _README.fullmatch(name)) or _FOR_INSTALLING.fullmatch(name):
            with suppress(OSError), open(root / name, "rb") as file:
                text = _as_text(file.read(_LONGEST))
                found.started += map(_words, _TH.findall(text) if is_readme else ())
                _add_installing(text, name, found)
    return found


def _as_text(data: bytes) -> str:
    text = re.sub(r"\r\n?", "\n", data.decode(encoding_of(data), errors="replace"))
    return re.sub(r"[^\S\n]", " ", text.replace("\\\n", " "))


def _words(command: str) -> list[str]:
    return [word.strip("'\"*()").rstrip(".,:") for word in command.split()]


def _add_installing(text: str, file: str, found: Instructions) -> None:
    cloned = None
    for program, rest in _INSTALLING.findall(text):
        words = _words(rest)
        plain = [word for word in words if not word.startswith("-")]
        if program != "luarocks":
            place = next(_cloned(words), None)
            cloned = len(found.addresses) if place else None
            found.addresses += [Address(place, file, is_made=False)] if place else []
        elif plain[1:] and plain[0] in ("install", "build") and _ADDRESS.fullmatch(plain[1]):
            found.addresses.append(Address(logins.take(plain[1]), file))
        elif plain[1:] and plain[0] == "install" and not plain[1].endswith(".rockspec"):
            found.rocks |= {plain[1].lower()} if _ROCK.fullmatch(plain[1]) else set()
        elif plain[:1] in (["make"], ["build"], ["install"]) and cloned is not None:
            found.addresses[cloned] = found.addresses[cloned]._replace(is_made=True)


def _cloned(words: list[str]) -> Iterator[str]:
    options = (n for n, word in enumerate(words[:-1]) if word in ("-b", "--branch"))
    branch = next((f"#{words[n + 1]}" for n in options if _ROCK.fullmatch(words[n + 1])), "")
    for word in filter(_ADDRESS.fullmatch, words):
        # The author had a key there, and the user may have none.
        yield logins.take(word.replace("git@github.com:", "https://github.com/")) + branch
