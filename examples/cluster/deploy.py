#!/usr/bin/env python3
"""Deploys torch-stack to a Slurm partition, and gives busy nodes a second chance.

Usage: deploy.py PARTITION PREFIX. Other settings come from REBUILD_* and rebuild.toml.
"""

import sys

import rebuild

partition, prefix = sys.argv[1:]
options = rebuild.Options(prefix=prefix)
try:
    everywhere = rebuild.Nodes(slurm=True, partition=partition)
    fates = {n.name: n for n in rebuild.deploy_cluster("torch-stack", everywhere, options).nodes}
    if skipped := [name for name, node in fates.items() if node.status == "skipped"]:
        again = rebuild.Nodes(slurm=True, partition=partition, nodes=",".join(skipped))
        fates |= {node.name: node for node in rebuild.verify_cluster(again, options).nodes}
except rebuild.RebuildError as error:
    sys.exit(f"{error.message}\n{error.hint}")

for node in fates.values():
    print(node.name, node.status, node.detail)
sys.exit(any(node.status != "ok" for node in fates.values()))
