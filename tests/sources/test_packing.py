"""What unpacking keeps of an archive, and what it says of one that it cannot read."""

import errno
import io
import os
import random
import stat
import tarfile
import zipfile

import pytest

from rebuild.errors import RebuildError
from rebuild.sources import packing

TEXT = b"return 'some text that can be compressed'\n" * 20


def a_zip(compression=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as packed:
        for name, mode, contents in (
            ("rock/configure", stat.S_IFREG | 0o700, TEXT),
            ("rock/\xe9", stat.S_IFLNK | 0o777, b"configure"),
        ):
            entry = zipfile.ZipInfo(name, (2017, 1, 1, 0, 0, 0))
            entry.external_attr = mode << 16
            packed.writestr(entry, contents, compression)
    return bytearray(data.getvalue())


def a_tar(compression):
    data, member = io.BytesIO(), tarfile.TarInfo("rock/configure")
    member.size = len(TEXT)
    with tarfile.open(fileobj=data, mode=f"w:{compression}") as tar:
        tar.addfile(member, io.BytesIO(TEXT))
    return bytearray(data.getvalue())


def unpack(data, folder):
    folder.with_suffix(".packed").write_bytes(data)
    packing.unpack(folder.with_suffix(".packed"), folder)


def test_a_zip_keeps_its_programs_links_and_times(tmp_path):
    unpack(a_zip(), tmp_path / "into")
    status = (tmp_path / "into/rock/configure").stat()
    assert stat.S_IMODE(status.st_mode) == 0o755 and status.st_mtime < 1.5e9
    assert os.readlink(tmp_path / "into/rock/\xe9") == "configure"


@pytest.mark.parametrize(
    ("offset", "value", "why"),
    [(8, 1, "password required"), (10, 9, "compression method is not supported")],
    ids=["encrypted", "deflate64"],
)
def test_a_zip_that_python_cannot_read_is_refused_with_the_reason(tmp_path, offset, value, why):
    data = a_zip()
    data[data.index(b"PK\x01\x02") + offset] = value
    with pytest.raises(RebuildError, match=f"cannot unpack .*{why}"):
        unpack(data, tmp_path / "into")


@pytest.mark.parametrize(
    "whole",
    [a_zip(), a_zip(zipfile.ZIP_STORED), a_zip(zipfile.ZIP_BZIP2), a_tar("gz"), a_tar("bz2")],
    ids=["zip", "stored zip", "bzip2 zip", "tar.gz", "tar.bz2"],
)
def test_damage_is_refused_with_a_next_step(tmp_path, whole):
    dice, hints = random.Random(1), []
    for number in range(150):
        data = whole.copy()
        data[dice.randrange(len(data))] = dice.randrange(256)
        try:
            unpack(
                data if number % 10 else data[: dice.randrange(len(data))], tmp_path / str(number)
            )
        except RebuildError as error:
            hints.append(error.hint)
    assert len(hints) > 30 and all(hints)


def test_a_full_disk_is_not_taken_for_damage(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("shutil.copyfileobj", fail)
    with pytest.raises(OSError, match="No space"):
        unpack(a_zip(), tmp_path / "into")
