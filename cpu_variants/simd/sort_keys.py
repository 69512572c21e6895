"""One order for the values of each type: as `numpy.sort` has them, with NaN last, and also -0 before 0.

Floats become int32 keys that compare in that order.
"""

from collections.abc import Callable

from numpy import float32, int32

from .math import identity
from .ops import Vector, bitcast, where

SIGN_BIT = -(2**31)  # These are also the bits of -0.
_NAN = 0x7FC00000


def _flipped(bits: Vector) -> Vector:
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def _to_key(v: Vector) -> Vector:
    return where(v != v, _NAN, _flipped(bitcast(v, int32)))


def _from_key(key: Vector) -> Vector:
    return bitcast(_flipped(key), float32)


def key_type(dtype: str) -> str:
    return "int32" if dtype == "float32" else dtype


def key_conversions(dtype: str) -> tuple[Callable[[Vector], Vector], Callable[[Vector], Vector]]:
    """Returns the functions that convert a vector to `key_type` and back."""
    return (_to_key, _from_key) if dtype == "float32" else (identity, identity)
