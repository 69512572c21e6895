"""3×3 convolution by Winograd's F(2×2, 3×3) and F(4×4, 3×3), which need 2.25 and 4 times fewer multiplies.

Maps are NHWC. A work item is a block of tiles by a block of output channels. It transforms its tiles into scratch. Then
for each panel of weights it multiplies position by position, and transforms the products back while they are in cache.
The input channels, and the output channels, must fill at least one register.

F(4×4) interpolates at 0, ±1/√2, ±√2 and infinity. The usual 0, ±1 and ±2 round several times worse.

The transforms spread a NaN or an infinity over a whole tile, so a row of a tile that is not finite is computed again
directly, from the original weights.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from ..linalg.microkernel import (
    MR_MAX,
    Microkernel,
    Panel,
    Rows,
    Tile,
    make_store_epilogue,
    make_tile_dispatch,
    tile_height,
)
from ..linalg.pack import Weights, first_channel, panel_width
from ..runtime.atomics import flush_denormals, keep_denormals
from ..simd.ops import Buffer, Pattern, Pointer, all_of, constant, load, muladd, prefetch, registers, splat, store, take
from .epilogue import Epilogue, FeatureMap, activate

_A, _B = 0.5**0.5, 2**0.5  # the interpolation points of F(4×4)

# The matrix G that transforms the weights along one axis, for each size of tile.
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
    tiles_y: int  # in one image
    tiles_x: int
    tiles: int  # in the whole batch
    mc: int  # tiles in a block
    nc: int  # output channels in a block


class Scratch(NamedTuple):
    transformed: Buffer  # [position][tile][channel]
    tile_stride: int
    position_stride: int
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
def _make_tile(microkernel: Microkernel, MR: int, NR: int) -> Callable[..., None]:
    gemm = microkernel.make_gemm(MR, NR, make_store_epilogue(MR), True)

    def tile(
        a: Rows, weights: Pointer, upcoming: Pointer, prefetch_stride: int, products: Pointer, stride: int
    ) -> None:
        gemm(a, Panel(weights, NR, upcoming, prefetch_stride), Tile(products, stride, MR - 1, False), None)

    return tile


@functools.cache
def winograd_kernel(microkernel: Microkernel, TILE: int) -> Callable[..., None]:
    """Returns the kernel for F(TILE×TILE, 3×3)."""
    NR, NR_HALF, LANES = microkernel.panel_widths
    SPAN = TILE + 2  # the size of a tile's input
    POSITIONS = SPAN * SPAN
    LANE_INDICES = Pattern(range(LANES))
    input_transform = _input_transform_2 if TILE == 2 else _input_transform_4
    output_transform = _output_transform_2 if TILE == 2 else _output_transform_4
    run_tile = make_tile_dispatch(functools.partial(_make_tile, microkernel), microkernel.panel_widths)

    def transform_input(src: FeatureMap, p: WinogradParams, tile: int, dst: Pointer, position_stride: int) -> None:
        """Transforms one tile of the source: first its rows, and then its columns."""
        top, left = tile // p.tiles_x % p.tiles_y * TILE - p.top, tile % p.tiles_x * TILE - p.left
        corner = src.data + (
            tile // (p.tiles_x * p.tiles_y) * src.batch_stride + top * src.y_stride + left * src.x_stride
        )
        zero = splat(0, float32, LANES)
        d, halfway = registers(zero, SPAN), registers(zero, POSITIONS)
        for start in range(0, p.channels, LANES):
            c = min(start, p.channels - LANES)
            for y in range(SPAN):
                row = corner + (y * src.y_stride + c)
                for x in range(SPAN):
                    d[x] = zero
                if 0 <= top + y < src.height:
                    for x in range(SPAN):
                        if 0 <= left + x < src.width:
                            d[x] = load(row, x * src.x_stride, LANES)
                    for x in range(2 + TILE, SPAN + TILE):
                        prefetch(row, x * src.x_stride)
                    input_transform(d)
                for x in range(SPAN):
                    halfway[x * SPAN + y] = d[x]
            for x in range(SPAN):
                for y in range(SPAN):
                    d[y] = halfway[x * SPAN + y]
                input_transform(d)
                for y in range(SPAN):
                    store(dst, (y * SPAN + x) * position_stride + c, d[y])

    def convolve_directly(
        src: FeatureMap, original: Weights, n: int, top: int, left: int, c: int, sums: Pointer
    ) -> None:
        """Sums one row of a tile, for the register of output channels at `c`. Its windows start at (top, left)."""
        lanes = (constant(LANE_INDICES, int64) + c) * original.output_stride
        for x in range(TILE):
            sums[x] = splat(0, float32, LANES)
        for tap in range(original.tap_count):
            y, first = top + tap // 3, left + tap % 3
            for channel in range(original.channels):
                weights = take(original.data + (channel * original.channel_stride + original.taps[tap]), lanes)
                for x in range(TILE):
                    value = float32(0)
                    if 0 <= y < src.height and 0 <= first + x < src.width:
                        value = src.data[n * src.batch_stride + y * src.y_stride + (first + x) * src.x_stride + channel]
                    sums[x] = muladd(weights, value, sums[x])

    def transform_output(
        products: Pointer,
        src: FeatureMap,
        original: Weights,
        p: WinogradParams,
        tile: int,
        c: int,
        residual: FeatureMap,
        out: FeatureMap,
        epilogue: Epilogue,
    ) -> None:
        """Transforms one register of channels of one tile back, and applies the epilogue."""
        n, top, left = tile // (p.tiles_x * p.tiles_y), tile // p.tiles_x % p.tiles_y * TILE, tile % p.tiles_x * TILE
        zero = splat(0, float32, LANES)
        m, halfway, line = registers(zero, SPAN), registers(zero, POSITIONS), registers(zero, TILE)
        scale, bias = load(epilogue.scale, c, LANES), load(epilogue.bias, c, LANES)
        for x in range(SPAN):
            for y in range(SPAN):
                m[y] = load(products, (y * SPAN + x) * NR, LANES)
            output_transform(m)
            for y in range(TILE):
                halfway[y * SPAN + x] = m[y]
        for y in range(min(TILE, out.height - top)):
            for x in range(SPAN):
                m[x] = halfway[y * SPAN + x]
            output_transform(m)
            total = m[0]
            for x in range(1, TILE):
                total = total + m[x]
            if not all_of(total - total == 0):  # A sum is NaN or infinite.
                convolve_directly(src, original, n, top + y - p.top, left - p.left, c, m)
            for x in range(TILE):
                line[x] = muladd(m[x], scale, bias)
            dst = out.data + (n * out.batch_stride + (top + y) * out.y_stride + c)
            addend = residual.data + (n * residual.batch_stride + (top + y) * residual.y_stride + c)
            for x in range(left, min(left + TILE, out.width)):
                v = line[x - left]
                prefetch(dst, x * out.x_stride + NR)
                if epilogue.has_residual:
                    prefetch(addend, x * residual.x_stride + NR)
                    v = v + load(addend, x * residual.x_stride, LANES)
                store(dst, x * out.x_stride, activate(v, epilogue))

    def multiply(s: Scratch, count: int, weights: Pointer, nr: int, channels: int, next_panel: Pointer) -> None:
        """Multiplies `count` transformed tiles by one panel of weights, at each position."""
        strips = (count + MR_MAX - 1) // MR_MAX
        prefetch_stride, stride = (nr + strips - 1) // strips, POSITIONS * NR
        for position in range(POSITIONS):
            b, i = weights + position * channels * nr, 0
            upcoming = b + channels * nr if position < POSITIONS - 1 else next_panel
            while i < count:
                a = Rows(s.transformed + (position * s.position_stride + i * s.tile_stride), s.tile_stride, 1, channels)
                products = s.products + (i * stride + position * NR)
                mr = tile_height(count - i)
                run_tile(mr, nr, (a, b, upcoming, prefetch_stride, products, stride))
                i, upcoming = i + mr, upcoming + prefetch_stride * channels

    def winograd(
        begin: int,
        end: int,
        src: FeatureMap,
        weights: Pointer,
        original: Weights,
        residual: FeatureMap,
        out: FeatureMap,
        p: WinogradParams,
        epilogue: Epilogue,
        s: Scratch,
    ) -> None:
        n_blocks, k = -(-p.outputs // p.nc), POSITIONS * p.channels
        flush_denormals()
        for item in range(begin, end):
            first, j = item // n_blocks * p.mc, item % n_blocks * p.nc
            count, last, rows = min(p.tiles - first, p.mc), min(j + p.nc, p.outputs), 0
            while rows < count:
                rows += tile_height(count - rows)
            # Spare rows repeat the last tile.
            for i in range(rows if item == begin or not j else 0):
                transform_input(src, p, first + min(i, count - 1), s.transformed + i * s.tile_stride, s.position_stride)
            while j < last:
                nr = panel_width(p.outputs - j, NR, NR_HALF, LANES)
                next_panel = weights + (j + nr if j + nr < p.outputs else 0) * k
                multiply(s, count, weights + j * k, nr, p.channels, next_panel)
                for i in range(count):
                    for c in range(0, nr, LANES):
                        channel = first_channel(j, c, nr, p.outputs, LANES)
                        products = s.products + (i * POSITIONS * NR + c)
                        transform_output(products, src, original, p, first + i, channel, residual, out, epilogue)
                j += nr
        keep_denormals()

    return winograd
