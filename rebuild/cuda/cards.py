"""From a card's name, as a driver, a Slurm site or a person spells it, to its architecture."""

import itertools
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from rebuild.cuda.arch import Arch

# Words that people leave out of a name.
_OPTIONAL = {"geforce", "tesla", "quadro", "grid", "jetson", "gtx", "gts", "gt", "rtx", "pro"}
_OPTIONAL |= {"ada", "blackwell", "pascal"}
_MIG_PROFILE = re.compile(r"(?<![a-z0-9])\dg\.\d{1,3}gb")
# Words about memory, board and packaging, which never change the chip.
_PACKAGING = re.compile(
    rf"{_MIG_PROFILE.pattern}(\+me)?|(?<![a-z0-9])\d{{1,3}} ?gb?(?![a-z0-9])|\d\dgb$"
    r"|nvidia|pci-?e|sxm\d?|hbm\d?e?|nvl(ink)?|dgxs(?!park)|fhhl|mig|sff|oem|super|mobile|laptop"
    r"|with|max-?q|design|generation|workstation|server|edition|collectors|(nv)?gpu"
    r"|developer|kit"
)
# What sites and board makers append to a model: a100l, K20s, RTX 4090 D, GRID T4-2Q.
_APPENDIX = re.compile(r"(?<=\d)(l|s|c|d|x|e|se|ls)$")
_BRAND_LAST = re.compile(r"(\d+)(gtx|rtx|gts|gt)(ti)?")
# Without their punctuation, 5.0-9.0 and 50 60 would be an RTX 5090 and an RTX 5060.
_ONLY_NUMBERS = re.compile(r"\d+[\W_][\d\W_]*")
_VIRTUAL_PROFILE = re.compile(r"-\d{1,2}[abcq]$")


def chips_of_card(name: str) -> tuple[Arch, ...]:
    """Every architecture that a card's name may mean: one if it is clear, none if unknown."""
    if _ONLY_NUMBERS.fullmatch(name.strip()):
        return ()
    spelt = _VIRTUAL_PROFILE.sub("", name.lower().strip())
    key = re.sub(r"[^a-z0-9]", "", _PACKAGING.sub(" ", spelt.replace("_", " ")))
    if swapped := _BRAND_LAST.fullmatch(key):
        key = swapped.expand(r"\2\1\3")
    unbranded = key.removeprefix("grid").removeprefix("tesla")
    for candidate in (key, _APPENDIX.sub("", key), unbranded, _APPENDIX.sub("", unbranded)):
        if chips := _aliases().get(candidate):
            return tuple(sorted(chips))
    return ()


def chips_of_family(name: str) -> tuple[Arch, ...]:
    return _look_up("families", re.sub(r"[ _-]", "", name.lower()))


def families() -> list[str]:
    return " ".join(_table()["families"]).split()


def chips_of_mig_profile(name: str) -> tuple[Arch, ...]:
    """The chips that offer a profile such as `1g.10gb`, which names no model itself."""
    return _look_up("mig", name.lower())


def is_mig_profile(name: str) -> bool:
    return _MIG_PROFILE.fullmatch(name.lower()) is not None


def chip_of_pci_device(device_id: int) -> Arch | None:
    for chip, ranges in _table()["pci"].items():
        for first, last in (text.split("-") for text in ranges.split()):
            if int(first, 16) <= device_id <= int(last, 16):
                return Arch.parse(chip)
    return None


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text())


def _look_up(table: str, key: str) -> tuple[Arch, ...]:
    chips = next((chips for keys, chips in _table()[table].items() if key in keys.split()), "")
    return tuple(Arch.parse(chip) for chip in chips.split())


@cache
def _aliases() -> dict[str, set[Arch]]:
    """Each card under its full name, and under that name less any of its optional words."""
    aliases: dict[str, set[Arch]] = {}
    for text, lines in _table()["cards"].items():
        chip = Arch.parse(text)
        for line, models in lines.items():
            for model in models.split(","):
                words = f"{line} {model}".lower().replace("-", "").split()
                # Only a leading RTX is a brand: the TITAN RTX is not a TITAN.
                forms = [
                    (word, "") if word in _OPTIONAL and words != ["titan", "rtx"] else (word,)
                    for word in words
                ]
                for form in itertools.product(*forms):
                    aliases.setdefault("".join(form), set()).add(chip)
    return aliases
