"""The operators in `geometry/resize.py`, beside their peers and at their edge cases."""

import itertools

import cv2
import numpy as np
import pytest
import skimage.data

import anylane as al
from anylane._operators.common.example_data import random_image
from anylane._operators.common.image import BORDERS, DTYPES
from support.replay import count_lowerings
from support.sampling import OPENCV_FLAGS, assert_within_bound, keys, padded


def _weights(old, new, interpolation, sampling, margin):
    """Returns the matrix that resizes one padded axis."""
    i, source = np.arange(new)[:, None], np.arange(-margin, old + margin)
    step = (old - 1) / (new - 1) if sampling == "align_corners" else old / new
    position = (i + 0.5) * step - 0.5 if sampling == "center" else i * step
    if interpolation == "area":
        overlap = np.minimum(position + step / 2, source + 0.5) - np.maximum(position - step / 2, source - 0.5)
        return np.maximum(overlap, 0) / step
    if interpolation == "nearest":
        return source == np.floor(position + 1e-9 + 0.5 * (sampling != "top_left"))
    return keys(position - source) if interpolation == "bicubic" else np.maximum(1 - np.abs(position - source), 0)


@pytest.mark.parametrize("sampling", ["center", "top_left", "align_corners"])
@pytest.mark.parametrize("interpolation", OPENCV_FLAGS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.usefixtures("on_reference")
def test_resize_is_near_the_real_value(dtype, interpolation, sampling):
    src = random_image(np.random.default_rng(2), (24, 37), dtype)
    for border, shape in itertools.product(BORDERS, [(7, 11), (12, 90), (61, 37), (2, 3)]):
        y_weights, x_weights = (_weights(old, new, interpolation, sampling, 22) for old, new in zip(src.shape, shape))
        got = al.resize(src, shape, interpolation=interpolation, sampling=sampling, border=border, border_value=77)
        assert_within_bound(got, y_weights @ padded(src, border, 77, 22) @ x_weights.T, np.abs(src.astype(float)).max())


@pytest.mark.parametrize("shape", [(100, 77), (256, 256), (701, 903)])
@pytest.mark.parametrize("interpolation", OPENCV_FLAGS)
@pytest.mark.usefixtures("on_reference")
def test_resize_agrees_with_opencv_on_a_photo(interpolation, shape):
    photo, sampling = skimage.data.astronaut(), "top_left" if interpolation == "nearest" else "center"
    got = al.resize(photo, shape, interpolation=interpolation, sampling=sampling)
    peer = cv2.resize(photo, shape[::-1], interpolation=OPENCV_FLAGS[interpolation])
    assert np.abs(got.astype(int) - peer).max() <= (interpolation != "nearest")


@pytest.mark.parametrize("interpolation", OPENCV_FLAGS)
@pytest.mark.parametrize("sampling", ["center", "top_left", "align_corners"])
@pytest.mark.usefixtures("on_reference")
def test_resize_reads_no_further_than_its_border(interpolation, sampling):
    for old, new in ((40, 7), (40, 20), (9, 31)):
        plan = al.resize.configure(
            al.Spec((old, old), "uint8"), (new, new), interpolation=interpolation, sampling=sampling
        )
        weights = _weights(old, new, interpolation, sampling, 22) != 0
        # The border is measured from the pixel that a position falls in, which is bilinear's first tap.
        anchor_interpolation = "nearest" if interpolation == "nearest" else "bilinear"
        own = (_weights(old, new, anchor_interpolation, sampling, 22) != 0).argmax(1)
        offsets = (np.arange(weights.shape[1]) - own[:, None])[weights]
        assert -plan.border.left <= offsets.min() and offsets.max() <= plan.border.right


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", OPENCV_FLAGS)
def test_a_few_traces_serve_every_size(interpolation, border):
    """The reference has NumPy's tables, so this also checks those that kernels fill."""
    rng = np.random.default_rng(0)
    options = {"interpolation": interpolation, "border": border, "border_value": 9}
    sizes = rng.integers((2, 6, 2, 2), (20, 90, 20, 90), (20, 4)).tolist()
    calls = [((random_image(rng, (height, width, 3), "uint8"), shape), options) for height, width, *shape in sizes]
    assert count_lowerings(al.resize, calls) <= 5
