"""The conversions of `convert_color` that compute or move chroma.

A work item is two rows of the result, and a table may say which rows of the source they come from. It goes along them
in vectors of `4 * lanes` pixels, the last overlapping the one before. Shorter rows are staged through scratch.

A kernel joins a reader of one format to a writer of another. Between them pass four registers of bytes: the luma of
each row, and each row's chroma as U, V pairs. If the result is 4:2:0, the two rows' chroma is the same value.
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

LUMA_BITS = 15  # of fraction, in the sums towards YUV
RGB_BITS = 5  # of fraction, in the sums towards RGB


class PlaneLayout(NamedTuple):
    """How a format spreads its pixels over planes."""

    pair_bytes: tuple[int, int, int]  # what two pixels of a row take in each plane
    is_420: bool = False  # whether two rows share their chroma


_RGB_FORMATS = ("rgb", "bgr", "rgba", "bgra")
PLANES = {
    **{name: PlaneLayout((2 * len(name), 0, 0)) for name in _RGB_FORMATS},
    "gray": PlaneLayout((2, 0, 0)),
    "nv12": PlaneLayout((2, 2, 0), is_420=True),
    "nv21": PlaneLayout((2, 2, 0), is_420=True),
    "i420": PlaneLayout((2, 1, 1), is_420=True),
    "i422": PlaneLayout((2, 1, 1)),  # Only combine_channels uses this, for its three separate planes.
    "yuyv": PlaneLayout((4, 0, 0)),
    "uyvy": PlaneLayout((4, 0, 0)),
}


class Planes(NamedTuple):
    """The planes of a batch of images. Those that its format lacks repeat the first."""

    first: Image
    second: Image
    third: Image


class ToYuv(NamedTuple):
    """The weights from RGB to YUV, in the order of the channels, with `LUMA_BITS` of fraction."""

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
    """The weights from YUV to RGB. Their products, and `bias`, have `RGB_BITS` of fraction."""

    luma: int
    bias: int
    red_v: int
    green_u: int
    green_v: int
    blue_u: int


class Rows(NamedTuple):
    """A pointer into each plane, all at the same pixel."""

    first: Pointer
    second: Pointer
    third: Pointer


class ConvertParams(NamedTuple):
    to_yuv: ToYuv
    to_rgb: ToRgb
    staging: Buffer  # scratch, for rows shorter than a vector


RowPair = tuple[Vector, Vector, Vector, Vector]  # the upper and lower luma, then the upper and lower chroma


def _interleave_pattern(count: int) -> Pattern:
    """Returns the shuffle that takes from the two halves of a vector in turn."""
    return Pattern(lane // 2 + lane % 2 * (count // 2) for lane in range(count))


def _make_rgb_read(lanes: int, CHANNELS: int, to_420: bool) -> Callable[[Rows, Rows, ConvertParams], RowPair]:
    """Returns a reader that converts two rows of RGB to YUV.

    Pixels are widened to four bytes. Their even bytes, which are the `outer` channels, and their odd bytes, which hold
    the `middle` one, then multiply as pairs of int16.
    """
    VECTOR = 4 * lanes
    HALF = 2 * lanes
    SHIFT = LUMA_BITS + (2 if to_420 else 1)  # This also divides by the pixels that share their chroma.
    starts = [min(4 * CHANNELS * piece, VECTOR * CHANNELS - 16) for piece in range(lanes)]
    PIECES = Pattern(starts)
    WIDENED = Pattern(
        16 * piece + (4 * piece + byte // 4) * CHANNELS + min(byte % 4, 2) - start
        for piece, start in enumerate(starts)
        for byte in range(16)
    )
    LEFT = Pattern(range(0, VECTOR, 2))
    RIGHT = Pattern(range(1, VECTOR, 2))
    TO_420 = to_420
    weigh_whole = _make_weighted_sum(VECTOR)
    weigh_half = _make_weighted_sum(HALF)

    def split(row: Pointer) -> tuple[Vector, Vector]:
        pairs = bitcast(shuffle(load_at(row, PIECES, 16), WIDENED), uint16)
        return bitcast(pairs & 255, int32), bitcast(pairs >> 8, int32)

    def luma(outer: Vector, middle: Vector, weights: ToYuv) -> Vector:
        return saturate(
            (weigh_whole(outer, middle, weights.y0, weights.y1, weights.y2) + weights.black) >> LUMA_BITS, uint8
        )

    def chroma(outer: Vector, middle: Vector, weights: ToYuv) -> Vector:
        a, b = shuffle(outer, LEFT) + shuffle(outer, RIGHT), shuffle(middle, LEFT) + shuffle(middle, RIGHT)
        # The bias is 128.5, which centres and rounds.
        u = (weigh_half(a, b, weights.u0, weights.u1, weights.u2) + (257 << SHIFT - 1)) >> SHIFT
        v = (weigh_half(a, b, weights.v0, weights.v1, weights.v2) + (257 << SHIFT - 1)) >> SHIFT
        return saturate(bitcast(u | v << 16, int16), uint8)

    def read(upper: Rows, lower: Rows, params: ConvertParams) -> RowPair:
        a, b = split(upper.first)
        c, d = split(lower.first)
        weights = params.to_yuv
        if TO_420:
            both = chroma(a + c, b + d, weights)
            return luma(a, b, weights), luma(c, d, weights), both, both
        return luma(a, b, weights), luma(c, d, weights), chroma(a, b, weights), chroma(c, d, weights)

    return read


def _make_weighted_sum(LANES: int) -> Callable[..., Vector]:
    """Returns a function that weighs three channels, with two pairwise multiplies."""

    def weigh(outer: Vector, middle: Vector, w0: int, w1: int, w2: int) -> Vector:
        ends, center = splat((w0 & 0xFFFF) + w2 * 65536, int32, LANES), splat(w1 & 0xFFFF, int32, LANES)
        first = multiply_pairs(bitcast(outer, int16), bitcast(ends, int16))
        return first + multiply_pairs(bitcast(middle, int16), bitcast(center, int16))

    return weigh


def _make_rgb_write(lanes: int, name: str) -> Callable[[Rows, Vector, Vector, ConvertParams], None]:
    """Returns a writer that converts one row of YUV to RGB.

    Even and odd pixels are computed apart, in the lanes of the chroma that they share.
    """
    VECTOR = 4 * lanes
    INTERLEAVE = _interleave_pattern(4 * lanes)
    PIECES = group_offsets(lanes, len(name))
    interleave = make_group_shuffle(
        lanes, [16 * "rgba".index(channel) + pixel for pixel in range(16) for channel in name]
    )

    def level(even: Vector, odd: Vector, chroma: Vector) -> Vector:
        return shuffle(saturate(concat((even + chroma) >> RGB_BITS, (odd + chroma) >> RGB_BITS), uint8), INTERLEAVE)

    def write(rows: Rows, luma: Vector, chroma: Vector, params: ConvertParams) -> None:
        weights = params.to_rgb
        lumas = bitcast(luma, uint16)
        pairs = bitcast(chroma ^ 128, int16)
        even = bitcast(multiply_high(lumas << 8, weights.luma), int16)
        odd = bitcast(multiply_high(lumas & 0xFF00, weights.luma), int16)
        u = pairs << 8
        v = pairs & -256
        red = level(even, odd, multiply_q15(v, weights.red_v) + weights.bias)
        green = level(even, odd, multiply_q15(u, weights.green_u) + multiply_q15(v, weights.green_v) + weights.bias)
        blue = level(even, odd, multiply_q15(u, weights.blue_u) + weights.bias)
        planes = concat(concat(red, green), concat(blue, splat(255, uint8, VECTOR)))
        store_at(rows.first, PIECES, interleave(planes), 16)

    return write


def _make_yuv_row_access(lanes: int, name: str) -> tuple[Callable[..., tuple[Vector, Vector]], Callable[..., None]]:
    """Returns `read(rows)` and `write(rows, luma, chroma, params)` for one row of a YUV or grey format."""
    VECTOR = 4 * lanes
    HALF = 2 * lanes
    INTERLEAVE = _interleave_pattern(4 * lanes)
    INTERLEAVE_PACKED = _interleave_pattern(8 * lanes)
    ORDER = Pattern(lane ^ 1 if name == "nv21" else lane for lane in range(VECTOR))
    US, VS = Pattern(range(0, VECTOR, 2)), Pattern(range(1, VECTOR, 2))
    LUMA_FIRST = name != "uyvy"
    even, odd = Pattern(range(0, 2 * VECTOR, 2)), Pattern(range(1, 2 * VECTOR, 2))
    LUMA, CHROMA = (even, odd) if LUMA_FIRST else (odd, even)
    PACKED = 2 * VECTOR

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
    return by_planes.get(PLANES[name].pair_bytes, (read_packed, write_packed))


def _make_yuv_read(lanes: int, name: str, to_420: bool) -> Callable[[Rows, Rows, ConvertParams], RowPair]:
    """Returns a reader for two rows of YUV or grey, which averages their chroma if only the result is 4:2:0."""
    read_row = _make_yuv_row_access(lanes, name)[0]
    AVERAGED = to_420 and not PLANES[name].is_420

    def read(upper: Rows, lower: Rows, params: ConvertParams) -> RowPair:
        (a, c), (b, d) = read_row(upper), read_row(lower)
        if AVERAGED:
            c = d = cast((cast(c, uint16) + cast(d, uint16) + 1) >> 1, uint8)
        return a, b, c, d

    return read


def _make_row_helpers(lanes: int, name: str) -> tuple[Callable[..., Rows], ...]:
    """Returns functions that find a format's rows, move along them, and stage and copy those that are short."""
    FIRST, SECOND, THIRD = PLANES[name].pair_bytes
    SHIFT = int(PLANES[name].is_420)
    SLOT = 16 * lanes
    copy = make_copy(lanes)
    fetch_first = make_prefetch(2 * lanes * FIRST, 1)
    fetch_second = make_prefetch(2 * lanes * SECOND, 1)

    def find(planes: Planes, n: int, y: int) -> Rows:
        return Rows(
            row_of(planes.first, n, y), row_of(planes.second, n, y >> SHIFT), row_of(planes.third, n, y >> SHIFT)
        )

    def advance(rows: Rows, planes: Planes, x: int, ahead: int) -> Rows:
        """Returns the pointers to column x, and prefetches that column `ahead` rows further on."""
        moved = Rows(rows.first + (x * FIRST >> 1), rows.second + (x * SECOND >> 1), rows.third + (x * THIRD >> 1))
        fetch_first(moved.first, ahead * planes.first.stride)
        fetch_second(moved.second, (ahead + SHIFT >> SHIFT) * planes.second.stride)
        return moved

    def staged(staging: Pointer, row: int) -> Rows:
        """Returns where in scratch the upper or the lower row is staged."""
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
    """Returns the size of the scratch: a slot for each of three planes of two rows, of source and of result."""
    return 12 * 16 * lanes


