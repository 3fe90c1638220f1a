"""Each node's GPUs and driver, and the targets that cover them all."""

import re
from dataclasses import replace

from rebuild.cluster.groups import Group, toolkit_groups
from rebuild.cluster.model import Answer, Node, NodeList
from rebuild.cuda import gpus
from rebuild.cuda.gpus import GpuSurvey
from rebuild.plan.inputs import Cluster


class Survey(NodeList):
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
        glibc = self.oldest_glibc
        return Cluster(
            targets=self.targets,
            oldest_driver=self.oldest_driver,
            oldest_glibc=glibc,
            glibc_node=next((node.name for node in self.nodes if node.glibc == glibc), ""),
            driver_node=self.oldest_driver_node,
        )

    @property
    def unasked(self) -> list[str]:
        """Nodes whose driver and glibc may be older than any that is known."""
        return [node.name for node in self.nodes if not node.gpus]

    @property
    def unknown(self) -> list[str]:
        """Nodes that may have cards which the targets do not cover."""
        return [node.name for node in self.nodes if not node.certain and not node.archs]


def with_answer(node: Node, answer: Answer) -> Node:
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
