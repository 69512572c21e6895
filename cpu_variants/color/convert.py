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


class Colour(NamedTuple):
    to_yuv: ToYuv
    to_rgb: ToRgb
    staging: Buffer  # scratch, for rows shorter than a vector


Four = tuple[Vector, Vector, Vector, Vector]


def _woven(count: int) -> Pattern:
    """Takes from the two halves of a vector in turn."""
    return Pattern(lane // 2 + lane % 2 * (count // 2) for lane in range(count))


def _rgb_reader(lanes: int, CHANNELS: int, shared: bool) -> Callable[[Rows, Rows, Colour], Four]:
    """Pixels are widened to four bytes. Their even and odd bytes then multiply as pairs."""
    VECTOR, HALF, SHIFT = 4 * lanes, 2 * lanes, LUMA_BITS + 1 + shared
    starts = [min(4 * CHANNELS * piece, VECTOR * CHANNELS - 16) for piece in range(lanes)]
    PIECES = Pattern(starts)
    WIDENED = Pattern(
        16 * piece + (4 * piece + byte // 4) * CHANNELS + min(byte % 4, 2) - start
        for piece, start in enumerate(starts)
        for byte in range(16)
    )
    LEFT, RIGHT, SHARED = Pattern(range(0, VECTOR, 2)), Pattern(range(1, VECTOR, 2)), shared
    weigh_whole, weigh_half = _weigher(VECTOR), _weigher(HALF)

    def split(row: Pointer) -> tuple[Vector, Vector]:
        pairs = bitcast(shuffle(load_at(row, PIECES, 16), WIDENED), uint16)
        return bitcast(pairs & 255, int32), bitcast(pairs >> 8, int32)

    def luma(outer: Vector, middle: Vector, m: ToYuv) -> Vector:
        return saturate((weigh_whole(outer, middle, m.y0, m.y1, m.y2) + m.black) >> LUMA_BITS, uint8)

    def chroma(outer: Vector, middle: Vector, m: ToYuv) -> Vector:
        a, b = shuffle(outer, LEFT) + shuffle(outer, RIGHT), shuffle(middle, LEFT) + shuffle(middle, RIGHT)
        u = (weigh_half(a, b, m.u0, m.u1, m.u2) + (257 << SHIFT - 1)) >> SHIFT
        v = (weigh_half(a, b, m.v0, m.v1, m.v2) + (257 << SHIFT - 1)) >> SHIFT
        return saturate(bitcast(u | v << 16, int16), uint8)

    def read(upper: Rows, lower: Rows, colour: Colour) -> Four:
        (a, b), (c, d), m = split(upper.first), split(lower.first), colour.to_yuv
        if SHARED:
            both = chroma(a + c, b + d, m)
            return luma(a, b, m), luma(c, d, m), both, both
        return luma(a, b, m), luma(c, d, m), chroma(a, b, m), chroma(c, d, m)

    return read


def _weigher(LANES: int) -> Callable[..., Vector]:
    def weigh(outer: Vector, middle: Vector, w0: int, w1: int, w2: int) -> Vector:
        ends, centre = splat((w0 & 0xFFFF) + w2 * 65536, int32, LANES), splat(w1 & 0xFFFF, int32, LANES)
        first = multiply_pairs(bitcast(outer, int16), bitcast(ends, int16))
        return first + multiply_pairs(bitcast(middle, int16), bitcast(centre, int16))

    return weigh


def _rgb_writer(lanes: int, name: str) -> Callable[[Rows, Vector, Vector, Colour], None]:
    """Even and odd pixels are worked out apart, in the lanes of the chroma that they share."""
    VECTOR, WOVEN, PIECES = 4 * lanes, _woven(4 * lanes), group_offsets(lanes, len(name))
    interleave = make_group_shuffle(
        lanes, [16 * "rgba".index(channel) + pixel for pixel in range(16) for channel in name]
    )

    def level(even: Vector, odd: Vector, chroma: Vector) -> Vector:
        return shuffle(saturate(concat((even + chroma) >> RGB_BITS, (odd + chroma) >> RGB_BITS), uint8), WOVEN)

    def write(rows: Rows, luma: Vector, chroma: Vector, colour: Colour) -> None:
        m, lumas, pairs = colour.to_rgb, bitcast(luma, uint16), bitcast(chroma ^ 128, int16)
        even = bitcast(multiply_high(lumas << 8, m.luma), int16)
        odd, u, v = bitcast(multiply_high(lumas & 0xFF00, m.luma), int16), pairs << 8, pairs & -256
        red = level(even, odd, multiply_q15(v, m.red_v) + m.bias)
        green = level(even, odd, multiply_q15(u, m.green_u) + multiply_q15(v, m.green_v) + m.bias)
        blue = level(even, odd, multiply_q15(u, m.blue_u) + m.bias)
        planes = concat(concat(red, green), concat(blue, splat(255, uint8, VECTOR)))
        store_at(rows.first, PIECES, interleave(planes), 16)

    return write


def _yuv_rows(lanes: int, name: str) -> tuple[Callable[..., tuple[Vector, Vector]], Callable[..., None]]:
    """`read(rows)` gives one row's luma and chroma. `write(rows, luma, chroma, colour)` stores them."""
    VECTOR, HALF, WOVEN, WOVEN_TWICE = 4 * lanes, 2 * lanes, _woven(4 * lanes), _woven(8 * lanes)
    ORDER = Pattern(lane ^ (name == "nv21") for lane in range(VECTOR))
    US, VS = Pattern(range(0, VECTOR, 2)), Pattern(range(1, VECTOR, 2))
    LUMA, CHROMA = (Pattern(range(first ^ (name == "uyvy"), 2 * VECTOR, 2)) for first in (0, 1))
    LUMA_FIRST, PACKED = name != "uyvy", 2 * VECTOR

    def read_gray(rows: Rows) -> tuple[Vector, Vector]:
        return load(rows.first, 0, VECTOR), splat(128, uint8, VECTOR)

    def read_two(rows: Rows) -> tuple[Vector, Vector]:
        return load(rows.first, 0, VECTOR), shuffle(load(rows.second, 0, VECTOR), ORDER)

    def read_three(rows: Rows) -> tuple[Vector, Vector]:
        return load(rows.first, 0, VECTOR), shuffle(
            concat(load(rows.second, 0, HALF), load(rows.third, 0, HALF)), WOVEN
        )

    def read_packed(rows: Rows) -> tuple[Vector, Vector]:
        packed = load(rows.first, 0, PACKED)
        return shuffle(packed, LUMA), shuffle(packed, CHROMA)

    def write_gray(rows: Rows, luma: Vector, chroma: Vector, colour: Colour) -> None:
        store(rows.first, 0, luma)

    def write_two(rows: Rows, luma: Vector, chroma: Vector, colour: Colour) -> None:
        store(rows.first, 0, luma)
        store(rows.second, 0, shuffle(chroma, ORDER))

    def write_three(rows: Rows, luma: Vector, chroma: Vector, colour: Colour) -> None:
        store(rows.first, 0, luma)
        store(rows.second, 0, shuffle(chroma, US))
        store(rows.third, 0, shuffle(chroma, VS))

    def write_packed(rows: Rows, luma: Vector, chroma: Vector, colour: Colour) -> None:
        store(rows.first, 0, shuffle(concat(luma, chroma) if LUMA_FIRST else concat(chroma, luma), WOVEN_TWICE))

    by_planes = {
        (2, 0, 0): (read_gray, write_gray),
        (2, 2, 0): (read_two, write_two),
        (2, 1, 1): (read_three, write_three),
    }
    return by_planes.get(PLANES[name][0], (read_packed, write_packed))


def _yuv_reader(lanes: int, name: str, shared: bool) -> Callable[[Rows, Rows, Colour], Four]:
    read_row, AVERAGED = _yuv_rows(lanes, name)[0], shared and not PLANES[name][1]

    def read(upper: Rows, lower: Rows, colour: Colour) -> Four:
        (a, c), (b, d) = read_row(upper), read_row(lower)
        if AVERAGED:
            c = d = cast((cast(c, uint16) + cast(d, uint16) + 1) >> 1, uint8)
        return a, b, c, d

    return read


def _walker(lanes: int, name: str) -> tuple[Callable[..., Rows], ...]:
    """Finds a format's rows in its planes, moves along them, and stages those that are shorter than a vector."""
    (FIRST, SECOND, THIRD), SHIFT = PLANES[name][0], int(PLANES[name][1])
    SLOT, copy = 16 * lanes, make_copy(lanes)
    fetch_first, fetch_second = make_prefetch(2 * lanes * FIRST, 1), make_prefetch(2 * lanes * SECOND, 1)

    def find(planes: Planes, n: int, y: int) -> Rows:
        return Rows(
            row_of(planes.first, n, y), row_of(planes.second, n, y >> SHIFT), row_of(planes.third, n, y >> SHIFT)
        )

    def along(rows: Rows, planes: Planes, x: int, ahead: int) -> Rows:
        """It prefetches that many rows further on."""
        moved = Rows(rows.first + (x * FIRST >> 1), rows.second + (x * SECOND >> 1), rows.third + (x * THIRD >> 1))
        fetch_first(moved.first, ahead * planes.first.stride)
        fetch_second(moved.second, (ahead + SHIFT >> SHIFT) * planes.second.stride)
        return moved

    def staged(staging: Pointer, row: int) -> Rows:
        chroma = staging + (2 + 2 * row) * SLOT
        return Rows(staging + row * SLOT, chroma, chroma + SLOT)

    def copied(to: Rows, rows: Rows, width: int) -> Rows:
        for k in range(3):
            size = (FIRST if k == 0 else SECOND if k == 1 else THIRD) * width >> 1
            source = rows.first if k == 0 else rows.second if k == 1 else rows.third
            copy(to.first if k == 0 else to.second if k == 1 else to.third, source, size)
        return to

    return find, along, staged, copied


def staging_bytes(lanes: int) -> int:
    return 12 * 16 * lanes


@functools.cache
def colour_kernel(lanes: int, source: str, target: str) -> Callable[..., None]:
    VECTOR, OUTGOING, shared = 4 * lanes, staging_bytes(lanes) // 2, PLANES[target][1]
    read = _rgb_reader(lanes, len(source), shared) if "b" in source else _yuv_reader(lanes, source, shared)
    write = _rgb_writer(lanes, target) if "b" in target else _yuv_rows(lanes, target)[1]
    find_source, along_source, staged_source, copy_source = _walker(lanes, source)
    find_target, along_target, staged_target, copy_target = _walker(lanes, target)

    def convert(begin: int, end: int, src: Planes, dst: Planes, rows: Pointer, colour: Colour) -> None:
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
                    copy_source(staged_source(colour.staging, row), b if row else a, width)
                a, b = staged_source(colour.staging, 0), staged_source(colour.staging, 1)
                c, d = staged_target(colour.staging + OUTGOING, 0), staged_target(colour.staging + OUTGOING, 1)
            for start in range(0, width, VECTOR):
                x = max(min(start, width - VECTOR), 0)
                upper, lower, first, second = read(
                    along_source(a, src, x, ahead), along_source(b, src, x, ahead), colour
                )
                write(along_target(c, dst, x, 2), upper, first, colour)
                write(along_target(d, dst, x, 2), lower, second, colour)
            if width < VECTOR:
                for row in range(2):
                    copy_target(find_target(dst, n, below if row else y), d if row else c, width)

    return convert


@functools.cache
def deep_gray_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    """For the types other than uint8, in float32. A work item is one row."""
    VECTOR, finish = 2 * lanes, make_round(dtype)
    ELEMENTS, fetch = VECTOR * CHANNELS, make_prefetch(VECTOR * CHANNELS, np.dtype(dtype).itemsize)
    FIRST, SECOND, THIRD = (Pattern(range(c, ELEMENTS, CHANNELS)) for c in range(3))

    def gray(begin: int, end: int, src: Image, dst: Image, w0: float, w1: float, w2: float) -> None:
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            for x in range(0, dst.width, VECTOR):
                fetch(row_of(src, n, y), x * CHANNELS + 512)
                v = cast(load_first(row_of(src, n, y), x * CHANNELS, (dst.width - x) * CHANNELS, ELEMENTS), float32)
                level = shuffle(v, FIRST) * w0 + shuffle(v, SECOND) * w1 + shuffle(v, THIRD) * w2
                store_first(row_of(dst, n, y), x, dst.width - x, finish(level))

    return gray
