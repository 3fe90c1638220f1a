import io
import random
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import rebuild
from rebuild.t7 import decode as decoding
from rebuild.t7.decode import decode
from rebuild.t7.objects import BooleanKey
from tests.t7.saving import MODELS, TYPES, Obj, Saver, load, numbers, save, saved


@st.composite
def tensors(draw):
    dtype = np.dtype(draw(st.sampled_from(list(TYPES))))
    small = st.integers(-(2**31), 2**31 - 1) if dtype == "int64" else {"allow_nan": False}
    whole = draw(arrays.arrays(dtype, arrays.array_shapes(max_side=4), elements=small)).copy()
    view = whole.transpose(draw(st.permutations(range(whole.ndim))))
    return view[draw(st.integers(0, 1)) :: draw(st.integers(1, 2))]


SCALARS = st.booleans() | st.floats(allow_nan=False) | st.binary(max_size=8)
VALUES = st.recursive(
    SCALARS | tensors(),
    lambda inner: (
        st.dictionaries(SCALARS, inner, max_size=4)
        | st.builds(Obj, st.just("my.Class"), st.dictionaries(SCALARS, inner, max_size=2))
        | inner.map(lambda shared: [shared, shared])
    ),
    max_leaves=8,
)


def ints(*values):
    return struct.pack(f"<{len(values)}i", *values)


def start_of(name):
    return ints(4, 1, 3) + b"V 1" + ints(len(name)) + name.encode()


@settings(max_examples=60)
@given(VALUES, st.sampled_from(["binary", "ascii", "windows"]), st.booleans())
def test_every_form_is_read_and_written_as_the_plain_one(tmp_path, value, form, cuda):
    source = save(tmp_path / "in.t7", value, form, cuda)
    written = rebuild.convert_model_to_cpu(source, tmp_path / "out.t7", force=True)
    assert written.path.read_bytes() == saved(value)


@settings(max_examples=40)
@given(VALUES, st.sampled_from(["binary", "ascii", "windows"]), st.data())
def test_a_file_that_is_cut_short_is_refused(value, form, data):
    whole = saved([value], form)
    with pytest.raises(rebuild.RebuildError):
        decode(io.BytesIO(whole[: data.draw(st.integers(0, len(whole) - 1))]), "it")


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data))
        odd = [rng.randbytes(1), ints(rng.choice([-1, 0, 1, 2, 3, 4, 9, 2**31 - 1])), b"9", b"\n"]
        data[at : at + len(new)] = (new := rng.choice(odd))
    return data


def try_everything(source):
    """Returns how many of the three jobs were done. Only a refusal may stop one."""
    done = 0
    for job in (rebuild.inspect_model, rebuild.convert_model_to_cpu, rebuild.export_model_weights):
        out = source.with_suffix(".out")
        out.unlink(missing_ok=True)
        try:
            job(source) if job is rebuild.inspect_model else job(source, out)
        except rebuild.RebuildError:
            assert not out.exists()
            continue
        done += 1
        if job is rebuild.convert_model_to_cpu:
            assert not rebuild.model_needs(out).gpu
    return done


@pytest.mark.parametrize("name", ["cpu-ascii", "cudnn-groups", "odd-values"])
def test_damage_gives_a_result_or_a_refusal(tmp_path, name):
    whole, rng, results = (MODELS / f"{name}.t7").read_bytes(), random.Random(name), set()
    for _ in range(40):
        (tmp_path / "in.t7").write_bytes(damaged(whole, rng))
        results.add(try_everything(tmp_path / "in.t7"))
    assert {0, 3} <= results


def test_ascii_and_binary_from_upstream_give_the_same_tensors(tmp_path):
    text = load(rebuild.convert_model_to_cpu(MODELS / "cpu-ascii.t7", tmp_path / "out.t7").path)
    binary = load(MODELS / "cpu-flattened.t7")
    for ours, theirs in zip(text["model"]["modules"], binary["model"]["modules"], strict=True):
        assert np.array_equal(ours._obj.get("weight"), theirs._obj.get("weight"))


