"""How a package stands, by its files and by what the record or luarocks says of them."""

import hashlib
import os

import pytest

from rebuild.install.package_status import find_package
from rebuild.install.record import Origin, Package, Record, fingerprint, write_record
from rebuild.install.tree import Install
from rebuild.recipe.loader import load_recipes
from tests.support import write

RECIPE = load_recipes().recipes["nn"]
MODULE = "share/lua/5.1/nn/Abs.lua"
MANIFEST = "lib/luarocks/rocks/nn/scm-1/rock_manifest"


def install_nn(root, *, by_us):
    md5 = hashlib.md5(write(root / MODULE, "return 1").read_bytes()).hexdigest()
    write(root / MANIFEST, "rock_manifest = {lua = {nn = {['Abs.lua'] = '" + md5 + "'}}}")
    if by_us:
        origin = Origin(kind="folder", location="/source", identity="1")
        digests = {name: fingerprint(root, name) for name in (MODULE, MANIFEST)}
        packages = {"nn": Package(key="key", origin=origin, files=digests)}
        write_record(root, Record(id="1", path=str(root), created=1, packages=packages))


@pytest.mark.parametrize("by_us", [True, False])
@pytest.mark.parametrize(
    ("text", "state"),
    [("return 1", ""), ("return 2", "edited"), ("", "damaged"), (None, "missing")],
)
def test_a_module_is_intact_edited_damaged_or_missing(tmp_path, by_us, text, state):
    install_nn(tmp_path, by_us=by_us)
    (tmp_path / MODULE).unlink()
    if text is not None:
        write(tmp_path / MODULE, text)
    found = find_package(Install(tmp_path), "nn", RECIPE)
    assert bool(found.package) == by_us
    for each in ("edited", "damaged", "missing"):
        assert getattr(found, each) == ((MODULE,) if each == state else ())


def test_a_rock_that_luarocks_has_installed_again_is_no_longer_ours(tmp_path):
    install_nn(tmp_path, by_us=True)
    write(tmp_path / MANIFEST, (tmp_path / MANIFEST).read_text() + "\n")
    assert find_package(Install(tmp_path), "nn", RECIPE).package is None


def test_a_rock_that_is_only_listed_is_missing(tmp_path):
    assert find_package(Install(tmp_path), "nn", RECIPE) is None
    write(tmp_path / "lib/luarocks/rocks/manifest", "repository = {nn = {}}")
    assert find_package(Install(tmp_path), "nn", RECIPE).missing == ("lib/luarocks/rocks/nn",)


def test_a_pipe_in_place_of_a_file_is_not_waited_for(tmp_path):
    install_nn(tmp_path, by_us=True)
    (tmp_path / MODULE).unlink()
    os.mkfifo(tmp_path / MODULE)
    assert Install(tmp_path).digest(MODULE) is None
