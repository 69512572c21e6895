"""The bilateral filter. Each new line of the line buffer is split into one float32 plane for each channel.

A weight is 2 to some power, built directly in a float's bits: the power is scaled by 2**23 and truncated to an integer,
and a polynomial corrects the mantissa. That is faster than a table, which would need a gather.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from ..common.image import Image, make_round
from ..common.line_buffer import LineBuffer, WorkItem, line, line_buffer_kernel, output_pointer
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
from .linear import compute_tap_offsets

MIN_EXPONENT = -30  # A weight below 2 to this power is 0, which also keeps products clear of denormals.
EXPONENT_UNIT = 2**23  # This is 1 in a float's exponent field.

# For m in [1, 2], 2 ** (m - 1) is proportional to (m + LINEAR) * m + CONSTANT within 0.2%. m is scaled by 2**48, so
# that its square lifts the weight's exponent from the bottom of the range. A weight of 1 then becomes CENTER_WEIGHT.
LINEAR = -0.049616687 * 2.0**48
CONSTANT = 2.0204513 * 2.0**96
CENTER_WEIGHT = 2.9657238
MANTISSA_EXPONENT = (127 + 48) << 23


class BilateralParams(NamedTuple):
    dst: Image
    rows: Buffer  # Each tap's row in the window. The first tap is the centre.
    columns: Buffer  # In pixels.
    exponents: Buffer  # The log2 of each tap's spatial weight, less MIN_EXPONENT - 1, times EXPONENT_UNIT.
    taps: int
    scale: float  # The planes are scaled by this, so that a squared difference can be subtracted from an exponent.
    offsets: Buffer  # Scratch, with an entry for each tap.
    plane_pitch: int
    planes: Buffer  # Scratch: `channels` planes for each line, and as many for the result.


def _weight(exponent: Vector) -> Vector:
    """Returns a weight proportional to `2 ** (exponent / EXPONENT_UNIT)`, or 0 if that power is below 2."""
    bits = cast(maximum(exponent, 0.0), int32)
    m = bitcast(bits & 0x7FFFFF | MANTISSA_EXPONENT, float32)
    return bitcast(bits & 0x7F800000, float32) * ((m + LINEAR) * m + CONSTANT)


@functools.cache
def bilateral_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    VECTOR = lanes * (4 if CHANNELS == 1 else 1 if lanes == 8 else 2)  # AVX2 would spill two registers a channel.
    ELEMENTS = VECTOR * CHANNELS
    round_result = make_round(dtype)
    DEINTERLEAVE = Pattern(np.arange(ELEMENTS).reshape(-1, CHANNELS).T.ravel().tolist())
    INTERLEAVE = Pattern(map(DEINTERLEAVE.index, range(ELEMENTS)))

    def compute_row(lines: LineBuffer, item: WorkItem, params: BilateralParams) -> None:
        planes = LineBuffer(params.planes, CHANNELS * params.plane_pitch, lines.height, lines.top)
        for k in range(0 if item.is_first_row else lines.height - 1, lines.height):
            for x in range(0, item.line_length // CHANNELS, VECTOR):
                planar = shuffle(load(line(lines, k), x * CHANNELS, ELEMENTS), DEINTERLEAVE)
                store_strided(line(planes, k) + x, params.plane_pitch, cast(planar, float32) * params.scale, VECTOR)
        compute_tap_offsets(planes, params.rows, params.columns, params.taps, params.offsets)
        dst = output_pointer(params.dst, item)
        result = params.planes + lines.height * planes.pitch
        for x in range(0, item.pixels, VECTOR):
            center = params.planes + (params.offsets[0] + x)
            zero = splat(0, float32, VECTOR)
            sums = registers(zero, CHANNELS)
            differences = registers(zero, CHANNELS)
            total = zero + CENTER_WEIGHT
            for t in range(1, params.taps):
                tap = params.planes + (params.offsets[t] + x)
                for c in range(CHANNELS):
                    differences[c] = load(tap, c * params.plane_pitch, VECTOR) - load(
                        center, c * params.plane_pitch, VECTOR
                    )
                distance = abs(differences[0]) if CHANNELS > 1 else differences[0]
                for c in range(1, CHANNELS):
                    distance = distance + abs(differences[c])
                weight = _weight(params.exponents[t] - distance * distance)
                total = total + weight
                for c in range(CHANNELS):
                    sums[c] = sums[c] + differences[c] * weight
            for c in range(CHANNELS):
                store(result, c * VECTOR, sums[c] / (total * params.scale))
            original = cast(load(line(lines, params.rows[0]), (x + params.columns[0]) * CHANNELS, ELEMENTS), float32)
            pixels = round_result(original + shuffle(load_strided(result, VECTOR, CHANNELS, VECTOR), INTERLEAVE))
            store_first(dst, x * CHANNELS, (item.pixels - x) * CHANNELS, pixels)

    return line_buffer_kernel(4 * lanes, identity, compute_row)
