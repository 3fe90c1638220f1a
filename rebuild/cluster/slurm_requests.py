"""What our jobs ask Slurm for, reservations included, and how to read its refusals."""

import grp
import math
import os
import pwd
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from ClusterShell.NodeSet import NodeSet, NodeSetException

from rebuild.cluster.slurm_inventory import Row, parse_gres
from rebuild.errors import UsageError

ANY_GPU = "--gres=gpu:1"

_SCRIPT_MB, _CHECK_MB = 256, 2000
_BUILD_CORES, _BUILD_MB_PER_CORE, _BUILD_SECONDS = 16, 1500, 4 * 3600
_BUSY = ("nodes are busy", "timed out", "temporarily", "not available (down", "immediate")
# With one of these changed, a job would run elsewhere, or its answer would be lost.
_OURS = (
    "--nodelist -w --nodes -N --ntasks -n --partition -p --job-name -J --output -o --error -e "
    "--input -i --immediate -I --chdir -D --array -a --wrap --wait -W --label -l --pty --test-only"
)
# srun reads these, and sbatch does not.
_VARIABLES = {
    "SLURM_ACCOUNT": "--account",
    "SLURM_QOS": "--qos",
    "SLURM_RESERVATION": "--reservation",
    "SLURM_CONSTRAINT": "--constraint",
    "SLURM_GRES": "--gres",
    "SLURM_GPUS": "--gpus",
    "SLURM_TIMELIMIT": "--time",
    "SLURM_MEM_PER_NODE": "--mem",
    "SLURM_MEM_PER_CPU": "--mem-per-cpu",
    "SLURM_MEM_PER_GPU": "--mem-per-gpu",
}


def users_option(typed: str) -> str:
    """One argument for srun or sbatch, however it was spaced. No shell ever sees it."""
    match = re.fullmatch(r"(--[a-z][\w-]*)(?:(?:=| +)(.*))?|(-[a-zA-Z]) *(.*)", typed, re.DOTALL)
    if not match or "\0" in typed:
        raise UsageError(
            f"'{typed}' is not an option for Slurm", "Write it like --slurm-option=--account=lab."
        )
    if (name := match[1] or match[3]) in _OURS.split():
        raise UsageError(
            f"--slurm-option cannot change {name}",
            "Leave it out; --nodes, --partition and --build-partition say where jobs run.",
        )
    if match[3]:
        return name + match[4]
    return name if match[2] is None else f"{name}={match[2]}"


def from_variables(env: Mapping[str, str]) -> list[str]:
    return [f"{option}={env[name]}" for name, option in _VARIABLES.items() if env.get(name)]


def value_of(options: Sequence[str], long: str, short: str = "") -> str:
    """What the last of the user's options of that name says."""
    starts = tuple(filter(None, [f"{long}=", short]))
    values = [o.removeprefix(start) for o in options for start in starts if o.startswith(start)]
    return "".join(values[-1:])


def gpu_requests(row: Row) -> list[list[str]]:
    """One job sees only the card that it was given, so each type needs a job."""
    types = [gpu.type for gpu in parse_gres(row.gres)]
    return [[f"--gres=gpu:{kind}:1" if kind else ANY_GPU] for kind in types] or [[]]


def demanding_a_gpu(partitions: str, qos_records: str, users: Sequence[str]) -> set[str]:
    """From scontrol's listings: the partitions where their QOS, or the user's, has that minimum."""
    strict = set(re.findall(r"(?m)^QOS=([^(]+).* MinTRESPJ=\S*\bgres/gpu=[1-9]", qos_records))
    chosen = value_of(users, "--qos", "-q").lower()
    listed = re.findall(r"(?m)^PartitionName=(\S+).* QoS=(\S+)", partitions)
    return {name for name, qos in listed if strict & {qos.lower(), chosen}}


