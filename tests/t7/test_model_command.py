import os
import shutil
import subprocess
import sys

import pytest

from rebuild import model_needs
from tests.support import rebuild
from tests.t7.saving import MODELS, layer, numbers, save, sequence

CLASSIFIER = MODELS / "cudnn-classifier.t7"


def test_json_tells_what_a_model_holds_and_needs():
    found = rebuild("model", CLASSIFIER, "--json").json
    assert (found["gpu"], found["functions"], found["parameters"]) == (True, 0, 302)
    assert found["rocks"] == ["cudnn", "cunn", "cutorch", "nn", "torch"]
    assert found["classes"]["cudnn.ReLU"] == found["classes"]["nn.Linear"] == 1
    weight = {"name": "model.modules.1.weight", "shape": [3, 4, 3, 3], "dtype": "float32"}
    assert weight in found["tensors"]


@pytest.mark.parametrize(
    ("model", "cuda", "wanted"),
    [
        (numbers(2), True, (("cutorch",), (), True)),
        (layer("cudnn.ReLU"), False, (("cudnn", "torch"), (), True)),
        (sequence(layer("nn.LSTM")), False, (("nn", "torch"), ("nn.LSTM",), False)),
        (layer("nn.Sequencer"), False, (("rnn", "torch"), (), False)),
    ],
)
def test_needs(tmp_path, model, cuda, wanted):
    needs = model_needs(save(tmp_path / "in.t7", model, cuda=cuda))
    assert (needs.rocks, needs.unknown_classes, needs.gpu) == wanted


@pytest.mark.parametrize(
    ("form", "text"), [("ascii", "torch.load(FILE, 'ascii')"), ("windows", "4-byte longs")]
)
def test_the_form_is_named(tmp_path, form, text):
    assert text in rebuild("model", save(tmp_path / "in.t7", numbers(2, 2), form)).stdout


def test_the_format_of_weights_is_named_since_the_suffix_does_not_choose_it(tmp_path):
    assert "safetensors)" in rebuild("model", CLASSIFIER, "--weights", tmp_path / "w.pth").stdout


def test_text_from_the_file_cannot_drive_the_terminal_or_forge_a_line(tmp_path):
    evil = "\x1b[2J\nGPU:  x"
    source = save(tmp_path / "in.t7", {evil: layer(f"cudnn.{evil}"), "s": evil, "o": layer(evil)})
    shown = rebuild("model", source).stdout
    refused = rebuild("model", source, "--to-cpu", tmp_path / "o", status=1).stderr
    assert "\x1b" not in shown + refused and "\\x1b[2J\\nGPU" in refused
    assert [line for line in (shown + refused).split("\n") if line.strip().startswith("GPU:")] == [
        "GPU:        needed"
    ]


@pytest.mark.parametrize("option", ["--to-cpu", "--weights"])
def test_the_input_is_never_overwritten_and_another_file_only_by_force(tmp_path, option):
    source = shutil.copy(CLASSIFIER, tmp_path / "in.t7")
    (tmp_path / "soft").symlink_to(source)
    os.link(source, tmp_path / "hard")
    for name in ("in.t7", "soft", "hard"):
        refused = rebuild("model", source, option, tmp_path / name, "--force", status=2)
        assert "never overwritten" in refused.stderr
    (other := tmp_path / "other").write_text("mine")
    assert "--force" in rebuild("model", source, option, other, status=1).stderr
    assert other.read_text() == "mine"
    rebuild("model", source, option, other, "--force")
    assert other.stat().st_size > 1000 and source.read_bytes() == CLASSIFIER.read_bytes()


def test_what_was_written_is_reported_even_if_the_rest_fails(tmp_path):
    source, cpu = save(tmp_path / "in.t7", layer("cudnn.ReLU")), tmp_path / "cpu.t7"
    done = rebuild("model", source, "--to-cpu", cpu, "--weights", tmp_path / "w", status=1)
    assert f"Wrote {cpu}" in done.stdout and "holds no weights" in done.stderr


def test_paths_that_cannot_work_are_refused_at_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for words in (
        [tmp_path / "none"],
        [tmp_path],
        [pipe],
        [CLASSIFIER, "--to-cpu", pipe, "--force"],
        [CLASSIFIER, "--weights", tmp_path / "none/out"],
        [CLASSIFIER, "--weights", tmp_path / "out", "--to-cpu", tmp_path / "out"],
    ):
        rebuild("model", *words, status=2)
    assert list(tmp_path.iterdir()) == [pipe]


def test_showing_a_model_does_not_load_numpy():
    code = "import rebuild, sys; rebuild.inspect_model(sys.argv[1]); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, CLASSIFIER]) == b"False\n"
