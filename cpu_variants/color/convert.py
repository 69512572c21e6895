"""`convert_color`, where it takes arithmetic or moves chroma. A work item is two rows of the result,
and a table says which rows of the source they come from.

A kernel is a reader of one format joined to a writer of another. Between them pass four registers of bytes: the luma of
each row, and each row's chroma as U, V pairs. Where the result's rows share their chroma those are the same value.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32, uint8, uint16

from ..common.channel_shuffle import group_offsets, make_group_shuffle
from ..common.image import Image, make_round, row_of
from ..simd.memory import make_copy, make_prefetch
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    concat,
    load,
    load_at,
    load_first,
    multiply_high,
    multiply_pairs,
    multiply_q15,
    saturate,
    shuffle,
    splat,
    store,
    store_at,
    store_first,
)

LUMA_BITS, RGB_BITS = 15, 5  # of fraction, in the sums towards YUV and towards RGB

# For each format, the bytes that two pixels take in each of its planes, and whether two rows share their chroma.
PLANES = {
    **{name: ((2 * len(name), 0, 0), False) for name in ("rgb", "bgr", "rgba", "bgra")},
    "gray": ((2, 0, 0), False),
    "nv12": ((2, 2, 0), True),
    "nv21": ((2, 2, 0), True),
    "i420": ((2, 1, 1), True),
    "i422": ((2, 1, 1), False),
    "yuyv": ((4, 0, 0), False),
    "uyvy": ((4, 0, 0), False),
}


class Planes(NamedTuple):
    """Those that a format lacks repeat the first."""

    first: Image
    second: Image
    third: Image


class ToYuv(NamedTuple):
    """Weights are in the order of the channels."""

    y0: int
    y1: int
    y2: int
    black: int
    u0: int
    u1: int
    u2: int
    v0: int
    v1: int
    v2: int


class ToRgb(NamedTuple):
    luma: int
    bias: int
    red_v: int
    green_u: int
    green_v: int
    blue_u: int


class Rows(NamedTuple):
    """Of each plane, at one column."""

    first: Pointer
    second: Pointer
    third: Pointer


class ConvertParams(NamedTuple):
    to_yuv: ToYuv
    to_rgb: ToRgb
    staging: Buffer  # scratch, for rows shorter than a vector


RowPair = tuple[Vector, Vector, Vector, Vector]


def _interleave_pattern(count: int) -> Pattern:
    """Takes from the two halves of a vector in turn."""
    return Pattern(lane // 2 + lane % 2 * (count // 2) for lane in range(count))


def _make_rgb_read(lanes: int, CHANNELS: int, to_420: bool) -> Callable[[Rows, Rows, ConvertParams], RowPair]:
    """Pixels are widened to four bytes. Their even and odd bytes then multiply as pairs."""
    VECTOR, HALF, SHIFT = 4 * lanes, 2 * lanes, LUMA_BITS + 1 + to_420
    starts = [min(4 * CHANNELS * piece, VECTOR * CHANNELS - 16) for piece in range(lanes)]
    PIECES = Pattern(starts)
    WIDENED = Pattern(
        16 * piece + (4 * piece + byte // 4) * CHANNELS + min(byte % 4, 2) - start
        for piece, start in enumerate(starts)
        for byte in range(16)
    )
    LEFT, RIGHT, TO_420 = Pattern(range(0, VECTOR, 2)), Pattern(range(1, VECTOR, 2)), to_420
    weigh_whole, weigh_half = _make_weighted_sum(VECTOR), _make_weighted_sum(HALF)

    def split(row: Pointer) -> tuple[Vector, Vector]:
        pairs = bitcast(shuffle(load_at(row, PIECES, 16), WIDENED), uint16)
        return bitcast(pairs & 255, int32), bitcast(pairs >> 8, int32)

    def luma(outer: Vector, middle: Vector, weights: ToYuv) -> Vector:
        return saturate(
            (weigh_whole(outer, middle, weights.y0, weights.y1, weights.y2) + weights.black) >> LUMA_BITS, uint8
        )

    def chroma(outer: Vector, middle: Vector, weights: ToYuv) -> Vector:
        a, b = shuffle(outer, LEFT) + shuffle(outer, RIGHT), shuffle(middle, LEFT) + shuffle(middle, RIGHT)
        u = (weigh_half(a, b, weights.u0, weights.u1, weights.u2) + (257 << SHIFT - 1)) >> SHIFT
        v = (weigh_half(a, b, weights.v0, weights.v1, weights.v2) + (257 << SHIFT - 1)) >> SHIFT
        return saturate(bitcast(u | v << 16, int16), uint8)

    def read(upper: Rows, lower: Rows, params: ConvertParams) -> RowPair:
        (a, b), (c, d), weights = split(upper.first), split(lower.first), params.to_yuv
        if TO_420:
            both = chroma(a + c, b + d, weights)
            return luma(a, b, weights), luma(c, d, weights), both, both
        return luma(a, b, weights), luma(c, d, weights), chroma(a, b, weights), chroma(c, d, weights)

    return read


def _make_weighted_sum(LANES: int) -> Callable[..., Vector]:
    def weigh(outer: Vector, middle: Vector, w0: int, w1: int, w2: int) -> Vector:
        ends, center = splat((w0 & 0xFFFF) + w2 * 65536, int32, LANES), splat(w1 & 0xFFFF, int32, LANES)
        first = multiply_pairs(bitcast(outer, int16), bitcast(ends, int16))
        return first + multiply_pairs(bitcast(middle, int16), bitcast(center, int16))

    return weigh


def _make_rgb_write(lanes: int, name: str) -> Callable[[Rows, Vector, Vector, ConvertParams], None]:
    """Even and odd pixels are worked out apart, in the lanes of the chroma that they share."""
    VECTOR, INTERLEAVE, PIECES = 4 * lanes, _interleave_pattern(4 * lanes), group_offsets(lanes, len(name))
    interleave = make_group_shuffle(
        lanes, [16 * "rgba".index(channel) + pixel for pixel in range(16) for channel in name]
    )

    def level(even: Vector, odd: Vector, chroma: Vector) -> Vector:
        return shuffle(saturate(concat((even + chroma) >> RGB_BITS, (odd + chroma) >> RGB_BITS), uint8), INTERLEAVE)

    def write(rows: Rows, luma: Vector, chroma: Vector, params: ConvertParams) -> None:
        weights, lumas, pairs = params.to_rgb, bitcast(luma, uint16), bitcast(chroma ^ 128, int16)
        even = bitcast(multiply_high(lumas << 8, weights.luma), int16)
        odd, u, v = bitcast(multiply_high(lumas & 0xFF00, weights.luma), int16), pairs << 8, pairs & -256
        red = level(even, odd, multiply_q15(v, weights.red_v) + weights.bias)
        green = level(even, odd, multiply_q15(u, weights.green_u) + multiply_q15(v, weights.green_v) + weights.bias)
        blue = level(even, odd, multiply_q15(u, weights.blue_u) + weights.bias)
        planes = concat(concat(red, green), concat(blue, splat(255, uint8, VECTOR)))
        store_at(rows.first, PIECES, interleave(planes), 16)

    return write


def _make_yuv_row_access(lanes: int, name: str) -> tuple[Callable[..., tuple[Vector, Vector]], Callable[..., None]]:
    """`read(rows)` gives one row's luma and chroma. `write(rows, luma, chroma, colour)` stores them."""
    VECTOR, HALF, INTERLEAVE, INTERLEAVE_PACKED = (
        4 * lanes,
        2 * lanes,
        _interleave_pattern(4 * lanes),
        _interleave_pattern(8 * lanes),
    )
    ORDER = Pattern(lane ^ (name == "nv21") for lane in range(VECTOR))
    US, VS = Pattern(range(0, VECTOR, 2)), Pattern(range(1, VECTOR, 2))
    LUMA, CHROMA = (Pattern(range(first ^ (name == "uyvy"), 2 * VECTOR, 2)) for first in (0, 1))
    LUMA_FIRST, PACKED = name != "uyvy", 2 * VECTOR

    def read_gray(rows: Rows) -> tuple[Vector, Vector]:
        return load(rows.first, 0, VECTOR), splat(128, uint8, VECTOR)

    def read_semiplanar(rows: Rows) -> tuple[Vector, Vector]:
        return load(rows.first, 0, VECTOR), shuffle(load(rows.second, 0, VECTOR), ORDER)

    def read_planar(rows: Rows) -> tuple[Vector, Vector]:
        return load(rows.first, 0, VECTOR), shuffle(
            concat(load(rows.second, 0, HALF), load(rows.third, 0, HALF)), INTERLEAVE
        )

    def read_packed(rows: Rows) -> tuple[Vector, Vector]:
        packed = load(rows.first, 0, PACKED)
        return shuffle(packed, LUMA), shuffle(packed, CHROMA)

    def write_gray(rows: Rows, luma: Vector, chroma: Vector, params: ConvertParams) -> None:
        store(rows.first, 0, luma)

    def write_semiplanar(rows: Rows, luma: Vector, chroma: Vector, params: ConvertParams) -> None:
        store(rows.first, 0, luma)
        store(rows.second, 0, shuffle(chroma, ORDER))

    def write_planar(rows: Rows, luma: Vector, chroma: Vector, params: ConvertParams) -> None:
        store(rows.first, 0, luma)
        store(rows.second, 0, shuffle(chroma, US))
        store(rows.third, 0, shuffle(chroma, VS))

    def write_packed(rows: Rows, luma: Vector, chroma: Vector, params: ConvertParams) -> None:
        store(rows.first, 0, shuffle(concat(luma, chroma) if LUMA_FIRST else concat(chroma, luma), INTERLEAVE_PACKED))

    by_planes = {
        (2, 0, 0): (read_gray, write_gray),
        (2, 2, 0): (read_semiplanar, write_semiplanar),
        (2, 1, 1): (read_planar, write_planar),
    }
    return by_planes.get(PLANES[name][0], (read_packed, write_packed))


