"""What earlier releases stored, as today's code sees it."""

import pytest

from rebuild import migrations
from rebuild.install.record import Origin, Package

CURES = ("register-cap", "sorted-embedding")


@pytest.mark.parametrize(
    ("edits", "cures", "skipped"),
    [
        (("lib/THCUNN/generic/LookupTable.cu: sorts",), CURES, ()),
        ((), ("register-cap",), ("sorted-embedding",)),
    ],
)
def test_a_cure_counts_only_if_its_edit_was_made(edits, cures, skipped):
    origin = Origin(kind="folder", location="/distro/extra/cunn", identity="first")
    package = migrations.upgraded(Package(key="k", origin=origin, cures=CURES, edits=edits))
    assert (package.cures, package.skipped_cures) == (cures, skipped)


@pytest.mark.parametrize(
    ("taken_from", "asked"),
    [("/", "/"), ("/gone", "mine"), ("https://rocks.example/a.zip", "mine")],
)
def test_a_rock_of_release_0_2_goes_back_only_to_a_folder_or_its_name(taken_from, asked):
    assert migrations.added_rock("mine", {"source": {"taken_from": taken_from}}).asked == asked
