"""Packs operands into panels."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    constant,
    minimum,
    muladd,
    registers,
    splat,
    store,
    take,
)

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
