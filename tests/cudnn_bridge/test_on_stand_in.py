"""What the bridge translates, shown on a cuDNN that computes nothing."""

import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_double, c_int, c_void_p

import pytest

from tests.cudnn_bridge.building import HERE, SOURCES, another_install, build_bridge, python, run
from tests.cudnn_bridge.rig import (
    ANCHOR,
    BAD_PARAM,
    DEFAULT_MATH,
    FMA_MATH,
    NO_WORKSPACE,
    NOT_INITIALIZED,
    NOT_SUPPORTED,
    PREFER_FASTEST,
    SUCCESS,
    TENSOR_MATH,
    WITHIN_LIMIT,
    Rig,
    open_bridge,
    result,
    words,
)

ROCK_FUNCTIONS = (HERE / "rock-functions.txt").read_text().split()
OLD_ALGORITHMS = {
    "Forward": [0, 1, 2, 3, 4, 5, 6, 7],
    "BackwardFilter": [0, 1, 2, 3, 5],
    "BackwardData": [0, 1, 2, 3, 4, 5],
}
FINDERS = {
    f"cudnnFindConvolution{direction}Algorithm{suffix}": algorithms
    for direction, algorithms in OLD_ALGORITHMS.items()
    for suffix in ("", "Ex")
}
# For each name of version 5, in the order of its codes: the codes of 8 and of 9 that mean it.
CODES = {
    "SUCCESS": ([0], [0]),
    "NOT_INITIALIZED": ([1, 14], [1001, 1002, 1008]),
    "ALLOC_FAILED": ([2], [4003, 4004]),
    "BAD_PARAM": ([3], [2000, 2002, 2999]),
    "INTERNAL_ERROR": ([4, 99], [4000, 4001, 7000]),
    "INVALID_VALUE": ([5], [2001]),
    "ARCH_MISMATCH": ([6], [3007]),
    "MAPPING_ERROR": ([7], [4006]),
    "EXECUTION_FAILED": ([8, 12, 13], [5000, 5003, 1006, 1007]),
    "NOT_SUPPORTED": ([9, 11], [3000, 3002, 3008]),
    "LICENSE_ERROR": ([10], [1005]),
}


@pytest.mark.parametrize(
    ("major", "more"),
    [
        (5, ""),
        (6, "cudnnSetRNNDescriptor_v6"),
        (7, "cudnnSetRNNDescriptor_v6 cudnnSetConvolutionGroupCount cudnnSetConvolutionMathType"),
    ],
)
def test_it_exports_all_that_the_rock_calls_and_nothing_private(built, major, more):
    file = built[0] / f"libcudnn.so.{major}"
    # The launcher tells a library's version by the names in it.
    assert set(re.findall(rb"libcudnn\.so\.\d", file.read_bytes())) == {file.name.encode()}
    listing = run("nm", "--dynamic", "--defined-only", file)
    exported = set(re.findall(r" [TDBR] (\w+)", listing))
    assert len(ROCK_FUNCTIONS) == 69 and exported >= {
        *ROCK_FUNCTIONS,
        "cudnnGetVersion",
        *more.split(),
    }
    assert all(name.startswith("cudnn") for name in exported)


def test_only_the_anchor_depends_on_cudnn_and_on_all_its_parts(built):
    folder, cudnn = built
    bridge, anchor = (run("readelf", "-d", folder / name) for name in ("libcudnn.so.5", ANCHOR))
    needed = re.compile(r"NEEDED.*\[(libcudnn.*)\]")
    assert needed.findall(bridge) == []
    assert needed.findall(anchor) == [f"libcudnn{p}.so.9" for p in ("", "_adv", "_cnn", "_ops")]
    assert re.findall(r"\(RPATH\).*\[(.*)\]", anchor) == [str(cudnn.parent)]


@pytest.mark.parametrize("another_cudnn", [False, True])
def test_the_anchor_holds_cublaslt_too_if_it_is_named(built, tmp_path, another_cudnn):
    cublas = tmp_path / "libcublasLt.so.12"
    run("cc", "-shared", f"-Wl,-soname,{cublas.name}", "-o", cublas, SOURCES / "anchor.c")
    if another_cudnn:
        (tmp_path / built[1].name).write_bytes(built[1].read_bytes())
    folder = build_bridge(tmp_path / "lib", built[1], ANCHOR, CUBLASLT_LIBRARY=cublas)
    loaded = run("ldd", folder / ANCHOR)
    assert f"{cublas.name} => {cublas} " in loaded and f"=> {built[1]} " in loaded


