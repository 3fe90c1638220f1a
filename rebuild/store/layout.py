"""The store beside a prefix. Its files are plain enough for a node's POSIX sh to keep too."""

import math
import os
import re
import shlex
import time
from pathlib import Path
from typing import NamedTuple

from rebuild.errors import RebuildError
from rebuild.install.record import OWN_FOLDER
from rebuild.install.tree import Install
from rebuild.store import permissions
from rebuild.store.prefix import is_lua_tree
from rebuild.system import files
from rebuild.system.places import STORE_SUFFIX

FORMAT = 1
# Inside a generation from its start until it has passed its checks.
UNFINISHED = f"{OWN_FOLDER}/unfinished"

_SMALLEST_BLOCK = 512


class Switch(NamedTuple):
    at: int
    generation: int


class Store:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.path = prefix.with_name(prefix.name + STORE_SUFFIX)
        stated = self._read("format").strip()
        if re.fullmatch(r"[1-9][0-9]{0,2}", stated) and int(stated) > FORMAT:
            raise RebuildError(f"{self.path} was made by a later release", "Upgrade rebuild.")
        if stated not in ("", str(FORMAT)):
            raise RebuildError(
                f"{self.path / 'format'} is damaged", "Delete that file; nothing else is harmed."
            )

    def create(self) -> None:
        if not self.path.is_dir():
            self.path.mkdir(parents=True, exist_ok=True)
            if self.is_plain():
                permissions.copy_access(self.prefix, self.path)
        # The store often lies in a checkout, where this keeps it from `git clean -fd`.
        for name, text in ((".gitignore", "*\n"), ("format", f"{FORMAT}\n")):
            if not self._read(name):
                files.write_text(self.path / name, text)

    def share_own_files(self) -> None:
        """Whoever may look into the store may read its history and logs, whatever our umask is."""
        trees = (name for name in os.listdir(self.path) if name[0].isdecimal() or "partial" in name)
        permissions.match_access(self.path, None, skip=tuple(trees))

    @property
    def deployment_lock(self) -> Path:
        """Held from a deployment's survey to its switch."""
        return self.path / "deploy.lock"

    @property
    def fetch_claim(self) -> Path:
        """Uses what was fetched, until a generation does. The next run on the store removes it."""
        return self.path / "fetched.partial"

    def generation(self, number: int) -> Path:
        return self.path / str(number)

    def logs(self, number: int) -> Path:
        return self.path / "logs" / str(number)

    def link_target(self, number: int) -> str:
        return f"{self.path.name}/{number}"

    def numbers(self) -> list[int]:
        """Every generation that has a folder, finished or not."""
        return [n for n in _numbered(self.path) if not self.generation(n).is_symlink()]

    def finished(self) -> list[int]:
        """The generations that can be made live."""
        return [
            number
            for number in self.numbers()
            if is_lua_tree(root := self.generation(number)) and not (root / UNFINISHED).exists()
        ]

    def adoption_mark(self, number: int) -> Path:
        return self.path / f"{number}.adopted"

    def is_adopted(self, number: int) -> bool:
        return self.adoption_mark(number).exists()

    def allocate(self) -> int:
        """A number that was never used: its folder in logs/ outlives the generation."""
        number = max([0, *_numbered(self.path), *_numbered(self.path / "logs")]) + 1
        self.logs(number).mkdir(parents=True)
        return number

    def live(self) -> int | None:
        """The generation that the prefix names. It may be gone."""
        if not self.prefix.is_symlink():
            return None
        written, real = self.prefix.readlink(), Path(os.path.realpath(self.prefix))
        if real.parent == Path(os.path.realpath(self.path)):
            name = real.name
        else:
            name = written.name if written.parent.name == self.path.name else ""
        return int(name) if re.fullmatch(r"[0-9]+", name) else None

    def is_plain(self) -> bool:
        """Whether the prefix is an install that has yet to be adopted."""
        return not self.prefix.is_symlink() and is_lua_tree(self.prefix)

    def live_install(self) -> Install | None:
        """A generation goes by its path through the store's own name, also if that is a link."""
        if not is_lua_tree(self.prefix):
            return None
        real = self.prefix.resolve()
        return Install(self.path / real.name if real.parent == self.path.resolve() else real)

    def require_install(self) -> Install:
        if install := self.live_install():
            return install
        hint = "Name it with --prefix, or build one: rebuild project DIR --fetch-toolchain"
        # People think of torch/distro's checkout, ~/torch, as their install.
        if is_lua_tree(inner := self.prefix / "install"):
            hint = f"There is one inside it: --prefix {shlex.quote(str(inner))}"
        raise RebuildError(f"there is no Torch7 install at {self.prefix}", hint)

    def history(self) -> list[Switch]:
        """The switches that took place. Each is noted beforehand, so the last may not have."""
        lines = re.findall(r"^([0-9]+) ([0-9]+)$", self._read("history"), re.MULTILINE)
        switches = [Switch(int(at), int(number)) for at, number in lines]
        live = self.live()
        if switches and live not in (None, switches[-1].generation):
            switches.pop()
        elif len(switches) > 1 and self.is_plain():
            # An adoption is noted as two switches: to the original, and away from it.
            original = switches[-2].generation
            if self.is_adopted(original) and original not in self.numbers():
                del switches[-2:]
        return switches

    def note_switch(self, *numbers: int) -> None:
        switches = [*self.history(), *(Switch(int(time.time()), number) for number in numbers)]
        lines = [f"{at} {number}\n".encode() for at, number in switches]
        try:
            with files.replacing(self.path / "history") as file:
                file.writelines(lines)
        except OSError as error:
            if error.errno not in files.NO_ROOM or not self._read("history"):
                raise
            _overwrite(self.path / "history", lines)

    def _read(self, name: str) -> str:
        try:
            return (self.path / name).read_text(errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return ""


def _numbered(folder: Path) -> list[int]:
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted(int(name) for name in names if re.fullmatch(r"[0-9]+", name))


def _overwrite(history: Path, lines: list[bytes]) -> None:
    """A full disk is when people roll back. The blocks that the file has hold the latest lines."""
    with history.open("r+b") as file:
        room = math.ceil(history.stat().st_size / _SMALLEST_BLOCK) * _SMALLEST_BLOCK
        while sum(map(len, lines)) > room:
            del lines[0]
        file.writelines(lines)
        file.truncate()
