"""3×3 convolution by Winograd's F(2×2, 3×3) and F(4×4, 3×3), which multiply 2.25 and 4 times less. Channels are last.

A work item is a block of tiles by a block of output channels. It transforms its tiles into scratch, as
`[position][tile][channel]`. Then for each panel it multiplies position by position, and transforms the products back
while they are in cache. Both kinds of channel number at least a register.

F(4×4) interpolates at 0, ±1/√2, ±√2 and infinity. The usual 0, ±1 and ±2 round several times worse.

The transforms spread a NaN or an infinity over a whole tile, so a row of a tile that is not finite is computed again
directly, from the original weights.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from ..linalg.microkernel_f32 import SHORT, TALL, accumulator, strip_height
from ..linalg.pack import Weights, first_channel, panel_width, widths
from ..simd.ops import Buffer, Pattern, Pointer, all_of, constant, load, muladd, prefetch, registers, splat, store, take
from .epilogue import Epilogue, FeatureMap, activate

_A, _B = 0.5**0.5, 2**0.5

# What the weights along one axis are multiplied by, for each side of tile.
WEIGHT_TRANSFORMS = {
    2: [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
    4: [
        [1, 0, 0],
        *([x**power / (2 * x * x * (x * x - 1 / (x * x))) for power in range(3)] for x in (_A, -_A, _B, -_B)),
        [0, 0, 1],
    ],
}


class WinogradParams(NamedTuple):
    channels: int
    outputs: int
    top: int  # padding
    left: int
    rows: int  # of tiles, in one image
    columns: int
    tiles: int
    block_tiles: int
    block_outputs: int


class Scratch(NamedTuple):
    transformed: Buffer
    pitch: int  # from tile to tile
    plane: int  # from position to position
    products: Buffer  # [tile][position][channel of the panel]


def _input_transform_2(d: Pointer) -> None:
    d[0], d[1], d[2], d[3] = d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]


def _input_transform_4(d: Pointer) -> None:
    even_a, odd_a = muladd(d[2], -2.0, d[4]), muladd(d[1], -2.0, d[3])
    even_b, odd_b = muladd(d[2], -0.5, d[4]), muladd(d[1], -0.5, d[3])
    d[0], d[5] = muladd(d[2], -2.5, d[0] + d[4]), muladd(d[3], -2.5, d[1] + d[5])
    d[1], d[2] = muladd(odd_a, _A, even_a), muladd(odd_a, -_A, even_a)
    d[3], d[4] = muladd(odd_b, _B, even_b), muladd(odd_b, -_B, even_b)


def _output_transform_2(m: Pointer) -> None:
    m[0], m[1] = m[0] + m[1] + m[2], m[1] - m[2] + m[3]


def _output_transform_4(m: Pointer) -> None:
    sum_a, odd_a, sum_b, odd_b = m[1] + m[2], (m[1] - m[2]) * _A, m[3] + m[4], (m[3] - m[4]) * _B
    m[0], m[1] = m[0] + sum_a + sum_b, odd_a + odd_b
    m[2], m[3] = muladd(sum_a, 0.5, sum_b + sum_b), muladd(odd_a, 0.5, muladd(odd_b, 2.0, m[5]))


@functools.cache
def _tile(ROWS: int, WIDTH: int) -> Callable[..., None]:
    accumulate = accumulator(ROWS, WIDTH)

    def tile(
        a: Pointer, pitch: int, b: Pointer, depth: int, ahead: Pointer, pace: int, to: Pointer, stride: int
    ) -> None:
        sums, starts = registers(splat(0, float32, WIDTH), ROWS), registers(0, ROWS)
        for r in range(ROWS):
            starts[r] = r * pitch
        accumulate(sums, a, starts, b, depth, ahead, pace)
        for r in range(ROWS):
            store(to, r * stride, sums[r])

    return tile


@functools.cache
def winograd_kernel(LANES: int, vectors: int, SIDE: int) -> Callable[..., None]:
    WIDE, HALF, _ = widths(LANES, vectors)
    SPAN = SIDE + 2
    POSITIONS = SPAN * SPAN
    EACH_LANE = Pattern(range(LANES))
    forward, back = (
        (_input_transform_2, _output_transform_2) if SIDE == 2 else (_input_transform_4, _output_transform_4)
    )
    tall_wide, tall_half, tall_narrow = (_tile(TALL, width) for width in (WIDE, HALF, LANES))
    short_wide, short_half, short_narrow = (_tile(SHORT, width) for width in (WIDE, HALF, LANES))

    def transform(src: FeatureMap, p: WinogradParams, tile: int, dst: Pointer, plane: int) -> None:
        top, left = tile // p.columns % p.rows * SIDE - p.top, tile % p.columns * SIDE - p.left
        corner = src.data + (tile // (p.columns * p.rows) * src.batch_stride + top * src.stride + left * src.step)
        zero = splat(0, float32, LANES)
        d, half = registers(zero, SPAN), registers(zero, POSITIONS)
        for start in range(0, p.channels, LANES):
            c = min(start, p.channels - LANES)
            for y in range(SPAN):
                row = corner + (y * src.stride + c)
                for x in range(SPAN):
                    d[x] = zero
                if 0 <= top + y < src.height:
                    for x in range(SPAN):
                        if 0 <= left + x < src.width:
                            d[x] = load(row, x * src.step, LANES)
                    for x in range(2 + SIDE, SPAN + SIDE):
                        prefetch(row, x * src.step)
                    forward(d)
                for x in range(SPAN):
                    half[x * SPAN + y] = d[x]
            for x in range(SPAN):
                for y in range(SPAN):
                    d[y] = half[x * SPAN + y]
                forward(d)
                for y in range(SPAN):
                    store(dst, (y * SPAN + x) * plane + c, d[y])

    def convolve_directly(src: FeatureMap, w: Weights, n: int, top: int, left: int, c: int, sums: Pointer) -> None:
        """Sums one row of a tile, for the register of output channels at `c`. Its windows start at (top, left)."""
        lanes = (constant(EACH_LANE, int64) + c) * w.stride
        for x in range(SIDE):
            sums[x] = splat(0, float32, LANES)
        for tap in range(w.tap_count):
            y, first = top + tap // 3, left + tap % 3
            for channel in range(w.channels):
                weights = take(w.data + (channel * w.step + w.taps[tap]), lanes)
                for x in range(SIDE):
                    value = float32(0)
                    if 0 <= y < src.height and 0 <= first + x < src.width:
                        value = src.data[n * src.batch_stride + y * src.stride + (first + x) * src.step + channel]
                    sums[x] = muladd(weights, value, sums[x])

    def restore(
        products: Pointer,
        src: FeatureMap,
        original: Weights,
        p: WinogradParams,
        tile: int,
        c: int,
        residual: FeatureMap,
        out: FeatureMap,
        ending: Epilogue,
    ) -> None:
        n, top, left = tile // (p.columns * p.rows), tile // p.columns % p.rows * SIDE, tile % p.columns * SIDE
        zero = splat(0, float32, LANES)
        m, half, line = registers(zero, SPAN), registers(zero, POSITIONS), registers(zero, SIDE)
        scale, bias = load(ending.scale, c, LANES), load(ending.bias, c, LANES)
        for x in range(SPAN):
            for y in range(SPAN):
                m[y] = load(products, (y * SPAN + x) * WIDE, LANES)
            back(m)
            for y in range(SIDE):
                half[y * SPAN + x] = m[y]
        for y in range(min(SIDE, out.height - top)):
            for x in range(SPAN):
                m[x] = half[y * SPAN + x]
            back(m)
            total = m[0]
            for x in range(1, SIDE):
                total = total + m[x]
            if not all_of(total - total == 0):
                convolve_directly(src, original, n, top + y - p.top, left - p.left, c, m)
            for x in range(SIDE):
                line[x] = muladd(m[x], scale, bias)
            to = out.data + (n * out.batch_stride + (top + y) * out.stride + c)
            addend = residual.data + (n * residual.batch_stride + (top + y) * residual.stride + c)
            for x in range(left, min(left + SIDE, out.width)):
                v = line[x - left]
                prefetch(to, x * out.step + WIDE)
                if ending.has_residual:
                    prefetch(addend, x * residual.step + WIDE)
                    v = v + load(addend, x * residual.step, LANES)
                store(to, x * out.step, activate(v, ending))

    def multiply(s: Scratch, count: int, weights: Pointer, width: int, depth: int, following: Pointer) -> None:
        strips = (count + TALL - 1) // TALL
        pace, stride = (width + strips - 1) // strips, POSITIONS * WIDE
        for position in range(POSITIONS):
            b, i = weights + position * depth * width, 0
            ahead = b + depth * width if position < POSITIONS - 1 else following
            while i < count:
                a, to = s.transformed + (position * s.plane + i * s.pitch), s.products + (i * stride + position * WIDE)
                height = strip_height(count - i)
                if width == WIDE:
                    if height == TALL:
                        tall_wide(a, s.pitch, b, depth, ahead, pace, to, stride)
                    else:
                        short_wide(a, s.pitch, b, depth, ahead, pace, to, stride)
                elif HALF > LANES and width == HALF:
                    if height == TALL:
                        tall_half(a, s.pitch, b, depth, ahead, pace, to, stride)
                    else:
                        short_half(a, s.pitch, b, depth, ahead, pace, to, stride)
                elif height == TALL:
                    tall_narrow(a, s.pitch, b, depth, ahead, pace, to, stride)
                else:
                    short_narrow(a, s.pitch, b, depth, ahead, pace, to, stride)
                i, ahead = i + height, ahead + pace * depth

    def winograd(
        begin: int,
        end: int,
        src: FeatureMap,
        weights: Pointer,
        original: Weights,
        residual: FeatureMap,
        out: FeatureMap,
        p: WinogradParams,
        ending: Epilogue,
        s: Scratch,
    ) -> None:
        across, depth = -(-p.outputs // p.block_outputs), POSITIONS * p.channels
        for item in range(begin, end):
            first, j = item // across * p.block_tiles, item % across * p.block_outputs
            count, last, rows = min(p.tiles - first, p.block_tiles), min(j + p.block_outputs, p.outputs), 0
            while rows < count:
                rows += strip_height(count - rows)
            for i in range(rows if item == begin or not j else 0):  # spare rows could hold denormals, which are slow
                transform(src, p, first + min(i, count - 1), s.transformed + i * s.pitch, s.plane)
            while j < last:
                width = panel_width(p.outputs - j, WIDE, HALF, LANES)
                following = weights + (j + width if j + width < p.outputs else 0) * depth
                multiply(s, count, weights + j * depth, width, p.channels, following)
                for i in range(count):
                    for c in range(0, width, LANES):
                        channel = first_channel(j, c, width, p.outputs, LANES)
                        products = s.products + (i * POSITIONS * WIDE + c)
                        restore(products, src, original, p, first + i, channel, residual, out, ending)
                j += width

    return winograd