def test_make_says_what_it_needs(tmp_path):
    with pytest.raises(AssertionError, match="CUDNN_LIBRARY must be the path"):
        build_bridge(tmp_path, "", ANCHOR)


def test_cudnn_keeps_its_inner_calls_even_if_the_bridge_is_loaded_globally(built):
    code = """
        from ctypes import *
        bridge = CDLL('libcudnn.so.5', RTLD_GLOBAL)
        bridge.cudnnCreate(byref(c_void_p()))
        print(bridge.cudnnGetVersion(), CDLL('libcudnn.so.9').version_seen_from_inside())
    """
    assert python(code, built[0]) == ["5110 91002"]


def test_the_checks_tell_a_bridge_with_cudnn_from_one_without(built, tmp_path):
    pytest.importorskip("lupa.luajit21")
    code = f"""
        from lupa.luajit21 import LuaRuntime
        lua = LuaRuntime()
        lua.execute(open({str(SOURCES / "check.lua")!r}).read())
        print(*lua.eval('open_bridge(5), open_bridge(6), open_bridge(7)'))
        print(lua.eval('select(2, pcall(backend_opens)) or "it opens"'))
    """
    folder, cudnn = another_install(built, tmp_path, 91002)
    assert python(code, folder) == ["5110 6021 7005", "it opens"]
    cudnn.unlink()
    version, complaint = python(code, folder)
    assert version == "5110 6021 7005"
    assert "NOT_INITIALIZED: the cuDNN bridge cannot open cuDNN: libcudnn.so.9" in complaint


def test_a_state_that_closes_on_a_network_ends_well_and_leaves_no_handle(built):
    pytest.importorskip("lupa.luajit21")
    code = f"""
        from ctypes import CDLL, c_int
        from lupa.luajit21 import LuaRuntime
        alive = c_int.in_dll(CDLL({ANCHOR!r}), 'handles_alive')
        for _ in range(10):
            lua = LuaRuntime()
            lua.execute(open({str(SOURCES / "check.lua")!r}).read() + 'keep_a_network()')
            before = alive.value
            del lua
            print(before, alive.value)
    """
    assert python(code, built[0]) == ["1 0"] * 10


@pytest.mark.parametrize("major", [5, 6, 7])
def test_a_destroyed_handle_does_not_reach_the_one_that_took_its_address(built, major):
    rig = Rig(built[0], major)
    stream, old = c_void_p(), rig.new_handle()
    assert rig.bridge.cudnnDestroy(old) == SUCCESS
    with ThreadPoolExecutor() as pool:
        new = pool.submit(rig.new_handle).result()
    assert rig.bridge.cudnnSetStream(new, *words(7)) == SUCCESS
    assert rig.bridge.cudnnSetStream(old, *words(8)) == SUCCESS
    assert rig.bridge.cudnnGetStream(old, byref(stream)) == BAD_PARAM
    assert rig.bridge.cudnnDestroy(old) == SUCCESS
    assert (rig.bridge.cudnnGetStream(new, byref(stream)), stream.value) == (SUCCESS, 7)


def test_a_handle_that_does_not_come_first_is_resolved_too(rig):
    assert rig.bridge.cudnnSetDropoutDescriptor(None, rig.handle) == SUCCESS
    rig.bridge.cudnnDestroy(rig.handle)
    assert rig.bridge.cudnnSetDropoutDescriptor(None, rig.handle) == BAD_PARAM
    assert "the handle is destroyed" in rig.message(BAD_PARAM)


def test_threads_that_come_and_go_keep_their_own_streams_and_leak_nothing(rig):
    def stream_seen(number):
        handle, stream = rig.new_handle(), c_void_p()
        rig.bridge.cudnnSetStream(handle, *words(number))
        rig.bridge.cudnnGetStream(handle, byref(stream))
        rig.bridge.cudnnDestroy(handle)
        rig.bridge.cudnnSetStream(handle, None)
        return stream.value

    alive = c_int.in_dll(rig.stand_in, "handles_alive")
    before, numbers = alive.value, list(range(1, 3000))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(stream_seen, numbers)) == numbers
    assert alive.value == before


def test_a_cudnn_of_another_version_is_refused(built, tmp_path):
    bridge = open_bridge(another_install(built, tmp_path, 7605)[0])
    assert bridge.cudnnCreate(byref(c_void_p())) == NOT_INITIALIZED
    assert b"version 7, not 8 or 9" in bridge.cudnnGetErrorString(NOT_INITIALIZED)


