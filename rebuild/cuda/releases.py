"""What each CUDA release can build and needs of the driver, for when it cannot be asked."""

import re
from functools import cache
from typing import NamedTuple

from rebuild.cuda.arch import KNOWN_CHIPS, Arch
from rebuild.errors import UsageError


class Version(NamedTuple):
    """A CUDA release, or the newest release that a driver fully supports."""

    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> "Version":
        match = re.fullmatch(r"(\d{1,2})(?:\.(\d{1,2})(?:\.\d+)?)?", text.strip(), re.ASCII)
        if not match:
            raise UsageError(f"'{text}' is not a CUDA version", "Write it like 12.4.")
        return cls(int(match[1]), int(match[2] or 0))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


# The oldest Linux driver of each release, and the version of the PTX that the release writes.
_RELEASES = {
    Version(6, 5): (340, (4, 1)),
    Version(7, 0): (346, (4, 2)),
    Version(7, 5): (352, (4, 3)),
    Version(8, 0): (367, (5, 0)),
    Version(9, 0): (384, (6, 0)),
    Version(9, 1): (387, (6, 1)),
    Version(9, 2): (396, (6, 2)),
    Version(10, 0): (410, (6, 3)),
    Version(10, 1): (418, (6, 4)),
    Version(10, 2): (440, (6, 5)),
    Version(11, 0): (450, (7, 0)),
    Version(11, 1): (455, (7, 1)),
    Version(11, 2): (460, (7, 2)),
    Version(11, 3): (465, (7, 3)),
    Version(11, 4): (470, (7, 4)),
    Version(11, 5): (495, (7, 5)),
    Version(11, 6): (510, (7, 6)),
    Version(11, 7): (515, (7, 7)),
    Version(11, 8): (520, (7, 8)),
    Version(12, 0): (525, (8, 0)),
    Version(12, 1): (530, (8, 1)),
    Version(12, 2): (535, (8, 2)),
    Version(12, 3): (545, (8, 3)),
    Version(12, 4): (550, (8, 4)),
    Version(12, 5): (555, (8, 5)),
    Version(12, 6): (560, (8, 5)),
    Version(12, 8): (570, (8, 7)),
    Version(12, 9): (575, (8, 8)),
    Version(13, 0): (580, (9, 0)),
    Version(13, 1): (590, (9, 1)),
}
RELEASES = tuple(_RELEASES)
# NVIDIA numbers its driver branches in fives.
_FIRST_UNKNOWN_DRIVER = _RELEASES[RELEASES[-1]][0] + 5

# The first release that builds each chip, and the first that no longer does.
_SUPPORT = {
    "2.0 2.1": ("6.5", "9.0"),
    "3.0 3.2": ("6.5", "11.0"),
    "3.5 3.7": ("6.5", "12.0"),
    "5.0": ("6.5", "13.0"),
    "5.2 5.3": ("7.0", "13.0"),
    "6.0 6.1 6.2": ("8.0", "13.0"),
    "7.0": ("9.0", "13.0"),
    "7.2": ("9.1", "13.0"),
    "7.5": ("10.0", "99"),
    "8.0": ("11.0", "99"),
    "8.6": ("11.1", "99"),
    "8.7": ("11.4", "99"),
    "8.9 9.0": ("11.8", "99"),
    "10.0 12.0": ("12.8", "99"),
    "10.1": ("12.8", "13.0"),
    "10.3 12.1": ("12.9", "99"),
    "8.8 11.0": ("13.0", "99"),
}
_SPANS = {
    Arch.parse(chip): (Version.parse(first), Version.parse(dropped))
    for chips, (first, dropped) in _SUPPORT.items()
    for chip in chips.split()
}


@cache
def chips_of(release: Version) -> tuple[Arch, ...]:
    """The chips that a release builds machine code for."""
    return tuple(chip for chip in KNOWN_CHIPS if _SPANS[chip][0] <= release < _SPANS[chip][1])


def has_variant(release: Version, arch: Arch) -> bool:
    """Whether a release knows the `a` or `f` in an architecture's name."""
    return release >= {"": (0, 0), "a": (12, 0), "f": (12, 9)}[arch.variant]


def releases_for(arch: Arch) -> tuple[Version, ...]:
    """The releases that build `arch`, oldest first."""
    return tuple(r for r in RELEASES if arch.chip in chips_of(r) and has_variant(r, arch))


@cache
def releases_serving(
    archs: tuple[Arch, ...], driver: Version | None = None, glibc: tuple[int, ...] = ()
) -> tuple[Version, ...]:
    """Those that build all of `archs`, and whose code runs on that driver and that glibc."""
    able = (r for r in RELEASES if all(r in releases_for(arch) for arch in archs))
    able = (r for r in able if not driver or runs_machine_code(driver, r))
    return tuple(r for r in able if not glibc or runs_on_glibc(r, glibc))


def level_of_driver(driver: str) -> Version | None:
    """The newest release that a driver such as `535.104.05` fully supports.

    None beyond either end of the table, so that no limit is made up for such a driver.
    """
    match = re.match(r"\d{3,4}(?!\d)", driver, re.ASCII)
    if not match or int(match[0]) >= _FIRST_UNKNOWN_DRIVER:
        return None
    return max((r for r, (oldest, _) in _RELEASES.items() if oldest <= int(match[0])), default=None)


def runs_machine_code(driver: Version, release: Version) -> bool:
    """From CUDA 11 on, a driver also runs the later minor releases of its major one."""
    return release <= driver or (release.major == driver.major and release.major >= 11)


def runs_on_glibc(release: Version, glibc: tuple[int, ...]) -> bool:
    return release < (12, 8) or glibc >= (2, 28)


def reads_ptx(driver: Version, ptx_version: tuple[int, int]) -> bool:
    if driver > RELEASES[-1]:
        return True
    return any(ptx_version <= ptx for r, (_, ptx) in _RELEASES.items() if r <= driver)
