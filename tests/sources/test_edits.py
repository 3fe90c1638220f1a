import pytest

from rebuild.errors import RebuildError
from rebuild.recipe.model import Edit, Setting
from rebuild.sources.edits import Change, apply_changes
from rebuild.sources.git import git
from tests.support import write

PATCH = """diff --git a/a.cu b/a.cu
--- a/a.cu
+++ b/a.cu
@@ -1 +1 @@
-int smem[32];
+int smem[48];
"""


@pytest.fixture
def file(tmp_path):
    return write(tmp_path / "work/copy/a.cu", "int smem[32];\n")


def edit(file, anchor="int smem[32];", replacement="int smem[64];", pinned=True):
    edits = [Edit(file="a.cu", anchor=anchor, replacement=replacement, why="overrun")]
    return apply_changes("cutorch", [Setting(edits=edits)], file.parent, pinned=pinned)


def test_any_spacing_matches_and_other_bytes_stay(file):
    file.write_bytes(b"// \xe9\r\nint\r\n\tsmem[32];\r\nint  smem[32];")
    assert edit(file) == [Change("cutorch", "a.cu", "overrun", applied=True)]
    assert file.read_bytes() == b"// \xe9\r\nint smem[64];\r\nint smem[64];"


def test_neither_side_is_a_regular_expression(file):
    assert not edit(file, anchor="smem.32", pinned=False)[0].applied
    edit(file, anchor="[32]", replacement=r"\1\n")
    assert file.read_text() == "int smem\\1\\n;\n"


def test_an_absent_anchor_is_an_error_only_at_a_pinned_commit(file):
    assert edit(file, "gone", pinned=False) == [Change("cutorch", "a.cu", "overrun", applied=False)]
    with pytest.raises(RebuildError, match=r"cutorch: a\.cu at the pinned commit lacks the anchor"):
        edit(file, "gone")


def test_nothing_outside_the_copy_is_edited(file, tmp_path):
    outside = file.rename(tmp_path / "users.cu")
    assert not edit(file, pinned=False)[0].applied
    file.symlink_to(outside)
    assert not edit(file, pinned=False)[0].applied
    assert outside.read_text() == "int smem[32];\n"


def patch(file, text):
    settings = [Setting(patches=[write(file.parent.parent / "fix.patch", text)])]
    return apply_changes("cutorch", settings, file.parent, pinned=False)


@pytest.mark.parametrize("in_repository", [False, True])
def test_a_patch(file, tmp_path, in_repository):
    if in_repository:
        git("init", str(tmp_path))
    assert patch(file, PATCH) == [Change("cutorch", "fix.patch", "a patch file", applied=True)]
    assert file.read_text() == "int smem[48];\n"


def test_a_patch_that_was_saved_on_windows(file):
    patch(file, PATCH.replace("\n", "\r\n"))
    assert file.read_text().split() == ["int", "smem[48];"]


@pytest.mark.parametrize("text", [PATCH.replace("32", "16"), PATCH.replace("a.cu", "../a.cu"), ""])
def test_a_patch_that_does_not_apply(file, text):
    with pytest.raises(RebuildError, match=r"cutorch: the patch .*fix\.patch does not apply"):
        patch(file, text)
    assert file.read_text() == "int smem[32];\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [(b"a a", b"top\nb b"), (b"\xef\xbb\xbfa", b"top\nb"), (b"c", b"c")],
    ids=["once", "byte order mark", "no anchor"],
)
def test_a_preamble_comes_with_its_edit(file, tmp_path, before, after):
    file.write_bytes(before)
    top = write(tmp_path / "top", "top\n")
    edits = [Edit(file="a.cu", anchor="a", replacement="b", why="", preamble=top)]
    apply_changes("cutorch", [Setting(edits=edits)], file.parent, pinned=False)
    assert file.read_bytes() == after
