"""Lists the generations, and goes back to an earlier one."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rebuild.cuda.arch import Target, merge_targets
from rebuild.cuda.coverage import find_gpu_code
from rebuild.errors import RebuildError, UsageError
from rebuild.install.tree import Install
from rebuild.store.layout import Store, Switch
from rebuild.store.switch import exclusive, switch
from rebuild.system import files
from rebuild.system.text import listed

# How long after its last day live a generation may still have jobs.
KEEP_DAYS = 14


@dataclass(frozen=True)
class Generation:
    """`last_live` is when it stopped being live, or now; None if it never was."""

    number: int
    path: Path
    live: bool
    adopted: bool
    created: int
    last_live: int | None
    targets: tuple[Target, ...]
    toolkit: str
    size: int
    changed_by_hand: tuple[str, ...]


@dataclass(frozen=True)
class Rollback:
    """What stays behind in the generation `left`: rocks that this one lacks, and hand edits.

    With `moved_from`, the generation dates from before the store was moved, and needs `repair`.
    """

    prefix: Path
    generation: int
    left: int | None
    rocks_left_behind: tuple[str, ...] = ()
    files_left_behind: tuple[str, ...] = ()
    moved_from: str = ""


def list_generations(store: Store, *, by_content: bool = False) -> list[Generation]:
    """`by_content` is as for an `Install`."""
    numbers, ended = store.finished(), last_live(store.history(), int(time.time()))
    # What was changed by hand passes to the next generation, and from the last to the live one.
    heirs = [*numbers[1:], store.live()]
    return [
        _describe(store, n, Install(store.generation(n), by_content=by_content), ended.get(n), heir)
        for n, heir in zip(numbers, heirs, strict=False)
    ]


def last_live(switches: Sequence[Switch], now: int) -> dict[int, int]:
    """When each generation stopped being live, at the latest.

    A switch that seems older than one before it was noted by a clock that had been set back.
    """
    ended: dict[int, int] = {}
    undated: list[int] = []
    latest = 0
    for at, generation in switches:
        if latest <= at <= now:
            ended |= dict.fromkeys(undated, at)
            latest, undated = at, []
        undated.append(generation)
    return ended | dict.fromkeys(undated, now)


def roll_back(store: Store, number: int | None = None) -> Rollback:
    """To `number`, else to the generation that was live before. It also mends a lost link."""
    if not store.finished():
        raise RebuildError(
            f"{store.prefix} has no generations to go back to",
            "They appear with the first build. Is --prefix right?",
        )
    with exclusive(store):
        available, left = store.finished(), store.live()
        if number is None:
            number = _previous(store, available)
        elif number not in available:
            raise UsageError(f"there is no generation {number}", f"There are {listed(available)}.")
        before, after = store.live_install(), Install(store.generation(number))
        rocks: tuple[str, ...] = ()
        changes: tuple[str, ...] = ()
        if before and number != left:
            rocks = tuple(sorted(before.rocks.keys() - after.rocks.keys()))
            by_hand = {*hand_changes(before), *_changed_since_adoption(store, left)}
            changes = tuple(sorted(name for name in by_hand if not _alike(before, after, name)))
        if number != left:
            switch(store, number)
    moved_from = ""
    with suppress(RebuildError):
        moved_from = after.moved_from
    return Rollback(store.prefix, number, left, rocks, changes, moved_from)


def _changed_since_adoption(store: Store, number: int | None) -> list[str]:
    """The original has no record to compare with."""
    if number is None or not store.is_adopted(number):
        return []
    since = store.adoption_mark(number).stat().st_mtime_ns
    return [name for name, now in files.walk(store.generation(number)) if now.st_mtime_ns > since]


def _alike(one: Install, other: Install, name: str) -> bool:
    """Whether a change was taken along into the other generation."""
    try:
        return one.digest(name) is not None and one.digest(name) == other.digest(name)
    except RebuildError:
        return False


def _previous(store: Store, available: list[int]) -> int:
    live = store.live()
    earlier = [entry.generation for entry in store.history() if entry.generation != live]
    if earlier and earlier[-1] in available:
        return earlier[-1]
    others = [number for number in available if number != live]
    raise RebuildError(
        f"generation {earlier[-1]}, which was live before, has been removed"
        if earlier
        else "no other generation has been live",
        f"Name one: rebuild rollback {others[-1]}" if others else "There is nothing to undo.",
    )


def hand_changes(install: Install, heir: Install | None = None) -> tuple[str, ...]:
    """Those made in it, and those that it took over, unless `heir` has them too.

    A damaged record must not stand in the way of leaving its generation.
    """
    try:
        inherited = install.record.by_hand if install.record else ()
        last = (name for name in inherited if not (heir and _alike(install, heir, name)))
        return tuple(sorted({*install.changed_by_hand(), *last}))
    except RebuildError as error:
        return (error.message,)


def _describe(
    store: Store, number: int, install: Install, ended: int | None, heir: int | None
) -> Generation:
    changes = hand_changes(install, Install(store.generation(heir)) if heir else None)
    try:
        record = install.record
    except RebuildError:
        record = None
    packages = record.gpu_packages if record else []
    targets = [Target.parse(target) for package in packages for target in package.targets]
    if not packages:
        held = (code for code in find_gpu_code(install.root / "lib") if not code.is_nvidias)
        targets = [target for code in held for target in code.targets()]
    return Generation(
        number=number,
        path=install.root,
        live=number == store.live(),
        # One with no record is not ours either, whatever became of its marker.
        adopted=store.is_adopted(number) or not record,
        created=record.created if record else int(install.root.stat().st_mtime),
        last_live=ended,
        targets=merge_targets(targets),
        toolkit=packages[0].toolkit if packages else "",
        size=files.tree_size(install.root),
        changed_by_hand=changes,
    )
