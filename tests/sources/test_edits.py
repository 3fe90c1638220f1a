import shutil

import pytest

from rebuild.errors import RebuildError
from rebuild.recipe.loader import load_recipes
from rebuild.recipe.model import Edit, Setting
from rebuild.sources.edits import Change, apply_changes
from rebuild.sources.git import git
from tests.support import MINI_TORCH, write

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


def together(file, *anchors, pinned=False, **keys):
    """Each anchor, as (file, text), is to be replaced by X."""
    edits = [Edit(file=name, anchor=text, replacement="X", why="faster") for name, text in anchors]
    setting = Setting(edits=edits, all_or_none=True, **keys)
    return apply_changes("cutorch", [setting], file.parent, pinned=pinned)


def test_edits_that_go_together_build_on_each_other_and_a_file_is_listed_once(file):
    other = write(file.with_name("b.cu"), "one two")
    expects = [{"file": "b.cu", "anchor": "two"}]
    changes = together(file, ("a.cu", "32"), ("b.cu", "one"), ("a.cu", "[X]"), expects=expects)
    assert changes == [Change("cutorch", name, "faster", True) for name in ("a.cu", "b.cu")]
    assert (file.read_text(), other.read_text()) == ("int smemX;\n", "X two")


@pytest.mark.parametrize(
    ("anchor", "expected", "problem"),
    [
        (("b.cu", "gone"), ("a.cu", "int"), "b.cu at the pinned commit lacks the anchor 'gone'"),
        (("c.cu", "once"), ("a.cu", "int"), "c.cu at the pinned commit lacks the anchor 'once'"),
        (("b.cu", "twice"), ("a.cu", "int"), "b.cu .* has the anchor 'twice' more than once"),
        (("b.cu", "once"), ("b.cu", "gone"), "b.cu at the pinned commit lacks the anchor 'gone'"),
    ],
)
def test_one_misfit_leaves_all_of_them_out(file, anchor, expected, problem):
    other = write(file.with_name("b.cu"), "once twice twice")
    edits, expects = (("a.cu", "32"), anchor), [{"file": expected[0], "anchor": expected[1]}]
    skipped = [Change("cutorch", anchor[0], "faster", applied=False)]
    assert together(file, *edits, expects=expects) == skipped
    assert together(file, *edits, expects=expects, pinned=True, optional=True) == skipped
    with pytest.raises(RebuildError, match=problem):
        together(file, *edits, expects=expects, pinned=True)
    assert (file.read_text(), other.read_text()) == ("int smem[32];\n", "once twice twice")


def test_an_optional_edit_gives_way_to_a_later_patch(file):
    edits = [Edit(file="a.cu", anchor="32", replacement="64", why="faster")]
    mine = Setting(patches=[write(file.parent.parent / "fix.patch", PATCH)])
    settings = [Setting(edits=edits, optional=True), mine]
    changes = apply_changes("cutorch", settings, file.parent, pinned=True)
    assert [change.applied for change in changes] == [True, False]
    assert file.read_text() == "int smem[48];\n"


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"expects": [{"file": "a", "anchor": "b"}]}, "expects needs all_or_none"),
        ({"optional": True, "cure": {"name": "a", "cause": "b", "without": "c"}}, "cure cannot"),
    ],
)
def test_keys_that_contradict_each_other(keys, problem):
    with pytest.raises(ValueError, match=problem):
        Setting(**keys)


@pytest.mark.parametrize(
    ("name", "old", "new", "edited"),
    [
        ("THCApply.cuh", "\n", "\r\n", True),
        ("THCApply.cuh", "<Tc, IndexType, CDims>::get", "<IndexType, CDims>::get", False),
        ("THCTensorInfo.cuh", "IndexToOffset<T, IndexType,", "IndexToOffset<IndexType,", False),
        ("THCApply.cuh", "#define THC_APPLY_THREADS_PER_BLOCK", "#define THREADS", False),
        ("THCApply.cuh", "bInfo.dims, cInfo.dims);", "bInfo.dims, 2);", False),
        ("THCApply.cuh", "#endif", "#define THC_APPLY_THREADS_PER_BLOCK 64\n#endif", False),
    ],
)
def test_cutorchs_pointwise_kernels_are_edited_wholly_or_not(tmp_path, name, old, new, edited):
    copy = shutil.copytree(MINI_TORCH / "extra/cutorch", tmp_path / "cutorch")
    changed, header = copy / "lib/THC" / name, copy / "lib/THC/THCApply.cuh"
    assert old in changed.read_text()
    changed.write_text(changed.read_text().replace(old, new))
    before = header.read_bytes()
    changes = apply_changes("cutorch", load_recipes().settings_of("cutorch"), copy, pinned=True)
    assert (header.read_bytes() != before) == edited
    assert [change.applied for change in changes] == [True, edited, True, True, True]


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
