"""Cuts a matrix product into the blocks that threads share."""

import functools
import itertools
import math
from collections.abc import Callable

from ..._base import symbolic


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@symbolic.per_call
@functools.lru_cache(1024)  # The tiles of a layer mostly have one size.
def choose_block(
    sizes: tuple[int, int],
    limits: tuple[int, int],
    multiples: tuple[int, int],
    threads: int,
    cost: Callable[[int, int], float],
) -> tuple[int, int]:
    """Returns the (mc, nc) with which the busiest thread finishes a product of (m, n) `sizes` first."""

    def candidates(size: int, limit: int, multiple: int) -> set[int]:
        min_blocks = math.ceil(size / max(limit // multiple * multiple, multiple))
        block_counts = range(min_blocks, min_blocks + min(4 * threads - 3, 32))
        return {round_up(math.ceil(size / count), multiple) for count in block_counts}

    def makespan(block: tuple[int, int]) -> float:
        work_items = math.ceil(sizes[0] / block[0]) * math.ceil(sizes[1] / block[1])
        imbalance = 0.25 if threads > 1 else 0.0  # Threads never run quite alike, so smaller items end closer together.
        return (math.ceil(work_items / threads) + imbalance) * cost(*block)

    heights, widths = map(candidates, sizes, limits, multiples)
    return min(sorted(itertools.product(heights, widths), reverse=True), key=makespan)
