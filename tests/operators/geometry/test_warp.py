"""The operators in `geometry/warp.py`, beside their peers and at their edge cases."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

import anylane as al
from anylane._operators.geometry import matrices
from support.photos import PHOTOS, assert_near
from support.replay import count_lowerings


@PHOTOS
def test_warps(photo):
    turn = cv2.getRotationMatrix2D((150, 140), 25, 1.2)
    tilt = np.array([[1.1, 0.1, -9], [0.05, 1, 4], [3e-4, 8e-4, 1]])
    assert_near(al.warp_affine(photo, turn, (280, 400)), cv2.warpAffine(photo, turn, (400, 280)), 1)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    backwards = cv2.warpAffine(photo, turn, photo.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
    assert_near(al.warp_affine(photo, turn, inverse=True, border="reflect"), backwards, 1)
    assert_near(al.warp_perspective(photo, tilt, (280, 400)), cv2.warpPerspective(photo, tilt, (400, 280)), 1)


def test_a_perspective_divisor_of_zero_gives_the_border(target):
    src = np.full((5, 40), 200, np.uint8)
    assert (al.warp_perspective(src, [[1, 0, 0], [0, 1, 0], [0, 0, 0]], inverse=True, border_value=9) == 9).all()
    crossing = al.warp_perspective(src, [[0, 0, 1], [0, 0, 0], [1, 0, -20]], inverse=True, border_value=9)
    assert (crossing[:, 20] == 9).all() and (crossing[:, 21:] == 200).all()


def test_an_inverse_is_exact():
    rng = np.random.default_rng(0)
    for matrix in rng.normal(0, 1, (50, 3, 3)) * 10.0 ** rng.integers(-9, 9, (50, 3, 3)):
        numerators, denominator = matrices.invert("matrix", matrices.to_exact(matrix.ravel().tolist()))
        inverse = np.reshape([Fraction(each, denominator) for each in numerators], (3, 3))
        assert (inverse @ np.vectorize(Fraction)(matrix) == np.eye(3)).all()


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_one_trace_serves_every_angle(form):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, shape, np.uint8) for shape in rng.integers(2, 70, (20, 2))]
    turns = [cv2.getRotationMatrix2D(rng.uniform(0, 30, 2), rng.uniform(-40, 40), 1) for _ in images]
    assert count_lowerings(al.warp_affine, [((image, form(turn)), {}) for image, turn in zip(images, turns)]) == 2
