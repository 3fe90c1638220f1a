"""What a log establishes: the facts that it states, and those that follow from two of them."""

from collections.abc import Iterator, Sequence

from rebuild.cuda.arch import Arch
from rebuild.cuda.releases import RELEASES, Version, chips_of, level_of_driver, runs_machine_code
from rebuild.diagnose.causes import CauseTable
from rebuild.diagnose.logsearch import Hit, Search


class LogFacts:
    """`numbers` holds what remedies may quote. It is parsed, never copied from the log."""

    def __init__(self, search: Search, table: CauseTable) -> None:
        self._search, self.table = search, table
        self.numbers: dict[str, str] = {}

    def hits(self, patterns: Sequence[str]) -> Iterator[Hit]:
        return (hit for pattern in patterns for hit in self._search.hits(pattern))

    def last_mention(self, kind: str) -> Hit | None:
        """A run ends with its innermost error, and a build with the rock that failed."""
        return max(self.hits(self.table.names[kind]), key=lambda hit: hit.place, default=None)

    def name(self, kind: str) -> str:
        hit = self.last_mention(kind)
        return hit.name if hit else ""

    def holds(self, fact: str) -> bool:
        return self.evidence(fact) is not None

    def evidence(self, fact: str) -> str | None:
        """None if `fact` does not hold, else what it adds to a finding's evidence."""
        if fact in self.table.facts:
            return "" if any(self._named(fact)) else None
        if not (toolkits := self._toolkits()):
            return None
        match fact:
            case "gpu-too-new" | "gpu-too-old":
                return self._gpu_out_of_range(toolkits[0], too_new=fact == "gpu-too-new")
            case "target-too-new" | "target-too-old":
                return self._target_out_of_range(toolkits, too_new=fact == "target-too-new")
            case "driver-too-old":
                return self._driver_too_old(toolkits[0])
        raise KeyError(fact)

    def advice_outside_torch7(self) -> str | None:
        # Python scripts often start Torch7, so its marks outweigh theirs.
        if self.holds("torch7"):
            return None
        return next((text for key, text in self.table.frameworks.items() if self.holds(key)), None)

    def _named(self, fact: str) -> Iterator[Hit]:
        return self.hits(self.table.facts[fact])

    def _toolkits(self) -> list[Version]:
        """The toolkits that the log names, the most trustworthy mention first."""
        versions = (Version.parse(hit.value) for hit in self._named("toolkit"))
        return [version for version in versions if RELEASES[0] <= version < (20, 0)]

    def _gpus(self) -> Iterator[tuple[str, tuple[Arch, ...]]]:
        for hit in self._named("capability"):
            yield "The GPU", (Arch.parse(hit.value),)
        for hit in self._named("card"):
            from rebuild.cuda.cards import chips_of_card

            if chips := chips_of_card(hit.value):
                yield hit.words, chips

    def _gpu_out_of_range(self, toolkit: Version, too_new: bool) -> str | None:
        for name, chips in self._gpus():
            limits = [_limit(toolkit, chip, too_new) for chip in chips]
            if all(limits):
                self.numbers["arch"] = ",".join(map(str, chips))
                return f"{name} is {' or '.join(map(str, chips))}; {limits[0]}"
        return None

    def _target_out_of_range(self, toolkits: list[Version], too_new: bool) -> str | None:
        for toolkit in toolkits:
            for hit in self._named("rejected-target"):
                target = Arch.from_code(hit.value)
                if limit := _limit(toolkit, target, too_new):
                    self.numbers["arch"] = str(target)
                    return f"the target is {target}; {limit}"
                if _limit(toolkit, target, not too_new):
                    return None
        return None

    def _driver_too_old(self, toolkit: Version) -> str | None:
        for hit in self._named("driver"):
            level = level_of_driver(hit.value)
            if level and not runs_machine_code(level, toolkit):
                self.numbers["driver_cuda"] = str(level)
                return f"driver {int(hit.value)} runs up to CUDA {level}, not {toolkit}"
        return None


def _limit(toolkit: Version, chip: Arch, too_new: bool) -> str | None:
    """The end of the toolkit's range that `chip` lies beyond, if it does."""
    chips = chips_of(toolkit)
    if too_new and toolkit > RELEASES[-1]:
        return None
    if too_new:
        return f"CUDA {toolkit} builds up to {chips[-1]}" if chip > chips[-1] else None
    return f"CUDA {toolkit} builds from {chips[0]} up" if chip < chips[0] else None
