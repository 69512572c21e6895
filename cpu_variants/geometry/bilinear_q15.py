"""8-bit bilinear interpolation in int16 lanes: levels carry 6 fraction bits, and positions 15.

Each of the two steps rounds by at most 1/128 of a level, and cuts the position by at most 255/32768 of one, so the
final result is within 0.54 of the real value.
"""

from ..simd.ops import Pattern, Vector, dot_pairs, multiply_q15

BITS = 15
ONE = 1 << BITS  # a whole pixel

_FIRST = Pattern((64, 0))
_DIFFERENCE = Pattern((-64, 64))


def lerp_x(pairs: Vector, fraction: Vector) -> Vector:
    """Interpolates from the first of each two uint8 lanes towards the second, with 6 bits of fraction."""
    return dot_pairs(pairs, _FIRST) + multiply_q15(dot_pairs(pairs, _DIFFERENCE), fraction)


def lerp_y(top: Vector, bottom: Vector, fraction: Vector) -> Vector:
    """Interpolates between two results of `lerp_x`, and rounds to a whole level."""
    return multiply_q15(top + multiply_q15(bottom - top, fraction), 512)
