"""Finds the manual's examples, and runs them as a reader would."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support import MINI_TORCH, PROJECT

PAGES = [
    str(page.relative_to(PROJECT))
    for pattern in ("*.md", "docs/**/*.md", "examples/*/README.md")
    for page in sorted(PROJECT.glob(pattern))
]
# What the shell prints after each command, before its exit status.
_END = "\x1e"


class Example(NamedTuple):
    language: str
    text: str

    def steps(self):
        """Each shell command, with the output that is shown for it."""
        if self.language == "python":
            return [(f"python -c {shlex.quote(self.text)}", "")]
        assert self.text.startswith("$ "), self.text
        return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", self.text, re.MULTILINE)


def text_of(page):
    return (PROJECT / page).read_text()


def blocks_in(page):
    """The language and the text of each."""
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", text_of(page), re.MULTILINE | re.DOTALL)


def examples_in(page):
    return [Example(*block) for block in blocks_in(page) if block[0] in ("console", "python")]


def example_in(page, start):
    found = [each for each in examples_in(page) if each.text.removeprefix("$ ").startswith(start)]
    assert len(found) == 1, f"{len(found)} examples in {page} start with {start!r}"
    return found[0]


def is_as_shown(output, shown):
    """`...` stands for any lines, or for any part of one. Spacing does not count."""

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    def pattern(line):
        return r"(?:.*\n)*?" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + r"\n"

    wanted = "".join(map(pattern, lines(shown or "...")))
    return bool(re.fullmatch(wanted, "".join(f"{line}\n" for line in lines(output))))


def follow(examples, places=None):
    """Runs them in one shell, with mini-torch in upstream's place.

    Each command must print what is shown. It must succeed, unless an `error:` is shown.
    `places` has further folders of the test's that stand for those in the manual.
    """
    home = Path.home()
    folders = {"/home/me/": home, "/apps/": home / "apps", "/media/usb/": home / "usb"}
    folders |= places or {}

    def here(text):
        anywhere = rf"(?<!\S)(?:{'|'.join(folders)})"
        return re.sub(anywhere, lambda place: f"{folders[place[0]]}/", text)

    steps = [(here(line), here(shown)) for each in examples for line, shown in each.steps()]
    script = "".join(f"{command}\necho {_END}$?{_END}\n" for command, _ in steps)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    printed = subprocess.run(
        ["bash", "-c", f"exec 2>&1\n{script}"],
        env=os.environ | {"PATH": path, "REBUILD_SOURCE": str(MINI_TORCH)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    pieces = printed.split(_END)[:-1]
    assert len(pieces) == 2 * len(steps), f"the shell ended early:\n{printed}"
    for (command, shown), output, status in zip(steps, pieces[::2], pieces[1::2], strict=True):
        fails = re.search("^error: ", shown, re.MULTILINE)
        assert status == ("1" if fails else "0"), f"$ {command}\n{output}"
        assert is_as_shown(output, shown), f"$ {command}\n{output}\nThe manual shows:\n{shown}"
    return "".join(pieces[::2])
