"""What each branch of the cudnn rock gets, by the version of cuDNN that it opens."""

import pytest

from rebuild.errors import RebuildError
from rebuild.install import linking
from rebuild.recipe.loader import load_recipes
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.servers import Server
from rebuild.rocks.versions import Dependency
from rebuild.sources.fetcher import SourceFetcher
from tests.rocks.making import offer
from tests.support import write


@pytest.fixture
def bridges(tmp_path, monkeypatch):
    monkeypatch.setattr(linking, "system_folders", lambda: [tmp_path / "system"])

    def resolve(text, name="cudnn"):
        offer(tmp_path / "server", name, files={f"{name}.lua": f"names = {{'{text}'}}"})
        (scratch := tmp_path / "scratch").mkdir()
        acquirer = Acquirer(scratch, SourceFetcher(scratch), print)
        servers = [Server(str(tmp_path / "server"), "5.1", scratch)]
        resolver = Resolver(Catalogue(load_recipes(), None), acquirer, servers)
        resolver.resolve(Dependency(name))
        order = load_recipes(derived=resolver.new).in_order([name])
        return [name for name in order if name.endswith("-bridge")]

    return resolve


@pytest.mark.parametrize(
    ("major", "expected"),
    [(5, "cudnn-bridge"), (6, "cudnn-bridge cudnn6-bridge"), (7, "cudnn-bridge cudnn7-bridge")],
)
def test_a_branch_gets_its_own_bridge(bridges, major, expected):
    assert bridges(f"libcudnn.so.{major}") == expected.split()


@pytest.mark.parametrize("text", ["libcudnn.so.4", "libcudnn (R3) not found"])
def test_an_older_branch_is_refused_with_the_command_that_works(bridges, text):
    with pytest.raises(RebuildError, match=r"wants cuDNN [34], which this machine lacks") as caught:
        bridges(text)
    assert caught.value.hint.endswith("run: rebuild add cudnn --force --fetch-toolchain")


@pytest.mark.parametrize(("name", "major"), [("cudnn", 4), ("cudnn", 8), ("other", 3)])
def test_what_may_work_without_a_bridge_is_not_refused(bridges, tmp_path, name, major):
    write(tmp_path / "system/libcudnn.so.4", "")
    assert bridges(f"libcudnn.so.{major}", name) == []
