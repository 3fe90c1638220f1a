"""Each node's GPUs and driver, and the targets that cover them all."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from rebuild.cluster.model import Answer, Engine, Node, fold
from rebuild.cuda import gpus, releases
from rebuild.cuda.arch import Arch, Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.events import Progress, task


@dataclass(frozen=True)
class Survey:
    nodes: tuple[Node, ...]

    @property
    def targets(self) -> tuple[Target, ...]:
        """Nodes that are down or drained count too: they will be back."""
        return tuple(map(Target, sorted({arch for node in self.nodes for arch in node.archs})))

    @property
    def oldest_driver(self) -> Version | None:
        """Its CUDA level, among the GPU nodes that were asked."""
        return min(filter(None, map(driver_of, self.nodes)), default=None)

    @property
    def unknown(self) -> list[str]:
        """Nodes that may have cards which the targets do not cover."""
        return [node.name for node in self.nodes if not node.certain and not node.archs]


def ask(
    engine: Engine, nodes: Sequence[Node], script: str, seconds: float, progress: Progress
) -> tuple[Node, ...]:
    """The same nodes, with what those that can be reached say of themselves."""
    reachable = [node.name for node in nodes if node.status == "ok"]
    if not reachable:
        return tuple(nodes)
    with task(progress, fold(reachable), "probe"):
        answers = engine.run(reachable, script, seconds)
    return tuple(described(n, answers[n.name][0]) if n.status == "ok" else n for n in nodes)


def described(node: Node, answer: Answer) -> Node:
    if answer.status != "ok":
        return replace(node, status=answer.status, detail=answer.detail)
    found = gpus_in(answer)
    glibc = re.search(r"(\d+)\.(\d+)", answer.one("glibc"))
    node = replace(
        node,
        gpus=found,
        detail=found.problem,
        machine=answer.one("machine"),
        glibc=tuple(map(int, glibc.groups())) if glibc else (),
        shares_store=bool(answer.one("shares-store")),
        live_id=answer.one("live-id"),
        listing=answer.one("listing"),
        changed=tuple(answer.all("changed")),
    )
    if not found.gpus:
        # If Slurm says there are cards, this job merely cannot see them.
        return node if node.models or found.problem else replace(node, certain=True)
    if node.certain and not node.models:
        # Slurm offers no GPU here, so no job will get one.
        return node
    return replace(
        node,
        archs=tuple(found.archs) or node.archs,
        certain=all(gpu.arch for gpu in found.gpus),
        models=tuple(dict.fromkeys(gpu.name for gpu in found.gpus)),
    )


def gpus_in(answer: Answer) -> GpuSurvey:
    """As `detect_gpus` does here: nvidia-smi first, then the kernel."""
    found = gpus.read_smi_rows(answer.all("smi"))
    if not found.gpus:
        names = {slot: name for slot, _, name in (m.partition(" ") for m in answer.all("model"))}
        devices = {slot: code for slot, _, code in (p.partition(" ") for p in answer.all("pci"))}
        found = gpus.read_kernel_facts(names, devices, answer.one("module"))
        complaint = next(filter(None, answer.all("smi")), "")
        found = replace(found, problem="" if "No devices" in complaint else complaint)
    return replace(found, device_files=bool(answer.one("device-files")))


def driver_of(node: Node) -> Version | None:
    return node.gpus.driver_cuda if node.gpus and node.archs else None


def toolkit_groups(nodes: Iterable[Node]) -> list[tuple[Version, list[Node]]]:
    """The fewest groups of GPU nodes that one CUDA release each can serve, and the newest such."""
    fitting = ((node, _releases_for(node.archs, driver_of(node))) for node in nodes if node.archs)
    groups: list[tuple[Version, list[Node]]] = []
    servable = [(node, fits) for node, fits in fitting if fits]
    for node, fits in sorted(servable, key=lambda pair: pair[1][-1]):
        if not groups or groups[-1][0] not in fits:
            groups.append((fits[-1], []))
        groups[-1][1].append(node)
    return groups


@cache
def _releases_for(archs: tuple[Arch, ...], driver: Version | None) -> list[Version]:
    return [
        release
        for release in releases.RELEASES
        if set(archs) <= set(releases.chips_of(release))
        and (not driver or releases.runs_machine_code(driver, release))
    ]
