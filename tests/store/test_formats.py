"""Later releases keep reading what earlier ones stored. Add to formats/; never change it."""

import json
import shutil
from pathlib import Path

import pytest

from rebuild.artifact import archive, bundle
from rebuild.artifact.cache import PackageCache
from rebuild.cuda.arch import Arch
from rebuild.errors import RebuildError
from rebuild.install.record import RECORD_FILE, read_record
from rebuild.store import history, switch
from rebuild.store.layout import Store
from tests.support import write

FIRST = Path(__file__).parent / "formats/1"
RECORD = json.loads((FIRST / "record.json").read_text())
GARBLED = [{"targets": ["6,1"]}, {"toolkit": "12.x"}]


@pytest.fixture
def store(tmp_path):
    folder = shutil.copytree(FIRST / "store", tmp_path / "install.generations")
    write(folder / "1/bin/luajit", "the original")
    write(folder / "2/bin/luajit", f"exec {RECORD['path']}/libexec/luajit\n")
    write(folder / "2" / RECORD_FILE, json.dumps(RECORD))
    (folder / "2/lib").mkdir()
    (folder / "2/lib/libTHC.so").symlink_to("libTHC.so.0")
    (tmp_path / "install").symlink_to("install.generations/2")
    return Store(tmp_path / "install")


def test_a_store_and_its_record(store):
    original, built = history.list_generations(store)
    assert original.adopted and original.last_live == 1798178400
    assert built.live and (built.toolkit, built.changed_by_hand) == ("12.1", ())
    assert list(map(str, built.targets)) == ["5.2", "6.1+PTX"]
    assert history.roll_back(store).generation == 1


def test_a_journal(store):
    store.prefix.unlink()
    shutil.copy(FIRST / "journal", store.path)
    with switch.exclusive(store):
        assert store.live() == 2 and not switch.is_interrupted(store)


def test_a_bundle():
    manifest = bundle.open_bundle(FIRST / "bundle.tar")
    (library,) = manifest.libraries()
    verdicts = [library.verdict(Arch.parse(arch)) for arch in ("3.5", "5.2", "8.6")]
    assert (manifest.glibc, verdicts) == ((2, 34), ["fails", "native", "jit"])


def test_a_cache_entry(tmp_path):
    cache, key = PackageCache(tmp_path), RECORD["packages"]["cutorch"]["key"]
    cache.folder.mkdir()
    shutil.copy(FIRST / "cache-entry.tar", cache.folder / f"{key}.tar").chmod(0o644)
    assert cache.restore(key, tmp_path / "root").package.targets == ("5.2", "6.1+PTX")
    assert (tmp_path / "root/lib/libTHC.so").readlink() == Path("libTHC.so.0")


def test_keys_from_a_later_release_are_passed_over(tmp_path):
    write(tmp_path / RECORD_FILE, json.dumps(RECORD | {"new": 1}))
    assert read_record(tmp_path).id == RECORD["id"]


def test_a_later_format_is_refused(store):
    write(store.prefix / RECORD_FILE, json.dumps(RECORD | {"format": 4}))
    with pytest.raises(RebuildError, match="later release"):
        read_record(store.prefix)
    write(store.path / "format", "2\n")
    with pytest.raises(RebuildError, match="later release"):
        Store(store.prefix)


@pytest.mark.parametrize("name", ["../outside", "/outside", "lib/../../outside", ""])
def test_a_record_that_names_a_file_outside_is_damaged(tmp_path, name):
    package = RECORD["packages"]["cutorch"] | {"files": {name: "0"}}
    write(tmp_path / RECORD_FILE, json.dumps(RECORD | {"packages": {"cutorch": package}}))
    with pytest.raises(RebuildError, match="damaged"):
        read_record(tmp_path)


@pytest.mark.parametrize("garbled", GARBLED)
def test_a_record_with_a_garbled_version_is_damaged_and_can_be_left(store, garbled):
    package = RECORD["packages"]["cutorch"] | garbled
    write(store.prefix / RECORD_FILE, json.dumps(RECORD | {"packages": {"cutorch": package}}))
    (said,) = history.list_generations(store)[-1].changed_by_hand
    assert "is damaged" in said
    assert history.roll_back(store).generation == 1


@pytest.mark.parametrize("garbled", GARBLED)
def test_a_bundle_with_a_garbled_version_is_refused(tmp_path, garbled):
    manifest = archive.read_manifest(FIRST / "bundle.tar") | garbled
    archive.write_archive(tmp_path / "bundle.tar", manifest, {})
    with pytest.raises(RebuildError, match="its manifest is no bundle's"):
        bundle.open_bundle(tmp_path / "bundle.tar")
