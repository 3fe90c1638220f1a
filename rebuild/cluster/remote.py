"""Puts together the scripts that nodes run. Every value in them is quoted, and so stays text."""

import math
import shlex
import socket
from collections.abc import Iterable, Sequence
from pathlib import Path

from rebuild.artifact.bundle import Manifest
from rebuild.cuda.gpus import QUERIES
from rebuild.install.tree import Install
from rebuild.store.layout import Store
from rebuild.verify.lua import declaration, harness
from rebuild.verify.lua_checks import LuaCheck

# In place of a path: the generation that `unpack` left on the node.
STAGED = "staged"
# In an archive: the calls to the functions of unpack.sh that make it a whole generation.
ASSEMBLY = ".rebuild/assembly"

_ONE_STEP_SECONDS = 900
_PROBING = {"new_query": QUERIES[0], "old_query": QUERIES[1], "token": ""}


def probe(prefix: Path | None = None, token: str = "", *, listing: bool = False) -> str:
    place = str(prefix or "")
    values = _PROBING | {"prefix": place, "root": place, "token": token}
    return _script(["probe"], values, ["say_listing"] if listing else [])


def check(
    prefix: Path, root: str, install: Install, checks: Sequence[LuaCheck], sized: Iterable[str]
) -> str:
    """`install` is this machine's copy of what the node should have at `root`."""
    values = {
        "prefix": str(prefix),
        "root": root,
        "staged": _staged(install.record.id if install.record else ""),
        "interpreter": install.interpreter.name,
        "lua": install.lua_version,
        "harness": harness(),
    }
    lines = [shlex.join(["say_size", name]) for name in sized]
    for number, one in enumerate(checks):
        settings = [f"{name}={value}" for name, value in one.env.items()]
        words = (
            ["check_on_gpus", str(number)] if one.on_gpu else ["check", str(number), "-", *settings]
        )
        code = shlex.quote(declaration(one.code))
        lines.append(f"printf '%s\\n' {code} \"$harness\" | {shlex.join(words)}")
    return _script(["probe", "check"], _PROBING | values, lines)


def list_files(store: Store, lease: float) -> str:
    """Locks the node's store until `switch` or `discard`, or for `lease` seconds."""
    return _changing(store, ["discard_unfinished", "list_files"], {}, lease)


def receive(store: Store, manifest: Manifest) -> str:
    """One line, for a login shell that may be csh. What arrives is checked by `unpack`."""
    folder, file = (shlex.quote(str(p)) for p in (store.path, store.path / _incoming(manifest.id)))
    return (
        f"echo; echo ::node:: start; mkdir -p {folder} && cat >{file} && echo ::node:: end "
        f"|| rm -f {file}"
    )


def unpack(
    store: Store, manifest: Manifest, checksum: str, lease: float, *, compressed: bool
) -> str:
    values = {
        "incoming": _incoming(manifest.id),
        "staged": _staged(manifest.id),
        "checksum": checksum,
        "compressed": "yes" if compressed else "",
        "built_at": manifest.path,
        "assembly": ASSEMBLY,
    }
    return _changing(store, ["unpack"], values, lease)


def switch(store: Store, manifest: Manifest) -> str:
    places = _assignments({"prefix": str(store.prefix), "store": str(store.path), "machine": ""})
    heading = "#!/bin/sh\n# Written by rebuild. Goes back to the generation that was live before."
    rollback = "\n".join([heading, *places, *map(_read, ["store", "lock", "roll_back_by_hand"])])
    return _changing(store, ["switch"], {"staged": _staged(manifest.id), "rollback": rollback})


def discard(store: Store) -> str:
    return _changing(store, ["discard_unfinished"], {})


def roll_back(store: Store, token: str, identity: str) -> str:
    """To the generation with this id; with none, to the install that the node had by hand."""
    return _changing(store, ["roll_back"], {"token": token, "wanted": identity})


def list_generations(store: Store, token: str) -> str:
    return _script(["store", "list_generations"], {"prefix": str(store.prefix), "token": token})


def remove_generations(store: Store, numbers: Iterable[int], *, dry_run: bool) -> str:
    values = {"prefix": str(store.prefix), "going": " ".join(map(str, numbers))}
    if dry_run:
        return _script(["store", "measure_generations"], values)
    parts = ["measure_generations", "discard_unfinished", "remove_generations"]
    return _changing(store, parts, values)


def _changing(store: Store, parts: Sequence[str], values: dict[str, str], lease: float = 0) -> str:
    """A script that holds the lock of the node's store. With `lease`, the lock outlasts it."""
    locking = {
        "prefix": str(store.prefix),
        "token": "",
        "machine": socket.gethostname(),
        "lease_seconds": str(min(math.ceil(lease or _ONE_STEP_SECONDS), 10**9)),
        "more": "yes" if lease else "",
    }
    return _script(["store", "lock", "hold_lock", *parts], locking | values)


def _script(parts: Sequence[str], values: dict[str, str], lines: Sequence[str] = ()) -> str:
    return "\n".join([*_assignments(values), *map(_read, ["common", *parts]), *lines, "say end\n"])


def _assignments(values: dict[str, str]) -> list[str]:
    return [f"{name}={shlex.quote(value)}" for name, value in values.items()]


def _read(name: str) -> str:
    return (Path(__file__).with_name("scripts") / f"{name}.sh").read_text()


def _incoming(identity: str) -> str:
    return f"incoming-{identity}.partial"


def _staged(identity: str) -> str:
    return f"staged-{identity}"
