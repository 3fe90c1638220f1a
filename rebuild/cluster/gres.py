"""What Slurm's GRES and features say of a node's GPUs."""

import re
from functools import cache
from typing import NamedTuple

from rebuild.cuda import cards
from rebuild.cuda.arch import KNOWN_CHIPS, Arch

_CAPABILITY = re.compile(r"(?P<label>gpu_cc:|cc|sm_?)(?P<major>\d{1,2}?)\.?(?P<minor>\d)", re.ASCII)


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
