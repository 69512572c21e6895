"""Reinterpreting keeps every bit."""

import struct

import numpy as np
import pytest

import anylane as al


def test_the_bits_stay():
    assert al.reinterpret(np.float64([-0.1]), "int64").tolist() == list(struct.unpack("q", struct.pack("d", -0.1)))
    with pytest.raises(al.ValidationError, match="dtype: expected one of uint16, int16"):
        al.reinterpret(np.int16([1]), "float32")
