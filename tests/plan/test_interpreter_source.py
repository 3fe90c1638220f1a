"""Which LuaJIT a plan takes."""

import pytest

from rebuild.plan.conditions import Conditions
from rebuild.resolve.source_choice import _pinned
from tests.plan.machines import BOOK, plan

TORCH7S = "https://github.com/torch/luajit-rocks", "luajit-2.1"
OPENRESTYS = "https://github.com/openresty/luajit2", ""


@pytest.mark.parametrize(
    ("heap", "processor", "source"),
    [
        ("small", "x86_64", TORCH7S),
        ("large", "x86_64", OPENRESTYS),
        ("small", "aarch64", OPENRESTYS),
    ],
)
def test_torch7s_own_serves_the_small_heap_of_x86_64(heap, processor, source):
    conditions = Conditions(lua_heap=heap, processor=processor)
    choice = _pinned("luajit", BOOK.recipes["luajit"].source, conditions)
    assert (choice.origin.location, choice.origin.subfolder) == source
    assert ("another order" in choice.warning) == (source == OPENRESTYS)


def test_the_plan_for_the_large_heap_says_that_pairs_takes_another_order():
    (warning,) = plan(names="moses", checkout=None, lua_heap="large").warnings
    assert "pairs() takes another order" in warning
