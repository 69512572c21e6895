"""The epilogue of integer layers. It takes off the zero points' share of the sums, adds a bias, scales and rounds.

Microkernels sum the bytes as they are. With zero points za and zb, the true sum is theirs, less za times the column's
sum, less zb times the row's, plus K za zb. All but the row's part goes into the sums that a tile starts from.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int8, int16, int32, uint8

from ..linalg.packed_product import Blocking, Epilogue, Place
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    load,
    load_first,
    minimum,
    nearest,
    saturate,
    shuffle,
    splat,
    store,
    store_first,
    sum_of,
    view,
)

SUMS, FLOATS, BYTES = range(3)  # the kinds of result
NO_BIAS, INTEGER_BIAS, FLOAT_BIAS = range(3)


class ZeroPoint(NamedTuple):
    data: Buffer  # uint8
    step: int  # from one channel to the next: 1, or 0 if they share it
    flip: int  # 0x80 for int8, which makes it the zero point of the same numbers as uint8


class Requantization(NamedTuple):
    out: Buffer  # bytes
    group_stride: int  # elements
    stride: int
    kind: int
    group_channels: int  # how far a group moves in what is given for each channel
    bias: Buffer  # int32, or a float's bits
    bias_kind: int
    scale: Buffer
    scale_step: int
    src_zero_point: ZeroPoint
    weight_zero_point: ZeroPoint
    has_weight_zero_point: int  # once the weights are int8
    zero_point: ZeroPoint
    # The rest is scratch: the current channels' scales, float biases and weights' zero points, and the rows' sums.
    scales: Buffer
    float_biases: Buffer
    weight_zero_points: Buffer
    row_sums: Buffer


def unsigned_zero_point(zero_point: ZeroPoint, channel: int) -> int:
    return zero_point.data[channel * zero_point.step] ^ zero_point.flip


@functools.cache
def make_load_channels(NR: int) -> Callable[[Requantization, Place], Vector]:
    """Returns a function that gets some channels' scales and float biases ready, and returns their integer biases."""

    def load_channels(e: Requantization, place: Place) -> Vector:
        channel, zeros = place.group * e.group_channels + place.first_output, splat(0, int32, NR)
        scales = load_first(e.scale, channel, place.outputs, NR) if e.scale_step else splat(e.scale[0], float32, NR)
        store(e.scales, 0, scales)
        bias = zeros if e.bias_kind == NO_BIAS else load_first(e.bias, channel, place.outputs, NR)
        store(e.float_biases, 0, bitcast(bias if e.bias_kind == FLOAT_BIAS else zeros, float32))
        return bias if e.bias_kind == INTEGER_BIAS else zeros

    return load_channels


@functools.cache
def make_store_results(NR: int) -> Callable[[Requantization, Place, Pointer], None]:
    """Returns the function that makes results from true sums. It may read the row after their last."""
    TWO_ROWS = 2 * NR
    TWICE, FIRST, SECOND = Pattern([*range(NR)] * 2), Pattern(range(NR)), Pattern(range(NR, 2 * NR))

    def store_bytes(e: Requantization, place: Place, sums: Pointer, dst: Pointer) -> None:
        scales, zero_point = shuffle(load(e.scales, 0, NR), TWICE), unsigned_zero_point(e.zero_point, 0)
        for i in range(0, place.pixels, 2):  # Two rows fill the registers that saturating packs take.
            rounded = nearest(minimum(cast(load(sums, i * NR, TWO_ROWS), float32) * scales, 255.0))
            result = saturate(saturate(rounded, int16) + zero_point, uint8) ^ e.zero_point.flip
            store_first(dst, i * e.stride, place.outputs, shuffle(result, FIRST))
            if i + 1 < place.pixels:
                store_first(dst, (i + 1) * e.stride, place.outputs, shuffle(result, SECOND))

    def store_results(e: Requantization, place: Place, sums: Pointer) -> None:
        first = place.group * e.group_stride + place.first_pixel * e.stride + place.first_output
        if e.kind == BYTES:
            store_bytes(e, place, sums, e.out + first)
            return
        scales, biases = load(e.scales, 0, NR), load(e.float_biases, 0, NR)
        for i in range(place.pixels):
            v = load(sums, i * NR, NR)
            if e.kind == FLOATS:
                v = bitcast(cast(v, float32) * scales + biases, int32)
            store_first(view(e.out, int32), first + i * e.stride, place.outputs, v)

    return store_results


@functools.cache
def integer_epilogue(NR: int, has_signed_rows: bool) -> Epilogue:
    ROW, ROW_OFFSET = (int8, 128) if has_signed_rows else (uint8, 0)
    load_channels, store_results = make_load_channels(NR), make_store_results(NR)

    def sum_rows(e: Requantization, rows: Pointer, count: int, p: Blocking) -> None:
        for i in range(count if e.has_weight_zero_point else 0):
            total = splat(0, int32, NR)
            for k in range(0, p.k, NR):
                total = total + cast(load_first(view(rows, ROW), i * p.a_stride + k, p.k - k, NR), int32)
            e.row_sums[i] = sum_of(total)

    def start_panel(e: Requantization, place: Place, column_sums: Pointer, k: int, start: Pointer) -> None:
        columns, zero_point = load(column_sums, 0, NR), e.weight_zero_point
        if e.has_weight_zero_point:
            given = splat(zero_point.data[0], uint8, NR)
            if zero_point.step:
                given = load_first(
                    zero_point.data, place.group * e.group_channels + place.first_output, place.outputs, NR
                )
            signed = cast(given ^ zero_point.flip, int32) - 128
            store(e.weight_zero_points, 0, signed)
            columns = columns - signed * k
        store(start, 0, load_channels(e, place) - columns * (unsigned_zero_point(e.src_zero_point, 0) - ROW_OFFSET))

    def finish(e: Requantization, place: Place, sums: Pointer) -> None:
        for i in range(place.pixels if e.has_weight_zero_point else 0):
            share = load(e.weight_zero_points, 0, NR) * e.row_sums[place.first_row + i]
            store(sums, i * NR, load(sums, i * NR, NR) - share)
        store_results(e, place, sums)

    return Epilogue(sum_rows, start_panel, finish)
