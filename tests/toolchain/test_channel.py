"""Toolchains from a site's copy of conda-forge, which is made up here and served on loopback."""

import hashlib
import io
import json
import os
import tarfile

import pytest
import zstandard

from rebuild.errors import RebuildError, UsageError
from rebuild.events import silent
from rebuild.system import download as downloads
from rebuild.system.glibc import Host
from rebuild.system.mirror import filling
from rebuild.toolchain.channel import opened, subdirs
from rebuild.toolchain.conda_settings import read_conda_settings
from rebuild.toolchain.fetch import fetch, fetch_into
from rebuild.toolchain.model import Download
from rebuild.toolchain.registry import folder_of, is_fetched
from tests.servers import serving
from tests.support import write

TOOL = Download("tool", ("tool",))


def package(folder, version, glibc):
    about = {"name": "tool", "version": version, "build": "0", "build_number": 0}
    about |= {"subdir": folder.name, "depends": [f"__glibc >={glibc}"]}
    members = {"info/index.json": json.dumps(about), "info/files": "version\n", "version": version}
    file = folder / f"tool-{version}-0.tar.bz2"
    with tarfile.open(file, "w:bz2") as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return file.name, about | {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(downloads, "PAUSE_SECONDS", 0)
    own, noarch = (tmp_path / "site/conda-forge" / subdir for subdir in subdirs())
    own.mkdir(parents=True)
    index = {"packages": dict([package(own, "1", "2.17"), package(own, "2", "2.28")])}
    (own / "repodata.json.zst").write_bytes(zstandard.compress(json.dumps(index).encode()))
    write(noarch / "repodata.json", "{}")
    return tmp_path / "site"


def version_fetched(tmp_path, mirror=None, wanted=TOOL, oldest=None):
    fetch([wanted], silent, lambda: None, tmp_path, mirror, oldest)
    return (folder_of(wanted) / "version").read_text()


@pytest.mark.parametrize("place", ["{url}/conda-forge/", "{url}", "{folder}/conda-forge"])
def test_a_named_copy_gives_the_build_for_the_oldest_glibc(site, tmp_path, place):
    with serving(site, ["busy", "garbled", "cut"], victim="tool-") as server:
        assert version_fetched(tmp_path, place.format(url=server.url, folder=site)) == "1"


def test_the_copy_in_condarc_is_used_and_a_dead_one_passed_over(site, tmp_path, home):
    with serving(site) as server:
        urls = [f"{server.url}/gone", f"{server.url}/conda-forge"]
        write(home / ".condarc", f"mirrored_channels:\n  conda-forge: {urls}\n")
        assert version_fetched(tmp_path) == "1"


def test_a_mirror_folder_keeps_the_channels_corrections_to_a_package(site, tmp_path):
    own = site / "conda-forge" / subdirs()[0]
    name, about = package(own, "3", "99")
    index = {"packages": {name: about | {"depends": []}}}
    (own / "repodata.json.zst").write_bytes(zstandard.compress(json.dumps(index).encode()))
    with filling(tmp_path / "usb") as keeper, opened(str(site), tmp_path / "index") as channel:
        fetch_into(keeper, [TOOL], channel, silent)
    assert version_fetched(tmp_path, str(tmp_path / "usb")) == "3"


def test_a_proxy_that_stalls_is_given_up(site, tmp_path, home):
    with serving(site) as proxy:
        settings = f"proxy_servers: {{https: '{proxy.url}'}}\nremote_read_timeout_secs: 0.2\n"
        write(home / ".condarc", settings + "channel_alias: https://conda.example")
        with pytest.raises(RebuildError, match=r"no answer for 0\.2 seconds") as raised:
            version_fetched(tmp_path)
    assert {path for path, _ in proxy.asked} == {"conda.example:443"}
    assert "--mirror" in raised.value.hint and not is_fetched(TOOL)


def test_a_package_that_a_node_cannot_run_names_the_node(site, tmp_path):
    newer, node = Download("tool", ("tool=2",)), Host((2, 17), "the node old1")
    with pytest.raises(RebuildError, match=r"newer glibc, and the node old1 has glibc 2\.17"):
        version_fetched(tmp_path, str(site), newer, node)
    assert version_fetched(tmp_path, str(site), newer, Host((2, 31), "the node new1")) == "2"


@pytest.mark.parametrize(
    ("file", "why"),
    [
        ("noarch/repodata.json", "is not a channel's index"),
        ("noarch/repodata.json.zst", "is not a channel's index"),
        ("noarch/repodata.json.bz2", "is not a channel's index"),
        (f"{subdirs()[0]}/tool-1-0.tar.bz2", "its checksum differs"),
    ],
)
def test_a_login_page_is_not_taken_for_a_file(site, tmp_path, file, why):
    write(site / "conda-forge" / file, "<html>Please log in</html>")
    with serving(site) as server, pytest.raises(RebuildError, match=why):
        version_fetched(tmp_path, server.url)
    assert not is_fetched(TOOL)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("", "https://conda.anaconda.org/conda-forge"),
        ("channels: [defaults, 'https://a/bioconda']", "https://conda.anaconda.org/conda-forge"),
        ("channel_alias: https://a/conda/\nchannels:", "https://a/conda/conda-forge"),
        (
            "channel_alias: https://a\ncustom_channels: {conda-forge: 'https://b'}",
            "https://b/conda-forge",
        ),
        ("channels: ['https://$USER@a/conda-forge-remote/']", "https://me@a/conda-forge-remote"),
        ("default_channels: ['https://a/main', 'https://a/conda-forge']", "https://a/conda-forge"),
    ],
)
def test_where_condarc_puts_conda_forge(home, monkeypatch, text, url):
    monkeypatch.setenv("USER", "me")
    write(home / ".condarc", text)
    assert read_conda_settings().urls == [url]


def test_later_settings_win(home, monkeypatch):
    write(home / ".config/conda/condarc.d/site.yml", "channel_alias: https://a\nssl_verify: false")
    write(home / ".condarc", "channel_alias: https://b")
    assert read_conda_settings().urls == ["https://b/conda-forge"]
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "https://c")
    settings = read_conda_settings()
    assert (settings.urls, settings.connection().trust) == (["https://c/conda-forge"], False)


@pytest.mark.parametrize("text", ["channels: [", "- a", "channels: 3", "ssl_verify: ~/.condarc"])
def test_bad_conda_settings_are_named(home, text):
    write(home / ".condarc", text)
    with pytest.raises(UsageError, match=r"\.condarc"):
        read_conda_settings().connection()
