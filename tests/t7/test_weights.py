import json

import numpy as np
import pytest
from hypothesis import given, settings
from safetensors import safe_open
from safetensors.numpy import load_file

import rebuild
from rebuild.t7 import elements
from tests.t7.saving import MODELS, Obj, layer, load, numbers, save, sequence
from tests.t7.test_format import tensors


@pytest.fixture
def exported(tmp_path):
    def export(model):
        source = model if hasattr(model, "stem") else save(tmp_path / "in.t7", model)
        out = rebuild.export_model_weights(source, tmp_path / "out", force=True).path
        found = load_file(out)
        listed = {t.name: (t.shape, t.dtype) for t in rebuild.inspect_model(source).tensors}
        assert listed == {name: (t.shape, t.dtype.name) for name, t in found.items()}
        with safe_open(out, "numpy") as file:
            return found, json.loads(file.metadata()["layers"])

    return export


def test_parameters_statistics_and_data_are_written_under_their_paths(exported):
    found, layers = exported(MODELS / "cpu-flattened.t7")
    case = load(MODELS / "cpu-flattened.t7")
    wanted = {"input": case["input"], "output": case["output"]}
    for number, module in enumerate(case["model"]["modules"], 1):
        for key in {"weight", "bias", "running_mean", "running_var"} & module._obj.keys():
            wanted[f"model.modules.{number}.{key}"] = module[key]
    assert found.keys() == wanted.keys() and len(found) == 10
    assert all(np.array_equal(found[name], wanted[name]) for name in found)
    assert {"class": "nn.SpatialConvolution", "kW": 3}.items() <= layers["model.modules.1"].items()
    assert layers["model.modules.4"]["size"] == [-1]


def test_a_graphs_layers_are_named_once_through_its_modules(exported):
    found, layers = exported(MODELS / "cudnn-graph.t7")
    assert found.keys() == {"input", "output", "model.modules.2.weight", "model.modules.2.bias"}
    assert list(layers) == ["model", *(f"model.modules.{n}" for n in range(1, 5))]


def test_views_and_odd_values(exported):
    found, _ = exported(MODELS / "odd-values.t7")
    assert found.keys() == {"a.b", "empty", "expanded", "storage", "view"}
    assert found["empty"].shape == (0,) and found["storage"].dtype == "int64"
    assert 1 in {len(np.unique(found["expanded"], axis=axis).swapaxes(0, axis)) for axis in (0, 1)}


@settings(max_examples=40)
@given(tensors(), tensors())
def test_any_view_is_written_in_order_whatever_the_block_sizes(exported, monkeypatch, one, two):
    monkeypatch.setattr(elements, "_BLOCK", 16)
    monkeypatch.setattr(elements, "_GATHERED", 40)
    found, _ = exported([one, two])
    assert (found["1"].tobytes(), found["2"].tobytes()) == (one.tobytes(), two.tobytes())


def test_old_layers_get_a_full_weight_and_a_variance(exported):
    weight, scale = numbers(6, 4, 3, 2), np.array([0.5, 2], "float32")
    sizes = {"nInputPlane": 4, "nOutputPlane": 6, "kH": 3, "kW": 2}
    flat = layer("nn.SpatialConvolutionMM", weight=weight.reshape(6, -1), finput=weight, **sizes)
    found, _ = exported(
        sequence(flat, layer("nn.BatchNormalization", running_std=scale, eps=0.125))
    )
    assert np.array_equal(found.pop("modules.1.weight"), weight)
    assert {name: list(t) for name, t in found.items()} == {"modules.2.running_var": [3.875, 0.125]}


def test_other_parameters_are_known_by_their_gradients_and_unknown_layers_lose_nothing(exported):
    t = numbers(2)
    known = layer("nn.WeightNorm", g=t, gradG=t, norm=t, gradInput=t, output=t)
    found, _ = exported({"a": known, "b": layer("nn.Mine", mean=t, _tmp=t, gradInput=t, buffer=t)})
    assert found.keys() == {"a.g", "b.mean"}


def test_a_shared_layer_is_written_and_counted_once(exported, tmp_path):
    weight = numbers(3, 3)
    shared, tied = (layer("nn.Linear", weight=weight) for _ in "ab")
    found, layers = exported(sequence(shared, shared, tied))
    assert found.keys() == {"modules.1.weight", "modules.3.weight"}
    assert layers["modules.2"] == {"class": "nn.Linear", "same_as": "modules.1"}
    assert rebuild.inspect_model(tmp_path / "in.t7").parameters == 9


def test_no_tensor_is_lost_to_another_of_the_same_name(exported):
    t = [np.full(1, n, "int16") for n in range(7)]
    data = {1: t[0], "1": t[1], "a.b": t[2], "a": {"b": t[3]}, "__metadata__": t[4], b"\xff": t[5]}
    found, _ = exported(data | {"own": Obj("Loader", {"x": t[6]})})
    assert sorted(int(tensor[0]) for tensor in found.values()) == list(range(7))


def test_a_tiny_file_cannot_fill_the_disk(tmp_path):
    source = save(tmp_path / "in.t7", np.broadcast_to(numbers(1), (2**20, 2**20)))
    with pytest.raises(rebuild.RebuildError, match="views that would fill"):
        rebuild.export_model_weights(source, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]
