"""The layers' references agree with ONNX Runtime when the attributes are random."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from anylane._operators.common.example_data import random_tensor
from anylane._operators.detection.nms import random_boxes
from anylane.onnx import InferenceSession
from support.networks import Net, peer


def random_ints(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def random_padding(rng, sizes):
    automatic = rng.choice(["NOTSET"] * 4 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
    if automatic == "NOTSET":
        return {"pads": [int(rng.integers(size)) for size in sizes * 2]}
    return {"auto_pad": str(automatic)}


def conv(net, rng, x, axes, kind="Conv"):
    sizes, groups = random_ints(rng, 1, 3, axes), int(rng.choice([1, 2, 6]))
    options = {"strides": random_ints(rng, 1, 3, axes), "group": groups} | random_padding(rng, sizes)
    options |= {"dilations": random_ints(rng, 1, 2, axes)} if "pads" in options else {}
    if kind == "Conv":
        return net.Conv(x, random_tensor(rng, 12, 6 // groups, *sizes), random_tensor(rng, 12), **options)
    if "pads" in options:
        options["output_padding"] = [int(rng.integers(stride)) for stride in options["strides"]]
    else:  # With a window smaller than the stride, ONNX Runtime leaves the end off.
        sizes = list(map(max, sizes, options["strides"]))
    return net.ConvTranspose(x, random_tensor(rng, 6, 2, *sizes), random_tensor(rng, 2 * groups), **options)


def pool(net, rng, x, axes, kind):
    sizes = random_ints(rng, 2, 3, axes)
    options = {"kernel_shape": sizes, "strides": random_ints(rng, 1, 2, axes)} | random_padding(rng, sizes)
    options |= {"ceil_mode": int(rng.integers(2))} if "pads" in options else {}
    if kind == "MaxPool":
        return net.MaxPool(x, outputs=2, storage_order=int(rng.integers(2)), **options)
    return net.AveragePool(x, count_include_pad=int(rng.integers(2)), **options)


def resize(net, rng, x, axes):
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    options = {
        "mode": rng.choice(["nearest", "linear", "cubic"][: 1 + axes]),
        "coordinate_transformation_mode": rng.choice(coordinates),
    }
    options["nearest_mode"] = rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    return net.Resize(x, "", np.float32([1, 1, *rng.choice([0.5, 2, 4, 0.25], axes)]), **options)


def old_resize(net, rng, x, axes):
    net.opset = int(rng.choice([9, 10]))
    factors = [2, 4, 1.25, 0.4] if net.opset == 10 else [2, 4, 1.25]  # Upsample cannot shrink.
    scales = np.float32([1, 1, *rng.choice(factors, axes)])
    return (net.Resize if net.opset == 10 else net.Upsample)(x, scales, mode=rng.choice(["nearest", "linear"][:axes]))


def grid_sample(net, rng, x, axes):
    options = {
        "mode": rng.choice(["nearest", "bilinear", "bicubic"]),
        "padding_mode": rng.choice(["zeros", "border", "reflection"]),
    }
    x = x if axes == 2 else net.Unsqueeze(x, [2])
    # For this pair, ONNX Runtime differs from PyTorch and from anylane outside the image.
    extent = 1 if (options["mode"], options["padding_mode"]) == ("bicubic", "border") else 3
    return net.GridSample(
        x,
        random_tensor(rng, 2, 4, 5, 2) * np.float32(extent * 0.85),
        align_corners=int(rng.integers(2)) * (axes == 2),
        **options,
    )


def roi_align(net, rng, x, axes):
    options = {
        "sampling_ratio": int(rng.integers(3)),
        "coordinate_transformation_mode": rng.choice(["half_pixel", "output_half_pixel"]),
    }
    arrays = x if axes == 2 else net.Unsqueeze(x, [2]), random_boxes(rng, 7, size=30) - 4, rng.integers(0, 2, 7)
    return net.RoiAlign(
        *arrays, mode=rng.choice(["avg", "max"]), output_height=2, output_width=3, spatial_scale=0.5, **options
    )


def old_forms(net, rng, x, axes):
    """Uses the attributes that later opsets made into inputs."""
    net.opset = 9
    x = net.Slice(
        net.Pad(x, pads=random_ints(rng, 0, 2, 2 * axes + 4), mode=rng.choice(["edge", "constant"]), value=0.5),
        starts=[1],
        ends=[99],
        axes=[2],
    )
    parts = net.Split(net.Softmax(net.Clip(x, min=-0.5, max=0.7), axis=int(rng.integers(3))), outputs=1, axis=1)
    values, indices = net.TopK(
        net.Squeeze(net.ReduceL2(net.Unsqueeze(parts, axes=[0]), axes=[1, 2]), axes=[0, 1]), k=1, outputs=2
    )
    return net.Dropout(values), net.Shape(indices)


def slices(net, rng, x, axes):
    return net.Slice(
        x, random_ints(rng, -20, 20, 2), random_ints(rng, -20, 20, 2), [-1, 1], rng.choice([-3, -1, 1, 2], 2)
    )


def volume(net, rng, x, axes):
    x = net.Reshape(net.Slice(x, [0], [9], [2]), [2, 6, 3, 3, -1])
    return conv(net, rng, net.Pad(x, [0, 0, 2, 2, 4] + [0] * 5), 3, rng.choice(["Conv", "ConvTranspose"]))


def narrow_pool(net, rng, x, axes):
    """Has a window that is wider than its source, and yet gives a result."""
    x = net.Slice(x, [0], [int(rng.integers(2, 4))], [-1])
    options = {"kernel_shape": [2, 4][-axes:], "strides": [2, 3][-axes:]}
    return net.MaxPool(x, **options), *(net.AveragePool(x, count_include_pad=n, **options) for n in (0, 1))


def oldest_opsets(net, rng, x, axes):
    net.opset = int(rng.choice([7, 8]))
    x = net.BatchNormalization(x, *np.abs(random_tensor(rng, 4, 6)), spatial=1)
    x = net.Upsample(net.ReduceSumSquare(net.Softsign(x), axes=[0]), scales=[1.0, 1.0, *[2.0] * axes])
    return x, net.Hardmax(x), net.LpPool(x, kernel_shape=[2] * axes, p=3, pads=[1] * 2 * axes)


def einsum(net, rng, x, axes):
    equations = ["ab...,cb->...ca", "ab...,bb", "a...b,cd->c...b", "ab...,cb,ac->c..."]
    equation = equations[rng.integers(len(equations))]
    others = [random_tensor(rng, 6, 6), random_tensor(rng, 2, 6)][: equation.count(",")]
    return net.Einsum(net.Div(x, 9.0), *others, equation=equation)


def wide_types(net, rng, x, axes):
    integers = net.Cast(net.Mul(x, 1e6), to=7)
    products = net.MatMul(integers, net.Transpose(integers, perm=[*range(axes), axes + 1, axes]))
    return net.Mod(products, 1000003), net.Greater(net.Cast(x, to=11), np.float64([0.1]))


MAKERS = {
    "Conv": conv,
    "ConvTranspose": lambda *args: conv(*args, "ConvTranspose"),
    "MaxPool": lambda *args: pool(*args, "MaxPool"),
    "AveragePool": lambda *args: pool(*args, "AveragePool"),
} | {each.__name__: each for each in (resize, old_resize, grid_sample, roi_align, old_forms, slices)}
MAKERS |= {each.__name__: each for each in (volume, narrow_pool, oldest_opsets, einsum, wide_types)}


@pytest.mark.parametrize("name", MAKERS)
def test_against_onnx_runtime(name):
    for seed in range(60):
        net, rng, axes = Net(opset=19), np.random.default_rng(seed), 1 + (seed % 3 > 0)
        feed = {"x": random_tensor(rng, 2, 6, *random_ints(rng, 9, 14, axes))}
        outputs = MAKERS[name](net, rng, net.input("x", feed["x"].shape), axes)
        model = net.model(*([outputs] if isinstance(outputs, str) else outputs))
        for got, expected in zip(
            InferenceSession(model, target="reference").run(None, feed), peer(model, feed), strict=True
        ):
            assert got.shape == expected.shape, (seed, net.nodes)
            assert_allclose(got, expected, atol=2e-5, err_msg=f"{seed} {net.nodes}")
