import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild.cluster import slurm_inventory as slurm
from rebuild.cluster.model import Answer
from rebuild.errors import UsageError
from tests.support import PROJECT

ROWS = [
    line.split("\t") for line in (PROJECT / "tests/data/gpu-names.tsv").read_text().splitlines()
]
SPELLINGS = [row for row in ROWS if row[0] in ("gres", "feature")]


def names(chips):
    return [str(chip) for chip in sorted(chips)]


@pytest.mark.parametrize(("kind", "spelling", "means"), SPELLINGS)
def test_types_and_features_as_sites_spell_them(kind, spelling, means):
    guess = slurm.guess_type(spelling) if kind == "gres" else slurm.guess_feature(spelling)
    assert guess.certain == means[0].isdigit()
    if guess.certain:
        assert names(guess.chips) == [means]
    elif "|" in means:
        assert names(guess.chips) == means.removeprefix("ambiguous(").rstrip(")").split("|")
    elif means.startswith("none"):
        assert not guess.chips


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("(null)", []),
        ("gpu", [("", 1)]),
        ("gpu:2", [("", 2)]),
        ("gpu:0", []),
        ("gpu:1080:4", [("1080", 4)]),
        ("gpu:v100:4(S:0-1),shard:v100:8(S:0-1)", [("v100", 4)]),
        ("gpu:V100:2(S:0),gpu:V100:2(S:1)", [("V100", 4)]),
        (
            "gpu:a100_3g.20gb:3(S:1,3,7),gpu:a100_4g.20gb:1(S:3)",
            [("a100_3g.20gb", 3), ("a100_4g.20gb", 1)],
        ),
        (
            "gpu:tesla:2,gpu:kepler:2,mps:400,bandwidth:lustre:no_consume:4G",
            [("tesla", 2), ("kepler", 2)],
        ),
        ("gpu:k80:no_consume:2", [("k80", 2)]),
    ],
)
def test_gres_lists(text, gpus):
    assert list(slurm.parse_gres(text)) == gpus


@pytest.mark.parametrize(
    ("resources", "features", "chips", "certain"),
    [
        ("(null)", "volta", [], True),
        ("gpu:2", "(null)", [], False),
        ("gpu:2", "volta,cc70,4000,cuda6.5", ["7.0"], True),
        ("gpu:2", "v100,a100", ["7.0", "8.0"], False),
        ("gpu:2", "sm_70,sm_80", ["7.0", "8.0"], False),
        ("gpu:titanx:1", "GPU_CC:6.1", ["6.1"], True),
        ("gpu:titanx:1", "volta", ["5.2", "6.1"], False),
        ("gpu:v100:1,gpu:tesla:1", "(null)", ["7.0"], False),
    ],
)
def test_features_settle_what_types_leave_open(resources, features, chips, certain):
    guess = slurm.guess_node(resources, features)
    assert (names(guess.chips), guess.certain) == (chips, certain)


@given(st.text("gpu:,()S0123456789-_.av\n|²"), st.text())
def test_any_inventory_is_read_without_a_traceback(resources, features):
    assert all(gpu.number > 0 for gpu in slurm.parse_gres(resources))
    for row in slurm.read_rows(f"n1|{resources}|{features}|idle|p").values():
        assert slurm.node_of(row).name == row.name


def test_a_node_in_several_partitions_is_listed_once_in_one_that_is_up():
    text = "g1|gpu:v100:1|x|idle|old*|4|100|1:00|down\ng1|gpu:v100:1|x|idle|gpu|4|100|1:00|up\n"
    assert [row.partition for row in slurm.read_rows(text).values()] == ["gpu"]
    with pytest.raises(UsageError, match="no partition 'gup'"):
        slurm.read_rows(text, "gup")


@pytest.mark.parametrize(
    ("state", "status"),
    [("mixed", "ok"), ("allocated", "ok"), ("drained", "skipped"), ("idle~", "skipped"),
     ("down*", "unreachable"), ("idle*", "unreachable")],
)  # fmt: skip
def test_nodes_keep_their_targets_in_every_state(state, status):
    node = slurm.node_of(slurm.Row("g1", "gpu:p100:1", "", state, "gpu"))
    assert (node.status, names(node.archs)) == (status, ["6.0"])


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("motd\n::node:: start\n::node:: end\n", "ok"),
        ("::node:: start\n", "failed"),
        ("::node:: start\n::node:: fail full\n::node:: end\n", "failed"),
        ("it says ::node:: end\n", "unreachable"),
        ("", "unreachable"),
    ],
)
def test_only_the_end_marker_makes_a_node_ok(output, status):
    assert Answer.read(output, "").status == status
