"""Packed weights, and the register tile that multiplies by them.

Output channels are cut into panels of `vectors` registers, with narrower ones at the end. A panel is `[depth][width]`,
so a tile reads it straight through, and the panel for channel j starts at `j * depth`.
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
    minimum,
    muladd,
    prefetch_far,
    registers,
    splat,
    store,
    take,
)

TALL, SHORT = 6, 4  # the rows of a tile. Between them they make any even number
MIXED_TAPS = 9


def widths(lanes: int, vectors: int) -> tuple[int, int, int]:
    return vectors * lanes, max(vectors // 2, 1) * lanes, lanes


def panel_width(left: int, wide: int, half: int, narrow: int) -> int:
    """Of the next panel, when so many channels are left."""
    return wide if left > wide - narrow else half if left > half - narrow else narrow


def first_channel(j: int, c: int, width: int, channels: int, lanes: int) -> int:
    """Of the register at c in the panel at j. The last half-panel overlaps the one before, rather than hang over."""
    half = max(width >> 1, lanes)
    return max(min(j + (c & -half), channels - half), 0) + (c & half - 1)


def strip_height(left: int) -> int:
    """Of the next tile, when so many rows are left."""
    return SHORT if left <= SHORT or TALL < left <= 2 * SHORT else TALL


class Weights(NamedTuple):
    """The weight from input channel c to output channel k is at `data[k * stride + c * step + taps[t]]`."""

    data: Buffer
    stride: int
    step: int
    channels: int
    taps: Buffer
    tap_count: int


@functools.cache
def pack_kernel(LANES: int) -> Callable[..., None]:
    """A work item is one register of output channels: `places` has its source, its count, its destination and pitch.

    With `mixes`, there are that many sums of the nine taps instead of the taps themselves.
    """
    EACH_LANE = Pattern(range(LANES))

    def pack(begin: int, end: int, w: Weights, places: Pointer, mixing: Pointer, mixes: int, dst: Pointer) -> None:
        taps = registers(splat(0, float32, LANES), MIXED_TAPS)
        for item in range(4 * begin, 4 * end, 4):
            lanes = minimum(constant(EACH_LANE, int64), places[item + 1] - 1) * w.stride
            pitch = places[item + 3]
            for c in range(w.channels):
                src, to = w.data + (places[item] + c * w.step), dst + (places[item + 2] + c * pitch)
                for t in range(w.tap_count):
                    gathered = take(src + w.taps[t], lanes)
                    if mixes:
                        taps[t] = gathered
                    else:
                        store(to, t * w.channels * pitch, gathered)
                for mix in range(mixes):
                    total = splat(0, float32, LANES)
                    for t in range(MIXED_TAPS):
                        total = muladd(taps[t], mixing[mix * MIXED_TAPS + t], total)
                    store(to, mix * w.channels * pitch, total)

    return pack


@functools.cache
def accumulator(ROWS: int, WIDTH: int) -> Callable[..., None]:
    """Adds `depth` steps of a panel, times the rows at `a + starts[r]`, to `sums`.

    At batch 1 weights come from far away. So each step also asks for `pace` floats at `ahead`, and between them the
    tiles of one panel fetch the next.
    """

    def step(sums: Pointer, a: Pointer, starts: Pointer, b: Pointer, k: int) -> None:
        weights = load(b, k * WIDTH, WIDTH)
        for r in range(ROWS):
            sums[r] = muladd(weights, (a + starts[r])[k], sums[r])

    def accumulate(
        sums: Pointer, a: Pointer, starts: Pointer, b: Pointer, depth: int, ahead: Pointer, pace: int
    ) -> None:
        for pair in range(depth >> 1):
            k = 2 * pair
            prefetch_far(ahead, k * pace)
            step(sums, a, starts, b, k)
            prefetch_far(ahead, k * pace + pace)
            step(sums, a, starts, b, k + 1)
        if depth & 1:
            step(sums, a, starts, b, depth - 1)

    return accumulate
