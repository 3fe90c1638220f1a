"""What can be told of a rock's commands without starting them: they may do anything."""

import os
import shutil
import sys
from pathlib import Path

from rebuild.install.linking import missing_libraries
from rebuild.install.tree import Install
from rebuild.system import elf, process
from rebuild.system.text import listed


def commands_of(install: Install, rock: str) -> dict[str, Path]:
    """Each with the file that holds its code. luarocks puts only a wrapper for Lua into `bin`."""
    found = install.rocks.get(rock)
    names = {*(found.commands if found else ()), *install.recorded_files(rock)}
    commands = {}
    for name in sorted(name for name in names if name.startswith("bin/")):
        deployed = install.root / name
        original = install.root / found.folder / name if found else deployed
        commands[name] = original if original.is_file() and not elf.is_elf(deployed) else deployed
    return {name: file for name, file in commands.items() if file.is_file()}


def why_it_cannot_start(install: Install, program: Path) -> str:
    """Of a binary, or a script that is not Lua. Empty if nothing speaks against it."""
    head = _head(program)
    if head.startswith(b"#!"):
        words = os.fsdecode(head[2:].partition(b"\n")[0]).split()
        runners = [word for word in words if not word.startswith("-") and "=" not in word]
        runners = runners[: 2 if runners and runners[0].endswith("/env") else 1]
        path = f"{install.root}/bin:{os.environ.get('PATH', '')}:{process.SYSTEM_PATH}"
        absent = [runner for runner in runners if not shutil.which(runner, path=path)]
    elif not head.startswith(elf.MAGIC):
        return "it is not a program for Linux"
    elif _processor(head) != _processor(_head(Path(sys.executable))):
        return "it was built for another processor"
    else:
        absent = missing_libraries(program)
    return f"it needs {listed(absent)}, which this machine lacks" if absent else ""


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(256)


def _processor(header: bytes) -> bytes:
    """An ELF header's word size, byte order and machine."""
    return header[4:6] + header[18:20]
