"""Finds the manual's examples, and runs them as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import MINI_TORCH, PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def follow(page, path=None):
    """Runs a page's commands in the current folder, with mini-torch in upstream's place."""
    programs = f"{Path(sys.executable).parent}:{path or os.environ['PATH']}"
    env = os.environ | {"PATH": programs, "REBUILD_SOURCE": str(MINI_TORCH)}
    commands = [["bash", "-ec", "".join(blocks(page, "sh"))]]
    commands += [[sys.executable, "-c", code] for code in blocks(page, "python")]
    output = ""
    for command in commands:
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        output += done.stdout
    return output
