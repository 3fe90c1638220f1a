import pytest

from rebuild.errors import RebuildError
from rebuild.store.layout import Store
from tests.support import write


def hint_for(prefix):
    with pytest.raises(RebuildError, match="no Torch7 install") as refusal:
        Store(prefix).require_install()
    return refusal.value.hint


def test_the_advice_needs_no_gpu_and_no_tools(tmp_path):
    assert hint_for(tmp_path).endswith("rebuild project DIR --fetch-toolchain")


def test_the_folder_above_an_install_leads_to_it(tmp_path):
    write(tmp_path / "install/bin/luajit", "", executable=True)
    assert hint_for(tmp_path).endswith(f"--prefix {tmp_path}/install")
