import os

import pytest

from rebuild.toolchain import registry


def test_a_note_is_never_seen_missing_or_half_written(tmp_path):
    """Another prefix's gc would take the toolchain for unused."""
    generation = tmp_path / "install.generations/1"
    registry.register(generation, [tmp_path])
    (note,) = tmp_path.glob(".rebuild-users/*")
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: seen.append(list(registry.users(tmp_path))))
        registry.register(generation, [tmp_path])
    assert seen == [[generation]] and list(note.parent.iterdir()) == [note]
