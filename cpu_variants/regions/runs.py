"""Run-length encodes a mask, so that later kernels take time for each run and not for each pixel.

A *crack* is the boundary between two pixels of a row, of which just one is set. It is known by the column to its right.
Cracks are listed in raster order, so run r starts at crack 2r and stops at crack 2r + 1.
"""

from typing import NamedTuple

from numpy import int32

from ..common.image import Image, row_of
from ..simd.ops import Buffer, Pointer, bits_of, load_first, lowest_bit, splat, store_first

WORD = 64  # Pixels are compared this many at a time, to give the bits of one integer.
_LOW_BITS = 2 ** (WORD - 1) - 1  # Python's integers would keep the bit that a shift pushes out.
VECTOR = 16  # int32 lanes that fill a register of any variant.


class Runs(NamedTuple):
    cracks: Buffer  # One more than the last may be read.
    row_starts: Buffer  # The index of each row's first crack, and then the number of cracks.
    height: int
    width: int


def fill_int32(values: Pointer, start: int, stop: int, value: int) -> None:
    for i in range(start, stop, VECTOR):
        store_first(values, i, stop - i, splat(value, int32, VECTOR))


def append_cracks(row: Pointer, width: int, cracks: Pointer, count: int) -> int:
    """Appends the cracks of one row to a list, and returns its new length."""
    previous = 0
    for x in range(0, width, WORD):
        bits = bits_of(load_first(row, x, width - x, WORD) != 0)
        changes = bits ^ ((bits & _LOW_BITS) << 1 | previous)
        previous = bits >> (WORD - 1) & 1
        while changes:
            cracks[count] = x + lowest_bit(changes)
            changes &= changes - 1
            count += 1
    if previous:
        cracks[count] = width
    return count + previous


def find_runs(begin: int, end: int, mask: Image, runs: Runs) -> None:
    count = 0
    for y in range(mask.height):
        runs.row_starts[y] = count
        count = append_cracks(row_of(mask, 0, y), mask.width, runs.cracks, count)
    runs.row_starts[mask.height] = count
