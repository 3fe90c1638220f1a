from stat import S_IFDIR as FOLDER
from stat import S_IFREG as FILE

import pytest

from rebuild.store.permissions import Access, match_access, wanted_access
from tests.support import write

NAMESAKES, FOLDERS = 10, 20


@pytest.mark.parametrize(
    ("built", "namesake", "folder", "mode", "group"),
    [
        (FILE | 0o700, FILE | 0o755, 0o755, 0o755, NAMESAKES),
        (FILE | 0o644, FILE | 0o600, 0o755, 0o600, NAMESAKES),
        (FILE | 0o755, FILE | 0o644, 0o750, 0o750, FOLDERS),
        (FILE | 0o644, FILE | 0o000, 0o755, 0o644, FOLDERS),
        (FILE | 0o600, FOLDER | 0o700, 0o755, 0o644, FOLDERS),
        (FILE | 0o600, None, 0o2775, 0o664, FOLDERS),
        (FILE | 0o700, None, 0o2775, 0o775, FOLDERS),
        (FILE | 0o644, None, 0o1777, 0o644, FOLDERS),
        (FOLDER | 0o700, None, 0o2770, 0o2770, FOLDERS),
        (FOLDER | 0o700, FOLDER | 0o555, 0o700, 0o755, NAMESAKES),
    ],
)
def test_an_entry_follows_its_namesake_or_else_its_folder(built, namesake, folder, mode, group):
    namesake = None if namesake is None else Access(namesake, 0, NAMESAKES)
    wanted = wanted_access(built, namesake, Access(FOLDER | folder, 0, FOLDERS))
    assert (oct(wanted.mode & 0o7777), wanted.group) == (oct(mode), group)


def test_a_file_that_is_shared_with_a_toolchain_is_not_changed_there(tmp_path):
    original = write(tmp_path / "toolchain/lib.so", "")
    original.chmod(0o644)
    (tmp_path / "new").mkdir(mode=0o700)
    (tmp_path / "new/lib.so").hardlink_to(original)
    match_access(tmp_path / "new", None)
    modes = [path.stat().st_mode & 0o777 for path in (original, tmp_path / "new/lib.so")]
    assert modes == [0o644, 0o600]
