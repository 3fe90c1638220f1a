"""Remembers how this machine compares with the recipes' weights, for the next estimate."""

import socket
from contextlib import suppress
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.plan.estimate import seconds_left
from rebuild.plan.model import Plan
from rebuild.system import files, trust

# A shorter build is mostly start-up, and says little about the pace.
_TELLING_SECONDS = 60


def recall(config: Configuration) -> float:
    with suppress(OSError, ValueError):
        if 0 < (pace := float(_file(config).read_text())) < 1000:
            return pace
    return 1


def remember(config: Configuration, plan: Plan, seconds: float) -> None:
    if (estimate := seconds_left(plan)) >= _TELLING_SECONDS:
        with suppress(OSError):
            files.write_text(_file(config), f"{seconds / estimate:.4g}\n")


def _file(config: Configuration) -> Path:
    """Machines share caches, and a checkout may be far smaller than what the weights are for."""
    folder = trust.private_folder(config.cache, "pace")
    return folder / files.digest_text(socket.gethostname(), config.source)[:16]
