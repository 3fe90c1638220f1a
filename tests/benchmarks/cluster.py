"""Many nodes: real sshds on loopback, which needs root, and a large Slurm inventory."""

import os
import statistics

from rebuild.cluster import remote
from tests.benchmarks.timing import REBUILD, command, median_seconds, peak_heap_mb, seconds
from tests.integration.cluster.daemons import SshNodes
from tests.integration.rig import command_rock
from tests.support import rebuild, write

HOSTS = 64
TYPES = ["v100", "a100", "1080ti", "titanx", "nvidia_h100_80gb_hbm3_1g.10gb", "tesla"]


def inventory(folder):
    rows = (
        f"n{n:05}|gpu:{TYPES[n % 6]}:4(S:0-1),shard:8|rack{n // 40},ib|idle|{partition}"
        "|64|512000|1-00:00:00|up\n"
        for n in range(10_000)
        for partition in ("all*", "gpu")
    )
    write(folder / "rows", "".join(rows))
    write(folder / "bin/sinfo", f"#!/bin/sh\nexec cat {folder}/rows\n", executable=True)
    env = os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
    taken = median_seconds(command(REBUILD, "cluster", "survey", "--slurm", "--no-probe", env=env))
    return "An inventory of 10,000 nodes", f"{taken:.2f} s", "under 1 s", taken < 1


def survey(nodes):
    ssh = [
        command("ssh", "-F", nodes.config, f"n{number}", "sh -s", input=remote.probe().encode())
        for number in range(HOSTS)
    ]
    serial = statistics.median(seconds(lambda: [one() for one in ssh]) for _ in range(3))
    ours = median_seconds(
        command(REBUILD, "cluster", "survey", *nodes.options(f"n[0-{HOSTS - 1}]")), 3
    )
    work = f"Survey of {HOSTS} SSH hosts"
    return (
        work,
        f"{ours:.1f} s, {ours / serial:.2f} of a serial loop",
        "at most 0.6",
        ours <= 0.6 * serial,
    )


def deploy_heap(folder, nodes, count, megabytes):
    prefix = nodes.private / f"p{count}-{megabytes}"
    name, _, recipes = rock = command_rock(folder / "recipes", "mine", "true")
    rebuild(*rock, "--prefix", prefix, "--fetch-toolchain")
    with (prefix / "ballast").open("wb") as ballast:
        ballast.truncate(megabytes * 1_000_000)
    return peak_heap_mb(
        "import rebuild\n"
        f"nodes = rebuild.Nodes(nodes='n[1-{count}]', ssh_config={str(nodes.config)!r})\n"
        f"options = rebuild.Options(prefix='{prefix}', recipes='{recipes}', arch='6.1')\n"
        f"assert not rebuild.deploy_cluster('{name}', nodes, options).retry"
    )


def measure(folder):
    yield inventory(folder)
    if os.geteuid() != 0:
        yield "Survey and deploy over SSH", "not run: needs root", "", True
        return
    (folder / "ssh").mkdir()
    with SshNodes(
        folder / "ssh", {f"n{n}": [("GeForce GTX 1080", "6.1")] for n in range(HOSTS)}
    ) as nodes:
        small, large = deploy_heap(folder, nodes, 2, 10), deploy_heap(folder, nodes, 8, 400)
        measured = f"{small:.0f} MB and {large:.0f} MB of heap"
        yield "Deploy 10 MB to 2 nodes, 400 MB to 8", measured, "does not grow", large < small + 10
        yield survey(nodes)