def test_a_function_that_cudnn_lacks_is_named(rig):
    assert rig.bridge.cudnnIm2Col(rig.handle, *words(2, 3, 4, 5, 6)) == NOT_SUPPORTED
    assert "has no cudnnIm2Col" in rig.message(NOT_SUPPORTED)


def test_a_long_list_of_mixed_arguments_arrives_in_order(rig):
    arguments = (rig.handle, *words(*range(2, 12)), c_double(0.5), *words(13, 14), c_double(1e-5))
    name = "cudnnBatchNormalizationForwardTraining"
    assert rig.bridge[name](*arguments, *words(16, 2**40)) == SUCCESS
    assert (
        rig.last_call("computing") == f"{name} 1 2 3 4 5 6 7 8 9 10 11 0.5 13 14 1e-05 16 {2**40}"
    )


@pytest.mark.parametrize("major", [8, 9])
def test_error_codes_become_those_of_version_5(built, tmp_path, major):
    rig = Rig((built if major == 9 else another_install(built, tmp_path, 8907))[0])
    for old, (name, codes) in enumerate(CODES.items()):
        for code in codes[major - 8]:
            rig.answer(code)
            assert rig.bridge.cudnnScaleTensor(rig.handle, *words(2, 3, 4)) == old, code
            reason = f": cuDNN reports {code} STAND_IN_FAILURE" if code else ""
            assert rig.message(old) == f"CUDNN_STATUS_{name}{reason}"
    assert rig.message(-1) == rig.message(11) == "CUDNN_UNKNOWN_STATUS"


def test_a_reason_is_not_given_for_another_failure_or_another_thread(rig):
    rig.bridge.cudnnIm2Col(rig.handle, *words(2, 3, 4, 5, 6))
    # As if Lua's collector ran just now.
    assert rig.bridge.cudnnSetStream(rig.handle, None) == SUCCESS
    assert "Im2Col" in rig.message(NOT_SUPPORTED)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(rig.message, NOT_SUPPORTED).result() == "CUDNN_STATUS_NOT_SUPPORTED"
    assert rig.message(BAD_PARAM) == "CUDNN_STATUS_BAD_PARAM"
    rig.answer(3000)
    assert "Im2Col" not in rig.message(rig.bridge.cudnnScaleTensor(rig.handle, *words(2, 3, 4)))


@pytest.mark.parametrize(
    ("setting", "math"), [("", FMA_MATH), ("0", FMA_MATH), ("1", DEFAULT_MATH)]
)
def test_tf32_is_off_unless_asked_for(rig, monkeypatch, setting, math):
    assert rig.math() == FMA_MATH
    monkeypatch.setenv("CUDNN_BRIDGE_TF32", setting)
    ones = (c_int * 2)(1, 1)
    status = rig.bridge.cudnnSetConvolutionNdDescriptor(rig.convolution, 2, ones, ones, ones, 1, 0)
    assert (status, rig.math()) == (SUCCESS, math)
    rig.rank(result(1, math=TENSOR_MATH), result(DEFAULT_MATH, math=DEFAULT_MATH), result(FMA_MATH))
    assert rig.get("Forward", PREFER_FASTEST) == (SUCCESS, math)


def test_the_two_dimensional_descriptors_keep_their_old_arguments(rig):
    def read(suffix):
        fields = [c_int(-1) for _ in range(8)]
        rig.bridge[f"cudnnGetConvolution2dDescriptor{suffix}"](rig.convolution, *map(byref, fields))
        return [field.value for field in fields]

    rig.bridge.cudnnSetConvolution2dDescriptor_v5(rig.convolution, 2, 3, 4, 5, 1, 1, 0, 2)
    assert (read("_v5"), read("")) == ([2, 3, 4, 5, 1, 1, 0, 2], [2, 3, 4, 5, 1, 1, 0, -1])
    rig.bridge.cudnnSetConvolution2dDescriptor(rig.convolution, 6, 7, 8, 9, 1, 1, 1, 2)
    assert read("_v5") == [6, 7, 8, 9, 1, 1, 1, 0]


def test_upscaling_is_refused_and_not_taken_for_dilation(rig):
    status = rig.bridge.cudnnSetConvolution2dDescriptor(rig.convolution, 0, 0, 1, 1, 1, 2, 1)
    assert status == NOT_SUPPORTED and "upscale" in rig.message(status)


