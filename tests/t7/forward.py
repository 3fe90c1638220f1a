"""nn's forward pass in NumPy, on what torchfile loads. A field that nn needs must be there."""

import itertools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def forward(module, x):
    package, name = module.torch_typename().decode().split(".")
    assert package == "nn"
    fields = dict(module._obj)
    assert "Cuda" not in fields.get("_type", "")
    return LAYERS[name](fields, x)


def convolve(x, weight, stride, padding, dilation=None):
    """Over the last dimensions, as many as the kernel has."""
    n = weight.ndim - 2
    x = np.pad(x, [(0, 0)] * (x.ndim - n) + [(p, p) for p in padding])
    dilation = dilation or [1] * n
    reach = [(k - 1) * d + 1 for k, d in zip(weight.shape[2:], dilation, strict=True)]
    windows = sliding_window_view(x, reach, range(-n, 0))
    windows = windows[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]
    at, within = "abc"[:n], "xyz"[:n]
    return np.einsum(f"...i{at}{within},oi{within}->...o{at}", windows, weight)


def with_bias(f, y, trailing):
    return y + f["bias"].reshape(-1, *[1] * trailing) if "bias" in f else y


def convolution(f, x, axes="HW", dilated=False):
    def each(prefix):
        return [f[prefix + axis] for axis in axes]

    weight = f["weight"].reshape(f["nOutputPlane"], f["nInputPlane"], *each("k"))
    padding = [f["padding"]] * 2 if "padding" in f else each("pad")
    y = convolve(x, weight, each("d"), padding, dilated and each("dilation"))
    return with_bias(f, y, len(axes))


def full_convolution(f, x):
    height, width = ((x.shape[i] - 1) * f["d" + a] + 1 for i, a in ((-2, "H"), (-1, "W")))
    spread = np.zeros((*x.shape[:-2], height + f["adjH"], width + f["adjW"]))
    spread[..., : height : f["dH"], : width : f["dW"]] = x
    weight = f["weight"].swapaxes(0, 1)[..., ::-1, ::-1]
    padding = [f["k" + axis] - 1 - f["pad" + axis] for axis in "HW"]
    return with_bias(f, convolve(spread, weight, (1, 1), padding), 2)


def temporal_convolution(f, x):
    weight = f["weight"].reshape(f["outputFrameSize"], f["kW"], f["inputFrameSize"])
    y = convolve(x.swapaxes(-1, -2), weight.swapaxes(1, 2), [f["dW"]], [0])
    return y.swapaxes(-1, -2) + f["bias"]


def pool(f, x, reduce, axes="HW"):
    spans = []
    for length, axis in zip(x.shape[-len(axes) :], axes, strict=True):
        kernel, stride, pad = f["k" + axis], f["d" + axis], f["pad" + axis]
        last = (math.ceil if f["ceil_mode"] else math.floor)((length + 2 * pad - kernel) / stride)
        starts = [n * stride - pad for n in range(last + 1)]
        spans.append([(start, min(start + kernel, length + pad)) for start in starts])
    results = []
    for window in itertools.product(*spans):
        inside = x[(..., *(slice(max(start, 0), end) for start, end in window))]
        padded = math.prod(end - start for start, end in window)
        results.append(reduce(f, inside.reshape(*x.shape[: -len(axes)], -1), padded))
    return np.stack(results, -1).reshape(*x.shape[: -len(axes)], *map(len, spans))


def largest(f, inside, padded):
    return inside.max(-1)


def average(f, inside, padded):
    assert f.get("divide") or "kT" in f
    return inside.sum(-1) / (padded if f["count_include_pad"] else inside.shape[-1])


def batch_normalisation(f, x):
    assert f["train"] is False

    def per_plane(name):
        return f[name].reshape(-1, *[1] * (x.ndim - 2))

    scaled = (x - per_plane("running_mean")) / np.sqrt(per_plane("running_var") + f["eps"])
    return scaled * per_plane("weight") + per_plane("bias")


