"""Puts what a step built into the package cache, and takes it out again."""

from pathlib import Path

from rebuild.artifact.cache import Entry, PackageCache
from rebuild.artifact.merge import Artifact
from rebuild.install import linking
from rebuild.install.record import Package, fingerprint
from rebuild.plan.model import Specification, WorkStep
from rebuild.scheduler.schedule import StepResult
from rebuild.sources.edits import Change
from rebuild.system import deletion


def keep(cache: PackageCache, spec: Specification, artifact: Artifact, package: Package) -> None:
    tools = tuple(map(str, spec.library_folders))
    digests = {n: fingerprint(artifact.folder, n, artifact.built_at) for n in artifact.names}
    package = package.model_copy(update={"files": digests})
    cache.put(Entry(package=package, root=artifact.built_at, tools=tools), artifact.folder)


def restore(cache: PackageCache, step: WorkStep, folder: Path) -> StepResult | None:
    """None if the entry is damaged, or another prefix's gc has taken it since the plan."""
    if not (entry := cache.restore(step.key, folder)):
        deletion.remove(folder)
        return None
    tools = step.specification.library_folders
    gone = [old for old in entry.tools if Path(old) not in tools]
    arrived = [new for new in tools if str(new) not in entry.tools]
    for name in entry.package.files:
        # The order decides which of two libraries of one name is loaded, so the build's stays.
        linking.follow_moved_tools(folder, name, dict(zip(gone, arrived, strict=False)))
        linking.set_search_path(folder, name, offered=tools, withdrawn=gone)
    edits = (edit.partition(": ") for edit in entry.package.edits)
    changes = tuple(Change(step.name, file, why, applied=True) for file, _, why in edits)
    artifact = Artifact(folder, tuple(entry.package.files), entry.root)
    package = step.package(entry.package.edits, entry.package.skipped_cures)
    return StepResult(artifact, package, changes=changes, was_restored=True)
