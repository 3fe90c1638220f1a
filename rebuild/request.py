"""Declares each option once. Flags, variables and the keys of `rebuild.toml` all come from here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

StrPath = str | os.PathLike[str]


def _option(kind: str, text: str, short: str = "") -> "Any":
    """`kind` says how it is typed and checked; `text` is for --help."""
    return field(default=None, metadata={"kind": kind, "text": text, "short": short})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The common command-line options, under the same names.

    One that is None comes from its `REBUILD_*` variable, else `rebuild.toml`, else the default.
    """

    arch: str | Sequence[str] | None = _option(
        "targets", "targets: 6.1,5.2, sm_86, 8.6+PTX, 'GTX 1080', all"
    )
    prefix: StrPath | None = _option(
        "path", "the install (default: the one on PATH, else ~/torch/install)"
    )
    source: StrPath | None = _option("path", "build from this checkout, laid out like torch/distro")
    upstream: bool | None = _option(
        "switch", "build the pinned commits, not the checkout used before"
    )
    recipes: StrPath | Sequence[StrPath] | None = _option("paths", "add or override recipes")
    forget: str | Sequence[str] | None = _option(
        "names", "stop using your recipe or amendment of this name"
    )
    server: StrPath | Sequence[StrPath] | None = _option(
        "places", "a rocks server, in place of Torch's and luarocks.org"
    )
    toolkit: StrPath | None = _option("tool", "the CUDA toolkit to use")
    compiler: StrPath | None = _option("tool", "the gcc to use")
    driver_cuda: str | None = _option(
        "version", "the CUDA level of the driver that will run the code"
    )
    fetch_toolchain: bool | None = _option(
        "switch", "get missing tools from conda-forge, CUDA under NVIDIA's licence"
    )
    mirror: StrPath | None = _option(
        "place", "a folder that 'rebuild fetch' wrote, or a site's copy of conda-forge"
    )
    ptx: bool | None = _option("switch", "add PTX, which also serves cards newer than the toolkit")
    lua_heap: str | None = _option("heap", "LuaJIT's heap (default: as it is, at first small)")
    cache: StrPath | None = _option(
        "path", "the cache, which users may share (default: ~/.cache/rebuild)"
    )
    jobs: int | None = _option(
        "count", "jobs at a time, as memory allows (default: one for each core)", "-j"
    )
    force: bool | None = _option(
        "switch", "do it anyway: build again without the cache, or overwrite a file"
    )


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")
