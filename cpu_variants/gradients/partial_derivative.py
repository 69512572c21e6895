"""One derivative of a uint8 image as int16, by three taps on each axis whose weights are compiled in."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..common.image import Image
from ..common.line_buffer import LineBuffer, WorkItem, line_buffer_kernel, output_pointer
from ..filters.linear import make_fixed_passes
from ..filters.tap_arithmetic import Arithmetic
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, store, store_first


class ThreeTapParams(NamedTuple):
    dst: Image
    line: Buffer  # Scratch for the vertical pass.


@functools.cache
def three_tap_kernel(lanes: int, down: tuple[int, ...], across: tuple[int, ...]) -> Callable[..., None]:
    VECTOR, arithmetic = 8 * lanes, Arithmetic.of("integer", "uint8", "int16")
    vertical, horizontal = (
        make_fixed_passes(VECTOR, arithmetic, down)[0],
        make_fixed_passes(VECTOR, arithmetic, across)[1],
    )
    prefetch_source, prefetch_result = make_prefetch(VECTOR, 1), make_prefetch(VECTOR, 2)

    def compute_row(lines: LineBuffer, item: WorkItem, params: ThreeTapParams) -> None:
        out, count = output_pointer(params.dst, item), item.pixels * item.channels
        for x in range(0, item.line_length, VECTOR):
            prefetch_source(item.next_source_row, x)
            store(params.line, x, vertical(lines, 0, x))
        for x in range(0, count, VECTOR):
            prefetch_result(out + params.dst.stride, x)
            store_first(out, x, count - x, horizontal(params.line, x, item.channels))

    return line_buffer_kernel(VECTOR, identity, compute_row)
