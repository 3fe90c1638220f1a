import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild.cluster.slurm_inventory import Row, node_of
from rebuild.cluster.slurm_requests import own_reservations

START = "ReservationName=our lab StartTime=2026-01-01T00:00:00 Nodes=g[1-2] Features=(null) "


@pytest.mark.parametrize(
    ("fields", "options", "is_ours"),
    [
        ("Users=bob,ann Groups=(null) Accounts=(null) State=ACTIVE", [], True),
        ("Users=ann State=INACTIVE", [], False),
        ("Users=anna State=ACTIVE", [], False),
        ("Users=-bob State=ACTIVE", [], True),
        ("Users=-bob,-ann State=ACTIVE", [], False),
        ("Users=(null) Groups=vision State=ACTIVE", [], True),
        ("Accounts=lab State=ACTIVE", [], False),
        ("Accounts=lab State=ACTIVE", ["-ALab"], True),
        ("Users=bob Accounts=lab State=ACTIVE", ["--account=lab"], False),
        ("Accounts=lab State=ACTIVE", ["--reservation=our lab"], True),
        ("Users=ann State=ACTIVE", ["--reservation=another"], False),
    ],
)
def test_whose_reservation_it_is(fields, options, is_ours):
    found = own_reservations(START + fields, "ann", ["vision"], options)
    assert found == (dict.fromkeys(["g1", "g2"], "our lab") if is_ours else {})


@given(st.text("g[]-,12 =(\n"))
def test_any_list_of_nodes_is_read_without_a_traceback(nodes):
    line = f"ReservationName=r StartTime=0 Users=ann State=ACTIVE Nodes={nodes}"
    assert set(own_reservations(line, "ann", [], []).values()) <= {"r"}


@pytest.mark.parametrize(
    ("state", "if_ours"),
    [("reserved", "ok"), ("maint", "ok"), ("mixed$", "ok"), ("drained$", "skipped")],
)
def test_a_reserved_node_is_skipped_unless_it_is_ours(state, if_ours):
    row = Row("g1", "gpu:1", "", state, "gpu")
    assert node_of(row).status == "skipped"
    assert node_of(row._replace(reservation="ours")).status == if_ours
