"""What a command finds in an opened install."""

import tarfile
from pathlib import Path

import pytest

from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
from rebuild.events import silent
from rebuild.install.lock_file import LockedRecipe, LockFile
from rebuild.install.tree import Install
from rebuild.resolve.added_rocks import parse_rock_argument
from rebuild.resolve.workspace import Workspace
from tests.support import write


@pytest.fixture
def workspace(tmp_path):
    config = Configuration(prefix=tmp_path / "install", cache=tmp_path / "cache")
    (scratch := tmp_path / "scratch").mkdir()
    return Workspace(config, Install(config.prefix), GpuSurvey(), silent, scratch)


def test_a_locked_amendment_that_is_here_follows_its_recipe_that_is_not(workspace, tmp_path):
    recipe = LockedRecipe(path="/gone/mine.toml", text='source.folder = "mine"')
    text = 'amend = true\nsummary = "Amended"'
    amendment = LockedRecipe(path=str(write(tmp_path / "mine.toml", text)), text=text)
    workspace.obey(LockFile(recipes=(recipe, amendment)))
    assert workspace.load_book(workspace.request(())).recipes["mine"].summary == "Amended"


@pytest.mark.parametrize(("ending", "mode"), [("tgz", "w:gz"), ("txz", "w:xz"), ("tbz2", "w:bz2")])
def test_an_archive_in_this_folder_is_no_name(workspace, tmp_path, monkeypatch, ending, mode):
    monkeypatch.chdir(tmp_path)
    text = 'package = "mine" version = "1-1" source = {url = ""} build = {type = "none"}'
    write(Path("source/mine-1-1.rockspec"), text)
    with tarfile.open(f"packed.{ending}", mode) as archive:
        archive.add("source")
    assert parse_rock_argument(f"packed.{ending}", workspace.resolver).name == "mine"
