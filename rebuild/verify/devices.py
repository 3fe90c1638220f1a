"""Which GPUs to run kernels on, and what a failure there means."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import Gpu, GpuSurvey
from rebuild.recipe.conventions import conventions

NAME = "kernels"

_PASSED_ON = ("HOME", "XDG_CACHE_HOME")


@dataclass(frozen=True)
class Device:
    """`selector` is its entry in CUDA_VISIBLE_DEVICES."""

    gpu: Gpu
    selector: str

    @property
    def env(self) -> dict[str, str]:
        """With the user's JIT cache and its kin. CUDA_PATH says nothing to a program that runs."""
        users = {k: v for k, v in os.environ.items() if k.startswith("CUDA_") or k in _PASSED_ON}
        # nvidia-smi counts cards in bus order, and CUDA only when told to.
        return users | {"CUDA_VISIBLE_DEVICES": self.selector, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def choose_devices(
    survey: GpuSurvey, targets: Sequence[Target], visible: str | None
) -> tuple[list[Device], str]:
    """One card of each model that this process may use, and why any other is left out."""
    if survey.why_no_kernels:
        return [], survey.why_no_kernels
    gpus = survey.gpus
    by_index = {str(gpu.index): gpu for gpu in gpus}
    if visible is None:
        devices = [Device(gpu, index) for index, gpu in by_index.items()]
    else:
        entries = [e for e in re.split(r"\s*,\s*", visible.strip()) if re.match(r"\d|GPU-|MIG-", e)]
        # A UUID, or a number that Slurm counts from the job's first card, names no model.
        unknown = gpus[0] if len({gpu.name for gpu in gpus}) == 1 else None
        devices = [
            Device(by_index.get(entry) or unknown or Gpu(f"device {entry}", None), entry)
            for entry in entries
        ]
    if not devices:
        return [], "CUDA_VISIBLE_DEVICES hides every GPU"
    models = list({device.gpu.name: device for device in reversed(devices)}.values())[::-1]
    served = [d for d in models if not d.gpu.arch or any(t.serves(d.gpu.arch) for t in targets)]
    others = [f"{d.gpu.name} ({d.gpu.arch})" for d in models if d not in served]
    return served, f"not among the targets: {', '.join(others)}" if others else ""


def cuda_cannot_start(detail: str) -> bool:
    """Whether an error is the machine's, and says nothing about the build."""
    return re.search(conventions().cuda_cannot_start, detail) is not None
