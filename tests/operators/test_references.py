"""The references themselves, against SciPy, OpenCV and arithmetic in float64."""

import itertools

import cv2
import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import skimage.data

import anylane as al
from anylane._operators.common.example_data import random_image
from anylane._operators.common.image import BORDERS, DTYPES

SCIPY_MODES = dict(zip(BORDERS, ("grid-constant", "nearest", "reflect", "mirror", "grid-wrap")))
NUMPY_MODES = dict(zip(BORDERS, ("constant", "edge", "symmetric", "reflect", "wrap")))
OPENCV_MODES = dict(zip(BORDERS, (0, 1, 2, 4, 3)))
OPENCV_FLAGS = {"nearest": 0, "bilinear": 1, "bicubic": 2, "area": 3}


@pytest.fixture(autouse=True)
def _on_reference():
    with al.use("reference"):
        yield


def assert_within_bound(got, exact, largest):
    """The bounds of docs/operators.md."""
    if got.dtype.kind != "f":
        exact = np.clip(exact, np.iinfo(got.dtype).min, np.iinfo(got.dtype).max)
    bound = {"uint8": 0.54, "float32": 2e-6 * largest}.get(got.dtype.name, 0.5 + 2e-6 * largest)
    assert np.abs(got - exact).max() <= bound


def keys(distance):
    d = np.abs(distance)
    return np.where(d < 1, 1.25 * d**3 - 2.25 * d**2 + 1, np.where(d < 2, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4), 0))


def padded(image, border, value, margin):
    more = {"constant_values": value} if border == "constant" else {}
    return np.pad(image.astype(np.float64), margin, NUMPY_MODES[border], **more)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(23, 31), (2, 3)])
def test_remap_is_near_the_real_value(shape, dtype, border):
    rng = np.random.default_rng(1)
    src = random_image(rng, shape, dtype)
    y, x = (rng.uniform(-2.5 * side, 3.5 * side, (60, 80)).astype(np.float32) for side in shape)
    options, largest = {"border": border, "border_value": 77}, np.abs(src.astype(float)).max()

    for order, interpolation in enumerate(("nearest", "bilinear")):
        exact = scipy.ndimage.map_coordinates(src.astype(float), [y, x], order=order, mode=SCIPY_MODES[border], cval=77)
        assert_within_bound(al.remap(src, x, y, interpolation=interpolation, **options), exact, largest)

    wide = padded(src, border, 77, 120)
    down, across = (keys(m.astype(float)[..., None] + 120 - np.arange(n)) for m, n in zip((y, x), wide.shape))
    exact = ((down @ wide) * across).sum(-1)
    assert_within_bound(al.remap(src, x, y, interpolation="bicubic", **options), exact, largest)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_remap_agrees_with_opencv_on_a_photo(interpolation, border):
    photo = skimage.data.astronaut()[::2, ::2].copy()
    y, x = np.indices((300, 280), np.float32) - 25
    x, y = x + 9 * np.sin(y / 23), y + 7 * np.cos(x / 17)
    got = al.remap(photo, x, y, interpolation=interpolation, border=border, border_value=(9, 99, 199))
    peer = cv2.remap(photo, x, y, OPENCV_FLAGS[interpolation], None, OPENCV_MODES[border], (9, 99, 199))
    snapped = cv2.__version__.startswith("4.") and interpolation != "nearest"  # to 1/32 of a pixel
    assert np.abs(got.astype(int) - peer).max() <= (8 if snapped else interpolation != "nearest")


def _weights(old, new, interpolation, sampling, margin):
    """The matrix that resizes one padded axis."""
    i, source = np.arange(new)[:, None], np.arange(-margin, old + margin)
    step = (old - 1) / (new - 1) if sampling == "align_corners" else old / new
    position = (i + 0.5) * step - 0.5 if sampling == "center" else i * step
    if interpolation == "area":
        return (
            np.maximum(np.minimum(position + step / 2, source + 0.5) - np.maximum(position - step / 2, source - 0.5), 0)
            / step
        )
    if interpolation == "nearest":
        return source == np.floor(position + 1e-9 + 0.5 * (sampling != "top_left"))
    return keys(position - source) if interpolation == "bicubic" else np.maximum(1 - np.abs(position - source), 0)


@pytest.mark.parametrize("sampling", ["center", "top_left", "align_corners"])
@pytest.mark.parametrize("interpolation", OPENCV_FLAGS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_resize_is_near_the_real_value(dtype, interpolation, sampling):
    src = random_image(np.random.default_rng(2), (24, 37), dtype)
    for border, shape in itertools.product(BORDERS, [(7, 11), (12, 90), (61, 37), (2, 3)]):
        down, across = (_weights(old, new, interpolation, sampling, 22) for old, new in zip(src.shape, shape))
        got = al.resize(src, shape, interpolation=interpolation, sampling=sampling, border=border, border_value=77)
        assert_within_bound(got, down @ padded(src, border, 77, 22) @ across.T, np.abs(src.astype(float)).max())


@pytest.mark.parametrize("shape", [(100, 77), (256, 256), (701, 903)])
@pytest.mark.parametrize("interpolation", OPENCV_FLAGS)
def test_resize_agrees_with_opencv_on_a_photo(interpolation, shape):
    photo, sampling = skimage.data.astronaut(), "top_left" if interpolation == "nearest" else "center"
    got = al.resize(photo, shape, interpolation=interpolation, sampling=sampling)
    peer = cv2.resize(photo, shape[::-1], interpolation=OPENCV_FLAGS[interpolation])
    assert np.abs(got.astype(int) - peer).max() <= (interpolation != "nearest")


@pytest.mark.parametrize("interpolation", OPENCV_FLAGS)
@pytest.mark.parametrize("sampling", ["center", "top_left", "align_corners"])
def test_resize_reads_no_further_than_its_border(interpolation, sampling):
    for old, new in ((40, 7), (40, 20), (9, 31)):
        plan = al.resize.configure(
            al.Spec((old, old), "uint8"), (new, new), interpolation=interpolation, sampling=sampling
        )
        weights = _weights(old, new, interpolation, sampling, 22) != 0
        own = (
            _weights(old, new, "nearest" if interpolation == "nearest" else "bilinear", sampling, 22)
            .astype(bool)
            .argmax(1)
        )
        offsets = (np.arange(weights.shape[1]) - own[:, None])[weights]
        assert -plan.border.left <= offsets.min() and offsets.max() <= plan.border.right


@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product((False, True), repeat=2)))
def test_gemm_agrees_with_blas(trans_a, trans_b):
    rng = np.random.default_rng(3)
    a = rng.random((19, 13) if trans_a else (13, 19), np.float32)
    b = rng.random((4, 17, 19) if trans_b else (4, 19, 17), np.float32)
    c = rng.random((13, 17), np.float32)
    got = al.gemm(a, b, c, alpha=0.5, beta=-2, trans_a=trans_a, trans_b=trans_b)
    peer = [scipy.linalg.blas.dgemm(0.5, a, each, -2, c, trans_a, trans_b) for each in b]
    np.testing.assert_allclose(got, peer, rtol=1e-7)
