"""Chooses a toolkit and a host compiler for the targets."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rebuild.cuda.arch import Target
from rebuild.cuda.compilers import Compiler
from rebuild.cuda.toolkits import Toolkit
from rebuild.resolve.toolkit_fit import (
    FETCHABLE,
    ToolkitRequirements,
    extra_libraries,
    objection,
    on_conda_forge,
    targets_with,
    toolkit_download,
    unfitness,
)
from rebuild.resolve.toolkit_refusal import NoToolkit, nothing_fits
from rebuild.system.glibc import dotted
from rebuild.toolchain.model import OLD_GLIBC, Download


@dataclass(frozen=True)
class Choice:
    """`extras` are libraries that the toolkit lacks, and that come by themselves."""

    toolkit: Toolkit
    targets: tuple[Target, ...]
    download: Download | None = None
    extras: Mapping[str, Download] = field(default_factory=dict)


def choose_toolkit(
    needs: ToolkitRequirements,
    installed: Sequence[Toolkit],
    compilers: Sequence[Compiler],
    *,
    fetch: bool = True,
) -> Choice | NoToolkit:
    """An installed toolkit before a download, and machine code before the PTX route.

    `fetch` is false when the user named a toolkit by its path.
    """
    offered = [on_conda_forge(version, needs) for version in FETCHABLE if fetch]
    candidates = [*installed, *(offered if needs.may_fetch else ())]
    usable = [t for t in candidates if not objection(t, needs, compilers)]
    if not usable:
        return nothing_fits(needs, installed, offered, compilers)

    def rank(toolkit: Toolkit) -> tuple[bool, ...]:
        return (
            not all(toolkit.builds(target.arch) for target in needs.targets.targets),
            toolkit in offered,
            str(toolkit.path) != needs.preferred,
            needs.driver is not None and toolkit.version > needs.driver,
        )

    best = min(usable, key=rank)
    download = toolkit_download(best.version, needs) if best in offered else None
    return Choice(best, targets_with(best, needs), download, extra_libraries(best, needs))


def choose_compiler(toolkit: Toolkit | None, compilers: Sequence[Compiler]) -> Compiler | None:
    return next((c for c in compilers if not unfitness(c, toolkit)), None)


def compiler_download(version: str) -> Download:
    # The oldest C library that conda-forge has, so that the result runs on old nodes too.
    machine = "64" if platform.machine() == "x86_64" else platform.machine()
    specs = (f"gcc={version}", f"gxx={version}", f"sysroot_linux-{machine}={dotted(OLD_GLIBC)}")
    return Download(f"gcc-{version}", specs, 150)


def prefix_in(download: Path, system: Sequence[str]) -> Path:
    """Where conda-forge puts the headers and libraries of CUDA."""
    return download / "targets" / ("x86_64-linux" if "x86_64" in system else "sbsa-linux")
