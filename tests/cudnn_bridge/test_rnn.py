"""How the old calls for recurrent layers become today's, on a cuDNN that computes nothing."""

from ctypes import byref, c_int, c_size_t, c_void_p

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cudnn_bridge.building import another_install, python
from tests.cudnn_bridge.rig import BAD_PARAM, SUCCESS, Rig, ints, words

FLOAT, DOUBLE, HALF = range(3)
RELU, LSTM, PERSISTENT = 0, 2, 1
INPUTS, HIDDEN, LAYERS, DROPOUT, WEIGHTS = 7, 5, 3, 99, 1000
# What the stand-in notes of the descriptors. A sequence's are its type, layout, steps, batch,
# width and padding, and then the lengths.
RNN = f"0,{LSTM},2,1,0,0,0,3,{INPUTS},{HIDDEN},{HIDDEN},{LAYERS},{DROPOUT},0"
X, Y = f"0,1,4,3,{INPUTS},0,4,3,1", f"0,1,4,3,{2 * HIDDEN},0,4,3,1"


class Layer:
    """A bidirectional LSTM. Arguments that only pass through are numbered by their place."""

    def __init__(self, rig, element=FLOAT):
        self.rig, self.element, self.rnn = rig, element, rig.create("RNN")
        self.w = self.filter(WEIGHTS)
        c_size_t.in_dll(rig.stand_in, "weight_bytes").value = WEIGHTS * (4, 8, 2)[element]

    def set(self, cell=LSTM, direction=1, name="cudnnSetRNNDescriptor", long=False):
        arguments = (self.rnn, HIDDEN, LAYERS, *words(DROPOUT), 0, direction, cell)
        arguments = (self.rig.handle, *arguments, PERSISTENT) if long else arguments
        assert self.rig.bridge[name](*arguments, self.element) == SUCCESS
        return self

    def filter(self, count):
        made = self.rig.create("Filter")
        self.rig.bridge.cudnnSetFilterNdDescriptor(made, self.element, 0, 3, ints(count, 1, 1))
        return made

    def step(self, batch, width=INPUTS, stride=None):
        made, shape = self.rig.create("Tensor"), ints(batch, width, 1)
        strides = ints(stride or width, 1, 1)
        self.rig.bridge.cudnnSetTensorNdDescriptor(made, self.element, 3, shape, strides)
        return made

    def steps(self, *batches):
        made = (batch if isinstance(batch, c_void_p) else self.step(batch) for batch in batches)
        return (c_void_p * len(batches))(*made)

    def call(self, name, *arguments):
        return self.rig.bridge[name](self.rig.handle, self.rnn, *arguments)

    def run(self, name, x, x_place=1, w_place=7):
        places = words(*range(1, 25))
        places[x_place - 1], places[w_place - 1] = x, self.w
        return self.call(name, len(x), *places)

    def seen(self, *batches):
        """The RNN's and the input's descriptors, as the stand-in gets them."""
        assert self.run("cudnnRNNForwardTraining", self.steps(*batches)) == SUCCESS
        noted = self.rig.last_call("computing").split()
        return noted[2], noted[5]


@pytest.fixture
def layer(rig):
    return Layer(rig).set()


@pytest.mark.parametrize(
    ("old", "x_place", "w_place", "new"),
    [
        ("ForwardInference", 1, 7, f"Forward 1 {RNN} 0 0 {X} 2 {Y} 10 3 4 12 5 6 14 @ 8 16 15 0 0"),
        (
            "ForwardTraining",
            1,
            7,
            f"Forward 1 {RNN} 1 0 {X} 2 {Y} 10 3 4 12 5 6 14 @ 8 16 15 18 17",
        ),
        (
            "BackwardData",
            15,
            9,
            f"BackwardData_v8 1 {RNN} 0 {Y} 2 4 {X} 16 11 12 6 18 13 14 8 20 @ 10 22 21 24 23",
        ),
        (
            "BackwardWeights",
            1,
            9,
            f"BackwardWeights_v8 1 {RNN} 0 0 {X} 2 3 4 {Y} 6 @ 10 8 7 12 11",
        ),
    ],
)
def test_each_argument_of_a_pass_reaches_its_new_place(layer, old, x_place, w_place, new):
    arguments = (f"cudnnRNN{old}", layer.steps(3, 2, 2, 1), x_place, w_place)
    assert layer.run(*arguments) == SUCCESS
    assert layer.rig.last_call("computing") == f"cudnnRNN{new}".replace("@", str(4 * WEIGHTS))

    layer.w = layer.filter(WEIGHTS + 1)
    assert layer.run(*arguments) == BAD_PARAM
    assert "needs 1000 weights, and has 1001" in layer.rig.message(BAD_PARAM)


