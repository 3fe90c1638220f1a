"""Downloads and git against a server on loopback that stalls, fails and recovers."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from rebuild.errors import RebuildError
from rebuild.sources import git
from rebuild.system import download as downloads
from rebuild.system import process
from rebuild.system.download import AbsentError, Connection, UnreachableError, download
from rebuild.toolchain.conda_settings import CondaSettings
from tests.rocks.making import commit
from tests.servers import serving
from tests.support import write

TEXT = "".join(map(str, range(1000)))


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch, tmp_path):
    monkeypatch.setattr(downloads, "SILENT_SECONDS", 0.3)
    monkeypatch.setattr(downloads, "PAUSE_SECONDS", 0)
    write(tmp_path / "file", TEXT)


@pytest.mark.parametrize(
    ("faults", "resumes", "connection"),
    [
        (["silent", "stall"], False, Connection(silent_seconds=0.3, attempts=20)),
        (["cut", "busy"], False, Connection()),
        (["cut"] * 6, True, Connection()),
        (["encoded"], True, Connection()),
    ],
)
def test_a_download_outlasts_a_passing_fault(tmp_path, faults, resumes, connection):
    with serving(tmp_path, faults, resumes=resumes) as server:
        assert download(f"{server.url}/file", tmp_path / "got", connection).read_text() == TEXT
    assert server.faults == []


def test_a_silent_server_is_given_up_and_no_password_is_shown(tmp_path):
    with serving(tmp_path, ["silent"] * 9) as server, pytest.raises(UnreachableError) as raised:
        download(server.url.replace("//", "//me:p%40ss@") + "/file", tmp_path / "got")
    assert raised.value.message == f"cannot fetch {server.url}/file: no answer for 0.3 seconds"
    assert {headers["Authorization"] for _, headers in server.asked} == {"Basic bWU6cEBzcw=="}


def test_what_is_not_there_is_asked_for_once(tmp_path):
    with serving(tmp_path) as server, pytest.raises(AbsentError):
        download(f"{server.url}/other", tmp_path / "got", Connection(silent_seconds=20))
    assert len(server.asked) == 1


def test_a_server_that_always_cuts_the_answer_short_is_given_up(tmp_path):
    with serving(tmp_path, ["cut"] * 9, resumes=False) as server, pytest.raises(UnreachableError):
        download(f"{server.url}/file", tmp_path / "got")
    assert server.faults


@pytest.mark.parametrize("scheme", ["http", "https", "ftp"])
def test_a_refusal_is_named_without_the_token_or_an_earlier_error(tmp_path, scheme):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}"
        try:
            raise KeyError("earlier")
        except KeyError:
            with pytest.raises(UnreachableError) as raised:
                download(f"{url}/t/0123456789abcdef/a?token=T", tmp_path / "got")
    assert raised.value.message == f"cannot fetch {url}/a: [Errno 111] Connection refused"


def test_a_full_disk_is_not_blamed_on_the_network(tmp_path):
    write(tmp_path / "file", TEXT * 100)
    with serving(tmp_path) as server, pytest.raises(OSError, match="No space"):
        download(f"{server.url}/file", Path("/dev/full"))
    assert len(server.asked) == 1


def test_no_proxy_overrules_the_proxy_of_conda(tmp_path, monkeypatch):
    with serving(tmp_path) as proxy, serving(tmp_path) as server:
        for spared in ("other.example", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", spared)
            connection = Connection(20, proxies={"http": proxy.url})
            download(f"{server.url}/file", tmp_path / "got", connection)
    assert [path for path, _ in proxy.asked + server.asked] == [f"{server.url}/file", "/file"]


def test_a_login_from_netrc(tmp_path, home):
    write(home / ".netrc", "machine 127.0.0.1 login bob password pw")
    with serving(tmp_path, login="bob:pw") as server:
        assert download(f"{server.url}/file", tmp_path / "got").read_text() == TEXT


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
@pytest.mark.parametrize("way", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "ssl_verify", "unchecked"])
def test_a_sites_own_certificate(tmp_path, monkeypatch, way):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout site.pem -out site.pem -subj /CN=site"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True
    )
    certificate = str(tmp_path / "site.pem")
    with serving(tmp_path, certificate=certificate) as server:
        with pytest.raises(UnreachableError, match="certificate verify failed"):
            download(f"{server.url}/file", tmp_path / "got", Connection(20))
        monkeypatch.setenv(way, certificate)
        verify = {"ssl_verify": certificate, "unchecked": False}.get(way, True)
        connection = CondaSettings(ssl_verify=verify, remote_read_timeout_secs=20).connection()
        assert download(f"{server.url}/file", tmp_path / "got", connection).read_text() == TEXT


def test_a_pinned_commit_that_is_gone_has_a_step_that_any_user_can_take(tmp_path):
    commit(write(tmp_path / "rock/file", "").parent)
    with pytest.raises(RebuildError, match="has no commit 1111") as raised:
        git.export_commit(str(tmp_path / "rock"), "1" * 40, tmp_path / "a", tmp_path / "clones")
    assert "--source DIR" in raised.value.hint and "rebuild add DIR" in raised.value.hint


def test_git_gives_up_on_a_proxy_that_stalls(tmp_path, monkeypatch):
    with serving(tmp_path) as proxy, pytest.raises(RebuildError, match=r"no answer for 0\.3 s"):  # noqa: PT012
        monkeypatch.setenv("https_proxy", proxy.url)
        git.export_commit("https://rocks.example/a.git", "1" * 40, tmp_path / "a", tmp_path / "c")


def test_git_tries_again(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "SILENT_SECONDS", 20)
    author = "-c user.name=a -c user.email=a@example.invalid"
    script = f"git init -q && git add file && git {author} commit -qm one && git update-server-info"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    with serving(tmp_path, ["busy"] * 2) as server:
        commit = git.find_commit(f"{server.url}/.git", "", tmp_path / "clones")
        server.faults += ["busy"] * 3
        git.export_commit(f"{server.url}/.git", commit, tmp_path / "copy", tmp_path / "clones")
    assert ((tmp_path / "copy/file").read_text(), server.faults) == (TEXT, [])


@pytest.mark.thorough
def test_a_program_that_keeps_talking_outlives_the_limit_on_silence():
    talk = "for n in 1 2 3 4 5 6 7 8; do echo $n >&2; sleep 0.5; done"
    assert process.run(["/bin/sh", "-c", talk], silence=3).ok
    assert process.run(["/bin/sh", "-c", "echo 1; sleep 60"], silence=0.2).timed_out
