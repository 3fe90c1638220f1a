"""What a command finds in an opened install."""

import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from rebuild.configuration import Configuration
from rebuild.cuda.gpus import GpuSurvey
from rebuild.errors import UsageError
from rebuild.events import silent
from rebuild.install.lock_file import LockedRecipe, LockFile
from rebuild.install.tree import Install
from rebuild.resolve.added_rocks import parse_rock_argument
from rebuild.resolve.known_recipes import recipes_of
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


def test_a_rock_from_the_checkout_around_the_install_can_be_amended(workspace, tmp_path):
    spec = 'package = "old" version = "1-1" source = {url = ""} build = {type = "none"}'
    for folder in ("extra/old", "install/lib/luarocks/rocks/old/1-1"):
        write(tmp_path / folder / "old-1-1.rockspec", spec)
    assert "old" in recipes_of(workspace.install, workspace.config).recipes
    write(tmp_path / "mine/old.toml", 'amend = true\nsummary = "Amended"')
    config = replace(workspace.config, recipes=(tmp_path / "mine",))
    assert recipes_of(workspace.install, config).recipes["old"].summary == "Amended"
    write(tmp_path / "mine/other.toml", "amend = true")
    with pytest.raises(UsageError, match="no recipe 'other' to amend"):
        recipes_of(workspace.install, config)
