"""The nodes that Slurm has reserved for this user. A job for one must name the reservation."""

import grp
import os
import pwd
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from ClusterShell.NodeSet import NodeSet, NodeSetException

from rebuild.cluster.slurm_requests import value_of


def own_reservations(
    listing: str, user: str, groups: Collection[str], options: Sequence[str]
) -> dict[str, str]:
    """Each such node's reservation, from `scontrol -o show reservation`.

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
        if name[1] in named.split(",") if named else admitted and all(admitted):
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


def _admits(written: str, ours: Collection[str]) -> bool:
    """A list such as `-ann,-bob` admits all others."""
    is_listed = any(name.removeprefix("-") in ours for name in written.split(","))
    return is_listed != written.startswith("-")
