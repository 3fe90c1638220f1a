"""A lock file as people save, merge and edit it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild.errors import RebuildError, UsageError
from rebuild.install import lock_file
from rebuild.install.lock_file import LockedRock, LockFile, decoded, encoded
from rebuild.install.record import AddedRock, Origin
from tests.support import write

COMMIT = "c0ffee" * 6 + "c0de"


def lock(rockspec=b"package = 'mine'\n", location="https://rocks.example/mine"):
    rock = LockedRock(
        added=AddedRock(asked=location),
        files="digest",
        rockspec=encoded(rockspec),
        recipe={"build": {"rockspec": "mine.rockspec"}},
    )
    origin = Origin(kind="git", location=location, identity=COMMIT)
    return LockFile(sources={"mine": origin}, rocks={"mine": rock})


@pytest.fixture
def file(tmp_path):
    lock_file.write_lock_file(lock(), tmp_path / "rebuild.lock")
    return tmp_path / "rebuild.lock"


@given(st.binary() | st.text().map(str.encode))
def test_any_rockspec_comes_back_byte_for_byte(file, rockspec):
    lock_file.write_lock_file(lock(rockspec), file)
    assert decoded(lock_file.read_lock_file(file).rocks["mine"].rockspec) == rockspec


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_any_editor_may_have_saved_it(file, encoding, line_end):
    file.write_text(file.read_text(), encoding, newline=line_end)
    assert lock_file.is_lock_file(file) and lock_file.read_lock_file(file) == lock()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("format = 1", "format = 2", "Upgrade rebuild"),
        ("format = 1", "<<<<<<< HEAD\nformat = 1\n=======\n>>>>>>> theirs", "conflict markers"),
        (COMMIT, "master", "neither a full commit"),
        ("recipe.build]", "recipe.built]", "lacks build.rockspec"),
        ("[sources.mine]", "[sources.other]", "does not name every source"),
        ("files =", "fils =", "Did you mean 'files'"),
        ('kind = "git"', 'kind = "git"\nsubfoldr = "a"', "Did you mean 'subfolder'"),
        ("asked =", 'server = "a"\nasked =', "Did you mean 'servers'"),
    ],
)
def test_a_spoilt_one_is_refused_with_the_cause(file, old, new, complaint):
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UsageError) as refusal:
        lock_file.read_lock_file(file)
    assert complaint in f"{refusal.value.message} {refusal.value.hint}"
    assert lock_file.is_lock_file(file)


@pytest.mark.parametrize("number", [2, 10])
def test_a_later_releases_is_not_replaced(file, number):
    lock_file.write_lock_file(lock(b"x = [[\nformat = 2\n]]"), file)
    lock_file.require_replaceable(file)
    file.write_text(file.read_text().replace("format = 1", f"format = {number}"))
    with pytest.raises(RebuildError, match="later release"):
        lock_file.require_replaceable(file)


def test_places_inside_its_folder_move_with_it(tmp_path):
    (first := tmp_path / "first").mkdir()
    lock_file.write_lock_file(lock(location=f"{first}/mine"), first / "rebuild.lock")
    moved = first.rename(tmp_path / "moved")
    assert lock_file.read_lock_file(moved / "rebuild.lock") == lock(location=f"{moved}/mine")


def test_a_generations_own_that_is_damaged_can_be_deleted(tmp_path):
    write(tmp_path / lock_file.STORED, "")
    with pytest.raises(RebuildError) as refusal:
        lock_file.stored_lock(tmp_path)
    assert "delete the file" in refusal.value.hint


def test_its_folder_is_not_taken_for_a_missing_file(file):
    with pytest.raises(UsageError, match="is a folder") as refusal:
        lock_file.read_lock_file(file.parent)
    assert str(file) in refusal.value.hint
