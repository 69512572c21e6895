"""Numbers of any kind, numbers for each channel, result types and masks, beside OpenCV."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, RGB, assert_near, masks_for

OTHER = RGB[::-1].copy()


def by_reference(name, *args, **options):
    """The sweep holds every target to the reference's bits."""
    return getattr(al, name)(*args, **options, target="reference")


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
@pytest.mark.parametrize("number", [-30, 300, 1.2, -0.4, (10, 20, 30), (-5, 0.7, 999)])
def test_numbers(name, number):
    scalar = (*np.broadcast_to(number, 3).tolist(), 0.0)
    is_whole = all(each == int(each) for each in scalar) and name != "divide"
    assert_near(by_reference(name, RGB, number), getattr(cv2, name)(RGB, scalar), 0 if is_whole else 1)
    assert_near(by_reference(name, number, RGB | 1), getattr(cv2, name)(scalar, RGB | 1), 0 if is_whole else 1)


def test_a_number_is_not_saturated_first():
    src = np.uint8([0, 200, 255])
    assert by_reference("absdiff", src, -30).tolist() == [30, 230, 255]
    assert by_reference("divide", 1.5, src).tolist() == [0, 0, 0]


def test_everyday_calls(target):
    pixel = np.uint8([[[20, 100, 250]]])
    assert al.multiply(pixel, 1.2).tolist() == [[[24, 120, 255]]]
    assert al.add(pixel, (10, -200, 30), mask=np.ones((1, 1), bool)).tolist() == [[[30, 0, 255]]]


def test_wide_integers_stay_exact():
    big = np.int32([2**30 + 1, -(2**31)])
    assert by_reference("add", big, 1.25).tolist() == [2**30 + 2, 1 - 2**31]
    assert by_reference("greater", big, 2**30 + 0.5).tolist() == [True, False]
    assert by_reference("greater", np.uint8([0, 255]), -1).tolist() == [True, True]


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_result_types(name):
    signed = OTHER.astype(np.int16) * 2 - 255
    for dtype, depth in (("int16", cv2.CV_16S), ("uint8", cv2.CV_8U), ("float64", cv2.CV_64F)):
        assert_near(by_reference(name, RGB, signed, dtype=dtype), getattr(cv2, name)(RGB, signed, dtype=depth), 1e-12)
    assert "b: expected uint8, got int16" in getattr(al, name).validate(RGB, signed).reason


@pytest.mark.parametrize("name", ["add", "subtract", "bitwise_and", "bitwise_xor"])
def test_masks(name):
    for mask in masks_for(RGB):
        assert_array_equal(by_reference(name, RGB, OTHER, mask=mask), getattr(cv2, name)(RGB, OTHER, mask=mask))


def test_select_takes_a_mask_without_channels():
    for mask in masks_for(RGB):
        assert_array_equal(al.select(mask, RGB, OTHER), cv2.copyTo(RGB, mask, OTHER.copy()))
    assert "mask: expected a shape that broadcasts" in al.select.validate(GREY, RGB, 0).reason


def test_a_graph_keeps_masks_and_tuples_out_of_a_layers_epilogue():
    rng = np.random.default_rng(0)
    x, weights = rng.random((1, 2, 3, 3), np.float32), rng.random((2, 2, 1, 1), np.float32)

    def network(x):
        return al.multiply(al.conv(al.add(al.conv(x, weights), x, mask=np.eye(3, dtype=bool)), weights), (1, 2, 3))

    graph = al.Graph()
    graph.output("y", network(graph.input("x", x.shape, x.dtype)))
    assert_near(graph.compile()(x)["y"], network(x), 1e-5)
