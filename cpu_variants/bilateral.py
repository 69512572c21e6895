"""`bilateral_filter`, on `sliding`. Each new line is split into a plane of floats for each channel.

A weight is a power of two, built in a float's own bits: the exponent is scaled by 2**23 and cut to an integer, and a
polynomial straightens the mantissa. That is quicker than a table, which would need a gather.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from .filters import place_taps
from .pixels import Image, rounder
from .sliding import Ring, Spot, destination, line, sliding, unchanged
from .vector import (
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

SMALLEST_POWER = -30  # below 2 to this, a weight is 0. That also keeps products clear of denormals
UNIT = 2**23
# 2 ** (m - 1) on [1, 2], highest first, times the power that moves the exponent from SMALLEST_POWER to the bottom.
POWER = tuple(
    float(float32(c)) * 2.0 ** (126 + SMALLEST_POWER) for c in (0.07802445, -0.008005343, 0.47777018, 0.45213607)
)
_P0, _P1, _P2, _P3 = POWER


class Bilateral(NamedTuple):
    dst: Image
    rows: Buffer  # of each tap. The first is the centre
    columns: Buffer  # in pixels
    exponents: Buffer  # of the weight for distance, less SMALLEST_POWER - 1, times UNIT
    taps: int
    falloff: float  # of that exponent, with the squared difference
    offsets: Buffer  # scratch
    plane: int
    planes: Buffer  # scratch: `channels` planes for each line, and for the result


def _weight(exponent: Vector) -> Vector:
    bits = cast(maximum(exponent, 0.0), int32)
    m = bitcast(bits & 0x7FFFFF | 0x3F800000, float32)
    return bitcast(bits & 0x7F800000, float32) * (((m * _P0 + _P1) * m + _P2) * m + _P3)


@functools.cache
def bilateral_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    VECTOR = lanes * (4 if CHANNELS == 1 else 2)
    ELEMENTS, finish = VECTOR * CHANNELS, rounder(dtype)
    APART = Pattern(np.arange(ELEMENTS).reshape(-1, CHANNELS).T.ravel().tolist())
    TOGETHER = Pattern(np.argsort(APART).tolist())

    def compute(ring: Ring, spot: Spot, work: Bilateral) -> None:
        planes = Ring(work.planes, CHANNELS * work.plane, ring.depth, ring.top)
        for k in range(0 if spot.fresh else ring.depth - 1, ring.depth):
            for x in range(0, spot.length // CHANNELS, VECTOR):
                apart = shuffle(load(line(ring, k), x * CHANNELS, ELEMENTS), APART)
                store_strided(line(planes, k) + x, work.plane, cast(apart, float32), VECTOR)
        place_taps(planes, work.rows, work.columns, work.taps, work.offsets)
        dst, result = destination(work.dst, spot), work.planes + ring.depth * planes.pitch
        for x in range(0, spot.pixels, VECTOR):
            centre, zero = work.planes + (work.offsets[0] + x), splat(0, float32, VECTOR)
            sums, differences, total = registers(zero, CHANNELS), registers(zero, CHANNELS), zero + 1.0
            for t in range(1, work.taps):
                tap = work.planes + (work.offsets[t] + x)
                for c in range(CHANNELS):
                    differences[c] = load(tap, c * work.plane, VECTOR) - load(centre, c * work.plane, VECTOR)
                distance = abs(differences[0]) if CHANNELS > 1 else differences[0]
                for c in range(1, CHANNELS):
                    distance = distance + abs(differences[c])
                weight = _weight(work.exponents[t] - distance * distance * work.falloff)
                total = total + weight
                for c in range(CHANNELS):
                    sums[c] = sums[c] + differences[c] * weight
            for c in range(CHANNELS):
                store(result, c * VECTOR, load(centre, c * work.plane, VECTOR) + sums[c] / total)
            pixels = shuffle(finish(load_strided(result, VECTOR, CHANNELS, VECTOR)), TOGETHER)
            store_first(dst, x * CHANNELS, (spot.pixels - x) * CHANNELS, pixels)

    return sliding(4 * lanes, unchanged, compute)
