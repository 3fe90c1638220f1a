import pytest

from rebuild.install.tree import Install
from rebuild.verify.load import stray_files
from tests.support import write

MODULE, LIBRARY = "luaopen_libtone", "tone_init"


@pytest.mark.parametrize(
    ("own", "loaded", "is_stray"),
    [(MODULE, LIBRARY, False), (MODULE, MODULE, True), (LIBRARY, LIBRARY, True)],
)
def test_a_namesake_is_a_stray_unless_it_is_what_a_module_wraps(tmp_path, own, loaded, is_stray):
    write(tmp_path / "install/lib/lua/5.1/libtone.so", own)
    other = str(write(tmp_path / "usr/lib/libtone.so", loaded))
    assert stray_files(Install(tmp_path / "install"), [other]) == [other] * is_stray
