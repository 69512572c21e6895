"""Remainders and shifts agree with Python's integers."""

import itertools
import math

import numpy as np

import anylane as al


def test_remainders():
    a, b = np.int32(list(itertools.product((-(2**31), -7, 0, 7), (-3, -1, 5)))).T
    pairs = list(zip(a.tolist(), b.tolist()))
    assert al.remainder(a, b, target="reference").tolist() == [x % y for x, y in pairs]
    assert al.remainder(a, b, rounding="truncate").tolist() == [math.fmod(x, y) for x, y in pairs]
    assert not al.remainder(a, 0 * b, rounding="truncate").any()


def test_shifts():
    counts = np.int32([0, 3, 31, 32, -1])
    assert al.shift_bits(np.full(5, -100, np.int32), counts, "right").tolist() == [-100, -13, -1, -1, -1]
    assert al.shift_bits(3, counts, "left", target="reference").tolist() == [3, 24, -(2**31), 0, 0]
