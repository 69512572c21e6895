"""The rarer functions agree with the C library's."""

import math

import numpy as np
import pytest

import anylane as al


@pytest.mark.parametrize(
    ("name", "function", "x"),
    [("arccos", math.acos, -0.3), ("arcsinh", math.asinh, -7.0), ("log1p", math.log1p, 1e-12), ("tan", math.tan, 2.0)],
)
def test_against_the_c_library(name, function, x):
    assert al.elementary(np.float64([x]), name, target="reference")[0] == pytest.approx(function(x), rel=1e-15)
