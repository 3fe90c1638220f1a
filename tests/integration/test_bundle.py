"""Export and import."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile

import pytest
import zstandard

import rebuild as api
from rebuild.artifact import archive, bundle
from rebuild.toolchain.registry import MARKER
from tests.integration import plain
from tests.integration.plain import activated, lua_recipe, snapshot
from tests.programs import needs
from tests.support import TOOLS, lua, rebuild, stand_in_gpus, write


@pytest.fixture(scope="module")
def small(built, tmp_path_factory):
    """A bundle of a plain install that no longer exists."""
    folder = tmp_path_factory.mktemp("small")
    rebuild("export", folder / "small.tar", "--prefix", plain.bare(folder / "gone/install"))
    shutil.rmtree(folder / "gone")
    return folder / "small.tar"


def repacked(file, target, *entries, **changes):
    """A copy with a sound checksum, more entries, and a changed manifest."""
    data, unpacked = io.BytesIO(), zstandard.open(file).read()
    with (
        tarfile.open(fileobj=io.BytesIO(unpacked)) as old,
        tarfile.open(fileobj=data, mode="w") as new,
    ):
        first, *rest = old.getmembers()
        manifest = json.dumps(json.load(old.extractfile(first)) | changes).encode()
        first.size = len(manifest)
        new.addfile(first, io.BytesIO(manifest))
        for member in rest:
            new.addfile(member, old.extractfile(member) if member.isreg() else None)
        for name, kind, link in entries:
            header = tarfile.TarInfo(name)
            header.type, header.linkname = kind, link
            new.addfile(header)
    checksum = hashlib.sha256(data.getvalue()).hexdigest()
    target.write_bytes(data.getvalue() + f"\nsha256 {checksum}\n".encode())
    return target


@pytest.fixture
def refusal(tmp_path):
    """Why a file is refused, once it is seen that nothing changed."""

    def attempt(file, **env):
        before = snapshot(tmp_path)
        run = rebuild("import", file, "--prefix", tmp_path / "a/b", "--json", status=1, env=env)
        assert snapshot(tmp_path) == before and run.json["error"]["hint"]
        return run.json["error"]["message"]

    return attempt


def test_the_stack_runs_elsewhere_with_no_compiler_and_no_toolchain(prefix, tmp_path):
    file, new = tmp_path / "torch7.tar", tmp_path / "node/opt/torch7"
    exported = rebuild("export", file, "--prefix", prefix, "--json").json
    assert exported["targets"] == ["5.2", "6.1"]
    shutil.rmtree(prefix.parent)
    stand_in_gpus(tmp_path / "right", ("GTX 1080", "6.1"))
    stand_in_gpus(tmp_path / "wrong", ("RTX 3090", "8.6"))
    script = """
    cd "$1"; mount -t tmpfs tmpfs "$2"
    (PATH=$1/wrong; rebuild import torch7.tar --prefix "$3") || test ! -e node
    PATH=$1/right
    rebuild import torch7.tar --prefix "$3" >&2
    rebuild doctor --prefix "$3" >&2
    . "$3"/bin/torch-activate
    luajit -l nngraph -e 'print(torch.inverse(torch.DoubleTensor{{2, 0}, {0, 2}})[1][1])'
    """
    try:
        done = plain.in_mount_namespace(script, tmp_path, TOOLS, new)
        assert done.stdout.strip() == "0.5"
        assert "cannot run on RTX 3090" in done.stderr and "--arch 5.2,6.1,8.6" in done.stderr
        assert api.list_generations(api.Options(prefix=new))[0].changed_by_hand == ()
        assert not api.plan_build("nn", api.Options(prefix=new)).changes_anything
    finally:
        # Each holds a gigabyte of NVIDIA's libraries.
        file.unlink()
        shutil.rmtree(tmp_path / "node", ignore_errors=True)


@pytest.mark.parametrize("adopted", [False, True])
def test_a_plain_install_travels_too(built, tmp_path, adopted):
    old = plain.bare(tmp_path / "old/install")
    write(old.parent / "outer.lua", "return 'outer'")
    (old / "share/lua/5.1/outer.lua").symlink_to("../../../../outer.lua")
    (old / "share/data").symlink_to(old.parent)
    if adopted:
        rebuild(*lua_recipe(tmp_path / "recipes", "extra"), "--prefix", old)
        rebuild("rollback", "--prefix", old)
    before = snapshot(old.parent)
    run = rebuild("export", tmp_path / "b.tar", "--prefix", old, "--json")
    assert run.json["left_out"] == ["share/data"] and snapshot(old.parent) == before
    shutil.rmtree(old.parent)

    new = tmp_path / "new/install"
    rebuild("import", tmp_path / "b.tar", "--prefix", new)
    code = 'luajit -e \'print(require "notes", (require "outer"))\''
    assert activated(new / "bin/torch-activate", code) == "notes\touter"
    plain.make(new, plain.lua_rock(tmp_path, "later"))
    assert lua(new, "print((require 'later'))") == "later" and not old.parent.exists()


def test_a_library_that_two_toolchains_have_is_held_once(built, tmp_path):
    old = plain.bare(tmp_path / "old/install")
    sources = {"first": "1", "second": "1", "third": "3"}
    for name, value in sources.items():
        folder = write(tmp_path / name / MARKER, "{}").parent
        link = ("gcc", "-shared", "-fPIC", "-xc", "-", "-o")
        code = f"int value(void) {{ return {value}; }}".encode()
        subprocess.run([*link, folder / "libboth.so"], input=code, check=True)
        search = f"-Wl,--no-as-needed,-rpath,{old}/lib:{folder}"
        user = [old / f"lib/lib{name}.so", f"-L{folder}", search]
        subprocess.run([*link, *user, "-lboth"], input=b"", check=True)
    rebuild("export", tmp_path / "b.tar", "--prefix", old)
    for name in ("old", *sources):
        shutil.rmtree(tmp_path / name)

    with tarfile.open(fileobj=io.BytesIO(zstandard.open(tmp_path / "b.tar").read())) as tar:
        held = [m.name.split("/")[-2] for m in tar if m.isreg() and "libboth" in m.name]
    assert held == ["first", "third"]
    rebuild("import", tmp_path / "b.tar", "--prefix", tmp_path / "new")
    for name, value in sources.items():
        code = f"ffi = require 'ffi' ffi.cdef 'int value();' print(ffi.load('{name}').value())"
        assert lua(tmp_path / "new", code) == value


def test_a_plain_installs_targets_and_toolkit_are_read_from_its_files(built, tmp_path):
    # A whole export would write NVIDIA's libraries again.
    with bundle._fit_to_export(bundle.Install(plain.distro()), tmp_path) as copy:
        manifest = bundle.describe(copy, bundle.members_of(copy)[0])
    assert (manifest.targets, manifest.toolkit) == (("5.2",), "12.0")


def test_an_import_over_an_install_can_be_undone(small, tmp_path):
    prefix = plain.bare(tmp_path / "install")
    plain.make(prefix, plain.lua_rock(tmp_path, "mine"))
    said = rebuild("import", small, "--prefix", prefix).stderr
    assert "has no mine" in said and "Jobs running" in said
    write(prefix / "etc/by-hand", "")
    assert "etc/by-hand" in rebuild("import", small, "--prefix", prefix).stderr
    rebuild("rollback", 1, "--prefix", prefix)
    assert lua(prefix, "print((require 'mine'))") == "mine"


def test_the_same_bundle_twice_is_one_generation(small, tmp_path):
    runs = [rebuild("import", small, "--prefix", tmp_path / "install", "--json") for _ in range(2)]
    assert [(run.json["generation"], run.json["switched"]) for run in runs] == [
        (1, True),
        (1, False),
    ]


def test_it_is_compressed_and_plain_tar_lists_it(small):
    needs("zstd")
    manifest = bundle.open_bundle(small)
    assert manifest.format == 3 and small.stat().st_size < manifest.size / 2
    listing = subprocess.run(["tar", "tf", small], capture_output=True, text=True, check=True)
    assert "files/bin/luajit" in listing.stdout.split()


def test_a_bundle_that_fails_its_checks_is_not_made_live(small, tmp_path):
    prefix, broken = tmp_path / "install", plain.bare(tmp_path / "broken/install")
    rebuild("import", small, "--prefix", prefix)
    (broken / "bin/luajit").write_bytes(b"\x7fELF for no machine")
    rebuild("export", tmp_path / "b.tar", "--prefix", broken)
    rebuild("import", tmp_path / "b.tar", "--prefix", prefix, status=1)
    assert lua(prefix, "print((require 'notes'))") == "notes"


@pytest.mark.parametrize("harm", ["one bit", "cut in half", "last byte gone", "empty", "text"])
def test_a_damaged_file_is_refused(small, tmp_path, refusal, harm):
    data = bytearray(small.read_bytes())
    data[len(data) // 2] ^= harm == "one bit"
    cut = {"cut in half": len(data) // 2, "last byte gone": -1, "empty": 0}.get(harm)
    (tmp_path / "b.tar").write_bytes(b"<html>" * 999 if harm == "text" else data[:cut])
    assert "is damaged" in refusal(tmp_path / "b.tar")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"machine": "ppc64le"}, "for ppc64le processors"),
        ({"glibc": [2, 999]}, "needs glibc 2.999"),
        ({"format": 4}, "later release"),
        ({"glibc": "new"}, "not a bundle"),
        ({"targets": ["fast"]}, "not a bundle"),
        ({"toolkit": "newest"}, "not a bundle"),
        ({"toolkit": "13.0"}, "the driver is at CUDA 12"),
        ({"gpu_code": {"libx.so": [{"sass": ["8.6"], "ptx": {}}]}}, "cannot run on GTX 1080"),
    ],
)
def test_a_bundle_for_another_machine_is_refused(small, tmp_path, refusal, changes, reason):
    path = stand_in_gpus(tmp_path / "smi", ("GTX 1080", "6.1"), driver="535.104.05")
    assert reason in refusal(repacked(small, tmp_path / "b.tar", **changes), PATH=path)


@pytest.mark.parametrize(
    "entries",
    [
        [("files/../../../escaped", tarfile.REGTYPE, "")],
        [("{tmp}/escaped", tarfile.REGTYPE, "")],
        [("files/lib/link", tarfile.SYMTYPE, "../../escaped")],
        [("files/link", tarfile.SYMTYPE, "{tmp}")],
        [("files/link", tarfile.SYMTYPE, "lib"), ("files/link/x", tarfile.REGTYPE, "")],
        [("files/a/up", tarfile.SYMTYPE, ".."), ("files/a/out", tarfile.SYMTYPE, "up/..")],
        [("files/hard", tarfile.LNKTYPE, "{tmp}/b.tar")],
        [("files/hard", tarfile.LNKTYPE, "files/not-in-the-bundle")],
        [("files/soft", tarfile.SYMTYPE, "lib"), ("files/hard", tarfile.LNKTYPE, "files/soft")],
        [("files/pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_entries_that_point_outside_are_refused(small, tmp_path, refusal, entries):
    filled = [(n.format(tmp=tmp_path), kind, to.format(tmp=tmp_path)) for n, kind, to in entries]
    assert filled[-1][0] in refusal(repacked(small, tmp_path / "b.tar", *filled))


def test_export_overwrites_only_a_bundle(built, tmp_path):
    prefix, file = plain.bare(tmp_path / "install"), write(tmp_path / "thesis.tex", "mine")
    rebuild("export", file, "--prefix", prefix, status=1)
    assert file.read_text() == "mine"
    rebuild("export", prefix / "b.tar", "--prefix", prefix, status=2)
    rebuild("export", file, "--prefix", prefix, "--force")
    rebuild("export", file, "--prefix", prefix)
    assert "bin/luajit" in archive.check_archive(file)
    assert sorted(os.listdir(tmp_path)) == ["install", "rocks", "thesis.tex"]
