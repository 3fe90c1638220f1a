"""Each node's GPUs and driver, and the targets that cover them all."""

import re
from dataclasses import dataclass, replace

from rebuild.cluster.groups import common_toolkits, span, toolkit_groups
from rebuild.cluster.model import Answer, Node
from rebuild.cuda import gpus
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.plan.inputs import Cluster
from rebuild.resolve.toolkit_fit import FETCHABLE


@dataclass(frozen=True)
class Survey:
    """Some nodes, and what an install for all of them must suit."""

    nodes: tuple[Node, ...]

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.nodes]

    @property
    def targets(self) -> tuple[Target, ...]:
        """Nodes that are down or drained count too: they will be back."""
        return tuple(map(Target, sorted({arch for node in self.nodes for arch in node.archs})))

    @property
    def oldest_driver(self) -> Version | None:
        """Its CUDA level, among the GPU nodes that were asked."""
        return min(filter(None, (node.driver_cuda for node in self.nodes)), default=None)

    @property
    def oldest_glibc(self) -> tuple[int, int] | None:
        """Among all nodes that were asked: those with no GPU run the install too."""
        return min(((n.glibc[0], n.glibc[1]) for n in self.nodes if n.glibc), default=None)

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
    def groups(self) -> list["Survey"]:
        return [Survey(tuple(nodes)) for nodes in toolkit_groups(self.nodes)]

    @property
    def toolkits(self) -> tuple[Version, ...]:
        return common_toolkits(self.nodes)

    @property
    def fetchable(self) -> bool:
        return any(release in FETCHABLE for release in self.toolkits)

    def describe_toolkits(self) -> str:
        return f"{span(self.toolkits)}, {'can' if self.fetchable else 'cannot'} be fetched"

    @property
    def unasked(self) -> list[str]:
        """Nodes whose driver and glibc may be older than any that is known."""
        return [node.name for node in self.nodes if not node.gpus]

    @property
    def unknown(self) -> list[str]:
        """Nodes that may have cards which the targets do not cover."""
        return [node.name for node in self.nodes if not node.certain and not node.archs]


def with_answer(node: Node, answer: Answer) -> Node:
    """The node, with what it says of itself in an answer that is ok."""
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
    if node.offers_no_gpu:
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
