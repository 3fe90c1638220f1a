"""Frees disk space: old generations, toolchains that nothing uses, and the cache's excess."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild import configuration
from rebuild.errors import RebuildError, UsageError
from rebuild.request import Options
from rebuild.store.draft import linked_toolchains
from rebuild.store.history import KEEP_DAYS, Generation, list_generations
from rebuild.store.layout import Store
from rebuild.store.switch import exclusive, remove_generation
from rebuild.system import deletion, files, places
from rebuild.system.lock import is_locked, locked
from rebuild.toolchain import registry

CACHE_BYTES = 10_000_000_000

_DAY = 86400


@dataclass(frozen=True)
class Item:
    """`kind` is generation, toolchain or cache. Of a removed one, `size` is what that frees."""

    kind: str
    path: Path
    size: int
    reason: str


@dataclass(frozen=True)
class Collected:
    removed: tuple[Item, ...]
    kept: tuple[Item, ...]


def collect_garbage(
    numbers: Collection[int] = (),
    options: Options | None = None,
    *,
    keep_days: float = KEEP_DAYS,
    cache_bytes: int = CACHE_BYTES,
    dry_run: bool = False,
) -> Collected:
    """Remove the generations named and nothing else; or else whatever is no longer in use."""
    config = configuration.resolve(options)
    store, cache = Store(config.prefix), config.cache
    cutoff = time.time() - keep_days * _DAY
    with ExitStack() as locks:
        if store.path.is_dir() and not dry_run:
            locks.enter_context(exclusive(store))
        generations = list_generations(store, by_content=True)
        if unknown := set(numbers) - {generation.number for generation in generations}:
            raise UsageError(f"there is no generation {min(unknown)}", "See 'rebuild generations'.")
        removed, kept = [], []
        for generation in generations:
            named = generation.number in numbers
            why, hint = _reason_to_keep(store, generation, named, cutoff, keep_days)
            if why and named:
                raise RebuildError(f"generation {generation.number} stays: {why}", hint)
            item = Item("generation", generation.path, generation.size, why or "not named")
            if why or (numbers and not named):
                kept.append(item)
            else:
                removed.append(replace(item, reason="named" if named else "no longer in use"))
        if not numbers:
            home = places.toolchains_folder()
            if home.is_dir() and places.can_write(home):
                if not dry_run:
                    locks.enter_context(locked(home / ".lock", str(home), wait=True))
                unused = [*_unused_toolchains(kept, {item.path for item in removed}, cutoff)]
                # Without the lock, they may belong to a fetch that is under way.
                if not (dry_run and is_locked(home / ".lock")):
                    why = "left by a fetch that was cut short"
                    unused += [Item("toolchain", path, 0, why) for path in registry.unfinished()]
                removed += [i for i in unused if not deletion.why_protected(i.path, store.prefix)]
        removed = list(_with_freed_sizes(removed))
        removed += () if numbers else _cache_excess(cache / "packages", cache_bytes)
        for item in () if dry_run else removed:
            _remove(store, item)
    return Collected(tuple(removed), tuple(kept))


def _reason_to_keep(
    store: Store, generation: Generation, named: bool, cutoff: float, days: float
) -> tuple[str, str]:
    """The reason, and what to do about it."""
    if generation.live:
        return "it is live", "Roll back first."
    if why := deletion.why_protected(generation.path):
        return why, "Unmount or unlink that first."
    if generation.last_live is None and is_locked(store.deployment_lock):
        return "a deployment is under way, and may switch to it", "Wait for that to end."
    last = [switch.generation for switch in store.history()[-1:]]
    if not store.live_install() and generation.number in last:
        return "it was live when the prefix's link was lost", "'rebuild repair' restores the link."
    if generation.last_live is not None and generation.last_live > cutoff:
        why = f"it was live in the last {days:g} days, and jobs may still use it"
        return why, "--keep-days sets that time."
    if generation.adopted and not named:
        return "it is the adopted original, which goes only by name", ""
    if generation.changed_by_hand and not named:
        return "it was changed by hand, and goes only by name", ""
    return "", ""


def _unused_toolchains(kept: list[Item], going: set[Path], cutoff: float) -> Iterator[Item]:
    linked = {toolchain for item in kept for toolchain in linked_toolchains(item.path)}
    for toolchain in registry.fetched():
        users = registry.users(toolchain)
        fetched_at = (toolchain / registry.MARKER).stat().st_mtime
        # A generation whose whole store is gone may only have moved, or not be mounted.
        in_use = any(
            user not in going and (os.path.exists(user) or not os.path.exists(user.parent))
            for user in users
        )
        if toolchain not in linked and not in_use and max([fetched_at, *users.values()]) <= cutoff:
            yield Item("toolchain", toolchain, 0, "no generation uses it")


def _with_freed_sizes(items: Iterable[Item]) -> Iterator[Item]:
    """Generations and toolchains share files, and one is freed only with its last name."""
    names: Counter[tuple[int, int]] = Counter()
    for item in items:
        freed = 0
        for _, status in files.walk(item.path):
            names[inode := (status.st_dev, status.st_ino)] += 1
            freed += status.st_size if names[inode] == status.st_nlink else 0
        yield replace(item, size=freed)


def _cache_excess(folder: Path, limit: int) -> Iterator[Item]:
    entries = {}
    for path in folder.iterdir() if folder.is_dir() else ():
        # Another user's gc may be here too.
        with suppress(FileNotFoundError):
            entries[path] = path.stat()
    total = 0
    for path, status in sorted(entries.items(), key=lambda entry: -entry[1].st_mtime):
        if path.suffix == ".partial" and status.st_mtime < time.time() - _DAY:
            yield Item("cache", path, status.st_size, "left by a killed build")
        elif path.suffix == ".tar" and (total := total + status.st_size) > limit:
            yield Item("cache", path, status.st_size, "over the cache's size; used longest ago")


def _remove(store: Store, item: Item) -> None:
    if item.kind == "cache":
        # In a shared folder, another user's entry may not be ours to remove.
        with suppress(PermissionError):
            item.path.unlink(missing_ok=True)
    elif item.kind == "toolchain":
        (item.path / registry.MARKER).unlink(missing_ok=True)
        deletion.remove(item.path, store.prefix)
    else:
        logs = store.logs(int(item.path.name))
        for log in logs.glob("*"):
            deletion.remove(log)
        remove_generation(item.path)
        item.path.with_suffix(".adopted").unlink(missing_ok=True)
        # The empty folder keeps the number from being used again.
        logs.mkdir(parents=True, exist_ok=True)
