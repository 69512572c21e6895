"""The operators in `statistics/mean_deviation.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest

import anylane as al


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_a_deviation_whose_square_is_beyond_float32(target, size):
    mean, deviation = al.mean_deviation(np.tile(np.float32([1, 1, 4, 4]) * np.float32(size), (6, 5)))
    np.testing.assert_allclose([mean, deviation], [2.5 * size, 1.5 * size], rtol=1e-5)


def test_statistics_whose_sums_pass_32_bits(target):
    stripes = np.tile(np.int16([-32768, 32766]), (300, 300))
    assert al.mean_deviation(stripes) == (-1, 32767)
    assert al.mean_deviation(np.full((2, 70000), 255, np.uint8)) == (255, 0)
    assert al.histogram(stripes, 2).tolist() == [90000, 90000]
    lowest = np.full((300, 300, 2), -32768, np.int16)
    assert al.integral(lowest, dtype="int64")[-1, -1].tolist() == [-32768 * 90000] * 2
    with pytest.raises(al.ValidationError, match="dtype: expected 'int64'"):
        al.integral(lowest)
    assert al.accumulate(np.int32([2**31 - 2]), np.uint16([65535])).tolist() == [2**31 - 1]
