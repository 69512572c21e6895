"""Finds a threshold in a histogram, in integers. The kernels are scalar, and a work item is one image.

The reference runs these same functions on lists.
"""

import functools
from collections.abc import Callable

from ..simd.ops import Pointer


def otsu_level(counts: Pointer, bins: int) -> int:
    """Returns the first level that makes the variance between the two classes greatest, or 0 for a flat image.

    That variance is the product of two terms, each the gap between the classes' means times one class's share of the
    pixels. The means are in fixed point, scaled so that the highest level takes 32 bits.
    """
    scale = (1 << 32) // bins
    pixels = total = 0
    for value in range(bins):
        pixels += counts[value]
        total += counts[value] * value * scale
    level = greatest = dark = dark_total = 0
    for value in range(bins):
        dark += counts[value]
        dark_total += counts[value] * value * scale
        if counts[value] and dark < pixels:
            gap = (total - dark_total) // (pixels - dark) - dark_total // dark
            variance = (gap * dark // pixels) * (gap * (pixels - dark) // pixels)
            if variance > greatest:
                level, greatest = value, variance
    return level


def triangle_level(counts: Pointer, bins: int) -> int:
    """Returns the level next to the bin that lies furthest below the line from the peak to the longer tail's end."""
    first, last, peak = bins, 0, 0
    for value in range(bins):
        if counts[value]:
            first, last = min(first, value), value
        if counts[value] > counts[peak]:
            peak = value
    first, last = max(first - 1, 0), min(last + 1, bins - 1)
    # Positions count from the end of the range on the tail's side.
    end, step, tail = (bins - 1, -1, bins - 1 - last) if peak - first < last - peak else (0, 1, first)
    top = (peak - end) * step
    furthest, greatest = tail, 0
    for position in range(tail + 1, top + 1):
        depth = counts[peak] * position - (top - tail) * counts[end + step * position]
        if depth > greatest:
            furthest, greatest = position, depth
    return end + step * (furthest - 1)


METHODS = {"otsu": otsu_level, "triangle": triangle_level}


@functools.cache
def level_kernel(method: str) -> Callable[..., None]:
    find_level = METHODS[method]

    def find_levels(begin: int, end: int, counts: Pointer, bins: int, levels: Pointer) -> None:
        for n in range(begin, end):
            levels[n] = find_level(counts + n * bins, bins)

    return find_levels
