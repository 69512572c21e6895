"""Arithmetic beside OpenCV, on real photos."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._core.declaration import Example
from support.declared import requests
from support.photos import RGB, assert_near

OTHER = RGB[::-1].copy()


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "absdiff"])
def test_bytes_saturate_as_in_opencv(name):
    assert_array_equal(getattr(al, name)(RGB, OTHER), getattr(cv2, name)(RGB, OTHER))


def test_results_that_opencv_rounds_otherwise():
    assert_near(al.divide(RGB, OTHER), cv2.divide(RGB, OTHER), 1)
    assert_near(
        al.add_weighted(RGB, OTHER, alpha=0.7, beta=0.4, gamma=-9), cv2.addWeighted(RGB, 0.7, OTHER, 0.4, -9), 1
    )


def test_wrapping_keeps_the_low_bits():
    assert al.add(np.uint8([250]), 10, overflow="wrap").tolist() == [4]


def test_one_kernel_serves_every_weight_width_and_broadcast():
    calls = [
        Example(np.zeros(a, np.uint8), np.zeros(b, np.uint8), alpha=alpha, beta=1, gamma=alpha - 1)
        for a, b in (((), ()), (3, 3), (1000, 1), ((4, 1), (4, 100)))
        for alpha in (0, 0.5, 1)
    ]
    assert len(requests("add_weighted", "avx2", calls)) == 1


def test_an_offset_of_zero_keeps_the_sign_of_zero():
    assert np.signbit(al.convert_depth(np.float32([-0.0, 0.0]), "float32", scale=2)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "between", "number"),
    [
        ("multiply", "int16", None),
        ("multiply", "int32", None),
        ("subtract", "uint16", None),
        ("subtract", "int16", None),
        ("add", "int8", None),
        ("add", "int16", 32700),
        ("subtract", "int16", -32700),
        ("add", "int32", 2**31 - 100),
    ],
)
def test_a_fused_chain_wraps_before_it_saturates(name, between, number):
    """The CPU saturates bytes without widening them, which is right only if the wider type cannot wrap."""

    def chain(*arrays):
        a, b = [*(al.convert_depth(each, between, overflow="wrap") for each in arrays), number][:2]
        return al.convert_depth(getattr(al, name)(a, b, overflow="wrap"), "uint8")

    arrays = np.indices((256, 256), np.uint8)[: 1 if number else 2]
    graph = al.Graph()
    graph.output("y", chain(*(graph.input(f"x{n}", each.shape, each.dtype) for n, each in enumerate(arrays))))
    with al.use("reference"):
        expected = chain(*arrays)
    assert_array_equal(graph.compile()(*arrays)["y"], expected)