def _make_yuv_read(lanes: int, name: str, to_420: bool) -> Callable[[Rows, Rows, ConvertParams], RowPair]:
    read_row, AVERAGED = _make_yuv_row_access(lanes, name)[0], to_420 and not PLANES[name][1]

    def read(upper: Rows, lower: Rows, params: ConvertParams) -> RowPair:
        (a, c), (b, d) = read_row(upper), read_row(lower)
        if AVERAGED:
            c = d = cast((cast(c, uint16) + cast(d, uint16) + 1) >> 1, uint8)
        return a, b, c, d

    return read


def _make_row_helpers(lanes: int, name: str) -> tuple[Callable[..., Rows], ...]:
    """Finds a format's rows in its planes, moves along them, and stages those that are shorter than a vector."""
    (FIRST, SECOND, THIRD), SHIFT = PLANES[name][0], int(PLANES[name][1])
    SLOT, copy = 16 * lanes, make_copy(lanes)
    fetch_first, fetch_second = make_prefetch(2 * lanes * FIRST, 1), make_prefetch(2 * lanes * SECOND, 1)

    def find(planes: Planes, n: int, y: int) -> Rows:
        return Rows(
            row_of(planes.first, n, y), row_of(planes.second, n, y >> SHIFT), row_of(planes.third, n, y >> SHIFT)
        )

    def advance(rows: Rows, planes: Planes, x: int, ahead: int) -> Rows:
        """It prefetches that many rows further on."""
        moved = Rows(rows.first + (x * FIRST >> 1), rows.second + (x * SECOND >> 1), rows.third + (x * THIRD >> 1))
        fetch_first(moved.first, ahead * planes.first.stride)
        fetch_second(moved.second, (ahead + SHIFT >> SHIFT) * planes.second.stride)
        return moved

    def staged(staging: Pointer, row: int) -> Rows:
        chroma = staging + (2 + 2 * row) * SLOT
        return Rows(staging + row * SLOT, chroma, chroma + SLOT)

    def copy_rows(to: Rows, rows: Rows, width: int) -> Rows:
        for k in range(3):
            size = (FIRST if k == 0 else SECOND if k == 1 else THIRD) * width >> 1
            source = rows.first if k == 0 else rows.second if k == 1 else rows.third
            copy(to.first if k == 0 else to.second if k == 1 else to.third, source, size)
        return to

    return find, advance, staged, copy_rows