def test_the_lengths_follow_the_steps_from_call_to_call(layer):
    @settings(derandomize=True, deadline=None)
    @given(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    def check(lengths):
        lengths.sort(reverse=True)
        batches = [sum(length > t for length in lengths) for t in range(lengths[0])]
        described = (0, 1, lengths[0], len(lengths), INPUTS, 0, *lengths)
        assert layer.seen(*batches)[1] == ",".join(map(str, described))

    check()


@pytest.mark.parametrize(
    ("major", "suffix", "long"),
    [(5, "", 0), (6, "", 0), (6, "_v6", 1), (7, "", 1), (7, "_v6", 1), (7, "_v5", 0)],
)
def test_each_version_sets_a_layer_in_its_own_form_and_the_last_setting_holds(
    built, monkeypatch, major, suffix, long
):
    monkeypatch.delenv("CUDNN_BRIDGE_TF32", raising=False)
    layer, name = Layer(Rig(built[0], major)), f"cudnnSetRNNDescriptor{suffix}"
    assert layer.set(RELU, 0, name, long).seen(1)[0].startswith(f"0,{RELU},2,0,")
    assert layer.set(LSTM, 1, name, long).seen(1)[0] == RNN


@pytest.mark.parametrize(
    ("element", "tf32", "types"),
    [(FLOAT, "1", "0 0 0"), (DOUBLE, "", "1 1 3"), (HALF, "", "2 0 3")],
)
def test_the_type_the_precision_and_the_math(rig, monkeypatch, element, tf32, types):
    monkeypatch.setenv("CUDNN_BRIDGE_TF32", tf32)
    assert Layer(rig, element).set().seen(1)[0].split(",")[5:8] == types.split()


@pytest.mark.parametrize("workspaces", [(10, 2**33), (2**33, 10)])
def test_the_workspace_does_for_inference_and_for_training(layer, workspaces):
    spaces = (c_size_t * 4).in_dll(layer.rig.stand_in, "rnn_spaces")
    spaces[:] = workspaces[0], 0, workspaces[1], 77
    x, sizes = layer.steps(2, 2), [c_size_t() for _ in range(3)]
    layer.call("cudnnGetRNNWorkspaceSize", 2, x, byref(sizes[0]))
    layer.call("cudnnGetRNNTrainingReserveSize", 2, x, byref(sizes[1]))
    layer.call("cudnnGetRNNParamsSize", layer.step(1), byref(sizes[2]), FLOAT)
    assert [size.value for size in sizes] == [2**33, 77, 4 * WEIGHTS]


@pytest.mark.parametrize(("part", "at", "shape"), [("Matrix", 108, 7), ("Bias", 208, 1)])
def test_a_matrix_or_a_bias_comes_as_a_filter_and_nothing_leaks(rig, part, at, shape):
    alive, layer = c_int.in_dll(rig.stand_in, "descriptors_alive"), Layer(rig).set()
    x, found, address, sizes = layer.step(1), layer.filter(1), c_void_p(), ints(0, 0, 0)
    before, name = alive.value, f"cudnnGetRNNLinLayer{part}Params"
    assert layer.call(name, 4, x, layer.w, *words(8), 6, found, byref(address)) == SUCCESS
    assert rig.last_call("computing") == f"cudnnGetRNNWeightParams 1 4 {4 * WEIGHTS} 8 6"
    rig.bridge.cudnnGetFilterNdDescriptor(found, 3, ints(0), ints(0), ints(0), sizes)
    assert (address.value, sizes[:], alive.value) == (at, [1, 5, shape], before)
    rig.bridge.cudnnDestroyRNNDescriptor(layer.rnn)
    assert alive.value == before - 3


def test_steps_that_make_no_sequences_are_refused_and_do_no_harm(layer):
    good, size = layer.seen(2, 1), c_size_t()
    for count, x, complaint in [
        (3, layer.steps(2, 1, 2), "step 3 of an RNN has a larger batch"),
        (2, layer.steps(2, layer.step(2, INPUTS + 1)), "another size"),
        (1, layer.steps(layer.step(2, stride=INPUTS + 1)), "with no gaps"),
        (1, layer.steps(layer.rig.create("Tensor")), "batch x size x 1"),
        (0, layer.steps(1), "1 to 65535 steps, not 0"),
        (65536, layer.steps(1), "1 to 65535 steps, not 65536"),
    ]:
        assert layer.call("cudnnGetRNNWorkspaceSize", count, x, byref(size)) == BAD_PARAM
        assert complaint in layer.rig.message(BAD_PARAM)
        assert layer.seen(2, 1) == good


def test_a_layer_that_is_not_set_or_has_lost_its_handle_is_refused(rig):
    layer = Layer(rig)
    assert layer.run("cudnnRNNForwardTraining", layer.steps(1)) == BAD_PARAM
    assert "is not set" in rig.message(BAD_PARAM)
    layer.set().seen(1)
    rig.bridge.cudnnDestroy(rig.handle)
    assert layer.run("cudnnRNNForwardTraining", layer.steps(1)) == BAD_PARAM
    assert rig.bridge.cudnnDestroyRNNDescriptor(layer.rnn) == SUCCESS


def test_a_cudnn_that_wants_the_lengths_on_the_device_is_refused(built, tmp_path):
    code = """
        from ctypes import *
        bridge = CDLL('libcudnn.so.5')
        bridge.cudnnGetErrorString.restype = c_char_p
        print(bridge.cudnnGetErrorString(bridge.cudnnCreateRNNDescriptor(byref(c_void_p()))))
    """
    (complaint,) = python(code, another_install(built, tmp_path, 8900)[0])
    assert "NOT_SUPPORTED: recurrent layers need cuDNN 8.9.1 or later" in complaint
