"""The operators in `statistics/integral.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, RGB


def test_integral():
    for photo in (GREY, RGB):
        assert_array_equal(al.integral(photo), cv2.integral(photo))


def test_sums_that_pass_32_bits(target):
    lowest = np.full((300, 300, 2), -32768, np.int16)
    assert al.integral(lowest, dtype="int64")[-1, -1].tolist() == [-32768 * 90000] * 2
    with pytest.raises(al.ValidationError, match="dtype: expected 'int64'"):
        al.integral(lowest)


@pytest.mark.parametrize("shape", [(403, 1100), (2, 211, 1030, 3), (7, 70000)])
def test_bands_on_several_threads_and_long_rows_on_opencl(tracing_target, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    al.set_num_threads(7)
    assert np.array_equal(al.integral(image), al.integral(image, target="reference"))
