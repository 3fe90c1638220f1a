import pytest

from rebuild.store.history import last_live
from rebuild.store.layout import Switch

NOW = 1000


@pytest.mark.parametrize(
    ("switches", "ended"),
    [
        ([(10, 1), (20, 2), (30, 1)], {1: NOW, 2: 30}),
        # The clock was set back, for one switch or two; and then it was right again.
        ([(500, 1), (5, 2)], {1: NOW, 2: NOW}),
        ([(500, 1), (5, 2), (6, 3)], {1: NOW, 2: NOW, 3: NOW}),
        ([(500, 1), (5, 2), (600, 3)], {1: 600, 2: 600, 3: NOW}),
        # Once it was far ahead.
        ([(10, 1), (9999, 2), (30, 3), (40, 4)], {1: 30, 2: 30, 3: 40, 4: NOW}),
    ],
)
def test_a_generation_counts_as_live_until_a_switch_whose_time_can_be_trusted(switches, ended):
    assert last_live([Switch(*switch) for switch in switches], NOW) == ended