def _source_row(rows: Pointer, y: int) -> int:
    """Returns the source row for a row of the result. A table that starts with -1 stands for all the rows."""
    return rows[y] if rows[0] >= 0 else y


@functools.cache
def convert_kernel(lanes: int, source: str, target: str) -> Callable[..., None]:
    VECTOR = 4 * lanes
    OUTGOING = staging_bytes(lanes) // 2  # where the result's half of the scratch starts
    to_420 = PLANES[target].is_420
    read = (
        _make_rgb_read(lanes, len(source), to_420) if source in _RGB_FORMATS else _make_yuv_read(lanes, source, to_420)
    )
    write = _make_rgb_write(lanes, target) if target in _RGB_FORMATS else _make_yuv_row_access(lanes, target)[1]
    find_source, advance_source, staged_source, copy_source = _make_row_helpers(lanes, source)
    find_target, advance_target, staged_target, copy_target = _make_row_helpers(lanes, target)

    def convert(begin: int, end: int, src: Planes, dst: Planes, rows: Pointer, params: ConvertParams) -> None:
        height, width = src.first.height, src.first.width
        for item in range(begin, end):
            n, y = item // ((height + 1) >> 1), item % ((height + 1) >> 1) * 2
            below = min(y + 1, height - 1)
            ahead = _source_row(rows, min(y + 2, height - 1)) - _source_row(rows, y)
            src_upper = find_source(src, n, _source_row(rows, y))
            src_lower = find_source(src, n, _source_row(rows, below))
            dst_upper = find_target(dst, n, y)
            dst_lower = find_target(dst, n, below)
            if width < VECTOR:
                for row in range(2):
                    copy_source(staged_source(params.staging, row), src_lower if row else src_upper, width)
                src_upper = staged_source(params.staging, 0)
                src_lower = staged_source(params.staging, 1)
                dst_upper = staged_target(params.staging + OUTGOING, 0)
                dst_lower = staged_target(params.staging + OUTGOING, 1)
            for start in range(0, width, VECTOR):
                x = max(min(start, width - VECTOR), 0)
                luma_upper, luma_lower, chroma_upper, chroma_lower = read(
                    advance_source(src_upper, src, x, ahead), advance_source(src_lower, src, x, ahead), params
                )
                write(advance_target(dst_upper, dst, x, 2), luma_upper, chroma_upper, params)
                write(advance_target(dst_lower, dst, x, 2), luma_lower, chroma_lower, params)
            if width < VECTOR:
                for row in range(2):
                    copy_target(find_target(dst, n, below if row else y), dst_lower if row else dst_upper, width)

    return convert


@functools.cache
def float_gray_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    """Returns the kernel from RGB to grey for types other than uint8, in float32. A work item is one row."""
    VECTOR = 2 * lanes
    round_result = make_round(dtype)
    ELEMENTS = VECTOR * CHANNELS
    fetch = make_prefetch(VECTOR * CHANNELS, np.dtype(dtype).itemsize)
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
