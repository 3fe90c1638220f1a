"""Chooses a toolkit for the targets; or says why each fails, and what the ways out are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rebuild.cuda import releases
from rebuild.cuda.arch import Arch, Target
from rebuild.cuda.releases import Version
from rebuild.cuda.toolkits import Toolkit
from rebuild.recipe.model import in_range
from rebuild.resolve.toolkit_fit import FETCHABLE, FETCHED_GCC, ToolkitRequirements
from rebuild.system.glibc import dotted
from rebuild.system.text import listed
from rebuild.toolchain.model import NEWER_GLIBC, Download


@dataclass(frozen=True)
class Choice:
    """`extras` are libraries that the toolkit lacks, and that come by themselves."""

    toolkit: Toolkit
    targets: tuple[Target, ...]
    download: Download | None = None
    extras: Mapping[str, Download] = field(default_factory=dict)


class NoToolkit(NamedTuple):
    """Why none fits. With `fetching_helps`, one would if it might be fetched."""

    message: str
    hint: str
    fetching_helps: bool = False


def choose_toolkit(
    needs: ToolkitRequirements, installed: Sequence[Toolkit], *, fetch: bool = True
) -> Choice | NoToolkit:
    """An installed toolkit before a download, and machine code before the PTX route.

    `fetch` is false when the user named a toolkit by its path.
    """
    offered = [needs.on_conda_forge(version) for version in FETCHABLE if fetch]
    if not (usable := needs.met_by([*installed, *(offered if needs.may_fetch else ())])):
        return _why_none_fits(needs, installed, offered)

    def rank(toolkit: Toolkit) -> tuple[bool, ...]:
        return (
            not all(toolkit.builds(target.arch) for target in needs.targets.targets),
            toolkit in offered,
            str(toolkit.path) != needs.preferred,
            needs.driver is not None and toolkit.version > needs.driver,
        )

    best = min(usable, key=rank)
    download = needs.download(best.version) if best in offered else None
    return Choice(best, needs.targets_with(best), download, needs.extra_libraries(best))


def _why_none_fits(
    needs: ToolkitRequirements, installed: Sequence[Toolkit], offered: Sequence[Toolkit]
) -> NoToolkit:
    archs = [target.arch for target in needs.targets.targets]
    if conflict := conflict_among(archs):
        return conflict
    lines = [f"no CUDA toolkit here can build for {listed(archs or ['all targets'])}:"]
    lines += [f"  {t.path} (CUDA {t.version}) {needs.objection(t)}" for t in installed]
    lines += [] if installed else ["  none was found on PATH, in CUDA_HOME or in /usr/local"]
    hints, fetching = [], replace(needs, may_fetch=True)
    completed, fitting = fetching.met_by(installed), fetching.met_by(offered)
    if completed:
        extras = next(filter(None, map(fetching.extra_libraries, completed)), [f"gcc {needs.gcc}"])
        hints.append(f"Add --fetch-toolchain to get {listed(extras)} from conda-forge.")
    elif fitting:
        hints.append(
            f"Add --fetch-toolchain to get CUDA {fitting[0].version} from conda-forge: "
            f"about {FETCHABLE[fitting[0].version][0]} MB, under NVIDIA's licence."
        )
    elif offered:
        lines.append(f"  conda-forge's ({min(FETCHABLE)} to {max(FETCHABLE)}) do not fit either")
        # Of those that build the targets, the oldest asks least of a machine.
        able = (t for t in offered if all(t.builds(x.arch) for x in needs.targets_with(t)))
        able = (t for t in able if in_range(t.version, needs.version))
        if nearest := min(able, key=lambda toolkit: toolkit.version, default=None):
            lines[-1] += f": CUDA {nearest.version} {fetching.objection(nearest)}"
    hints = hints or _ways_around(fetching, [*installed, *offered])
    if replace(needs, ptx=True).met_by(installed):
        hints.append(
            "Add --ptx to build PTX that the driver compiles for the newer card; "
            "the first start then takes minutes."
        )
    hints += _what_to_install(needs, archs, alone=not hints)
    return NoToolkit("\n".join(lines), " ".join(hints), bool(fitting or completed))


def _what_to_install(
    needs: ToolkitRequirements, archs: Sequence[Arch], *, alone: bool
) -> list[str]:
    if unknown := [arch for arch in archs if not releases.releases_for(arch)]:
        return [
            f"No CUDA up to {releases.RELEASES[-1]} builds {listed(unknown, 'or')}: "
            "install a later toolkit, and name it with --toolkit."
        ]
    glibc = min((host.glibc for host in (needs.node, needs.host) if host), default=())
    serving = releases.releases_serving(tuple(archs), glibc=glibc)
    fit = [r for r in serving if all(in_range(r, bounds) for _, bounds in needs.ranges)]
    runs = [r for r in fit if not needs.driver or releases.runs_machine_code(needs.driver, r)]
    driver = f"the driver of the node {needs.driver_node}" if needs.driver_node else "the driver"
    if not runs:
        return [f"These targets need CUDA {fit[0]} or later: upgrade {driver}."] if fit else []
    hints = [
        f"{'Install' if alone else 'Or install'} a full toolkit from CUDA {runs[0]} to "
        f"{runs[-1]} with a gcc that it accepts, and name it with --toolkit."
    ]
    return hints + [f"For a later CUDA, upgrade {driver}."] * (len(runs) < len(fit))


def _ways_around(needs: ToolkitRequirements, toolkits: Sequence[Toolkit]) -> list[str]:
    """The advice for each limit without which a toolkit would fit."""
    fetch = "Run 'rebuild fetch' for these targets where there is a network."
    without = {fetch: replace(needs, on_offer=None)}
    without["Leave out --compiler, and add --fetch-toolchain."] = replace(needs, gcc=FETCHED_GCC)
    if needs.node:
        advice = f"Leave {needs.node.name} out with --nodes, and give it an install of its own."
        without[advice] = replace(needs, node=None)
    newer = f"Build on a machine, or in a container, with glibc {dotted(NEWER_GLIBC)} or later."
    without[newer] = replace(needs, host=None)
    return [advice for advice, fewer in without.items() if fewer.met_by(toolkits)]


def conflict_among(archs: Sequence[Arch]) -> NoToolkit | None:
    """For targets that no release of CUDA has ever built together."""
    groups = compatible_groups(archs)
    if len(groups) < 2:
        return None
    old = min(groups[0], key=lambda arch: releases.releases_for(arch)[-1])
    newest_first = [arch for group in groups for arch in group][::-1]
    new = max(newest_first, key=lambda arch: releases.releases_for(arch)[0])
    each = " and ".join(f"--arch {','.join(map(str, group))}" for group in groups)
    return NoToolkit(
        f"targets {old} and {new} conflict: CUDA {releases.releases_for(old)[-1]} is the last to "
        f"build {old}, and {releases.releases_for(new)[0]} the first to build {new}",
        f"Build separate installs, each with its own --prefix: {each}.",
    )


def compatible_groups(archs: Sequence[Arch]) -> list[list[Arch]]:
    """As few groups as will do, each of which one release builds; the newest is the largest."""
    groups: list[list[Arch]] = []
    shared: set[Version] = set()
    for arch in sorted((a for a in archs if releases.releases_for(a)), reverse=True):
        shared &= set(releases.releases_for(arch))
        if not shared:
            shared = set(releases.releases_for(arch))
            groups.insert(0, [])
        groups[0].insert(0, arch)
    return groups
