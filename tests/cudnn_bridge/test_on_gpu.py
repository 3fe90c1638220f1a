"""The bridge on the real cuDNN, driven from LuaJIT as the cudnn rock drives it."""

import ctypes
import json

import pytest

from tests.cudnn_bridge.building import lua_on_real_cudnn, real_cudnn

COMPUTE_CAPABILITY_MAJOR = 75


def gpu_generation():
    """The first number of the first GPU's compute capability, or 0 with no GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    major = ctypes.c_int()
    driver.cuInit(0)
    driver.cuDeviceGetAttribute(ctypes.byref(major), COMPUTE_CAPABILITY_MAJOR, 0)
    return major.value


pytestmark = pytest.mark.gpu

TOLERANCE = {"FLOAT": 2e-5, "DOUBLE": 1e-12, "HALF": 1e-2}
CHOICES = ["default", "fastest", "benchmark", "findEx"]
PLAIN = {
    "input": [3, 8, 13, 11],
    "filters": 16,
    "kernel": [3, 3],
    "stride": [1, 1],
    "pad": [1, 1],
    "groups": 1,
    "type": "FLOAT",
    "arithmetic": "FLOAT",
    "skip": 0,
}
VOLUME = {"input": [2, 3, 6, 9, 8], "kernel": [2, 3, 3], "stride": [1, 2, 2], "pad": [0, 1, 1]}
ODD_GROUPS = {"input": [3, 9, 7, 5], "filters": 15, "groups": 3}
# Large enough for cuDNN to want tensor cores.
WIDE = {"input": [8, 64, 16, 16], "filters": 64}
CONVOLUTIONS = {
    "plain": {},
    "strided": {"kernel": [5, 3], "stride": [2, 3], "pad": [2, 0]},
    "grouped": ODD_GROUPS,
    "wide": WIDE,
    "unaligned": WIDE | {"skip": 1},
    "3-D": VOLUME,
    "double": {"type": "DOUBLE", "arithmetic": "DOUBLE"},
    "half": {"type": "HALF"},
    "half, grouped and unaligned": ODD_GROUPS | {"type": "HALF", "skip": 1},
    "half arithmetic": {"type": "HALF", "arithmetic": "HALF"},
}
DILATED = {"dilation": [2, 3], "pad": [2, 1]}
# Each with the first branch that has it.
LATER_CONVOLUTIONS = {
    "plain": (6, {}),
    "grouped": (6, ODD_GROUPS),
    "dilated": (6, DILATED),
    "dilated and grouped": (6, DILATED | ODD_GROUPS),
    "dilated 3-D": (6, VOLUME | {"dilation": [2, 1, 2]}),
    "one plane to a group": (7, {"filters": 8, "groups": 8}),
    "half and grouped": (7, ODD_GROUPS | {"type": "HALF"}),
}

RNN_TOLERANCE = TOLERANCE | {"FLOAT": 1e-5}
LSTM = {
    "cell": "LSTM",
    "directions": 1,
    "layers": 3,
    "inputs": 7,
    "hidden": 11,
    "batches": [5] * 6,
    "states": True,
    "dropout": 0,
    "type": "FLOAT",
    "skip": 0,
}
PACKED = {"batches": [5, 4, 4, 2, 1, 1]}
WIDE_LSTM = LSTM | {"layers": 1, "inputs": 64, "hidden": 64, "batches": [16, 16]}


@pytest.fixture(scope="module")
def lua(tmp_path_factory):
    if not gpu_generation():
        pytest.skip("there is no NVIDIA GPU")
    if not real_cudnn():
        pytest.skip("there is no cuDNN; set CUDNN_LIBRARY")
    return lua_on_real_cudnn(tmp_path_factory.mktemp("real"))


def errors(lua, kind, layer, **environment):
    """For each of a layer's results, how far it is from the CPU's."""
    fields = ", ".join(f"{key} = {json.dumps(value)}" for key, value in layer.items())
    table = f"[{fields}]".replace("[", "{").replace("]", "}")
    lines = lua(f"require('compare').{kind}{table}", **environment).splitlines()
    return {name: float(error) for name, error in map(str.split, lines)}


def assert_agrees(lua, kind, layer, branch=5):
    found = errors(lua, kind, layer, BRANCH=branch)
    assert found.keys() >= {"output", "gradInput"}
    tolerance = RNN_TOLERANCE if kind == "rnn" else TOLERANCE
    assert max(found.values()) < tolerance[layer.get("type", "FLOAT")], found


@pytest.mark.parametrize("how", CHOICES)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(lua, name, how):
    assert_agrees(lua, "convolution", PLAIN | CONVOLUTIONS[name] | {"how": how})


@pytest.mark.parametrize("how", ["default", "benchmark", "findEx"])
@pytest.mark.parametrize(
    ("branch", "name"),
    [(b, name) for name, (first, _) in LATER_CONVOLUTIONS.items() for b in range(first, 8)],
)
def test_convolution_of_a_later_branch(lua, branch, name, how):
    assert_agrees(lua, "convolution", PLAIN | LATER_CONVOLUTIONS[name][1] | {"how": how}, branch)


@pytest.mark.parametrize("states", [False, True])
@pytest.mark.parametrize("batches", [{}, PACKED], ids=["plain", "packed"])
@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("cell", ["LSTM", "GRU", "RELU", "TANH"])
def test_recurrent_layer(lua, cell, directions, batches, states):
    layer = LSTM | batches | {"cell": cell, "directions": directions, "states": states}
    assert_agrees(lua, "rnn", layer)


@pytest.mark.parametrize(
    ("branch", "change"),
    [
        (6, {}),
        (7, {}),
        (7, {"cell": "GRU"}),
        (5, {"layers": 1, "batches": [1]}),
        (5, {"layers": 1, "batches": [2] * 200}),
        (5, {"skip": 1}),
        (5, {"skip": 1, "cell": "GRU", "inputs": 32, "hidden": 32, "layers": 1}),
        (5, {"type": "DOUBLE"}),
        (5, {"type": "HALF"}),
    ],
)
def test_recurrent_layer_in_other_forms(lua, branch, change):
    assert_agrees(lua, "rnn", LSTM | PACKED | {"directions": 2} | change, branch)


def test_dropout_draws_new_masks_in_training_and_none_in_evaluation(lua):
    code = """
    local net = require('rnn'){cell = 'LSTM', directions = 1, layers = 2, inputs = 8, hidden = 8,
                               batches = {4, 4}, dropout = 0.5, type = 'FLOAT'}
    for _, pass in ipairs{net.train, net.train, net.evaluate, net.evaluate} do
       pass()
       print(table.concat(net.y.read(), ' '))
    end
    """
    first, second, evaluated, again = lua(code).splitlines()
    assert len({first, second, evaluated}) == 3 and evaluated == again


def test_a_share_of_dropout_that_is_set_later_counts(lua):
    code = """
    local net = require('rnn'){cell = 'LSTM', directions = 1, layers = 2, inputs = 8, hidden = 8,
                               batches = {4, 4}, dropout = 0, type = 'FLOAT'}
    for _, share in ipairs{0, 0.5, 0} do
       net.set_dropout(share)
       net.train()
       print(table.concat(net.y.read(), ' '))
    end
    """
    without, with_dropout, again = lua(code).splitlines()
    assert without == again != with_dropout


@pytest.mark.parametrize(
    ("branch", "kind", "layer"),
    [
        (5, "convolution", PLAIN | WIDE | {"how": "fastest"}),
        (7, "convolution", PLAIN | WIDE | {"how": "fastest", "math": 0}),
        (7, "convolution", PLAIN | WIDE | {"how": "fastest", "math": 1}),
        (5, "rnn", WIDE_LSTM),
        (7, "rnn", WIDE_LSTM),
    ],
)
def test_floats_keep_their_precision_unless_tf32_is_asked_for(lua, branch, kind, layer):
    if gpu_generation() < 8:
        pytest.skip("this GPU has no TF32")
    full = errors(lua, kind, layer, BRANCH=branch)
    rounded = errors(lua, kind, layer, BRANCH=branch, CUDNN_BRIDGE_TF32="1")
    assert max(full.values()) < TOLERANCE["FLOAT"] < 1e-4 < max(rounded.values()) < 1e-2


@pytest.mark.parametrize(
    ("mode", "rounding", "shape"),
    [
        ("MAX", "floor", {}),
        ("MAX", "ceil", {}),
        ("MAX", "ceil", {"pad": [0, 0]}),
        ("MAX", "floor", VOLUME),
        ("AVERAGE_WITH_PADDING", "floor", {}),
        ("AVERAGE_WITHOUT_PADDING", "floor", {}),
        ("AVERAGE_WITHOUT_PADDING", "ceil", {}),
    ],
)
def test_pooling(lua, mode, rounding, shape):
    layer = {"input": [2, 3, 10, 8], "kernel": [3, 3], "stride": [2, 2], "pad": [1, 1]}
    assert_agrees(lua, "pooling", layer | shape | {"mode": mode, "round": rounding})


@pytest.mark.parametrize(
    ("mode", "shape"),
    [("PER_ACTIVATION", [9, 5, 1, 1]), ("SPATIAL", [4, 3, 7, 5]), ("SPATIAL", [2, 3, 4, 5, 3])],
)
def test_batch_normalisation(lua, mode, shape):
    assert_agrees(lua, "batch_normalisation", {"mode": mode, "input": shape})


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("mode", ["RELU", "TANH", "SIGMOID", "CLIPPED_RELU"])
def test_activation(lua, mode, in_place):
    layer = {"input": [1, 1, 1, 999], "mode": mode, "ceiling": 0.5, "in_place": in_place}
    assert_agrees(lua, "activation", layer)


@pytest.mark.parametrize("element", TOLERANCE)
def test_a_ceiling_that_the_type_cannot_hold_still_clips_in_place(lua, element):
    layer = {"input": [1, 1, 1, 999], "mode": "CLIPPED_RELU", "ceiling": 0.3, "in_place": True}
    assert_agrees(lua, "activation", layer | {"type": element})


@pytest.mark.parametrize("algorithm", ["FAST", "ACCURATE", "LOG"])
@pytest.mark.parametrize(
    ("mode", "shape"), [("INSTANCE", [4, 10, 1, 1]), ("CHANNEL", [2, 5, 4, 3])]
)
def test_softmax(lua, algorithm, mode, shape):
    assert_agrees(lua, "softmax", {"input": shape, "algorithm": algorithm, "mode": mode})


def test_local_response_normalisation(lua):
    layer = {"input": [2, 9, 4, 3], "size": 5, "alpha": 0.3, "beta": 0.75, "k": 2}
    assert_agrees(lua, "lrn", layer)


def test_a_real_error_has_its_old_code_and_name(lua):
    code = """
    local cudnn = require 'bindings'
    local status = cudnn.library.cudnnSetActivationDescriptor(nil, 'RELU', 'PROPAGATE_NAN', 0)
    print(status, require('ffi').string(cudnn.library.cudnnGetErrorString(status)))
    """
    assert lua(code).startswith("3\tCUDNN_STATUS_BAD_PARAM")


@pytest.mark.parametrize(("check", "count"), [("one_convolution", 48), ("one_lstm", 20)])
def test_the_checks_of_a_build_pass(lua, check, count):
    code = f"""
    require 'check'
    backend_opens()
    for _, values in ipairs{{{check}()}} do print(table.concat(values, ' ')) end
    """
    got, want = ([float(word) for word in line.split()] for line in lua(code).splitlines())
    assert len(set(want)) == count
    assert got == pytest.approx(want, abs=1e-5)


@pytest.mark.parametrize("branch", [5, 6, 7])
def test_a_script_that_keeps_its_network_ends_well(lua, branch):
    # Freed memory is overwritten, so that a use of it does not go well by chance.
    assert lua("require 'network'", BRANCH=branch, MALLOC_PERTURB_=165) == "not flushed"
