"""Converts between float32 and bfloat16, which is the upper half of a float32's bits."""

from numpy import float32, int16, int32, uint16

from .ops import Vector, bitcast, cast, saturate, where


def widen_bfloat(bits: Vector) -> Vector:
    return bitcast(cast(bits, int32) << 16, float32)


def narrow_bfloat(v: Vector) -> Vector:
    """Rounds to nearest, with ties to even. A NaN stays one. The CPUs' own instruction would flush denormals."""
    bits = bitcast(v, int32)
    rounded = where(v != v, bits | 0x400000, bits + 0x7FFF + (bits >> 16 & 1))
    return bitcast(saturate(rounded >> 16, int16), uint16)
