"""Gets a generation into the stores of nodes with their own disks."""

import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rebuild.artifact import bundle
from rebuild.cluster import remote
from rebuild.cluster.delta_archive import Contents, DeltaArchive, NodeFiles, Packer
from rebuild.cluster.session import Session
from rebuild.events import task
from rebuild.install.tree import Install
from rebuild.system.text import some

# Compare, send, unpack and verify.
_STEPS = 4


class Delivery:
    """A node's trouble shows in its status. Close it to clean up, here and on the nodes.

    A node's store is locked from `stage` until `switch` or `close`.
    """

    def __init__(self, session: Session, install: Install) -> None:
        self._session, self._store = session, session.store
        self._members, self._left_out = bundle.members_of(install)
        self.manifest = bundle.describe(install, self._members)
        self._archives: dict[Contents, DeltaArchive] = {}
        self._packing, self._cleanup = threading.Lock(), ExitStack()
        self._locked: set[str] = set()
        # A node may have to wait until others have gone through all their steps.
        self._lease = _STEPS * session.step_seconds + session.engine.wait_left

    def stage(self, names: Sequence[str]) -> None:
        """Afterwards the generation is there, and not yet live."""
        session = self._session
        self._locked.update(names)
        listings = session.run("compare", names, remote.list_files(self._store, self._lease))
        self._locked.difference_update(
            name for name in names if session.nodes[name].status in ("unreachable", "skipped")
        )
        alike: dict[Contents, list[str]] = {}
        for name, listing in listings.items():
            with self._packing:
                contents = self._packer.choose(NodeFiles.read(listing))
            alike.setdefault(contents, []).append(name)
        for contents, group in alike.items():
            self._deliver(group, self._archive(contents))

    def switch(self, names: Sequence[str]) -> None:
        switched = self._session.run("switch", names, remote.switch(self._store, self.manifest))
        self._locked.difference_update(switched)

    def close(self) -> None:
        with self._cleanup:
            if self._locked:
                script, seconds = remote.discard(self._store), min(self._session.step_seconds, 60)
                self._session.engine.run(sorted(self._locked), script, seconds)

    def _deliver(self, names: Sequence[str], archive: DeltaArchive) -> None:
        session, size = self._session, archive.file.stat().st_size
        arrived = session.send(names, archive.file, remote.receive(self._store, self.manifest))
        for name in arrived:
            session.nodes[name] = replace(session.nodes[name], sent_bytes=size)
        unpack = remote.unpack(
            self._store, self.manifest, archive.checksum, self._lease, compressed=archive.compressed
        )
        session.run("unpack", arrived, unpack)

    def _archive(self, contents: Contents) -> DeltaArchive:
        with self._packing:
            if contents not in self._archives:
                with task(self._session.progress, "bundle", "write"):
                    self._archives[contents] = self._packer.pack(contents, self._scratch)
            return self._archives[contents]

    @cached_property
    def _packer(self) -> Packer:
        if self._left_out:
            text = f"Nodes with their own disk do not get {some(self._left_out)}"
            self._session.warn(f"{text}: a link to outside.")
        return Packer(self._store, self.manifest, self._members)

    @cached_property
    def _scratch(self) -> Path:
        scratch = tempfile.TemporaryDirectory(dir=self._store.path, suffix=".partial")
        return Path(self._cleanup.enter_context(scratch))
