"""`bilateral_filter`, on `line_buffer_kernel`. Each new line is split into a plane of floats for each channel.

A weight is a power of two, built in a float's own bits: the exponent is scaled by 2**23 and cut to an integer, and a
polynomial straightens the mantissa. That is quicker than a table, which would need a gather.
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

MIN_EXPONENT = -30  # below 2 to this, a weight is 0. That also keeps products clear of denormals
EXPONENT_UNIT = 2**23
# On [1, 2], 2 ** (m - 1) is in proportion to (m + LINEAR) * m + CONSTANT within 0.2%. m is made 2**48 times that, so
# that its square lifts the exponent from the bottom of the range. CENTRE is the weight that then stands for 1.
LINEAR, CONSTANT, CENTER_WEIGHT = -0.049616687 * 2.0**48, 2.0204513 * 2.0**96, 2.9657238
MANTISSA_EXPONENT = 127 + 48 << 23


class BilateralParams(NamedTuple):
    dst: Image
    rows: Buffer  # of each tap. The first is the centre
    columns: Buffer  # in pixels
    exponents: Buffer  # of the weight for distance, less SMALLEST_POWER - 1, times UNIT
    taps: int
    scale: float  # of the planes, such that a squared difference is what it takes from that exponent
    offsets: Buffer  # scratch
    plane_pitch: int
    planes: Buffer  # scratch: `channels` planes for each line, and for the result


def _weight(exponent: Vector) -> Vector:
    bits = cast(maximum(exponent, 0.0), int32)
    m = bitcast(bits & 0x7FFFFF | MANTISSA_EXPONENT, float32)
    return bitcast(bits & 0x7F800000, float32) * ((m + LINEAR) * m + CONSTANT)


@functools.cache
def bilateral_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    VECTOR = lanes * (4 if CHANNELS == 1 else 2)
    ELEMENTS, round_result = VECTOR * CHANNELS, make_round(dtype)
    DEINTERLEAVE = Pattern(np.arange(ELEMENTS).reshape(-1, CHANNELS).T.ravel().tolist())
    INTERLEAVE = Pattern(np.argsort(DEINTERLEAVE).tolist())

    def compute_row(lines: LineBuffer, item: WorkItem, params: BilateralParams) -> None:
        planes = LineBuffer(params.planes, CHANNELS * params.plane_pitch, lines.height, lines.top)
        for k in range(0 if item.is_first_row else lines.height - 1, lines.height):
            for x in range(0, item.line_length // CHANNELS, VECTOR):
                planar = shuffle(load(line(lines, k), x * CHANNELS, ELEMENTS), DEINTERLEAVE)
                store_strided(line(planes, k) + x, params.plane_pitch, cast(planar, float32) * params.scale, VECTOR)
        compute_tap_offsets(planes, params.rows, params.columns, params.taps, params.offsets)
        dst, result = output_pointer(params.dst, item), params.planes + lines.height * planes.pitch
        for x in range(0, item.pixels, VECTOR):
            center, zero = params.planes + (params.offsets[0] + x), splat(0, float32, VECTOR)
            sums, differences, total = registers(zero, CHANNELS), registers(zero, CHANNELS), zero + CENTER_WEIGHT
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
