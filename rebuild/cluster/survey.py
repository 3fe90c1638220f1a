"""Each node's GPUs and driver, and the targets that cover them all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rebuild.cluster.groups import Group, toolkit_groups
from rebuild.cluster.model import Answer, Engine, Node, fold, oldest_driver_of, targets_of
from rebuild.cuda import gpus
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.events import Progress, task
from rebuild.plan.inputs import Cluster


@dataclass(frozen=True)
class Survey:
    nodes: tuple[Node, ...]

    @property
    def targets(self) -> tuple[Target, ...]:
        """Nodes that are down or drained count too: they will be back."""
        return targets_of(self.nodes)

    @property
    def oldest_driver(self) -> Version | None:
        """Its CUDA level, among the GPU nodes that were asked."""
        return oldest_driver_of(self.nodes)

    @property
    def oldest_glibc(self) -> tuple[int, int] | None:
        """Among all nodes that were asked: those with no GPU run the install too."""
        return min(((n.glibc[0], n.glibc[1]) for n in self.nodes if n.glibc), default=None)

    @property
    def groups(self) -> list[Group]:
        return toolkit_groups(self.nodes)

    @property
    def cluster(self) -> Cluster:
        """What the planner must know."""
        driver, glibc = self.oldest_driver, self.oldest_glibc
        return Cluster(
            targets=self.targets,
            oldest_driver=driver,
            oldest_glibc=glibc,
            glibc_node=next((n.name for n in self.nodes if n.glibc == glibc), ""),
            driver_node=next(
                (n.name for n in self.nodes if driver and n.driver_cuda == driver), ""
            ),
        )

    @property
    def unasked(self) -> list[str]:
        """Nodes whose driver and glibc may be older than any that is known."""
        return [node.name for node in self.nodes if not node.gpus]

    @property
    def unknown(self) -> list[str]:
        """Nodes that may have cards which the targets do not cover."""
        return [node.name for node in self.nodes if not node.certain and not node.archs]


def ask(
    engine: Engine,
    nodes: Sequence[Node],
    script: str,
    seconds: float,
    progress: Progress,
    *,
    busy_too: bool = False,
) -> tuple[Node, ...]:
    """The same nodes, with what those that can be reached say of themselves."""
    reachable = [node.name for node in nodes if node.status == "ok" or (busy_too and node.busy)]
    if not reachable:
        return tuple(nodes)
    with task(progress, fold(reachable), "probe"):
        answers = engine.run(reachable, script, seconds)
    return tuple(described(n, answers[n.name][0]) if n.name in answers else n for n in nodes)


def ask_again(
    engine: Engine,
    nodes: Sequence[Node],
    busy: Sequence[Node],
    script: str,
    seconds: float,
    progress: Progress,
) -> tuple[Node, ...]:
    """`nodes`, after waiting for the `busy` among them as long as the user allows."""
    if not (busy and engine.may_wait):
        return tuple(nodes)
    with engine.waiting(progress):
        late = {n.name: n for n in ask(engine, busy, script, seconds, progress, busy_too=True)}
    return tuple(late.get(node.name, node) for node in nodes)


def described(node: Node, answer: Answer) -> Node:
    if answer.status != "ok":
        return node.after(answer)
    found = gpus_in(answer)
    glibc = re.search(r"(\d+)\.(\d+)", answer.one("glibc"))
    node = replace(
        node.after(answer),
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
