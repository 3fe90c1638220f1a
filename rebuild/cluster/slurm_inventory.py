"""What `sinfo` says of the nodes, and what their GRES and features say of their GPUs."""

import re
from functools import cache
from typing import NamedTuple

from rebuild.cluster.model import Node, Status
from rebuild.cuda import cards
from rebuild.cuda.arch import KNOWN_CHIPS, Arch
from rebuild.errors import UsageError, did_you_mean

FORMAT = "%N|%G|%f|%T|%P|%c|%m|%l|%a"

_AWAY = ("drain", "fail", "inval", "future", "reboot")
_RESERVED = ("reserved", "maint")
_CAPABILITY = re.compile(r"(?P<label>gpu_cc:|cc|sm_?)(?P<major>\d{1,2}?)\.?(?P<minor>\d)", re.ASCII)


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


class GpuGres(NamedTuple):
    """`type` keeps the site's letter case, which requests must repeat. It may be empty."""

    type: str
    number: int


class Guess(NamedTuple):
    """No chips and not certain: a GPU of any kind."""

    chips: frozenset[Arch]
    certain: bool


@cache
def parse_gres(text: str) -> tuple[GpuGres, ...]:
    """The GPUs in `gpu:a100:3(S:1,3),shard:8,gpu:2`."""
    counts: dict[str, int] = {}
    for resource in re.sub(r"\([^()]*\)", "", text).split(","):
        name, *fields = resource.strip().replace(":no_consume", "").split(":")
        if name.lower() != "gpu":
            continue
        counted = bool(fields) and re.fullmatch(r"[0-9]{1,9}", fields[-1]) is not None
        number = int(fields.pop()) if counted else 1
        kind = fields[0] if fields else ""
        counts[kind] = counts.get(kind, 0) + number
    return tuple(GpuGres(kind, number) for kind, number in counts.items() if number)


@cache
def guess_node(gres: str, features: str) -> Guess:
    """Features are asked only where a type leaves doubt."""
    guesses = [guess_type(gpu.type) for gpu in parse_gres(gres)]
    guesses = [guess if guess.certain else _narrowed(guess, features) for guess in guesses]
    chips = frozenset(chip for guess in guesses for chip in guess.chips)
    return Guess(chips, all(guess.certain for guess in guesses))


def guess_type(name: str) -> Guess:
    if cards.is_mig_profile(name):
        return Guess(frozenset(cards.chips_of_mig_profile(name)), certain=False)
    chips = cards.chips_of_family(name) or cards.chips_of_card(name)
    return Guess(frozenset(chips), certain=len(chips) == 1)


def guess_feature(feature: str) -> Guess:
    name = feature.strip().lower()
    if match := _CAPABILITY.fullmatch(name):
        chips = frozenset({Arch(int(match["major"]), int(match["minor"]))} & set(KNOWN_CHIPS))
        # Some sites tag a node with every sm_ that it can run.
        return Guess(chips, certain=bool(chips) and not match["label"].startswith("sm"))
    # Features also name processors and racks, so a bare number is not taken for a card.
    name = re.sub(r"^gpu_(sku|gen):", "", name)
    return Guess(frozenset(), False) if name.isdigit() else guess_type(name)


def _narrowed(guess: Guess, features: str) -> Guess:
    hints = [guess_feature(feature) for feature in features.split(",")]
    for certain in (True, False):
        named = frozenset(chip for hint in hints if hint.certain == certain for chip in hint.chips)
        if chips := (named & guess.chips if guess.chips else named):
            return Guess(chips, certain and len(chips) == 1)
    return guess
