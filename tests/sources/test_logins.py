"""The secrets in a URL reach its server, and nothing else."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild.errors import RebuildError
from rebuild.rocks.acquire import Acquirer
from rebuild.sources.fetcher import SourceFetcher
from rebuild.system import download, logins
from rebuild.system.mirror import filling
from tests.rocks.making import commit, git, rock, rockspec
from tests.searching import files_holding
from tests.servers import serving
from tests.support import write


@pytest.fixture(autouse=True)
def _no_memory_and_no_pauses(monkeypatch):
    monkeypatch.setattr(logins, "_given", {})
    monkeypatch.setattr(download, "PAUSE_SECONDS", 0)


@pytest.mark.parametrize(
    ("given_url", "public"),
    [
        ("https://bob:pw@host/x.git", "https://host/x.git"),
        ("git+https://TOKEN@host:8/x.git", "git+https://host:8/x.git"),
        ("https://bob@work:p@w#@host/x", "https://host/x"),
        ("https://bob:p/w@host/x", "https://host/x"),
        ("https://host/t/0123456789abcdef/channel", "https://host/channel"),
        ("https://host/a.zip?private_token=T", "https://host/a.zip"),
        ("https://host/a.zip?token=T&ref=v1", "https://host/a.zip?ref=v1"),
        ("ssh://git:pw@host/x", "ssh://git@host/x"),
        *((url, url) for url in ("ssh://git@host/x", "git@host:x", "git+ssh://git@host:a/b")),
        *((url, url) for url in ("http://host:80/a@b", "http://[::1]/a@b", "file:///a@b", "a@1")),
    ],
)
def test_what_counts_as_a_secret(given_url, public):
    assert (logins.take(given_url), logins.restore(public)) == (public, given_url)


@given(st.text(min_size=1), st.text())
def test_any_login_comes_back(name, password):
    login = f"{quote(name, safe='')}:{quote(password, safe='')}"
    assert logins.take(f"https://{login}@host/x#main") == "https://host/x#main"
    assert logins.split_login(logins.restore("https://host/x/y")) == (login, "https://host/x/y")


@pytest.mark.parametrize("other", ["http://host/x", "https://host/xy", "https://host.example/x"])
def test_a_login_goes_nowhere_else(other):
    logins.take("https://bob:pw@host/x")
    assert logins.restore(other) == other


@pytest.mark.parametrize("login", ["bob:SECRET", "SECRET"])
def test_a_repository_its_submodules_and_a_rockspec(tmp_path, home, login):
    write(home / ".gitconfig", "[credential]\nhelper = store\n")
    web, here = tmp_path / "web", tmp_path / "here"
    (here / "scratch").mkdir(parents=True)
    with serving(web, login=login) as server, filling(here / "mirror") as keeper:
        url = server.url.replace("//", f"//{login}@")
        folder = rock(web, "mine", url=f"git+{url}/mine-1.0-1/.git")
        modules = {"near": "../../near-1.0-1/.git", "far": f"{url}/far-1.0-1/.git"}
        listed = (f'[submodule "{n}"]\npath = {n}\nurl = {at}\n' for n, at in modules.items())
        write(folder / ".gitmodules", "".join(listed))
        commit(folder)
        for name in modules:
            pinned = commit(inner := rock(web, name))
            git(inner, "update-server-info")
            git(folder, "update-index", "--add", "--cacheinfo", f"160000,{pinned},{name}")
        git(folder, "commit", "-m", "submodules")
        git(folder, "update-server-info")
        acquirer = Acquirer(
            here / "scratch", SourceFetcher(here / "git", keeper=keeper), pytest.fail
        )
        source = acquirer.from_place(f"{url}/mine-1.0-1/mine-1.0-1.rockspec")
    assert source.origin.location == f"{server.url}/mine-1.0-1/.git"
    assert all((source.folder / name / f"{name}.lua").exists() for name in modules)
    assert files_holding("SECRET", here / "mirror", here / "git", home) == []


@pytest.mark.parametrize("login", ["bob:SECRET", "SECRET"])
@pytest.mark.parametrize("name", ["x.git", "x.zip", "x-1-1.rockspec"])
def test_a_wrong_login_is_not_shown(tmp_path, login, name):
    acquirer = Acquirer(tmp_path, SourceFetcher(tmp_path), pytest.fail)
    with serving(tmp_path, login="other:one") as server, pytest.raises(RebuildError) as raised:
        acquirer.from_place(f"{server.url}/{name}".replace("//", f"//{login}@"))
    assert server.url in raised.value.message and "SECRET" not in raised.value.message


def test_git_still_finds_the_password_of_a_user_who_is_only_named(tmp_path, home):
    commit(folder := rock(tmp_path, "mine", files={"x": rockspec("x")}))
    git(folder, "update-server-info")
    write(home / ".gitconfig", "[credential]\nhelper = store\n")
    with serving(folder, login="bob:pw") as server:
        write(home / ".git-credentials", server.url.replace("//", "//bob:pw@") + "\n")
        acquirer = Acquirer(tmp_path, SourceFetcher(tmp_path / "git"), pytest.fail)
        source = acquirer.from_place(server.url.replace("//", "//bob@") + "/.git")
    assert source.rockspec.name == "mine"
