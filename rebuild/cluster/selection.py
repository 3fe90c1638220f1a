"""Which nodes a command is for, and how they are reached."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError
from ClusterShell.RangeSet import RangeSetException

from rebuild.cluster.model import Engine, fold
from rebuild.cluster.slurm import Slurm
from rebuild.cluster.slurm_requests import users_option
from rebuild.cluster.ssh import Ssh
from rebuild.errors import UsageError
from rebuild.request import StrPath

_MOST_NODES = 100_000
_HOST_NAME = re.compile(r"(\w[\w.-]*@)?\w[\w.:-]*", re.ASCII)
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST_WAIT_DAYS = 14
_OF_CLUSTERSHELL = NodeSetException, RangeSetException, GroupResolverError, GroupSourceError


@dataclass(frozen=True, kw_only=True)
class Nodes:
    """Slurm's nodes, or those of a partition or a node set among them; or a node set over SSH.

    `timeout` is for each step on a node: by default 30 s to probe, and 900 s for any other.
    `wait` is how long the command may wait for busy nodes: seconds, or text such as "1h30m".
    `slurm_options` are added to every job.
    """

    slurm: bool = False
    partition: str | None = None
    nodes: str | None = None
    ssh_config: StrPath | None = None
    timeout: float | None = None
    wait: float | str | None = None
    slurm_options: str | Sequence[str] = ()

    @property
    def job_options(self) -> list[str]:
        given = self.slurm_options
        return [users_option(one) for one in ([given] if isinstance(given, str) else given)]

    @property
    def ssh_file(self) -> Path | None:
        return Path(os.path.expanduser(self.ssh_config)).absolute() if self.ssh_config else None

    def flags_naming(self, names: Iterable[str]) -> list[str]:
        """For a command line that reaches these nodes in the same way."""
        partition = ["--partition", self.partition] if self.partition else []
        file = ["--ssh-config", str(self.ssh_file)] if self.ssh_file else []
        return [*(["--slurm"] if self.slurm else []), *partition, "--nodes", fold(names), *file]


def seconds_in(duration: float | str) -> float:
    """`90`, `90s`, `30m`, `1h30m`, `2d`, or as Slurm writes it: `1:30:00`, `2-00:00:00`."""
    text, amount = str(duration).strip().lower().replace("min", "m"), r"\d{1,9}(?:\.\d+)?"
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        text = "{}d{}h{}m{}s".format(*clock.groups("0"))
    if re.fullmatch(amount, text):
        text += "s"
    if re.fullmatch(rf"({amount} ?[dhms] ?)+", text, re.ASCII):
        parts = re.findall(rf"({amount}) ?([dhms])", text)
        seconds = sum(float(count) * _SECONDS_IN[unit] for count, unit in parts)
        if seconds <= _LONGEST_WAIT_DAYS * _SECONDS_IN["d"]:
            return seconds
    raise UsageError(
        f"--wait is '{duration}', which is not a duration of up to {_LONGEST_WAIT_DAYS} days",
        "Write it like 90s, 30m, 1h30m or 2d.",
    )


def engine_for(nodes: Nodes) -> Engine:
    names = _expand(nodes.nodes) if nodes.nodes is not None else None
    wait = 0 if nodes.wait is None else seconds_in(nodes.wait)
    if nodes.slurm:
        if nodes.ssh_config:
            raise UsageError("--ssh-config is not for --slurm", "Leave out one of them.")
        return Slurm(nodes.partition, names, wait, nodes.job_options)
    if nodes.partition or not names:
        raise UsageError(
            "say how to reach the nodes",
            "Use --slurm [--partition P], or --nodes 'gpu[01-16]' for SSH.",
        )
    if wait or nodes.slurm_options:
        flag = "--wait" if wait else "--slurm-option"
        raise UsageError(f"{flag} needs --slurm", "Add that, or leave it out: SSH has no queue.")
    if nodes.ssh_file and not nodes.ssh_file.exists():
        raise UsageError(f"there is no file {nodes.ssh_file}", "Check --ssh-config.")
    return Ssh(names, nodes.ssh_file)


def _expand(pattern: str) -> list[str]:
    hint = "Write it like 'gpu[01-16],login2', or name a ClusterShell group: @gpu."
    ranges = re.findall(r"(\d{1,99})-(\d{1,99})[\],/]", pattern)
    sizes = (int(last) - int(first) for first, last in ranges)
    try:
        if max(sizes, default=0) > _MOST_NODES or len(nodes := NodeSet(pattern)) > _MOST_NODES:
            raise UsageError(f"'{pattern}' names more than {_MOST_NODES} nodes", hint)
    except (*_OF_CLUSTERSHELL, ValueError) as error:
        raise UsageError(f"'{pattern}' is not a node set: {error}", hint) from error
    if not nodes or (odd := [name for name in nodes if not _HOST_NAME.fullmatch(name)]):
        raise UsageError(f"'{odd[0] if nodes else pattern}' is not a host name", hint)
    return list(nodes)
