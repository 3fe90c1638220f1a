import os
import tempfile
from pathlib import Path

import pytest

from rebuild.install.sharing import groups_needed, is_open_to
from tests.support import write

LAB = 54321

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give a folder away")


@pytest.fixture
def top():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.mark.parametrize(
    ("folder", "group", "file", "needed"),
    [
        (0o711, LAB, 0o644, set()),
        (0o750, LAB, 0o644, {LAB}),
        (0o700, LAB, 0o644, None),
        (0o755, LAB, 0o600, None),
        pytest.param(0o750, 0, 0o644, None, id="the owner's own group"),
    ],
)
def test_the_narrowest_place_on_the_way_decides(top, folder, group, file, needed):
    library = write(top / "home/libmine.so", "")
    library.chmod(file)
    library.parent.chmod(folder)
    os.chown(library.parent, 0, group)
    (top / "link").symlink_to(library)
    assert groups_needed(library) == groups_needed(top / "link") == needed
    assert is_open_to(frozenset({LAB}), library) == (needed is not None)
    assert is_open_to(frozenset(), library) == (needed == set())
