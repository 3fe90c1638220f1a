"""Which glibc a machine has, and which a binary needs."""

import platform
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rebuild.system import elf

Glibc = tuple[int, int]


class Host(NamedTuple):
    """A machine that must run something, under the name that messages give it."""

    glibc: Glibc
    name: str

    def __str__(self) -> str:
        return f"{self.name} has glibc {dotted(self.glibc)}"


def dotted(glibc: Iterable[int] | None) -> str:
    return ".".join(map(str, glibc or ()))


def this_machine() -> Host | None:
    """None with another C library."""
    name, version = platform.libc_ver()
    numbers = re.match(r"(\d+)\.(\d+)", version) if name == "glibc" else None
    return Host((int(numbers[1]), int(numbers[2])), "this machine") if numbers else None


def needed_by(paths: Iterable[Path]) -> Glibc | None:
    """The oldest that has every symbol which these files ask for, by the names of the versions."""
    tables = (elf.read_section(path, ".dynstr") for path in filter(elf.is_elf, paths))
    found = (v for table in tables for v in re.findall(rb"\0GLIBC_(\d\d?)\.(\d{1,3})\b", table))
    return max(((int(major), int(minor)) for major, minor in found), default=None)


def is_too_old(host: Host | None, needed: Glibc | None) -> bool:
    """What is not known is no reason to refuse."""
    return bool(host and needed and host.glibc < needed)
