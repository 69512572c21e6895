"""`bilateral_filter`, on `sliding`. Each new line is split into a plane of floats for each channel.

A weight is a power of two, built in a float's own bits: the exponent is scaled by 2**23 and cut to an integer, and a
polynomial straightens the mantissa. That is quicker than a table, which would need a gather.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from ..common.image import Image, make_round
from ..common.line_buffer import Ring, Spot, destination, line, sliding
from ..simd.math import identity
from ..simd.ops import (
    Buffer,
    Pattern,
    Vector,
    bitcast,
    cast,
    load,
    load_strided,
    maximum,
    registers,
    shuffle,
    splat,
    store,
    store_first,
    store_strided,
)
from .linear import place_taps

SMALLEST_POWER = -30  # below 2 to this, a weight is 0. That also keeps products clear of denormals
UNIT = 2**23
# On [1, 2], 2 ** (m - 1) is in proportion to (m + LINEAR) * m + CONSTANT within 0.2%. m is made 2**48 times that, so
# that its square lifts the exponent from the bottom of the range. CENTRE is the weight that then stands for 1.
LINEAR, CONSTANT, CENTRE = -0.049616687 * 2.0**48, 2.0204513 * 2.0**96, 2.9657238
LIFTED = 127 + 48 << 23


class Bilateral(NamedTuple):
    dst: Image
    rows: Buffer  # of each tap. The first is the centre
    columns: Buffer  # in pixels
    exponents: Buffer  # of the weight for distance, less SMALLEST_POWER - 1, times UNIT
    taps: int
    scale: float  # of the planes, such that a squared difference is what it takes from that exponent
    offsets: Buffer  # scratch
    plane: int
    planes: Buffer  # scratch: `channels` planes for each line, and for the result


def _weight(exponent: Vector) -> Vector:
    bits = cast(maximum(exponent, 0.0), int32)
    m = bitcast(bits & 0x7FFFFF | LIFTED, float32)
    return bitcast(bits & 0x7F800000, float32) * ((m + LINEAR) * m + CONSTANT)


@functools.cache
def bilateral_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    VECTOR = lanes * (4 if CHANNELS == 1 else 2)
    ELEMENTS, finish = VECTOR * CHANNELS, make_round(dtype)
    APART = Pattern(np.arange(ELEMENTS).reshape(-1, CHANNELS).T.ravel().tolist())
    TOGETHER = Pattern(np.argsort(APART).tolist())

    def compute(ring: Ring, spot: Spot, work: Bilateral) -> None:
        planes = Ring(work.planes, CHANNELS * work.plane, ring.depth, ring.top)
        for k in range(0 if spot.fresh else ring.depth - 1, ring.depth):
            for x in range(0, spot.length // CHANNELS, VECTOR):
                apart = shuffle(load(line(ring, k), x * CHANNELS, ELEMENTS), APART)
                store_strided(line(planes, k) + x, work.plane, cast(apart, float32) * work.scale, VECTOR)
        place_taps(planes, work.rows, work.columns, work.taps, work.offsets)
        dst, result = destination(work.dst, spot), work.planes + ring.depth * planes.pitch
        for x in range(0, spot.pixels, VECTOR):
            centre, zero = work.planes + (work.offsets[0] + x), splat(0, float32, VECTOR)
            sums, differences, total = registers(zero, CHANNELS), registers(zero, CHANNELS), zero + CENTRE
            for t in range(1, work.taps):
                tap = work.planes + (work.offsets[t] + x)
                for c in range(CHANNELS):
                    differences[c] = load(tap, c * work.plane, VECTOR) - load(centre, c * work.plane, VECTOR)
                distance = abs(differences[0]) if CHANNELS > 1 else differences[0]
                for c in range(1, CHANNELS):
                    distance = distance + abs(differences[c])
                weight = _weight(work.exponents[t] - distance * distance)
                total = total + weight
                for c in range(CHANNELS):
                    sums[c] = sums[c] + differences[c] * weight
            for c in range(CHANNELS):
                store(result, c * VECTOR, sums[c] / (total * work.scale))
            own = cast(load(line(ring, work.rows[0]), (x + work.columns[0]) * CHANNELS, ELEMENTS), float32)
            pixels = finish(own + shuffle(load_strided(result, VECTOR, CHANNELS, VECTOR), TOGETHER))
            store_first(dst, x * CHANNELS, (spot.pixels - x) * CHANNELS, pixels)

    return sliding(4 * lanes, identity, compute)
