"""Where the targets come from: the user, the install, and the cards that it must serve."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rebuild.configuration import Configuration
from rebuild.cuda.arch import Arch, Target, merge_targets
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version, releases_serving
from rebuild.cuda.targets import EXAMPLES, TargetList
from rebuild.errors import UsageError
from rebuild.install.package_status import InstalledPackage, served_targets
from rebuild.plan.inputs import PlanInputs
from rebuild.resolve.toolkit_fit import FETCHABLE
from rebuild.system.text import listed

THE_INSTALL = "the install"


@dataclass(frozen=True)
class TargetChoice:
    """`origin` is for people. `spare` are the install's own that no card in sight needs."""

    asked: TargetList
    origin: str
    spare: tuple[Target, ...] = ()

    @property
    def needed(self) -> TargetList:
        return TargetList(tuple(t for t in self.asked.targets if t not in self.spare))


def choose_targets(inputs: PlanInputs) -> TargetChoice:
    """Only named targets take the place of the install's own. Cards add to either."""
    request, facts = inputs.request, inputs.facts
    wanted = map(Target.parse, request.wanted.targets)
    own = merge_targets([*wanted, *served_targets(facts.installed.values())])
    named, cards, where = _named_and_cards(inputs, has_own=bool(own))
    base = named.targets if named else own

    def serves(target: Target, card: Target) -> bool:
        # PTX will do, but it is slow, and that is a fault to mend.
        natively = target.arch.machine_code_runs_on(card.arch)
        return natively or (target.serves(card.arch) and not request.mend_only)

    needed = [next((t for t in reversed(base) if serves(t, card)), card) for card in cards]
    asked = TargetList(merge_targets([*needed, *base]), bool(named and named.everything))
    if not (asked.targets or asked.everything):
        raise _no_targets(inputs)
    origins = [where] if cards else []
    if named or own:
        origins.append(inputs.config.targets_from if named else THE_INSTALL)
    spare = tuple(t for t in own if t not in needed) if cards and not named else ()
    return TargetChoice(asked, listed(dict.fromkeys(origins)), spare)


def _named_and_cards(
    inputs: PlanInputs, *, has_own: bool
) -> tuple[TargetList | None, tuple[Target, ...], str]:
    request, config, gpus = inputs.request, inputs.config, inputs.facts.gpus
    if cluster := inputs.facts.cluster:
        return config.own_targets, cluster.targets, "the nodes"
    local = tuple(map(Target, gpus.archs))
    if not request.mend_only:
        if not config.targets and (unknown := [gpu.name for gpu in gpus.gpus if not gpu.arch]):
            raise UsageError(f"cannot tell the architecture of {listed(unknown)}", EXAMPLES)
        return config.targets, () if config.targets else local, _of_this_machine(gpus)
    where = config.targets_from if config.own_targets else _of_this_machine(gpus)
    # Named targets that are served already are no reason to compile the GPU code again.
    for_gpus = config.force or any(inputs.book.recipes[n].gpu for n in request.rebuild_reasons)
    if (config.own_targets and for_gpus) or not (has_own or local):
        return config.targets, local, _of_this_machine(gpus)
    return None, tuple(map(Target, cards_to_serve(config, gpus, inputs.facts.cuda))), where


def targets_to_verify(
    config: Configuration,
    gpus: GpuSurvey,
    installed: Iterable[InstalledPackage],
    toolkit: Version | None,
) -> tuple[tuple[Target, ...], str]:
    """With no targets named and no GPU here, those that it was built for."""
    if config.targets:
        return config.targets.spelled_out(toolkit), config.targets_from
    if gpus.archs:
        return tuple(map(Target, gpus.archs)), _of_this_machine(gpus)
    return served_targets(installed), THE_INSTALL


def cards_to_serve(config: Configuration, gpus: GpuSurvey, toolkit: Version | None) -> list[Arch]:
    """What `doctor` and `repair` hold an install to: the named targets, and the cards here."""
    named = config.own_targets or TargetList(())
    targets = named.spelled_out(toolkit if named.everything else None)
    return sorted({*(target.arch.chip for target in targets), *gpus.archs})


def keeping(named: TargetList, own: Sequence[Target]) -> TargetList:
    """Named targets take the place of the install's, so advice names those that can stay too."""
    kept = [] if named.everything else [*named.targets]
    for target in reversed(own) if kept else ():
        able = releases_serving(tuple(each.arch for each in (*kept, target)))
        kept += [target] if FETCHABLE.keys() & able else []
    return TargetList(merge_targets(kept)) if kept else named


def _of_this_machine(gpus: GpuSurvey) -> str:
    trouble = f"; the driver says: {gpus.problem}" if gpus.problem else ""
    return f"this machine's GPUs ({listed(dict.fromkeys(g.name for g in gpus.gpus))}{trouble})"


def _no_targets(inputs: PlanInputs) -> UsageError:
    gpus = inputs.facts.gpus
    if inputs.facts.cluster:
        return UsageError("none of these nodes has a GPU", "Name the targets with --arch.")
    trouble = f"; the driver says: {gpus.problem}" if gpus.problem else ""
    return UsageError(
        f"no targets were named, and this machine has no GPU to take them from{trouble}",
        f"{EXAMPLES} REBUILD_ARCH, or arch in rebuild.toml, does the same. On a login node, "
        "'rebuild cluster survey --slurm' lists the nodes' targets.",
    )
