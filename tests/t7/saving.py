"""Saves Python values as torch.save would, and loads them with torchfile. None of it is ours under
test: dicts and lists are tables, and NumPy arrays are tensors that share what their bases share."""

import struct
from dataclasses import dataclass, field

import numpy as np
import torchfile

from tests.support import PROJECT

MODELS = PROJECT / "tests/data/models"
TYPES = {"uint8": "Byte", "int8": "Char", "int16": "Short", "int32": "Int", "int64": "Long"}
TYPES |= {"float16": "Half", "float32": "Float", "float64": "Double"}

# Its last release uses a name of Python 2, confuses today's NumPy, and knows no half.
torchfile.xrange = range
torchfile.hashable_uniq_dict.__array_ufunc__ = None
torchfile.add_tensor_reader(b"torch.HalfTensor", np.float16)
torchfile.add_storage_reader(b"torch.HalfStorage", np.float16)


@dataclass(eq=False)
class Obj:
    name: str
    fields: dict = field(default_factory=dict)
    version: int = 1
    header: object = None


@dataclass(eq=False)
class Stored:
    array: np.ndarray


def layer(name, version=1, **fields):
    return Obj(name, {"output": np.zeros(0, "float32"), **fields}, version)


def sequence(*layers):
    return layer("nn.Sequential", modules=list(layers))


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


class Saver:
    def __init__(self, form="binary", cuda=False):
        self.form, self.cuda, self.parts, self.seen, self.storages = form, cuda, [], {}, {}

    def put(self, code, *values):
        if self.form == "ascii":
            self.parts.append((" ".join(map(repr, values)) + "\n").encode() if values else b"")
        else:
            code = "i" if (code, self.form) == ("q", "windows") else code
            self.parts.append(struct.pack(f"<{len(values)}{code}", *values))

    def raw(self, data):
        self.parts.append(data + b"\n" * (self.form == "ascii" and bool(data)))

    def text(self, text):
        data = text if isinstance(text, bytes) else text.encode()
        self.put("i", len(data))
        self.raw(data)

    def class_of(self, name, version=1):
        self.text(f"V {version}")
        self.text(name)

    def type_name(self, array, cuda):
        name = TYPES[array.dtype.name]
        return "torch." + (f"Cuda{name}".removesuffix("Float") if cuda else name)

    def value(self, value):
        if value is None:
            self.put("i", 0)
        elif isinstance(value, bool):
            self.put("i", 5), self.put("i", int(value))
        elif isinstance(value, int | float):
            self.put("i", 1), self.put("d", float(value))
        elif isinstance(value, str | bytes):
            self.put("i", 2), self.text(value)
        else:
            is_new = id(value) not in self.seen
            index, _ = self.seen.setdefault(id(value), (len(self.seen) + 1, value))
            self.put("i", 3 if isinstance(value, dict | list) else 4), self.put("i", index)
            if is_new:
                self.body(value)

    def body(self, value):
        if isinstance(value, dict | list):
            self.put("i", len(value))
            for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
                self.value(key), self.value(item)
        elif isinstance(value, Obj):
            self.class_of(value.name, value.version)
            if value.header:
                self.value(value.header)
            self.value(value.fields)
        elif isinstance(value, Stored):
            flat = value.array.ravel("K")
            cuda = self.cuda and value in self.storages.values()
            self.class_of(self.type_name(flat, cuda) + "Storage")
            self.put("q", flat.size)
            if flat.itemsize == 1:
                self.raw(flat.tobytes())
            else:
                self.put("q" if flat.dtype == "int64" else flat.dtype.char, *flat.tolist())
        else:
            self.tensor(value)

    def tensor(self, view):
        base = view
        while getattr(base, "base", None) is not None:
            base = base.base
        self.class_of(self.type_name(view, self.cuda) + "Tensor")
        shape = view.shape if view.size else ()
        self.put("i", len(shape)), self.put("q", *shape)
        self.put("q", *(step // view.itemsize for step in view.strides[: len(shape)]))
        self.put("q", 1 + (view.ctypes.data - base.ctypes.data) // view.itemsize * bool(shape))
        self.value(self.storages.setdefault(id(base), Stored(base)) if shape else None)


def saved(value, form="binary", cuda=False):
    saver = Saver(form, cuda)
    saver.value(value)
    return b"".join(saver.parts)


def save(path, value, form="binary", cuda=False):
    path.write_bytes(saved(value, form, cuda))
    return path


def load(path):
    return torchfile.load(str(path), force_8bytes_long=True, utf8_decode_strings=True)
