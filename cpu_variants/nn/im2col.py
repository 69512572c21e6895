"""The kernel of `col2im`, for two axes of which the last has stride 1. A work item is one plane.

Each row of windows is then a dense run for each tap, in the source and in the result alike.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..simd.ops import Pointer, load, splat, store, store_first


class FoldAxis(NamedTuple):
    length: int  # of the result
    windows: int
    size: int
    stride: int
    dilation: int
    before: int  # padding


@functools.cache
def col2im_kernel(LANES: int) -> Callable[..., None]:
    def add_run(dst: Pointer, src: Pointer, count: int) -> None:
        if count < LANES:
            for i in range(count):
                dst[i] += src[i]
            return
        # The last vector overlaps the one before, so it is read before that one is written.
        last = load(dst, count - LANES, LANES) + load(src, count - LANES, LANES)
        for i in range(0, count - LANES, LANES):
            store(dst, i, load(dst, i, LANES) + load(src, i, LANES))
        store(dst, count - LANES, last)

    def col2im(begin: int, end: int, src: Pointer, out: Pointer, y: FoldAxis, x: FoldAxis) -> None:
        area, windows = y.length * x.length, y.windows * x.windows
        for item in range(begin, end):
            plane = out + item * area
            for i in range(0, area, LANES):
                store_first(plane, i, area - i, splat(0, float32, LANES))
            for row in range(y.size):
                for column in range(x.size):
                    taps = src + ((item * y.size + row) * x.size + column) * windows
                    left = column * x.dilation - x.before
                    first = max(-left, 0)
                    count = min(x.windows, x.length - left) - first
                    for window in range(y.windows):
                        top = window * y.stride + row * y.dilation - y.before
                        if 0 <= top < y.length:
                            add_run(plane + (top * x.length + left + first), taps + (window * x.windows + first), count)

    return col2im
