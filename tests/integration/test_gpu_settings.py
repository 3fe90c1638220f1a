"""What an install does about CUDNN_PATH and PTX, and how its bridge is mended."""

import json

from rebuild.install import record
from tests.integration.cudnn import stand_in_cudnn
from tests.integration.rig import TARGETS, worked_on
from tests.support import lua, rebuild, write

# It chooses its library as the cudnn rock does.
BINDINGS = """
local ffi = require 'ffi'
ffi.cdef 'size_t cudnnGetVersion(void);'
return tonumber(ffi.load(os.getenv('CUDNN_PATH') or 'libcudnn.so.5').cudnnGetVersion())
"""
VERSION = "print((require 'cudnn.ffi'))"


def test_the_bindings_get_a_sound_bridge_whatever_cudnn_path_names(prefix, tmp_path):
    write(prefix / "share/lua/5.1/cudnn/ffi.lua", BINDINGS)
    cudnn, here = tmp_path / "cudnn", ("--prefix", prefix, *TARGETS, "--json")
    stand_in_cudnn(cudnn, 50, 60)
    (cudnn / "lib").rename(cudnn / "lib64")
    folder, nine = {"CUDNN_PATH": str(cudnn)}, {"CUDNN_PATH": str(cudnn / "lib64/libcudnn.so.9")}

    (finding,) = rebuild("doctor", *here, env=folder, status=1).json["findings"]
    assert "CUDNN_PATH names" in finding["evidence"] and "rebuild repair" in finding["remedy"]
    assert rebuild("repair", *here, env=folder).json["remaining"] == []
    assert lua(prefix, VERSION, env=folder) == lua(prefix, VERSION, env=nine) == "5110"
    assert rebuild("doctor", *here, env=nine).causes == []

    # A bridge from before the cure is built again, on the cuDNN that it has.
    file = prefix / record.OWN_FOLDER / "record.json"
    stored = json.loads(file.read_text())
    del stored["packages"]["cudnn-bridge"]["cures"]
    file.write_text(json.dumps(stored))
    assert "segmentation fault" in rebuild("doctor", *here, status=1).stdout
    mended = rebuild("repair", *here)
    assert (worked_on(mended), mended.json["remaining"]) == (["cudnn-bridge"], [])

    write(prefix / "bin/luajit", f'#!/bin/sh\nexec {prefix}/libexec/luajit "$@"\n', True)
    findings = rebuild("doctor", *here, env=nine, status=1).json["findings"]
    assert "unset CUDNN_PATH" in [finding["remedy"] for finding in findings]


def test_the_driver_gets_room_for_what_it_compiles_from_ptx(square, tmp_path):
    prefix, code = tmp_path / "install", "print(os.getenv('CUDA_CACHE_MAXSIZE'))"
    rebuild("square", *square, "--arch", "6.1+PTX", "--prefix", prefix)
    assert lua(prefix, code) == "4294967296"
    assert lua(prefix, code, env={"CUDA_CACHE_MAXSIZE": "5"}) == "5"
    rebuild("square", *square, "--arch", "7.0", "--prefix", prefix)
    assert lua(prefix, code) == "nil"
