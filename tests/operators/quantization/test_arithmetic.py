import numpy as np
import pytest
import scipy.special

import anylane as al

A, B = (each.ravel().astype(np.uint8) for each in np.indices((256, 256)))


def assert_nearest(got, exact):
    """float32 may move a result that lies within its error of a tie."""
    assert np.abs(got - np.clip(exact, 0, 255)).max() <= 0.5 + 1e-4


@pytest.mark.usefixtures("on_reference")
def test_every_pair_of_bytes_gives_the_nearest_result():
    a, b = A - 100.0, B - 7.0
    assert_nearest(al.quantized_add(A, B, 0.37, -0.81, 100, 7, 128), a * 0.37 - b * 0.81 + 128)
    assert_nearest(al.quantized_multiply(A, B, 0.003, 100, 7, 90), a * b * 0.003 + 90)
    sigmoid = al.quantized_activation(A, "sigmoid", 0.05, 1 / 256, src_zero_point=100)
    assert_nearest(sigmoid, scipy.special.expit(a * 0.05) * 256)
    joined = al.quantized_concatenate([A, B], [0.3, 1.7], src_zero_points=[100, 7], zero_point=20)
    assert_nearest(joined, np.r_[a * 0.3, b * 1.7] + 20)
