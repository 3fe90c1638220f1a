import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild.cluster import gc
from rebuild.cluster.binary_diff import pieces
from rebuild.cluster.delta_archive import NodeFiles
from rebuild.cluster.model import Answer

OLD = random.Random(0).randbytes(50_000)
PLACES = st.integers(0, len(OLD))
DAY = 86400


def answer(*lines):
    return Answer("ok", output="".join(f"::node:: {line}\n" for line in lines))


@given(st.lists(st.tuples(PLACES, st.integers(0, 3000), st.binary(max_size=300)), max_size=4))
def test_the_pieces_make_the_new_file_and_few_are_new(edits):
    new = OLD
    for place, removed, inserted in edits:
        new = new[:place] + inserted + new[place + removed :]
    found = list(pieces(OLD, new))
    assert b"".join((OLD if p.is_old else new)[p.start : p.start + p.length] for p in found) == new
    assert sum(p.length for p in found if not p.is_old) <= 1500 * len(edits)


@pytest.mark.parametrize(
    ("old", "new"), [(b"", OLD), (OLD, b""), (bytes(999), bytes(5000))], ids=len
)
def test_the_pieces_of_files_with_little_in_common(old, new):
    parts = ((old if p.is_old else new)[p.start : p.start + p.length] for p in pieces(old, new))
    assert b"".join(parts) == new


@pytest.mark.parametrize(
    ("mask", "name", "mode", "digest", "generation"),
    [
        ("0", "lib/a b", 0o644, "a", 3),
        ("0", "lib/a b", 0o644, "b", 1),
        ("0", "lib/a b", 0o644, "c", None),
        ("0", "lib/other", 0o644, "a", None),
        ("0", "lib/a b", 0o755, "a", None),
        ("0", "lib/a b", 0o664, "a", None),
        ("0022", "lib/a b", 0o664, "a", 3),
    ],
)
def test_a_file_is_shared_only_if_name_content_and_mode_agree(mask, name, mode, digest, generation):
    lines = (f"has 3/lib/a b 644 {'a' * 32}", f"has 1/lib/a b 644 {'b' * 32}", "has nonsense")
    node_files = NodeFiles.read(answer(f"mask {mask}", *lines))
    assert node_files.generation_with(name, mode, digest * 64) == generation


@pytest.mark.parametrize(
    ("facts", "named", "days", "removed"),
    [
        (["live 3"], [], 14, (1,)),
        (["live 3"], [], 0, (1, 2)),
        (["live 3"], [2, 3, 9], 0, (2,)),
        (["live 3"], [2], 14, ()),
        ([], [], 0, (1, 2)),
        (["live 3", "adopted 1", "changed 2"], [], 0, ()),
        (["live 3", "adopted 1", "changed 2"], [1, 2], 0, (1, 2)),
        (["live 3", "built-there 1"], [], 0, (2,)),
        (["live 3", "mounted 1"], [1], 0, ()),
    ],
)
def test_what_gc_removes_from_a_node(facts, named, days, removed):
    history = [f"switch {day * DAY} {number}" for number, day in ((1, 10), (2, 20), (3, 99))]
    present = [f"generation {number}" for number in (1, 2, 3)]
    chosen = gc.choose(answer(f"now {100 * DAY}", *history, *present, *facts), named, days)
    assert chosen.removed == removed
    assert sorted([*chosen.removed, *chosen.kept]) == [1, 2, 3]