def test_ascii_numbers_are_not_split_between_blocks(tmp_path):
    long = numbers(150_000)
    source = save(tmp_path / "in.t7", long, "ascii")
    assert source.stat().st_size > 2 << 20
    assert np.array_equal(load(rebuild.convert_model_to_cpu(source, tmp_path / "o").path), long)


def test_true_and_one_are_different_keys():
    data = ints(3, 1, 2) + saved(True) + saved("a") + saved(1) + saved("b")
    assert decode(io.BytesIO(data), "it").root.entries == {BooleanKey.TRUE: "a", 1: "b"}


@pytest.mark.parametrize(
    ("data", "found"),
    [
        (ints(6, 4) + b"\x1bLJ\x01" + ints(0), {"functions": 1, "bytecode": ("LuaJIT 2.0",)}),
        (ints(7, 1, 5) + b"\x1bLuaQ" + ints(0), {"functions": 1, "bytecode": ("Lua 5.1",)}),
        (start_of("tds.Vec") + ints(2, 0) + saved(1) + saved(2), {"rocks": ("tds",)}),
        (start_of("tds.Hash") + ints(1, 0) + saved(1) + saved(2), {"rocks": ("tds",)}),
    ],
)
def test_rarer_objects_are_read_and_kept(tmp_path, data, found):
    (source := tmp_path / "in.t7").write_bytes(data)
    assert found.items() <= rebuild.model_needs(source)._asdict().items()
    assert rebuild.convert_model_to_cpu(source, tmp_path / "out.t7").path.read_bytes() == data


def test_the_oldest_instances_have_no_version():
    old = decode(io.BytesIO(ints(4, 1, 7) + b"nn.Tanh" + ints(3, 2, 0)), "it").root
    assert (old.class_name, old.version) == ("nn.Tanh", 0)


def nested(depth):
    return b"".join(ints(3, n, 1) + saved("k") for n in range(1, depth + 1)) + saved(1)


def test_a_graph_may_nest_deeper_than_python_does(tmp_path):
    (source := tmp_path / "in.t7").write_bytes(nested(8000))
    assert len(rebuild.inspect_model(source).outline) == 8001
    assert rebuild.convert_model_to_cpu(source, tmp_path / "o").path.read_bytes() == nested(8000)


def tensor_claiming(*longs):
    saver = Saver()
    saver.value(numbers(4))
    return b"".join(saver.parts).replace(struct.pack("<3q", 4, 1, 1), struct.pack("<3q", *longs))


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04....", "zip archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"hello", "not a Torch7 file"),
        (bytes(100), "more follows"),
        (ints(2, 2**31 - 1), "cut short or damaged"),
        (ints(3, 1, -5), "claims -5 entries"),
        (ints(3, 1, 1, 0, 0), "key that Lua does not allow"),
        (start_of("torch.FloatStorage") + struct.pack("<q", 2**62), "cut short or damaged"),
        (start_of("torch.FloatTensor") + ints(10**9), "1,000,000,000 dimensions"),
        (start_of("my.Class") + ints(77, 0), "my.Class saves in a form"),
        (tensor_claiming(5, 1, 1), "storage does not have"),
        (tensor_claiming(4, 1, 2), "storage does not have"),
        (tensor_claiming(4, -1, 4), "storage does not have"),
        (saved(numbers(3), "ascii").replace(b"Storage\n3", b"Storage\n4"), "claims 4 numbers"),
        (nested(decoding.DEEPEST_NESTING + 1), "nests more than"),
        (ints(3, 1, decoding.MOST_ENTRIES + 1) + bytes(decoding.MOST_ENTRIES + 1), "more than 10,"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_reason(data, why):
    with pytest.raises(rebuild.RebuildError) as refusal:
        decode(io.BytesIO(data), "it")
    assert why in f"{refusal.value.message} {refusal.value.hint}"


def test_what_a_model_needs_is_told_without_reading_its_elements(tmp_path):
    class Counting(io.BytesIO):
        count = 0

        def read(self, size):
            self.count += size
            return super().read(size)

    file = Counting(saved({"a": numbers(100_000), "b": numbers(3)}, cuda=True))
    assert decode(file, "it").root.entries["a"].shape == (100_000,) and file.count < 500
