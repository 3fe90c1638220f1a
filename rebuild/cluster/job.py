"""What a build job runs on its node. It reports its progress and result on tagged lines."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from rebuild import configuration
from rebuild.configuration import Configuration
from rebuild.cuda.arch import Target
from rebuild.cuda.releases import Version
from rebuild.errors import RebuildError
from rebuild.events import Event, Progress
from rebuild.plan.inputs import Cluster
from rebuild.request import Options
from rebuild.sync import opened, sync_or_fail

TAG = "::job:: "


def order_for(names: Sequence[str], config: Configuration, cluster: Cluster) -> dict[str, Any]:
    """All that the job is told, as JSON has it."""
    order = {
        "names": names,
        "options": {option.name: getattr(config, option.name) for option in fields(Options)},
        "targets": list(map(str, cluster.targets)),
        "driver": cluster.oldest_driver and str(cluster.oldest_driver),
        "glibc": cluster.oldest_glibc,
        "glibc_node": cluster.glibc_node,
        "driver_node": cluster.driver_node,
    }
    return dict(json.loads(json.dumps(order, default=os.fspath)))


def read_order(order: dict[str, Any]) -> tuple[Configuration, Cluster]:
    # The node's own variables and rebuild.toml must not change what the plan has shown.
    config = configuration.resolve(Options(**order["options"]), alone=True)
    cluster = Cluster(
        targets=tuple(map(Target.parse, order["targets"])),
        oldest_driver=Version.parse(order["driver"]) if order["driver"] else None,
        oldest_glibc=(order["glibc"][0], order["glibc"][1]) if order["glibc"] else None,
        glibc_node=order["glibc_node"],
        driver_node=order["driver_node"],
    )
    return config, cluster


def build_generation(
    names: Sequence[str], config: Configuration, cluster: Cluster, progress: Progress
) -> int | None:
    """The number of a new one, which is not yet live. This machine's own cards do not count."""
    with opened(config, progress, cluster=cluster) as workspace:
        built = sync_or_fail(workspace, workspace.request(names))
    return built.generation if built.logs else None


def _say(**facts: object) -> None:
    sys.stdout.write(f"{TAG}{json.dumps(facts, default=os.fspath)}\n")
    sys.stdout.flush()


def _relay(event: Event) -> None:
    if event.kind != "planned" and (event.task or event.kind != "estimate"):
        _say(kind=event.kind, text=event.text, task=event.task, fraction=event.fraction)


def _main(note: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        config, cluster = read_order(order := json.loads(note.read_bytes())["order"])
        _say(generation=build_generation(order["names"], config, cluster, _relay))
    except RebuildError as error:
        _say(message=error.message, hint=error.hint, log=error.log)
    except OSError as error:
        _say(message=str(error), hint="Mend that and run again.", log=None)
    except KeyboardInterrupt:
        sys.exit("the job was cancelled, or ran out of time")


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
