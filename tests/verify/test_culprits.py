import pytest

from rebuild.install.package_status import InstalledPackage
from rebuild.recipe.loader import load_recipes
from rebuild.verify.check import Check
from rebuild.verify.culprits import culprits

BOOK = load_recipes()


@pytest.mark.parametrize(
    ("failing", "error", "edited", "blamed"),
    [
        ("nngraph", "", "", "nngraph"),
        ("nngraph", "", "nn", "nn"),
        ("nngraph", "", "moses nn", "nn"),
        ("nngraph", "", "graph nn moses", "graph nn"),
        ("nngraph", "", "moses", "moses"),
        ("nngraph", "", "nn nngraph", "nngraph"),
        ("nngraph", "...5.1/graph/init.lua:3: oops", "graph nn nngraph", "graph"),
        ("nn nngraph", "", "nngraph", "nn"),
        ("graph nn nngraph", "", "", "graph nn"),
    ],
)
def test_who_is_at_fault_when_a_package_does_not_load(failing, error, edited, blamed):
    installed = {
        name: InstalledPackage(
            None, edited=(f"share/lua/5.1/{name}/init.lua",) * (name in edited.split())
        )
        for name in BOOK.in_order(["nngraph"])
    }
    checks = [Check(name, "loads", "failed", error) for name in failing.split()]
    assert sorted(culprits(checks, installed, BOOK)) == blamed.split()
