"""What a build is given, and what counts as its own afterwards. No compiler is needed."""

import pytest

from rebuild.artifact.merge import Artifact
from rebuild.sandbox.private_install import Sandbox
from tests.support import write


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path / "box")


def give(box, folder, **files):
    names = [name.replace("_", "/") for name in files]
    for name, text in zip(names, files.values(), strict=True):
        write(folder / name, text, executable=True)
    box.add(Artifact(folder, tuple(names), str(folder)))


def test_only_what_the_build_wrote_is_handed_over(box, tmp_path):
    give(box, tmp_path / "live", lib_kept="", lib_changed="")
    box.seal(())
    write(box.root / "lib/changed", "now longer")
    write(box.root / "lib/changed~", "")
    write(box.root / "lib/new", "")
    write(box.root / "lib/manifest", "")
    names = box.changes(passed_over={"lib/manifest"})
    assert sorted(names) == ["lib/changed", "lib/new"]
    assert (box.hand_over(names, tmp_path / "made").folder / "lib/new").is_file()
    assert (tmp_path / "live/lib/changed").read_text() == ""


def test_what_arrives_during_the_build_is_not_its_own(box, tmp_path):
    box.seal(())
    give(box, tmp_path / "late", lib_below="")
    assert box.changes(passed_over=()) == []


def test_hidden_files_are_taken_out(box, tmp_path):
    give(box, tmp_path / "live", share_stale="", share_fine="")
    box.seal(["share/st*"])
    assert [path.name for path in (box.root / "share").iterdir()] == ["fine"]


def test_a_script_names_the_sandbox_and_its_first_line_stays_short(tmp_path):
    box, live = Sandbox(tmp_path / ("long" * 30)), tmp_path / "live"
    give(box, live, bin_luarocks=f"#!{live}/bin/luajit\nprint('{live}/share')\n")
    box.seal(())
    lines = (box.root / "bin/luarocks").read_text().splitlines()
    assert lines == ["#!/usr/bin/env luajit", f"print('{box.root}/share')"]