def own_reservations(
    listing: str, user: str, groups: Collection[str], options: Sequence[str]
) -> dict[str, str]:
    """The nodes reserved for this user, each with the reservation that a job for it must name.

    `listing` is from `scontrol -o show reservation`.
    If the user's `options` name one, only that counts, and Slurm judges whether they may use it.
    """
    named, account = value_of(options, "--reservation"), value_of(options, "--account", "-A")
    who = {"Users": [user], "Groups": groups, "Accounts": [account.lower()] if account else []}
    found: dict[str, str] = {}
    for line in listing.splitlines():
        name = re.match(r"ReservationName=(.+?) StartTime=", line)
        fields = dict(re.findall(r" (\w+)=(?!\(null\))(\S+)", line))
        if not name or fields.get("State") != "ACTIVE":
            continue
        admitted = [_admits(fields[key], ours) for key, ours in who.items() if key in fields]
        is_ours = name[1] in named.split(",") if named else admitted and all(admitted)
        if is_ours:
            with suppress(NodeSetException):
                found |= dict.fromkeys(NodeSet(fields.get("Nodes", "")), name[1])
    return found


def this_user() -> tuple[str, list[str]]:
    """The user's name, and those of their groups."""
    user, groups = "", []
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    for number in {os.getgid(), *os.getgroups()}:
        with suppress(KeyError):
            groups.append(grp.getgrgid(number).gr_name)
    return user, groups


def for_script(row: Row, seconds: float, users: Sequence[str], *, checks: bool) -> list[str]:
    """Where memory is scheduled, a job that names none asks for all of the node's."""
    megabytes = min(_CHECK_MB if checks else _SCRIPT_MB, number(row.memory_mb) // 4)
    return [*_memory(megabytes, _SCRIPT_MB // 2, users), f"--time={_minutes(row, seconds)}"]


def choose_builders(candidates: Sequence[Row]) -> tuple[Row, set[str]]:
    """The node to size a build job by, and all that may take it.

    Idle ones are preferred, first those with no GPU. With none, Slurm knows which comes free first.
    """
    idle = [row for row in candidates if row.state == "idle"]
    best = [row for row in idle if not parse_gres(row.gres)] or idle or candidates
    return max(best, key=lambda row: number(row.cores)), {row.name for row in best}


def for_build(row: Row, cores: int | None, users: Sequence[str]) -> list[str]:
    cores = min(cores or _BUILD_CORES, number(row.cores) or 1)
    megabytes = min(cores * _BUILD_MB_PER_CORE, number(row.memory_mb))
    memory = _memory(megabytes, _BUILD_MB_PER_CORE, users)
    return [f"--cpus-per-task={cores}", *memory, f"--time={_minutes(row, _BUILD_SECONDS)}"]


def is_busy(stderr: str) -> bool:
    """Only Slurm's own last word counts: a site's rule may say anything before it."""
    return any(sign in stderr.strip().rpartition("\n")[2].lower() for sign in _BUSY)


def is_refusal(stderr: str) -> bool:
    denied = re.search("Unable to allocate resources|job submission failed", stderr)
    return bool(denied) and not is_busy(stderr)


def quoted(stderr: str, otherwise: str) -> str:
    """A site's reason comes on the lines before Slurm's own "Unspecified error"."""
    lines = (re.sub(r"^s(run|batch): (error: )?", "", line).strip() for line in stderr.split("\n"))
    return "; ".join(list(dict.fromkeys(filter(None, lines)))[-12:]) or otherwise


def number(text: str) -> int:
    return int(digits) if (digits := text.rstrip("+")).isdecimal() else 0


def _memory(megabytes: int, least: int, users: Sequence[str]) -> list[str]:
    """A node with next to none is one whose memory the site has not declared."""
    named = any(re.match(r"--mem(=|-per-)", option) for option in users)
    return [] if named or megabytes < least else [f"--mem={megabytes}M"]


def _minutes(row: Row, seconds: float) -> int:
    """A job that asks for more than its partition allows never starts."""
    wanted = math.ceil(seconds / 60) + 1
    limit = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", row.time_limit)
    if not limit:
        return wanted
    days, hours, minutes = (int(part or 0) for part in limit.groups())
    return max(1, min(wanted, (days * 24 + hours) * 60 + minutes))


def _admits(written: str, ours: Collection[str]) -> bool:
    """A list such as `-ann,-bob` admits all others."""
    is_listed = any(name.removeprefix("-") in ours for name in written.split(","))
    return is_listed != written.startswith("-")