def staging_bytes(lanes: int) -> int:
    return 12 * 16 * lanes


@functools.cache
def convert_kernel(lanes: int, source: str, target: str) -> Callable[..., None]:
    VECTOR, OUTGOING, to_420 = 4 * lanes, staging_bytes(lanes) // 2, PLANES[target][1]
    read = _make_rgb_read(lanes, len(source), to_420) if "b" in source else _make_yuv_read(lanes, source, to_420)
    write = _make_rgb_write(lanes, target) if "b" in target else _make_yuv_row_access(lanes, target)[1]
    find_source, advance_source, staged_source, copy_source = _make_row_helpers(lanes, source)
    find_target, advance_target, staged_target, copy_target = _make_row_helpers(lanes, target)

    def convert(begin: int, end: int, src: Planes, dst: Planes, rows: Pointer, params: ConvertParams) -> None:
        height, width = src.first.height, src.first.width
        for item in range(begin, end):
            n, y = item // ((height + 1) >> 1), item % ((height + 1) >> 1) * 2
            below, ahead = min(y + 1, height - 1), rows[y + 2] - rows[y]
            a, b, c, d = (
                find_source(src, n, rows[y]),
                find_source(src, n, rows[below]),
                find_target(dst, n, y),
                find_target(dst, n, below),
            )
            if width < VECTOR:
                for row in range(2):
                    copy_source(staged_source(params.staging, row), b if row else a, width)
                a, b = staged_source(params.staging, 0), staged_source(params.staging, 1)
                c, d = staged_target(params.staging + OUTGOING, 0), staged_target(params.staging + OUTGOING, 1)
            for start in range(0, width, VECTOR):
                x = max(min(start, width - VECTOR), 0)
                upper, lower, first, second = read(
                    advance_source(a, src, x, ahead), advance_source(b, src, x, ahead), params
                )
                write(advance_target(c, dst, x, 2), upper, first, params)
                write(advance_target(d, dst, x, 2), lower, second, params)
            if width < VECTOR:
                for row in range(2):
                    copy_target(find_target(dst, n, below if row else y), d if row else c, width)

    return convert


@functools.cache
def float_gray_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    """For the types other than uint8, in float32. A work item is one row."""
    VECTOR, round_result = 2 * lanes, make_round(dtype)
    ELEMENTS, fetch = VECTOR * CHANNELS, make_prefetch(VECTOR * CHANNELS, np.dtype(dtype).itemsize)
    FIRST, SECOND, THIRD = (Pattern(range(c, ELEMENTS, CHANNELS)) for c in range(3))

    def gray(begin: int, end: int, src: Image, dst: Image, w0: float, w1: float, w2: float) -> None:
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            for x in range(0, dst.width, VECTOR):
                fetch(row_of(src, n, y), x * CHANNELS + 512)
                v = cast(load_first(row_of(src, n, y), x * CHANNELS, (dst.width - x) * CHANNELS, ELEMENTS), float32)
                level = shuffle(v, FIRST) * w0 + shuffle(v, SECOND) * w1 + shuffle(v, THIRD) * w2
                store_first(row_of(dst, n, y), x, dst.width - x, round_result(level))

    return gray
