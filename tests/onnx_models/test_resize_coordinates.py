"""Resize picks the elements that ONNX Runtime picks when it is given scales, and the exact ones when given sizes."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane.onnx import InferenceSession
from support.networks import Net, peer

SHRINKING = [1 / 3, 0.2, 0.4, 0.8, 0.1, 0.3, 0.5, 0.6, 2 / 3, 0.7, 0.9, 1 / 7]
GROWING = [1.1, 1.2, 4 / 3, 1.5, 1.7, 2, 2.4, 3, 10 / 3]
SCALES = SHRINKING + GROWING
LENGTHS = [10, 14, 37, 120, 1001]
COORDINATES = ["asymmetric", "half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners"]
HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}


def make_ramp(length):
    return np.arange(length, dtype=np.float32).reshape(1, 1, 1, length)


def run_both(net, outputs, length):
    """Returns pairs of anylane's and ONNX Runtime's results. Every target shares the reference's coordinates."""
    model, feed = net.model(*outputs), {"x": make_ramp(length)}
    return zip(InferenceSession(model, target="reference").run(None, feed), peer(model, feed), strict=True)


def test_a_third_picks_every_third_element(target):
    net, options = Net(), {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model = net.model(net.Resize(net.input("x", [1, 1, 1, 120]), "", np.float32([1, 1, 1, 1 / 3]), **options))
    assert InferenceSession(model).run(None, {"x": make_ramp(120)})[0].ravel().tolist() == [*range(0, 120, 3)]
    for scales in (None, [1 / 3], np.float32([1 / 3])):
        picked = al.interpolate(np.arange(120), (40,), scales=scales, coordinates="asymmetric", rounding="floor")
        assert picked.tolist() == [*range(0, 120, 3)]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", [*COORDINATES, "tf_half_pixel_for_nn"])
def test_nearest_by_scales_agrees_with_onnx_runtime(coordinates, rounding):
    for length in LENGTHS:
        net = Net(11 if coordinates == "tf_half_pixel_for_nn" else 19)
        x, options = net.input("x", [1, 1, 1, length]), {"coordinate_transformation_mode": coordinates}
        outputs = [
            net.Resize(x, np.float32([]), np.float32([1, 1, 1, scale]), nearest_mode=rounding, **options)
            for scale in SCALES
        ]
        for scale, (got, expected) in zip(SCALES, run_both(net, outputs, length)):
            if coordinates == "half_pixel_symmetric" and scale in (0.5, 1.5):
                # These scales are exact, and ONNX Runtime's own rounding of the offset moves some elements.
                expected[...] = pick_exactly(length, got.size, Fraction(scale), coordinates, rounding)
            assert_array_equal(got, expected, strict=True, err_msg=f"{length} by {scale}")


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_blending_by_scales_agrees_with_onnx_runtime(coordinates, mode):
    for length in LENGTHS:
        net = Net(19)
        x, options = net.Sin(net.input("x", [1, 1, 1, length])), {"coordinate_transformation_mode": coordinates}
        outputs = [net.Resize(x, "", np.float32([1, 1, 1, scale]), mode=mode, **options) for scale in SCALES]
        for scale, (got, expected) in zip(SCALES, run_both(net, outputs, length)):
            assert_allclose(got, expected, atol=1e-4, strict=True, err_msg=f"{length} by {scale}")


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("kind", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_the_oldest_forms_agree_with_onnx_runtime(kind, opset, mode):
    scales = SCALES if kind == "Resize" else GROWING
    for length in LENGTHS:
        net = Net(opset)
        x = net.input("x", [1, 1, 1, length])
        outputs = [getattr(net, kind)(x, np.float32([1, 1, 2, scale]), mode=mode) for scale in scales]
        for scale, (got, expected) in zip(scales, run_both(net, outputs, length)):
            assert_allclose(got, expected, rtol=1e-6, strict=True, err_msg=f"{length} by {scale}")


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_crops_agree_with_onnx_runtime(rounding):
    crops = list(itertools.product([-0.2, 0, 0.1, 0.3], [0.7, 0.9, 1.2], [1, 5, 7, 8, 15]))
    for length in (11, 21, 101):
        net, options = Net(), {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": -1.0}
        x = net.input("x", [1, 1, 1, length])
        outputs = [
            net.Resize(
                x, np.float32([0, 0, 0, start, 1, 1, 1, end]), "", [1, 1, 1, n], nearest_mode=rounding, **options
            )
            for start, end, n in crops
        ]
        for crop, (got, expected) in zip(crops, run_both(net, outputs, length)):
            assert_array_equal(got, expected, err_msg=f"{crop} of {length}")


def test_a_crop_that_ends_at_the_edge_stays_inside():
    for start, size in itertools.product([0.1, 0.2, 0.3, 0.7], range(2, 30)):
        for region in ([start, 1], np.float32([start, 1])):
            options = {"coordinates": "tf_crop_and_resize", "region": region, "outside": -1, "target": "reference"}
            assert al.interpolate(np.arange(14), (size,), **options)[-1] == 13


def pick_exactly(length, size, scale, coordinates, rounding):
    formulas = {
        "asymmetric": lambda x: x / scale,
        "half_pixel": lambda x: (x + HALF) / scale - HALF,
        "pytorch_half_pixel": lambda x: (x + HALF) / scale - HALF if size > 1 else 0,
        "half_pixel_symmetric": lambda x: (length - size / scale) / 2 + (x + HALF) / scale - HALF,
        "align_corners": lambda x: Fraction(x * (length - 1), max(size - 1, 1)),
    }
    return [min(max(ROUNDINGS[rounding](formulas[coordinates](x)), 0), length - 1) for x in range(size)]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_sizes_follow_exact_arithmetic(coordinates, rounding):
    options, sizes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}, [*range(1, 48), 224]
    for length in (6, 14, 26, 600):
        net = Net(19)
        x = net.input("x", [1, 1, 1, length])
        model = net.model(*(net.Resize(x, "", "", [1, 1, 1, size], **options) for size in sizes))
        for size, got in zip(sizes, InferenceSession(model, target="reference").run(None, {"x": make_ramp(length)})):
            assert got.ravel().tolist() == pick_exactly(length, size, Fraction(size, length), coordinates, rounding)


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_a_kept_aspect_ratio_is_exact(coordinates):
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": "floor", "axes": [2, 3]}
    for height in range(2, 40):
        net, scale = Net(19), Fraction(height, 14)
        x = net.input("x", [1, 1, 14, 35])
        model = net.model(net.Resize(x, "", "", [height, 999], keep_aspect_ratio_policy="not_larger", **options))
        (got,) = InferenceSession(model, target="reference").run(None, {"x": make_ramp(35).repeat(14, 2)})
        assert got[0, 0, 0].tolist() == pick_exactly(35, math.floor(35 * scale + HALF), scale, coordinates, "floor")
