"""Packs the operands of a microkernel into panels.

A panel holds `nr` columns of B, or `mr` rows of A, as `[k][column]`, so that a tile reads it straight through. The
panel for column n starts at `n * K`. There are two kinds of source:

- A matrix has one dense axis, and is copied or transposed in blocks. Its panels all have one width, and the last is
  padded with zeros.
- Convolution weights have any strides, and are gathered. Their last panels are narrower and overlap, so that an
  epilogue stores whole registers.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    constant,
    load,
    load_strided,
    minimum,
    muladd,
    prefetch,
    registers,
    shuffle,
    splat,
    store,
    take,
)

CACHE_LINE = 16  # floats
_PREFETCH_ROWS = 8
_WINOGRAD_TAPS = 9


class Packer(NamedTuple):
    """The functions that write one microkernel's panels."""

    make_pack_matrix: Callable[[int, int], Callable[..., None]]  # (lanes, width)
    pack_weights_kernel: Callable[[int], Callable[..., None]]  # (lanes)


class PanelWidths(NamedTuple):
    full: int  # nr
    half: int
    register: int


class Weights(NamedTuple):
    """The weight from channel c to output n at tap t is `data[n * output_stride + c * channel_stride + taps[t]]`."""

    data: Buffer
    output_stride: int
    channel_stride: int
    channels: int
    taps: Buffer
    tap_count: int


def panel_width(remaining: int, full: int, half: int, register: int) -> int:
    """Returns the width of the next panel, when so many columns remain."""
    if remaining > full - register:
        return full
    return half if remaining > half - register else register


def first_channel(n: int, column: int, width: int, channels: int, lanes: int) -> int:
    """Returns the first output channel of the register at `column` in the weights' panel that starts at `n`.

    The last half of a panel overlaps the one before it, rather than hang over the end.
    """
    half = max(width >> 1, lanes)
    return max(min(n + (column & -half), channels - half), 0) + (column & half - 1)


@functools.cache
def _make_pack_matrix(lanes: int, WIDTH: int) -> Callable[..., None]:
    """Returns a function that packs `count` columns. Either `stride`, between columns, or `k_stride` is 1."""
    GROUP = lanes if WIDTH % lanes == 0 else WIDTH  # columns that move together
    K0, K1, K2, K3 = (Pattern(range(k, 4 * GROUP, 4)) for k in range(4))

    def pack_matrix(src: Pointer, stride: int, k_stride: int, count: int, kc: int, dst: Pointer) -> None:
        grouped, k_done = count // GROUP * GROUP, kc
        if stride == 1:
            for k in range(kc):
                row, panel_row = src + k * k_stride, dst + k * WIDTH
                for n in range(0, count - WIDTH + 1, WIDTH):
                    for line in range(0, WIDTH, CACHE_LINE):
                        prefetch(row, n + line + _PREFETCH_ROWS * k_stride)
                    store(panel_row, n * kc, load(row, n, WIDTH))
                for n in range(count // WIDTH * WIDTH, grouped, GROUP):
                    store(panel_row, n // WIDTH * WIDTH * kc + n % WIDTH, load(row, n, GROUP))
        else:  # Blocks of four steps of K are transposed.
            k_done = kc & -4
            for n in range(0, grouped, GROUP):
                column = dst + (n // WIDTH * WIDTH * kc + n % WIDTH)
                for k in range(0, k_done, 4):
                    for line in range(0, GROUP, 4):
                        prefetch(src, (n + GROUP + min(line + (k >> 2 & 3), GROUP - 1)) * stride + k)
                    block = load_strided(src + (n * stride + k), stride, GROUP, 4)
                    store(column, k * WIDTH, shuffle(block, K0))
                    store(column, (k + 1) * WIDTH, shuffle(block, K1))
                    store(column, (k + 2) * WIDTH, shuffle(block, K2))
                    store(column, (k + 3) * WIDTH, shuffle(block, K3))
        # The last steps of K, the last columns and the padding go one element at a time.
        for n in range(0 if k_done < kc else grouped, (count + GROUP - 1) // GROUP * GROUP):
            column = dst + (n // WIDTH * WIDTH * kc + n % WIDTH)
            for k in range(k_done if n < grouped else 0, kc):
                column[k * WIDTH] = src[n * stride + k * k_stride] if n < count else 0.0

    return pack_matrix


@functools.cache
def _pack_weights_kernel(LANES: int) -> Callable[..., None]:
    """Returns a kernel whose work item packs one register of output channels.

    `items` has four words for each: its source offset, how many channels remain, its destination offset, and its
    panel's width. With `positions`, it stores that many sums of the nine taps, weighted by the rows of `transform`,
    in place of the taps.
    """
    LANE_INDICES = Pattern(range(LANES))

    def pack_weights(
        begin: int, end: int, weights: Weights, items: Pointer, transform: Pointer, positions: int, dst: Pointer
    ) -> None:
        taps = registers(splat(0, float32, LANES), _WINOGRAD_TAPS)
        for item in range(4 * begin, 4 * end, 4):
            outputs = minimum(constant(LANE_INDICES, int64), items[item + 1] - 1) * weights.output_stride
            width = items[item + 3]
            for c in range(weights.channels):
                src, packed = (
                    weights.data + (items[item] + c * weights.channel_stride),
                    dst + (items[item + 2] + c * width),
                )
                for tap in range(weights.tap_count):
                    gathered = take(src + weights.taps[tap], outputs)
                    if positions:
                        taps[tap] = gathered
                    else:
                        store(packed, tap * weights.channels * width, gathered)
                for position in range(positions):
                    total = splat(0, float32, LANES)
                    for tap in range(_WINOGRAD_TAPS):
                        total = muladd(taps[tap], transform[position * _WINOGRAD_TAPS + tap], total)
                    store(packed, position * weights.channels * width, total)

    return pack_weights


PACKER_F32 = Packer(_make_pack_matrix, _pack_weights_kernel)
