"""Lists the coordinates of the bytes that are not zero. A work item is one chunk of the flattened array.

The kernel runs twice: to count each chunk, and, once those counts have been summed, to write its part of the list.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int32

from ..simd.ops import Buffer, Pointer, bits_of, cast, load_first, lowest_bit, splat, sum_of


class CoordinateList(NamedTuple):
    rows: Buffer  # (capacity, axes)
    capacity: int
    shape: Buffer  # of the source
    axes: int


def _write_coordinates(found: CoordinateList, row: int, position: int) -> None:
    for axis in range(found.axes - 1, -1, -1):
        position, index = position // found.shape[axis], position % found.shape[axis]
        found.rows[row * found.axes + axis] = index


@functools.cache
def nonzero_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel. It fills `counts`, or with `writes` takes each chunk's first row from there."""

    def nonzero(
        begin: int, end: int, flags: Pointer, size: int, chunk: int, counts: Pointer, found: CoordinateList, writes: int
    ) -> None:
        for item in range(begin, end):
            start, stop = item * chunk, min(item * chunk + chunk, size)
            if not writes:
                total = splat(0, int32, LANES)
                for x in range(start, stop, LANES):
                    total = total + cast(load_first(flags, x, stop - x, LANES) != 0, int32)
                counts[item] = sum_of(total)
                continue
            row = int(counts[item])
            for x in range(start, stop, LANES):
                bits = bits_of(load_first(flags, x, stop - x, LANES) != 0)
                while bits and row < found.capacity:
                    _write_coordinates(found, row, x + lowest_bit(bits))
                    bits &= bits - 1
                    row += 1

    return nonzero
