"""Packed weights, and the register tile that multiplies by them.

Output channels are cut into panels of `vectors` registers, with narrower ones at the end. A panel is `[depth][width]`,
so a tile reads it straight through, and the panel for channel j starts at `j * depth`.
"""

import functools
from collections.abc import Callable

from ..simd.ops import (
    Pointer,
    load,
    muladd,
    prefetch_far,
)

TALL, SHORT = 6, 4  # the rows of a tile. Between them they make any even number


def strip_height(left: int) -> int:
    """Of the next tile, when so many rows are left."""
    return SHORT if left <= SHORT or TALL < left <= 2 * SHORT else TALL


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
