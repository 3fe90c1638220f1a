"""How many cores and processes, and how much memory and disk, this process may really use."""

import math
import os
import re
import resource
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.errors import RebuildError
from rebuild.system import places
from rebuild.system.text import size, text_or_nothing

_ROOT = Path("/")
_MB = 1_000_000
_NO_LIMIT = 1 << 40
# Each core brings a compiler with its helpers, the files that wait, and a package's makes.
_PROCESSES_PER_CORE, _PROCESSES_BESIDES, _FEWEST_PROCESSES = 22, 40, 30


@dataclass(frozen=True)
class Resources:
    """`processes` is how many more may be started. Threads count as processes."""

    cores: int
    memory: int
    processes: int = _NO_LIMIT

    def budget(self, jobs: int | None) -> "Resources":
        """For a build that asks for so many jobs, if it does."""
        most = max(1, (self.processes - _PROCESSES_BESIDES) // _PROCESSES_PER_CORE)
        return replace(self, cores=min(jobs or self.cores, most))

    def check_processes(self) -> None:
        if self.processes < _FEWEST_PROCESSES:
            raise RebuildError(
                f"a build needs at least {_FEWEST_PROCESSES} processes, "
                f"and you may start only {max(self.processes, 0)} more",
                "End some of yours, or raise the limit (ulimit -u, docker --pids-limit).",
            )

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
    info = dict(re.findall(r"(\w+):\s+(\d+)", text_or_nothing(_ROOT / "proc/meminfo")))
    free = info.get("MemAvailable") or info.get("MemTotal")
    memory = [kb * 1024 for kb in _numbers(free)]
    processes = [_NO_LIMIT, *_left_by_ulimit()]
    for group in _cgroups():
        quota = text_or_nothing(group / "cpu.max").split() or [
            text_or_nothing(group / f"cpu.cfs_{part}_us") for part in ("quota", "period")
        ]
        if len(limit := _numbers(*quota)) == 2:
            cores.append(math.ceil(limit[0] / limit[1]))
        memory += _numbers(
            text_or_nothing(group / "memory.max"), text_or_nothing(group / "memory.limit_in_bytes")
        )
        for most in _numbers(text_or_nothing(group / "pids.max")):
            processes.append(most - sum(_numbers(text_or_nothing(group / "pids.current"))))
    memory += [mb << 20 for mb in _numbers(os.environ.get("SLURM_MEM_PER_NODE"))]
    memory += [(mb << 20) * min(cores) for mb in _numbers(os.environ.get("SLURM_MEM_PER_CPU"))]
    return Resources(min(cores), min(memory, default=_NO_LIMIT), min(processes))


def check_disk(folder: Path, needed: int, purpose: str) -> None:
    place = places.nearest_existing(folder)
    free = shutil.disk_usage(place).free
    if free < needed:
        raise RebuildError(
            f"{purpose} needs about {size(needed)} in {place}, and {size(free)} is free",
            "Free some space; 'rebuild gc' removes old generations.",
        )


def _left_by_ulimit() -> list[int]:
    """The limit is on all threads of the user, and does not bind root."""
    limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if limit == resource.RLIM_INFINITY or os.getuid() == 0:
        return []
    for process in _ROOT.glob("proc/[0-9]*"):
        with suppress(OSError):
            if process.stat().st_uid == os.getuid():
                limit -= len(os.listdir(process / "task"))
    return [limit]


def _cgroups() -> Iterator[Path]:
    """Our groups and all above them, in both versions: a limit on any of them binds."""
    for line in text_or_nothing(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or {"cpu", "memory", "pids"} & set(controllers.split(",")):
            group = Path(path.lstrip("/"))
            yield from (_ROOT / "sys/fs/cgroup" / controllers / p for p in (group, *group.parents))


def _numbers(*texts: str | None) -> list[int]:
    """Leaves out `max`, -1 and 0, which all mean no limit."""
    return [int(text) for text in texts if text and text.isdecimal() and int(text) > 0]
