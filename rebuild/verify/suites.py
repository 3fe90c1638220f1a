"""The packages' own tests, each in a process of its own: one GPU error fails all that follow."""

from collections.abc import Iterator, Mapping

from rebuild.events import Event, Progress, task
from rebuild.recipe.model import Suite
from rebuild.store.install import Install
from rebuild.text import read_text
from rebuild.verify.check import Check
from rebuild.verify.lua import literal, run_lua


def run_suite(
    package: str,
    suite: Suite,
    install: Install,
    env: Mapping[str, str],
    seconds: float,
    progress: Progress,
) -> Iterator[Check]:
    prelude = f"{read_text(suite.prelude)}\n" if suite.prelude else ""
    listing = run_lua(install, prelude + suite.list, env)
    if listing.status != "passed":
        yield Check(package, "test suite", listing.status, listing.detail)
        return
    if not listing.items:
        yield Check(package, "test suite", "failed", "it lists no tests")
        return
    with task(progress, package, "test"):
        for done, name in enumerate(sorted(listing.items)):
            progress(Event("output", f"[{100 * done // len(listing.items):3}%] {name}", package))
            code = f"{prelude}local name = {literal(name)}\n{suite.run}"
            outcome = run_lua(install, code, env, seconds)
            lacking = [what for what, sign in suite.needs.items() if sign in outcome.output]
            if outcome.status == "failed" and lacking:
                yield Check(package, f"test {name}", "not-run", f"needs {lacking[0]}")
            else:
                yield Check(package, f"test {name}", outcome.status, outcome.detail)
