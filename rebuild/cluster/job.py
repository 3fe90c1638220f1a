"""A build that runs in a Slurm job, and reports its progress and result on tagged lines."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rebuild import configuration
from rebuild.builder.known_recipes import recipes_for
from rebuild.builder.run import carry_out
from rebuild.cluster.slurm import Slurm
from rebuild.cuda.arch import Target
from rebuild.cuda.releases import Version
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress
from rebuild.plan.facts import Cluster, Request
from rebuild.request import Options

_TAG = "::job:: "


def stage_in_job(
    slurm: Slurm, nodes: Sequence[str], request: Request, progress: Progress
) -> int | None:
    """The number of the generation that the job built, which is not yet live."""
    wanted, cluster = request.config, request.cluster
    assert cluster
    order = {
        "names": request.names,
        "options": wanted.as_options(),
        "targets": list(map(str, cluster.targets)),
        "driver": cluster.oldest_driver and str(cluster.oldest_driver),
    }
    results: list[dict[str, Any]] = []
    noise = [""]

    def on_line(line: str) -> None:
        if not line.startswith(_TAG):
            noise[0] = line.strip() or noise[0]
            progress(Event("note", line))
        elif "kind" in (said := json.loads(line.removeprefix(_TAG))):
            progress(Event(**said))
        else:
            results.append(said)

    command = [sys.executable, "-m", __name__, json.dumps(order, default=os.fspath)]
    slurm.compile_on(nodes, command, wanted.jobs, on_line)
    if not results:
        raise RebuildError(
            f"the build job ended without a result: {noise[0] or 'its node may have gone down'}",
            "Run it again; finished packages are kept. The node must see this Python too.",
        )
    if "message" in results[0]:
        error = RebuildError(results[0]["message"], results[0]["hint"])
        if log := results[0]["log"]:
            error.log = Path(log)
        raise error
    number: int | None = results[0]["generation"]
    return number


def _say(**facts: object) -> None:
    sys.stdout.write(f"{_TAG}{json.dumps(facts, default=os.fspath)}\n")
    sys.stdout.flush()


def _relay(event: Event) -> None:
    if not event.plan:
        _say(kind=event.kind, text=event.text, task=event.task, fraction=event.fraction)


def _main(order: dict[str, Any]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # The node's own variables and rebuild.toml must not change what the plan has shown.
        config = configuration.resolve(Options(**order["options"]), alone=True)
        driver = Version.parse(order["driver"]) if order["driver"] else None
        cluster = Cluster(tuple(map(Target.parse, order["targets"])), driver)
        request = Request(order["names"], config, recipes_for(config), cluster=cluster)
        built = carry_out(request, _relay, make_live=False)
        _say(generation=built.generation if built.logs else None)
    except RebuildError as error:
        _say(message=error.message, hint=error.hint, log=error.log)
    except OSError as error:
        _say(message=str(error), hint="Mend that and run again.", log=None)
    except KeyboardInterrupt:
        sys.exit("the job was cancelled, or ran out of time")


if __name__ == "__main__":
    _main(json.loads(sys.argv[1]))
