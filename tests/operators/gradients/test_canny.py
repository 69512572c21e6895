"""The operators in `gradients/canny.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, RGB


@pytest.mark.parametrize("norm", ["l1", "l2"])
@pytest.mark.parametrize(("size", "low", "high"), [(3, 50, 150), (3, 5.5, 300), (5, 500, 2000), (7, 9000, 30000)])
def test_canny(size, low, high, norm):
    expected = cv2.Canny(GREY, low, high, apertureSize=size, L2gradient=norm == "l2")
    assert expected.any()
    assert_array_equal(al.canny(GREY, low, high, size=size, norm=norm), expected)


def test_one_long_weak_edge_is_followed_to_its_end(target):
    """It winds from side to side, and is strong only at the bottom."""
    y, x = np.indices((300, 170))
    side = 1 + np.tanh((x - 85 - 20 * np.sin(y / 40)) / 1.5)
    assert not al.canny((25 * side).astype(np.uint8), 40, 300).any()
    lit = (np.clip(y - 175, 25, 125) * side).astype(np.uint8)
    edges = al.canny(lit, 40, 300)
    assert edges.any(1).all()
    assert_array_equal(edges, cv2.Canny(lit, 40, 300))


def test_color():
    assert_array_equal(al.canny(RGB, 50, 150), cv2.Canny(RGB, 50, 150))
    ours = al.canny(RGB, 500, 2000, size=5, norm="l2", target="reference")
    assert_array_equal(ours, cv2.Canny(RGB, 500, 2000, apertureSize=5, L2gradient=True))


def test_an_edge_is_followed_through_the_bands_of_all_threads():
    """One strong spot lights a weak line that winds up and down the image."""
    image = np.zeros((200, 90), np.uint8)
    for turn, x in enumerate(range(5, 80, 10)):
        image[5:195, x : x + 4] = 30
        image[(191, 5)[turn % 2] :][:4, x : x + 14] = 30
    image[100:103, 5:9] = 255
    expected = al.canny(image, 20, 400, target="reference")
    al.set_num_threads(7)
    assert expected[:, 70:].any() and np.array_equal(al.canny(image, 20, 400, target="cpu"), expected)
