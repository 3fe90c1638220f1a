"""GPU architectures, and which code runs on which.

Values that `inspect` and `explain` need are named tuples: dataclasses are slow to import.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

_DOTTED = re.compile(r"(\d{1,2})\.(\d)([af]?)", re.ASCII)
_TEGRA = {(3, 2), (5, 3), (6, 2), (7, 2), (8, 7), (8, 8), (10, 1), (11, 0)}


class Arch(NamedTuple):
    """A compute capability. Variant `a` is for exactly that chip, `f` for its family."""

    major: int
    minor: int
    variant: str = ""

    @classmethod
    def parse(cls, text: str) -> "Arch":
        """From its canonical form, such as `6.1` or `9.0a`."""
        match = _DOTTED.fullmatch(text)
        if not match:
            raise ValueError(f"not an architecture: {text!r}")
        return cls(int(match[1]), int(match[2]), match[3])

    @classmethod
    def from_code(cls, code: str) -> "Arch":
        """From nvcc's form, such as `61` or `90a`."""
        digits = code.rstrip("af")
        return cls(*divmod(int(digits), 10), code[len(digits) :])

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.variant}"

    @property
    def code(self) -> str:
        return f"{self.major}{self.minor}{self.variant}"

    @property
    def chip(self) -> "Arch":
        """The GPU that this architecture is made for."""
        return Arch(self.major, self.minor)

    @property
    def virtual(self) -> "Arch":
        """The PTX architecture it is compiled from. Only 2.1 has none of its own."""
        return Arch(2, 0) if self == Arch(2, 1) else self

    @property
    def is_tegra(self) -> bool:
        return (self.major, self.minor) in _TEGRA

    def machine_code_runs_on(self, gpu: "Arch") -> bool:
        if self.variant == "a" or self.is_tegra or gpu.is_tegra:
            return self.chip == gpu.chip
        return self.major == gpu.major and self.minor <= gpu.minor

    def ptx_runs_on(self, gpu: "Arch") -> bool:
        return self.machine_code_runs_on(gpu) if self.variant else self <= gpu.chip


class Target(NamedTuple):
    """An architecture to compile machine code for, and perhaps PTX too."""

    arch: Arch
    ptx: bool = False

    @classmethod
    def parse(cls, text: str) -> "Target":
        """From its canonical form, such as `8.6+PTX`."""
        return cls(Arch.parse(text.removesuffix("+PTX")), text.endswith("+PTX"))

    def __str__(self) -> str:
        return f"{self.arch}+PTX" if self.ptx else str(self.arch)

    def serves(self, gpu: Arch) -> bool:
        return self.arch.machine_code_runs_on(gpu) or (
            self.ptx and self.arch.virtual.ptx_runs_on(gpu)
        )

    def gencode(self) -> list[str]:
        """The flags that make nvcc build it."""
        source = f"compute_{self.arch.virtual.code}"
        outputs = [f"sm_{self.arch.code}", *([source] if self.ptx else [])]
        return [flag for code in outputs for flag in ("-gencode", f"arch={source},code={code}")]


_CHIPS = """2.0 2.1 3.0 3.2 3.5 3.7 5.0 5.2 5.3 6.0 6.1 6.2 7.0 7.2 7.5 8.0 8.6 8.7 8.8 8.9 9.0
    10.0 10.1 10.3 11.0 12.0 12.1"""
KNOWN_CHIPS = tuple(Arch.parse(text) for text in _CHIPS.split())


def merge_targets(targets: Collection[Target]) -> tuple[Target, ...]:
    """Each architecture once, sorted, with PTX if any mention asked for it."""
    with_ptx = {target.arch for target in targets if target.ptx}
    return tuple(sorted({Target(target.arch, target.arch in with_ptx) for target in targets}))
