"""What the bridges for the rock's branches R6 and R7 add, on a cuDNN that computes nothing."""

from ctypes import Structure, byref, c_int, sizeof

import pytest

from tests.cudnn_bridge.rig import (
    DEFAULT_MATH,
    FMA_MATH,
    SUCCESS,
    TENSOR_MATH,
    NewResult,
    OldResult,
    Rig,
    ints,
    words,
)


class LaterResult(Structure):
    _fields_ = (*OldResult._fields_, ("determinism", c_int), ("rest", c_int * 4))


@pytest.mark.parametrize("major", [6, 7])
def test_dilation_passes_through_and_tf32_stays_off(built, monkeypatch, major):
    monkeypatch.delenv("CUDNN_BRIDGE_TF32", raising=False)
    rig, fields = Rig(built[0], major), [c_int(-1) for _ in range(8)]
    shape = (ints(2, 3), ints(4, 5), ints(6, 7))
    assert rig.bridge.cudnnSetConvolutionNdDescriptor(rig.convolution, 2, *shape, 1, 2) == SUCCESS
    rig.bridge.cudnnGetConvolution2dDescriptor(rig.convolution, *map(byref, fields))
    assert ([field.value for field in fields], rig.math()) == ([2, 3, 4, 5, 6, 7, 1, 2], FMA_MATH)


@pytest.mark.parametrize("asked", [DEFAULT_MATH, TENSOR_MATH])
@pytest.mark.parametrize(("setting", "math"), [("", FMA_MATH), ("1", DEFAULT_MATH)])
def test_the_math_type_that_r7_sets_does_not_turn_tf32_on(built, monkeypatch, asked, setting, math):
    rig = Rig(built[0], 7)
    monkeypatch.setenv("CUDNN_BRIDGE_TF32", setting)
    assert rig.bridge.cudnnSetConvolutionMathType(rig.convolution, asked) == SUCCESS
    assert rig.math() == math


def test_groups_pass_through(built):
    rig, groups = Rig(built[0], 7), c_int()
    assert rig.bridge.cudnnSetConvolutionGroupCount(rig.convolution, 3) == SUCCESS
    rig.stand_in.cudnnGetConvolutionGroupCount(rig.convolution, byref(groups))
    assert groups.value == 3


@pytest.mark.parametrize("major", [6, 7])
def test_a_trials_results_have_the_longer_form_and_the_old_codes(built, monkeypatch, major):
    monkeypatch.delenv("CUDNN_BRIDGE_TF32", raising=False)
    rig, count, results = Rig(built[0], major), c_int(), (LaterResult * 10)()
    ranked = [(6, 0, 0.25, 5, 1), (1, 0, 0.5, 2**33, 1), (0, 4004, 2, 7, 0)]
    rig.rank(*(NewResult(*fields, FMA_MATH) for fields in ranked))
    operands = (rig.handle, *words(2, 3), rig.convolution, *words(4))
    rig.bridge.cudnnFindConvolutionBackwardFilterAlgorithm(*operands, 10, byref(count), results)
    rows = [(r.algorithm, r.status, r.time, r.memory, r.determinism, r.rest[0]) for r in results]
    assert sizeof(LaterResult) == 48
    assert rows[: count.value] == [(1, 0, 0.5, 2**33, 1, DEFAULT_MATH), (0, 2, 2, 7, 0, 0)]
