"""The operators in `filters/linear.py`, beside their peers and at their edge cases."""

import decimal

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._operators.filters.gaussian_weights import gaussian_weights, gaussian_weights_q15
from support.photos import BORDERS, PHOTOS, RANDOM, REAL, RGB, assert_near
from support.replay import count_lowerings


@PHOTOS
@pytest.mark.parametrize("border", BORDERS)
def test_linear_filters(photo, border):
    code = BORDERS[border]
    for size in (3, 5):
        assert_array_equal(
            al.gaussian_blur(photo, size, border=border), cv2.GaussianBlur(photo, (size, size), 0, borderType=code)
        )
    for height, width in ((3, 3), (7, 13), (4, 6), (41, 41)):
        expected = cv2.blur(photo, (width, height), borderType=code)
        assert_near(al.box_blur(photo, (height, width), border=border), expected, 1 - height % 2)
    for kernel in (RANDOM[:3, :3], RANDOM[:6, :5], RANDOM):
        assert_near(
            al.filter2d(photo, kernel, offset=9, border=border),
            cv2.filter2D(photo, -1, kernel, delta=9, borderType=code),
            1,
        )
    expected = cv2.sepFilter2D(photo, cv2.CV_32F, RANDOM[0], RANDOM[1, :4], borderType=code)
    assert_near(al.separable_filter(photo, RANDOM[1, :4], RANDOM[0], dtype="float32", border=border), expected, 1e-4)


@pytest.mark.parametrize(
    ("size", "sigma"), [(7, None), (9, None), (15, None), (31, 6), (31, 0.7), (61, 10), (None, 2.2)]
)
def test_gaussians_are_near_the_real_value(size, sigma):
    side = size or 15  # OpenCV's choice for uint8
    real = cv2.GaussianBlur(RGB.astype(np.float64), (side, side), sigma or 0)
    assert_near(al.gaussian_blur(RGB, size, sigma=sigma), real, 0.75)
    assert_near(al.gaussian_blur(RGB, size, sigma=sigma), cv2.GaussianBlur(RGB, (size or 0, size or 0), sigma or 0), 2)
    assert_near(al.gaussian_blur(REAL, side, sigma=sigma), real, 255 * 2e-6)


def test_gaussian_weights_are_the_real_ones_rounded():
    rng = np.random.default_rng(0)
    for size, sigma in [(1023, 170.3), (5, 1e-6), (5, 1e6), *zip(range(1, 64, 2), 10 ** rng.uniform(-1, 1.5, 32))]:
        with decimal.localcontext(decimal.Context(prec=30, traps=[])):
            densities = [(-(((k - size // 2) / decimal.Decimal(sigma)) ** 2) / 2).exp() for k in range(size)]
            total = sum(densities)
            real = np.array([float(each / total) for each in densities])
        assert gaussian_weights(size, sigma) == np.where(real < 1e-12, 0, real).tolist()
        quantized = gaussian_weights_q15(size, sigma)
        assert quantized[: size // 2] == np.rint(real[: size // 2] * 32768).tolist() and sum(quantized) in (
            32767,
            32768,
        )


def test_one_trace_serves_every_sigma():
    rng = np.random.default_rng(0)
    calls = [
        ((RGB[:height, :width],), {"sigma": sigma})
        for (height, width), sigma in zip(rng.integers(2, 70, (30, 2)), rng.uniform(0.1, 5, 30))
    ]
    assert count_lowerings(al.gaussian_blur, calls) == 2


def test_anchors():
    kernel = RANDOM[:3, :4]
    assert_near(al.filter2d(RGB, kernel, anchor=(3, 0)), cv2.filter2D(RGB, -1, kernel, anchor=(3, 0)), 1)
    assert_array_equal(al.box_blur(RGB, (3, 7), anchor=(1, 2)), cv2.blur(RGB, (7, 3), anchor=(1, 2)))
    assert "anchor: expected an (x, y) below (4, 3)" in al.filter2d.validate(RGB, kernel, anchor=(0, 3)).reason


def test_a_sigma_of_0_follows_from_the_size():
    impulse = np.uint8([[0, 0, 160, 0, 0]])
    assert al.gaussian_blur(impulse, 5, sigma=0, border="replicate").tolist() == [[10, 40, 60, 40, 10]]


def test_float64_keeps_its_precision():
    src = 1e9 + RGB.astype(np.float64)
    assert_near(al.gaussian_blur(src, 9, sigma=1.7), cv2.GaussianBlur(src, (9, 9), 1.7), 1e-5)
    assert_near(al.box_blur(src, 3), cv2.blur(src, (3, 3)), 1e-5)


@pytest.mark.parametrize("size", [1, 2, 9, 31])
def test_fixed_point_is_within_a_level_and_keeps_flat_images(size):
    weights = np.random.default_rng(size).dirichlet(np.ones(size))
    plan = al.separable_filter.configure(al.Spec(RGB.shape, "uint8"), weights, weights, fixed_point=True, target="cpu")
    assert "q15" in plan.kernels[0].name
    assert_near(plan(RGB), al.separable_filter(RGB, weights, weights), 1)
    for level in (1, 128, 255):
        assert (plan(np.full_like(RGB, level)) == level).all()


@pytest.mark.parametrize("weights", [[0.5, 0.6], [-0.25, 1.5, -0.25], [1 / 33] * 33])
def test_fixed_point_leaves_other_weights_alone(weights):
    expected = al.separable_filter(RGB, [1], weights)
    assert_array_equal(al.separable_filter(RGB, [1], weights, fixed_point=True), expected)
