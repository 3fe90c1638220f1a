"""What the caller asks for. `settings` fills in what is left open."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The common command-line options, under the same names.

    One that is None comes from its `REBUILD_*` variable, else `rebuild.toml`, else the default.
    """

    arch: str | Sequence[str] | None = None
    prefix: StrPath | None = None
    source: StrPath | None = None
    recipes: StrPath | Sequence[StrPath] | None = None
    toolkit: StrPath | None = None
    compiler: StrPath | None = None
    driver_cuda: str | None = None
    lua_heap: str | None = None
    cache: StrPath | None = None
    jobs: int | None = None
    fetch_toolchain: bool | None = None
    ptx: bool | None = None
    upstream: bool | None = None
    force: bool | None = None
