import shutil

import pytest

from tests.cudnn_bridge.building import SOURCES, build_bridge, build_stand_in, run
from tests.cudnn_bridge.rig import Rig


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The bridge's folder and its cuDNN 9, which has parts and an awkward path."""
    root = tmp_path_factory.mktemp("bridge")
    cudnn = build_stand_in(root / "cuDNN, it's here", 91002)
    empty = root / "empty.so"
    run("cc", "-shared", "-o", empty, SOURCES / "anchor.c")
    for part in ("ops.so.9", "cnn.so.9", "adv.so.9", "ops.so.9.10.2", "ops_infer.so.8"):
        shutil.copy(empty, cudnn.parent / f"libcudnn_{part}")
    return build_bridge(root / "lib", cudnn, CFLAGS="-O0 -Werror"), cudnn


@pytest.fixture
def rig(built, monkeypatch):
    monkeypatch.delenv("CUDNN_BRIDGE_TF32", raising=False)
    return Rig(built[0])