def response_normalisation(f, x):
    half = f["size"] // 2
    sums = [(x[:, max(c - half, 0) : c + half + 1] ** 2).sum(1) for c in range(x.shape[1])]
    return x * (f["k"] + f["alpha"] / f["size"] * np.stack(sums, 1)) ** -f["beta"]


def softmax(f, x):
    return np.exp(x) / np.exp(x).sum(1 - x.ndim % 2, keepdims=True)


def sequential(f, x):
    for module in f["modules"]:
        x = forward(module, x)
    return x


def graph(f, x):
    inputs = {id(f["innode"]._obj["data"]): [x]}
    for node in f["forwardnodes"]:
        data, children = node._obj["data"], node._obj["children"]
        x = given[0] if len(given := inputs[id(data)]) == 1 else given
        x = forward(data["module"], x) if "module" in data else x
        for child in (c for c in dict(children or {}).values() if not isinstance(c, int)):
            inputs.setdefault(id(child._obj["data"]), []).append(x)
    return x


def view(f, x):
    leading = x.shape[: x.ndim - f["numInputDims"]] if "numInputDims" in f else (-1,)
    return x.reshape(*leading, *f["size"])


def narrow(f, x):
    axis = f["dimension"] - (f["dimension"] > 0)
    return x.take(range(f["index"] - 1, f["index"] - 1 + f["length"]), axis)


def padding(f, x):
    assert f["index"] == 1 and "outputSize" in f
    widths = [(0, 0)] * x.ndim
    widths[f["dim"] - (x.ndim == f["nInputDim"])] = (max(-f["pad"], 0), max(f["pad"], 0))
    return np.pad(x, widths, constant_values=f["value"])


def total(f, x):
    reduce = np.mean if f.get("sizeAverage") else np.sum
    return reduce(x, f["dimension"] - 1, keepdims=not f.get("squeeze"))


def join(f, xs):
    assert "size" in f
    return np.concatenate(xs, f["dimension"] - (xs[0].ndim == f["nInputDims"]))


LAYERS = {
    "BatchNormalization": batch_normalisation,
    "CAddTable": lambda f, xs: sum(xs),
    "ConcatTable": lambda f, x: [forward(module, x) for module in f["modules"]],
    "Dropout": lambda f, x: {(False, True): x}[f["train"], f["v2"]],
    "HardTanh": lambda f, x: x.clip(f["min_val"], f["max_val"]),
    "Identity": lambda f, x: x,
    "JoinTable": join,
    "Linear": lambda f, x: x @ f["weight"].T + f["bias"],
    "LogSoftMax": lambda f, x: np.log(softmax(f, x)),
    "LookupTable": lambda f, x: f["weight"][x.astype(int) - 1],
    "Mean": total,
    "Narrow": narrow,
    "Padding": padding,
    "ReLU": lambda f, x: np.where(x > f["threshold"], x, f["val"]),
    "Sequential": sequential,
    "Sigmoid": lambda f, x: 1 / (1 + np.exp(-x)),
    "SoftMax": softmax,
    "SpatialAveragePooling": lambda f, x: pool(f, x, average),
    "SpatialBatchNormalization": batch_normalisation,
    "SpatialConvolution": convolution,
    "SpatialConvolutionMM": convolution,
    "SpatialCrossMapLRN": response_normalisation,
    "SpatialDilatedConvolution": lambda f, x: convolution(f, x, dilated=True),
    "SpatialFullConvolution": full_convolution,
    "SpatialLogSoftMax": lambda f, x: np.log(softmax(f, x)),
    "SpatialMaxPooling": lambda f, x: pool(f, x, largest),
    "SpatialSoftMax": softmax,
    "Sum": total,
    "Tanh": lambda f, x: np.tanh(x),
    "TemporalConvolution": temporal_convolution,
    "View": view,
    "VolumetricAveragePooling": lambda f, x: pool(f, x, average, "THW"),
    "VolumetricConvolution": lambda f, x: convolution(f, x, "THW"),
    "VolumetricMaxPooling": lambda f, x: pool(f, x, largest, "THW"),
    "gModule": graph,
}
