"""Later releases keep reading the mirror folders that earlier ones wrote."""

from pathlib import Path

from rebuild.sources.fetcher import SourceFetcher

URL = "https://rocks.example/beta.git"


def test_a_mirror_of_format_1_serves_without_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    fetcher = SourceFetcher.of(tmp_path, str(Path(__file__).parent / "formats/mirror-1"))
    fetcher.export_commit(URL, fetcher.find_commit(URL, "v1"), tmp_path / "beta")
    assert (tmp_path / "beta/main.lua").read_text() == "return 'b'\n"
    assert fetcher.mirror.contents.toolchains == ["make"]
