import numpy as np
import pytest

import rebuild
from rebuild.t7.layer_steps import STEPS
from rebuild.t7.rules import layer_rules, rock_of
from tests.t7.forward import convolve, forward
from tests.t7.saving import MODELS, Obj, Stored, layer, load, numbers, save, sequence

NETWORKS = sorted({file.stem for file in MODELS.glob("*.t7")} - {"odd-values", "tensor-types"})
IMAGES = numbers(2, 4, 7, 6)


@pytest.fixture
def converted(tmp_path):
    def convert(model, cuda=True):
        source = save(tmp_path / "gpu.t7", model, cuda=cuda)
        return load(rebuild.convert_model_to_cpu(source, tmp_path / "cpu.t7", force=True).path)

    return convert


def close(got, wanted):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, atol=2e-6, rtol=1e-5)


def convolution(name="cudnn.SpatialConvolution", groups=1, **fields):
    sizes = {"nInputPlane": 4, "nOutputPlane": 6, "kH": 3, "kW": 2, "groups": groups}
    return layer(name, **{"weight": numbers(6, 4 // groups, 3, 2), **sizes, **fields})


def pooling(kind, kernel=3, stride=2, pad=0, axes="WH", **fields):
    sizes = {p + a: n for p, n in (("k", kernel), ("d", stride), ("pad", pad)) for a in axes}
    return layer(f"cudnn.{kind}Pooling", **sizes, **fields)


def linear():
    return layer("nn.Linear", weight=numbers(3, 5), bias=numbers(3))


def graph(*edges):
    """Of modules, each pair from one to another."""
    nodes = {
        m: Obj("nngraph.Node", {"data": {"module": m}, "children": []}) for e in edges for m in e
    }
    for before, after in edges:
        nodes[before].fields["children"].append(nodes[after])
    return layer("nn.gModule", forwardnodes=list(nodes.values()), modules=list(nodes))


@pytest.mark.parametrize("name", NETWORKS)
def test_the_converted_network_gives_the_output_that_upstream_saved(name, tmp_path):
    out = rebuild.convert_model_to_cpu(MODELS / f"{name}.t7", tmp_path / "cpu.t7").path
    case, needs = load(out), rebuild.model_needs(out)
    close(forward(case["model"], case["input"]), case["output"])
    assert not needs.gpu and set(needs.rocks) <= {"torch", "nn", "nngraph", "graph"}


def test_each_cuda_type_becomes_its_cpu_type(tmp_path):
    tensors = load(rebuild.convert_model_to_cpu(MODELS / "tensor-types.t7", tmp_path / "o").path)
    wanted = np.arange(1, 7).reshape(2, 3)
    assert (tensors.pop("transposed") == wanted.T).all()
    assert all((tensor == wanted).all() for tensor in tensors.values())
    assert {name: tensor.dtype.name for name, tensor in tensors.items()} == {
        "byte": "uint8",
        "int": "int32",
        "long": "int64",
        "half": "float16",
        "float": "float32",
        "double": "float64",
    }


@pytest.mark.parametrize("name", ["odd-values", "cpu-flattened", "graph-double"])
def test_what_needs_no_change_keeps_every_byte(name, tmp_path):
    source = MODELS / f"{name}.t7"
    written = rebuild.convert_model_to_cpu(source, tmp_path / "cpu.t7")
    assert written.path.read_bytes() == source.read_bytes()


@pytest.mark.parametrize("images", [IMAGES, IMAGES[0]], ids=["batch", "one image"])
@pytest.mark.parametrize("dilation", [None, (2, 1)])
def test_groups(converted, images, dilation):
    flat = numbers(80)
    weight, bias = flat[2:74].reshape(6, 2, 3, 2), flat[74:]
    more = {"dilationH": 2, "dilationW": 1} if dilation else {}
    name = f"cudnn.Spatial{'Dilated' * bool(dilation)}Convolution"
    grouped = convolution(name, 2, weight=weight, bias=bias, dW=2, padH=1, **more)
    model = converted({"net": grouped, "flat": flat})
    halves = [
        convolve(images[..., 2 * g : 2 * g + 2, :, :], w, (1, 2), (1, 0), dilation)
        for g, w in enumerate(np.split(weight, 2))
    ]
    close(forward(model["net"], images), np.concatenate(halves, -3) + bias[:, None, None])
    model["flat"][:] = 0
    assert not forward(model["net"], images).any(), "the weights are still views of one storage"


@pytest.mark.parametrize("frames", [numbers(2, 7, 4), numbers(7, 4)], ids=["batch", "one"])
def test_a_temporal_convolution_with_padding(converted, frames):
    weight, bias = numbers(5, 12), numbers(5)
    sizes = {"inputFrameSize": 4, "nOutputPlane": 5, "kW": 4, "kH": 3, "dW": 1, "dH": 2, "padH": 2}
    model = converted(layer("cudnn.TemporalConvolution", weight=weight, bias=bias, **sizes))
    as_image = convolve(frames[..., None, :, :], weight.reshape(5, 1, 3, 4), (2, 1), (2, 0))
    close(forward(model, frames), as_image[..., 0].swapaxes(-1, -2) + bias)


@pytest.mark.parametrize(("mode", "corner"), [("INCLUDE", 4 / 9), ("EXCLUDE", 1)])
def test_an_average_counts_the_padding_as_its_mode_says(converted, mode, corner):
    mode = f"CUDNN_POOLING_AVERAGE_COUNT_{mode}_PADDING"
    model = converted(pooling("SpatialAverage", pad=1, mode=mode, ceil_mode=False))
    assert forward(model, np.ones((1, 5, 5)))[0, 0, 0] == pytest.approx(corner)


def test_volumetric_layers(converted):
    weight, volumes = numbers(3, 2, 1, 2, 3), numbers(1, 2, 5, 6, 7)
    sizes = {"nInputPlane": 2, "nOutputPlane": 3, "kT": 1, "kH": 2, "kW": 3}
    model = converted(
        sequence(
            layer("cudnn.VolumetricConvolution", weight=weight, **sizes),
            pooling("VolumetricMax", 2, 2, axes="TWH", ceil_mode=True),
            pooling("VolumetricAverage", 3, 1, axes="TWH"),
        )
    )
    y = np.pad(convolve(volumes, weight, [1] * 3, [0] * 3), [(0, 0)] * 2 + [(0, 1)] * 3, "edge")
    wanted = y.reshape(1, 3, 3, 2, 3, 2, 3, 2).max((3, 5, 7)).mean((2, 3, 4), keepdims=True)
    close(forward(model, volumes), wanted)
    assert model["modules"][1]._version_number == 2, "or nn would reset ceil_mode"


@pytest.mark.parametrize("package", ["nn", "cudnn"])
def test_an_old_batch_normalisation_gets_its_variance_and_still_shares_it(converted, package):
    scale, mean = abs(numbers(4)) + 0.5, numbers(4, seed=1)
    fields = {"running_std": scale, "running_mean": mean, "eps": 1e-3, "train": False}
    fields |= {"weight": np.ones(4, "float32"), "bias": np.zeros(4, "float32")}
    first, second = converted(
        [layer(f"{package}.SpatialBatchNormalization", **fields) for _ in "ab"]
    )
    close(forward(first, IMAGES), (IMAGES - mean[:, None, None]) * scale[:, None, None])
    assert first._version_number == 2 and "running_std" not in first._obj
    assert np.shares_memory(first["running_var"], second["running_var"])


@pytest.mark.parametrize(
    ("name", "fields", "padding"),
    [
        ("nn.SpatialConvolutionMM", {}, 0),
        ("nn.SpatialConvolutionMM", {"padding": 1}, 1),
        ("cudnn.SpatialConvolution", {"padding": 1}, 0),
    ],
)
def test_an_old_convolution_gets_stride_and_padding(converted, name, fields, padding):
    weight = numbers(6, 4, 3, 2)
    model = converted(convolution(name, weight=weight.reshape(6, -1), **fields))
    close(forward(model, IMAGES), convolve(IMAGES, weight, (1, 1), (padding, padding)))
    assert (model["padW"], model["padH"]) == (padding, padding)


def test_an_old_mean_is_still_a_mean(converted):
    close(forward(converted(layer("nn.Mean", dimension=2)), IMAGES), IMAGES.mean(1))


def test_scratch_buffers_of_the_wrong_type_go_and_those_of_other_classes_stay(converted):
    pool, table, own = converted(
        [
            layer(name, indices=numbers(3), _input=numbers(3))
            for name in ("nn.SpatialMaxPooling", "nn.LookupTable", "nn.Mine")
        ]
    )
    assert "indices" not in pool._obj and "_input" not in table._obj
    assert {"indices", "_input"} <= own._obj.keys()


def test_types_are_renamed_in_layers_only(converted):
    copy = layer("nn.Copy", intype="torch.FloatTensor", outtype="torch.CudaDoubleTensor")
    model = converted({"copy": copy, "type": "torch.CudaTensor"})
    assert (model["copy"]["outtype"], model["type"]) == ("torch.DoubleTensor", "torch.CudaTensor")


def test_a_layer_that_names_its_device_loads_without_one(tmp_path):
    placed = layer("nn.GPU", modules=[linear()], _type="torch.CudaTensor")
    placed.header = ["torch.CudaTensor", 2]
    source = save(tmp_path / "gpu.t7", placed, cuda=True)
    out = rebuild.convert_model_to_cpu(source, tmp_path / "cpu.t7").path
    assert b"Cuda" not in out.read_bytes() and rebuild.inspect_model(out).parameters == 18


@pytest.mark.parametrize("version", [1, 3])
def test_all_that_refers_to_a_parallel_table_gets_its_first_copy(converted, version):
    inner = linear()
    parallel = layer("nn.DataParallelTable", version, modules=[inner, linear()])
    parallel.header = [1, 2] * (version > 1)
    model = converted({"a": parallel, "b": sequence(parallel), "c": inner, "d": {parallel: 7}})
    assert list(model["d"].keys()) == [model["a"]]
    assert model["a"] is model["b"]["modules"][0] is model["c"]
    assert converted(parallel).torch_typename() == b"nn.Linear"


def softmax(**fields):
    return layer("cudnn.SoftMax", **fields)


def in_place():
    return layer("cudnn.Tanh", inplace=True)


def branching(last):
    source = convolution()
    return graph((source, last), (source, layer("nn.Identity")))


def twice(shared):
    return sequence(linear(), shared, layer("nn.Replicate"), shared)


@pytest.mark.parametrize(
    "model",
    [
        sequence(linear(), softmax()),
        sequence(sequence(linear(), layer("cudnn.ReLU")), layer("nn.Dropout"), softmax()),
        sequence(layer("nn.View", size=Stored(np.array([-1]))), softmax()),
        graph((linear(), softmax())),
        softmax(output=numbers(2, 5)),
        sequence(convolution(), in_place()),
        sequence(convolution(groups=2), in_place()),
        graph((convolution(), in_place())),
        pooling("SpatialMax", 3, 2, 1, ceil_mode=True),
        pooling("SpatialAverage", 7, 1, ceil_mode=True),
    ],
)
def test_what_can_be_shown_to_be_the_same_is_converted(tmp_path, model):
    source = save(tmp_path / "gpu.t7", model, cuda=True)
    assert not rebuild.model_needs(rebuild.convert_model_to_cpu(source, tmp_path / "o").path).gpu


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (layer("cudnn.LSTM", weight=numbers(9)), "cudnn.LSTM at net: nn has no layer"),
        (layer("inn.SpatialPyramidPooling"), "nn has no layer"),
        (layer("nn.SpatialConvolutionCUDA"), "nn has no layer"),
        (layer("nn.DataParallelTable", modules=[]), "nn has no layer"),
        (layer("nn.Linear", weight=numbers(2, 2).astype("float16")), "half precision"),
        (sequence(convolution(), softmax()), "cudnn.SoftMax at net.modules.2: nothing shows"),
        (sequence(layer("nn.View", size=Stored(np.array([2, 3, 4]))), softmax()), "nothing shows"),
        (layer("cudnn.LogSoftMax", output=IMAGES), "nothing shows"),
        (twice(softmax(output=numbers(2, 5))), "nothing shows"),
        (layer("cudnn.SpatialSoftMax", mode="CUDNN_SOFTMAX_MODE_INSTANCE"), "its mode"),
        (layer("cudnn.SpatialLogSoftMax"), "no algorithm"),
        (layer("nn.ConcatTable", modules=[in_place(), linear()]), "overwrites an input"),
        (sequence(layer("nn.Identity"), in_place()), "overwrites an input"),
        (branching(in_place()), "overwrites an input"),
        (pooling("SpatialMax", 2, 2, 1, ceil_mode=True), "outside the image"),
        (pooling("SpatialMax", 3, 1, 2), "half the window"),
        (pooling("SpatialAverage", ceil_mode=True), "at the edge"),
        (pooling("SpatialAverage", pad=1), "no ceil_mode"),
        (pooling("VolumetricAverage", pad=1, axes="TWH"), "its padT"),
        (layer("cudnn.SpatialCrossMapLRN", size=4, alpha=1, beta=1, k=1), "size is even"),
        (layer("cudnn.ClippedReLU"), "no max_val"),
        (convolution("cudnn.SpatialFullConvolution", groups=2), "its groups"),
        (convolution(groups=2, weight=numbers(6, 4, 3, 2)), "weight's shape"),
        (convolution(weight=numbers(6, 4, 2, 3).swapaxes(2, 3)), "not contiguous"),
        (convolution(kW="wide"), "no valid kW"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_may_give_other_numbers_is_refused_and_nothing_is_written(tmp_path, model, why):
    source = save(tmp_path / "gpu.t7", {"net": model}, cuda=True)
    with pytest.raises(rebuild.RebuildError, match=why):
        rebuild.convert_model_to_cpu(source, tmp_path / "cpu.t7")
    assert list(tmp_path.iterdir()) == [source]


def test_the_rules_name_steps_that_exist_and_classes_that_nn_has():
    rules = layer_rules()
    assert {step for rule in rules.values() for step in rule.steps} == STEPS.keys()
    new = {r.becomes.replace("*", name.split(".")[1]) for name, r in rules.items() if r.becomes}
    assert {rock_of(name) for name in new} == {"nn"}
