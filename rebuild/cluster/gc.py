"""Removes old generations from the stores of nodes with their own disks."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from rebuild import configuration
from rebuild.cluster import remote
from rebuild.cluster.model import Answer
from rebuild.cluster.selection import Nodes
from rebuild.cluster.session import ClusterResult, Session
from rebuild.events import Progress, silent
from rebuild.request import Options
from rebuild.store.history import KEEP_DAYS, last_live
from rebuild.store.layout import Switch
from rebuild.system.text import listed, size

_DAY = 86400


@dataclass(frozen=True)
class Cleanup:
    """One node's generations, by its own numbers. `kept` has the reason for each."""

    removed: tuple[int, ...]
    kept: Mapping[int, str]
    freed_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class ClusterCleanup(ClusterResult):
    """`cleanups` has the nodes with their own disks, by name."""

    cleanups: Mapping[str, Cleanup]


def collect_cluster_garbage(
    nodes: Nodes,
    numbers: Collection[int] = (),
    options: Options | None = None,
    *,
    keep_days: float = KEEP_DAYS,
    dry_run: bool = False,
    progress: Progress = silent,
) -> ClusterCleanup:
    """Remove from nodes with their own disks the generations named, or those no longer in use."""
    session = Session(nodes, configuration.resolve(options).prefix, progress)
    store = session.store
    store.require_install()
    cleanups: dict[str, Cleanup] = {}
    with session.exclusive():
        session.probe_all(session.probe_script)
        with session.engine.waiting(progress):
            listings = session.run_in_own_stores(
                "list", remote.list_generations(store, session.token)
            )
            alike: dict[tuple[int, ...], dict[str, Cleanup]] = {}
            for name, listing in listings.items():
                chosen = choose(listing, numbers, keep_days)
                alike.setdefault(chosen.removed, {})[name] = chosen
            for going, group in alike.items():
                script = remote.remove_generations(store, going, dry_run=dry_run)
                answers = session.run("measure" if dry_run else "clean", group, script)
                for name, answer in answers.items():
                    cleanups[name] = replace(group[name], freed_bytes=_freed(answer, going))
                    session.mark(name, "ok", _say(cleanups[name], dry_run))
    return ClusterCleanup(session.survey.nodes, session.retry, cleanups=cleanups)


def choose(listing: Answer, named: Collection[int], keep_days: float) -> Cleanup:
    """By the rules of `rebuild gc`, and by the node's own clock."""

    def marked(tag: str) -> set[int]:
        return {int(word) for word in listing.all(tag) if word.isdecimal()}

    now, present = max(marked("now"), default=0), marked("generation")
    lines = (re.fullmatch(r"([0-9]+) ([0-9]+)", line) for line in listing.all("switch"))
    switches = [Switch(int(line[1]), int(line[2])) for line in lines if line]
    ended = last_live(switches, now)
    recent = {number for number, time in ended.items() if time > now - keep_days * _DAY}
    last = {switch.generation for switch in switches[-1:]}
    reasons = {
        "live": marked("live"),
        "live when the prefix's link was lost": set() if marked("live") else last,
        "something is mounted in it": marked("mounted"),
        f"live in the last {keep_days:g} days": recent,
        "not named": present.difference(named) if named else set(),
        "the adopted original, which goes only by name": marked("adopted").difference(named),
        "changed by hand, and goes only by name": marked("changed").difference(named),
        "built on the node, and goes only by name": marked("built-there").difference(named),
    }
    kept = {
        number: why
        for number in sorted(present)
        if (why := next((why for why, numbers in reasons.items() if number in numbers), ""))
    }
    return Cleanup(tuple(sorted(present - kept.keys())), kept)


def _freed(answer: Answer, numbers: Collection[int]) -> int:
    rows = (re.fullmatch(r"([0-9]+)\s+([0-9]+)", line) for line in answer.all("kilobytes"))
    return sum(int(row[1]) * 1024 for row in rows if row and int(row[2]) in numbers)


def _say(cleanup: Cleanup, dry_run: bool) -> str:
    by_reason: dict[str, list[int]] = {}
    for number, why in cleanup.kept.items():
        by_reason.setdefault(why, []).append(number)
    gone = f"{'would remove' if dry_run else 'removed'} {listed(cleanup.removed)}"
    gone += f" ({size(cleanup.freed_bytes)})" if cleanup.removed else ""
    return "; ".join([gone, *(f"kept {listed(kept)}: {why}" for why, kept in by_reason.items())])
