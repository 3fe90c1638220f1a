"""The cudnn rock's branches, from doctor's advice to a rock that loads."""

import json
import shlex
import subprocess

import pytest

from rebuild.install import record
from tests.integration.cudnn import stand_in_cudnn
from tests.integration.rig import TARGETS, worked_on
from tests.rocks.making import offer, rock
from tests.support import lua, rebuild, write

BINDINGS = """
local ffi = require 'ffi'
ffi.cdef 'size_t cudnnGetVersion(void);'
return tonumber(ffi.load(os.getenv('CUDNN_PATH') or 'libcudnn.so.{}').cudnnGetVersion())
"""
VERSION = "print((require 'cudnn.ffi'))"


def follow_the_advice(prefix, *more, env):
    findings = rebuild("doctor", "--prefix", prefix, *TARGETS, "--json", status=1).json["findings"]
    (finding,) = (finding for finding in findings if finding["cause"] == "cudnn-mismatch")
    command = finding["remedy"].partition("rebuild ")[2].partition(" gives them")[0]
    # The stand-in is at hand, so nothing has to be fetched.
    words = [word for word in shlex.split(command) if word != "--fetch-toolchain"]
    return rebuild(*words, *TARGETS, *more, "--json", env=env)


def test_r7_gets_its_bridge_and_an_old_bridge_is_renewed(prefix, tmp_path):
    write(prefix / "share/lua/5.1/cudnn/ffi.lua", BINDINGS.format(7))
    env = stand_in_cudnn(tmp_path / "cudnn", 50, 60)
    without = follow_the_advice(prefix, env={})
    assert "--fetch-toolchain" in str(without.json["left_out"]) and not without.json["switched"]
    run = follow_the_advice(prefix, env=env)
    assert (worked_on(run), run.json["remaining"]) == (["cudnn-bridge", "cudnn7-bridge"], [])
    nine = {"CUDNN_PATH": str(tmp_path / "cudnn/lib/libcudnn.so.9")}
    assert lua(prefix, VERSION, env=nine) == "7005"
    assert not (prefix / "lib/libcudnn.so.6").exists()

    file = prefix / record.OWN_FOLDER / "record.json"
    stored = json.loads(file.read_text())
    stored["packages"]["cudnn-bridge"]["cures"].remove("recurrent-layers")
    file.write_text(json.dumps(stored))
    offer(tmp_path / "server", "cudnn", files={"cudnn.lua": BINDINGS.format(6)})
    here = ("--prefix", prefix, *TARGETS, "--server", tmp_path / "server", "--json")
    assert worked_on(rebuild("add", "cudnn", *here)) == ["cudnn-bridge", "cudnn6-bridge", "cudnn"]
    assert lua(prefix, "print((require 'cudnn'))") == "6021"


@pytest.mark.thorough
def test_r4_is_replaced_by_the_command_that_doctor_names(prefix, tmp_path):
    files = {"cudnn.lua": "return require 'cudnn.ffi'", "ffi.lua": BINDINGS.format(5)}
    build = 'type = "builtin", modules = {cudnn = "cudnn.lua", ["cudnn.ffi"] = "ffi.lua"}'
    old = rock(
        tmp_path, "cudnn", files=files | {"ffi.lua": "return {'libcudnn.so.4'}"}, build=build
    )
    refused = rebuild("add", old, "--prefix", prefix, *TARGETS, "--dry-run", status=1)
    assert "rebuild add cudnn --force" in refused.stderr
    subprocess.run([prefix / "bin/luarocks", "make"], cwd=old, check=True, capture_output=True)

    offer(tmp_path / "server", "cudnn", files=files, build=build)
    env = stand_in_cudnn(tmp_path / "cudnn", 50, 60)
    follow_the_advice(prefix, "--server", tmp_path / "server", env=env)
    assert lua(prefix, VERSION) == "5110"
