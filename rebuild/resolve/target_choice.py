"""Where the targets come from: the user, this machine's GPUs, the nodes, or the install."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rebuild.configuration import Configuration
from rebuild.cuda.arch import Arch, Target, merge_targets
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.cuda.targets import EXAMPLES, TargetList
from rebuild.errors import UsageError
from rebuild.install.package_status import InstalledPackage
from rebuild.plan.inputs import Cluster, Repair, Request
from rebuild.system.text import listed, some

_THE_INSTALL = "the install"


@dataclass(frozen=True)
class TargetChoice:
    """`origin` is for people. Of `asked`, those in `droppable` go if no toolkit builds them all.

    `hint` is added to the error if none does.
    """

    asked: TargetList
    origin: str
    droppable: tuple[Target, ...] = ()
    hint: str = ""


def choose_targets(request: Request, installed: Iterable[InstalledPackage]) -> TargetChoice:
    """For a plan that has GPU packages in it."""
    config, book, served = request.config, request.book, served_targets(installed)
    if request.cluster:
        return _for_nodes(config, request.cluster, served)
    if request.repair:
        # Named targets that are served already are no reason to compile the GPU code again.
        for_gpus = config.force or any(book.recipes[name].gpu for name in request.faults)
        if not (config.own_targets and for_gpus) and (served or request.repair.cards):
            return _for_repair(config, request.repair, served)
    if request.adding and served and not config.targets:
        return _for_repair(config, Repair(tuple(request.gpus.archs)), served)
    only_dragged_in = not any(book.recipes[name].gpu for name in book.in_order(request.names))
    if only_dragged_in and served and not config.targets:
        return TargetChoice(TargetList(served), _THE_INSTALL)
    return _named_or_local(config, request.gpus, served)


def targets_to_verify(
    config: Configuration,
    gpus: GpuSurvey,
    installed: Iterable[InstalledPackage],
    toolkit: Version | None,
) -> tuple[tuple[Target, ...], str]:
    """With no targets named and no GPU here, those that it was built for."""
    served = served_targets(installed)
    if not (config.targets or gpus.gpus):
        return served, _THE_INSTALL
    choice = _named_or_local(config, gpus, served)
    return choice.asked.spelled_out(toolkit), choice.origin


def cards_to_serve(config: Configuration, gpus: GpuSurvey, toolkit: Version | None) -> list[Arch]:
    """What `doctor` and `repair` hold an install to."""
    if named := config.own_targets:
        release = toolkit if named.everything else None
        return sorted({target.arch.chip for target in named.spelled_out(release)})
    return gpus.archs


def most_that_fit(
    choice: TargetChoice, fits: Callable[[Sequence[Target]], bool]
) -> tuple[Target, ...]:
    """Those that cannot be dropped, and as many of the others as can be, the newest first."""
    kept = [target for target in choice.asked.targets if target not in choice.droppable]
    for target in reversed(choice.droppable):
        kept += [target] if fits([*kept, target]) else []
    return merge_targets(kept)


def served_targets(installed: Iterable[InstalledPackage]) -> tuple[Target, ...]:
    """The targets that an install's GPU libraries hold, or were built for if they are gone."""
    targets: list[Target] = []
    with_code = [f for f in installed if f.gpu_code or (f.package and f.package.targets)]
    leading = [found for found in with_code if not found.follows]
    for found in leading or [found for found in with_code if found.package]:
        held = [target for code in found.gpu_code for target in code.targets()]
        targets += map(Target.parse, found.package.targets) if found.package else held
    return merge_targets(targets)


def _named_or_local(
    config: Configuration, gpus: GpuSurvey, served: tuple[Target, ...]
) -> TargetChoice:
    if config.targets:
        return TargetChoice(config.targets, config.targets_from)
    if unknown := [gpu.name for gpu in gpus.gpus if not gpu.arch]:
        raise UsageError(f"cannot tell the architecture of {listed(unknown)}", EXAMPLES)
    trouble = f"; the driver says: {gpus.problem}" if gpus.problem else ""
    if gpus.gpus:
        models = listed(dict.fromkeys(gpu.name for gpu in gpus.gpus))
        origin = f"this machine's GPUs ({models}{trouble})"
        return TargetChoice(TargetList(tuple(map(Target, gpus.archs))), origin)
    now = f" The install was built with --arch {TargetList(served)}." if served else ""
    raise UsageError(
        f"no targets were named, and this machine has no GPU to take them from{trouble}",
        f"{EXAMPLES} REBUILD_ARCH, or arch in rebuild.toml, does the same. On a login node, "
        f"'rebuild cluster survey --slurm' lists the nodes' targets.{now}",
    )


def _for_repair(config: Configuration, repair: Repair, served: tuple[Target, ...]) -> TargetChoice:
    if not repair.cards:
        return TargetChoice(TargetList(served), _THE_INSTALL)
    needed = [
        next((t for t in reversed(served) if t.arch.machine_code_runs_on(card)), Target(card))
        for card in repair.cards
    ]
    origin = config.targets_from if config.own_targets else "this machine's GPUs"
    return TargetChoice(
        TargetList(merge_targets([*needed, *served])),
        f"{origin} and {_THE_INSTALL}",
        droppable=tuple(target for target in served if target not in needed),
    )


def _for_nodes(config: Configuration, nodes: Cluster, served: tuple[Target, ...]) -> TargetChoice:
    if named := config.own_targets:
        more = (t for t in nodes.targets if not any(own.serves(t.arch) for own in named.targets))
        asked = TargetList(merge_targets([*more, *named.targets]), named.everything)
        return TargetChoice(asked, f"the nodes and {config.targets_from}")
    # Deploying to some of the nodes must not take their code from the others.
    if not (targets := merge_targets([*nodes.targets, *served])):
        raise UsageError("none of these nodes has a GPU", "Name the targets with --arch.")
    hint = ""
    if extra := [target for target in served if target not in nodes.targets]:
        hint = (
            f"The install's {some(extra, 9)} stay, since other nodes may need them; to "
            f"drop them, add --arch {TargetList(nodes.targets)}."
        )
    return TargetChoice(TargetList(targets), "the nodes", hint=hint)
