"""How many cores, and how much memory and disk, this process may really use."""

import math
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.system import places
from rebuild.system.text import size

_ROOT = Path("/")
_MB = 1_000_000


@dataclass(frozen=True)
class Resources:
    cores: int
    memory: int

    def jobs(self, memory_mb: int) -> int:
        return max(1, min(self.cores, self.memory // (memory_mb * _MB)))

    def check_memory(self, package: str, memory_mb: int) -> None:
        if self.memory < memory_mb * _MB:
            raise RebuildError(
                f"one compiler job of {package} needs {size(memory_mb * _MB)} of memory, "
                f"and {size(self.memory)} is free",
                "Free some or ask for more (docker --memory, srun --mem). -j 1 tries anyway.",
            )


def measure() -> Resources:
    cores = [len(os.sched_getaffinity(0))]
    cores += _numbers(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE"))
    info = dict(re.findall(r"(\w+):\s+(\d+)", _read(_ROOT / "proc/meminfo")))
    free = info.get("MemAvailable") or info.get("MemTotal")
    memory = [kb * 1024 for kb in _numbers(free)]
    for group in _cgroups():
        quota = _read(group / "cpu.max").split() or [
            _read(group / f"cpu.cfs_{part}_us") for part in ("quota", "period")
        ]
        if len(limit := _numbers(*quota)) == 2:
            cores.append(math.ceil(limit[0] / limit[1]))
        memory += _numbers(_read(group / "memory.max"), _read(group / "memory.limit_in_bytes"))
    memory += [mb << 20 for mb in _numbers(os.environ.get("SLURM_MEM_PER_NODE"))]
    memory += [(mb << 20) * min(cores) for mb in _numbers(os.environ.get("SLURM_MEM_PER_CPU"))]
    return Resources(min(cores), min(memory, default=1 << 40))


def check_disk(folder: Path, needed: int, purpose: str) -> None:
    place = places.nearest_existing(folder)
    free = shutil.disk_usage(place).free
    if free < needed:
        raise RebuildError(
            f"{purpose} needs about {size(needed)} in {place}, and {size(free)} is free",
            "Free some space; 'rebuild gc' removes old generations.",
        )


def _cgroups() -> Iterator[Path]:
    """Our groups and all above them, in both versions: a limit on any of them binds."""
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or {"cpu", "memory"} & set(controllers.split(",")):
            group = Path(path.lstrip("/"))
            yield from (_ROOT / "sys/fs/cgroup" / controllers / p for p in (group, *group.parents))


def _numbers(*texts: str | None) -> list[int]:
    """Leaves out `max`, -1 and 0, which all mean no limit."""
    return [int(text) for text in texts if text and text.isdecimal() and int(text) > 0]


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
