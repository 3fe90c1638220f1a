"""What `fetch` says, to a person and to a script."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from rebuild.cli.output import Report
from rebuild.cli.parts import strings, table
from rebuild.errors import RebuildError
from rebuild.system.text import listed, size, some

if TYPE_CHECKING:
    from rebuild.commands.fetch import Fetched


def fetch_report(done: Fetched) -> Report:
    rows = [
        ("targets", ", ".join(strings(done.targets))),
        ("toolchains", ", ".join(download.name for download in done.toolchains)),
        ("sources", ", ".join(done.sources)),
        *(("carry too", folder) for folder in done.carry_too),
        *(("lacking", f"{module.name}: {module.problem}") for module in done.lacking),
    ]
    lines = [*table(row for row in rows if row[1])]
    if done.not_fetched:
        lines.append(f"warning: the other machine must have its own {listed(done.not_fetched)}.")
    lines.append(
        f"{shlex.quote(str(done.path))} holds {size(done.size)}. On the other machine, "
        "build with the same options, and give --mirror a copy of it."
    )
    data = {
        "path": str(done.path),
        "bytes": done.size,
        "targets": strings(done.targets),
        "toolkit": {"version": done.toolkit or None},
        "toolchains": [{"name": d.name, "licence": d.licence} for d in done.toolchains],
        "sources": [{"name": name, **origin.model_dump()} for name, origin in done.sources.items()],
        "carry_too": done.carry_too,
        "not_fetched": done.not_fetched,
        "lacking": [{"name": m.name, "problem": m.problem, "hint": m.hint} for m in done.lacking],
    }
    if not done.lacking:
        return Report(lines, data)
    names = some((module.name for module in done.lacking), 10)
    hint = "Find each one's repository, and name its URL too. All else is in the folder."
    return Report(lines, data, RebuildError(f"nothing was fetched for {names}", hint))