@pytest.mark.parametrize(("mode", "x", "lowered"), [(3, 5, True), (3, 6, False), (1, 5, False)])
def test_only_a_clipped_relu_in_place_gets_a_lower_ceiling(rig, mode, x, lowered):
    activation, floats = rig.create("Activation"), rig.create("Tensor")
    rig.bridge.cudnnSetActivationDescriptor(activation, mode, 1, c_double(6))
    operands = (floats, *words(5, 0, 0, 0, x, 0, 0, 0))
    assert rig.bridge.cudnnActivationBackward(rig.handle, activation, None, *operands) == SUCCESS
    _, handle, ceiling = rig.last_call("computing").split()
    assert (handle, float(ceiling)) == ("1", 6 * (1 - 2**-23) if lowered else 6)


@pytest.mark.parametrize("direction", OLD_ALGORITHMS)
@pytest.mark.parametrize(
    ("preference", "limit", "smallest", "choice"),
    [
        (PREFER_FASTEST, 0, 0, 5),
        (WITHIN_LIMIT, 2**40, 0, 5),
        (WITHIN_LIMIT, 500, 0, 1),
        (WITHIN_LIMIT, 499, 0, 0),
        (NO_WORKSPACE, 2**40, 0, 0),
        (NO_WORKSPACE, 0, 20, 0),
        (WITHIN_LIMIT, 10, 700, 1),
    ],
)
def test_get_takes_the_best_that_fits_or_else_the_smallest(
    rig, direction, preference, limit, smallest, choice
):
    sizes = {5: 2**33, 1: 500, 0: smallest, 2: 600}
    rig.rank(*map(result, sizes), workspaces=sizes)
    assert rig.get(direction, preference, limit) == (SUCCESS, choice)
    assert rig.last_call("ranking") == f"cudnnGetConvolution{direction}Algorithm_v7 1 2 3 4"
    assert rig.last_call("workspace") == f"cudnnGetConvolution{direction}WorkspaceSize 1 2 3 4"


@pytest.mark.parametrize("direction", OLD_ALGORITHMS)
def test_get_passes_over_what_is_new_or_would_fail(rig, direction):
    new = [result(a) for a in (*range(10), 32) if a not in OLD_ALGORITHMS[direction]]
    useless = (*new, result(0, math=TENSOR_MATH), result(1, status=3000), result(2))
    rig.rank(*useless, result(3), workspaces={2: -1, 3: 99})
    assert rig.get(direction, NO_WORKSPACE) == (SUCCESS, 3)
    rig.rank(*useless, workspaces={2: -1})
    assert rig.get(direction, PREFER_FASTEST) == (NOT_SUPPORTED, -1)
    assert "no algorithm of cuDNN 5" in rig.message(NOT_SUPPORTED)


@pytest.mark.parametrize("name", FINDERS)
def test_find_gives_four_fields_for_each_algorithm_under_the_math_in_use(rig, name):
    rig.rank(
        result(1, time=0.25, memory=7, math=TENSOR_MATH),
        result(2, time=0.5, memory=2**33),
        result(1, time=2, memory=30),
        result(2, time=3),
        result(0, status=4004, time=-1),
    )
    assert rig.find(name) == (SUCCESS, [(2, 0, 0.5, 2**33), (1, 0, 2, 30), (0, 2, -1, 0)])
    arguments = f"1 2 3 4 5 6 7 8 {2**40}" if name.endswith("Ex") else "1 2 3 4"
    assert rig.last_call("ranking") == f"{name} {arguments}"


@pytest.mark.parametrize("room", [1, 3, 10])
@pytest.mark.parametrize("name", FINDERS)
def test_find_fills_the_room_with_algorithms_of_version_5(rig, name, room):
    rig.rank(*(result(a, math=m) for m in (DEFAULT_MATH, FMA_MATH) for a in reversed(range(12))))
    assert [row[0] for row in rig.find(name, room)[1]] == FINDERS[name][::-1][:room]


def test_a_choice_fails_on_bad_arguments_and_when_cudnn_does(rig):
    rig.rank(result(0))
    find = "cudnnFindConvolutionForwardAlgorithm"
    assert (rig.get("Forward", 3), rig.find(find, room=0)) == ((BAD_PARAM, -1), (BAD_PARAM, []))
    rig.answer(3002)
    assert rig.get("Forward", PREFER_FASTEST) == (NOT_SUPPORTED, -1)
    assert rig.find(find) == (NOT_SUPPORTED, [])
