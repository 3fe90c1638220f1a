"""What a build job runs on its node. It reports its progress and result on tagged lines."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rebuild import configuration
from rebuild.configuration import Configuration
from rebuild.cuda.arch import Target
from rebuild.cuda.releases import Version
from rebuild.errors import RebuildError
from rebuild.events import Event
from rebuild.plan.inputs import Cluster, Request
from rebuild.request import Options
from rebuild.resolve.known_recipes import recipes_for
from rebuild.sync import carry_out

TAG = "::job:: "


def request_for(names: Sequence[str], config: Configuration, cluster: Cluster) -> Request:
    """The login node and the job both make it here, so that they plan alike."""
    book = recipes_for(config, names, has_gpus=bool(cluster.targets))
    return Request(names, config, book, cluster=cluster)


def order_for(request: Request) -> dict[str, Any]:
    """All that the job is told, as JSON has it."""
    cluster = request.cluster
    assert cluster
    order = {
        "names": request.names,
        "options": request.config.as_options(),
        "targets": list(map(str, cluster.targets)),
        "driver": cluster.oldest_driver and str(cluster.oldest_driver),
        "glibc": cluster.oldest_glibc,
        "glibc_node": cluster.glibc_node,
        "driver_node": cluster.driver_node,
    }
    return dict(json.loads(json.dumps(order, default=os.fspath)))


def request_in(order: dict[str, Any]) -> Request:
    # The node's own variables and rebuild.toml must not change what the plan has shown.
    config = configuration.resolve(Options(**order["options"]), alone=True)
    cluster = Cluster(
        targets=tuple(map(Target.parse, order["targets"])),
        oldest_driver=Version.parse(order["driver"]) if order["driver"] else None,
        oldest_glibc=(order["glibc"][0], order["glibc"][1]) if order["glibc"] else None,
        glibc_node=order["glibc_node"],
        driver_node=order["driver_node"],
    )
    return request_for(order["names"], config, cluster)


def _say(**facts: object) -> None:
    sys.stdout.write(f"{TAG}{json.dumps(facts, default=os.fspath)}\n")
    sys.stdout.flush()


def _relay(event: Event) -> None:
    if not event.plan:
        _say(kind=event.kind, text=event.text, task=event.task, fraction=event.fraction)


def _main(note: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        request = request_in(json.loads(note.read_bytes())["order"])
        built = carry_out(request, _relay, make_live=False)
        _say(generation=built.generation if built.logs else None)
    except RebuildError as error:
        _say(message=error.message, hint=error.hint, log=error.log)
    except OSError as error:
        _say(message=str(error), hint="Mend that and run again.", log=None)
    except KeyboardInterrupt:
        sys.exit("the job was cancelled, or ran out of time")


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
