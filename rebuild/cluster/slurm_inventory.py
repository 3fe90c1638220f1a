"""What `sinfo` says of the nodes."""

from typing import NamedTuple

from rebuild.cluster.gres import guess_node, parse_gres
from rebuild.cluster.model import Node, Status
from rebuild.errors import UsageError, did_you_mean

FORMAT = "%N|%G|%f|%T|%P|%c|%m|%l|%a"

_AWAY = ("drain", "fail", "inval", "future", "reboot")
_RESERVED = ("reserved", "maint")


class Row(NamedTuple):
    """One node in one partition. `reservation` is the user's own, if it is in one."""

    name: str
    gres: str
    features: str
    state: str
    partition: str
    cores: str = ""
    memory_mb: str = ""
    time_limit: str = ""
    availability: str = "up"
    reservation: str = ""

    @property
    def partition_name(self) -> str:
        return self.partition.rstrip("*")


def read_rows(text: str, partition: str | None = None) -> dict[str, Row]:
    """Each node once, in the partition to reach it through: one that is up, the default if any."""
    fields = (line.split("|") for line in text.splitlines())
    rows = [Row(*row) for row in fields if 5 <= len(row) <= len(FORMAT.split("|"))]
    if partition:
        known = {row.partition_name for row in rows}
        wanted = set(partition.split(","))
        if unknown := sorted(wanted - known):
            raise UsageError(
                f"Slurm has no partition '{unknown[0]}' with nodes",
                f"{did_you_mean(unknown[0], known)}'sinfo -s' lists them.",
            )
        rows = [row for row in rows if row.partition_name in wanted]
    best: dict[str, Row] = {}
    for row in rows:
        best[row.name] = max(
            best.get(row.name, row), row, key=lambda r: (r.availability == "up", "*" in r.partition)
        )
    return best


def node_of(row: Row) -> Node:
    guess = guess_node(row.gres, row.features)
    status: Status = "ok"
    asleep = False
    reserved = row.state.startswith(_RESERVED) or row.state.endswith("$")
    if row.state.startswith(("down", "unk")) or row.state.endswith("*"):
        status = "unreachable"
    elif row.state.startswith(_AWAY) or (reserved and not row.reservation):
        status = "skipped"
    elif row.state.startswith("power") or row.state.endswith(("~", "%", "#")):
        status, asleep = "skipped", True
    models = tuple(gpu.type or "gpu" for gpu in parse_gres(row.gres))
    return Node(
        name=row.name,
        status=status,
        detail="" if status == "ok" else f"Slurm has it as {row.state}{' (power saving)' * asleep}",
        busy=asleep,
        archs=tuple(sorted(guess.chips)),
        certain=guess.certain,
        models=models,
        gres=models,
    )
