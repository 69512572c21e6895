"""Pads images that are described in bytes. A work item is one output row, which is copied span by span."""

import functools
from collections.abc import Callable

from ..common.border import fold_index
from ..common.image import Image
from ..simd.memory import make_prefetching_copy
from .resize import LineBuffer

_PREFETCH_BYTES = 2048


@functools.cache
def pad_kernel(lanes: int) -> Callable[..., None]:
    """Returns the kernel, whose first output row is the source's row `top`, which may lie outside it."""
    copy = make_prefetching_copy(lanes)

    def pad(begin: int, end: int, src: Image, dst: Image, line: LineBuffer, top: int, mode: int) -> None:
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            index = fold_index(top + y, src.height, mode)
            row = src.data + (n * src.batch_stride + index * src.stride)
            to = dst.data + (n * dst.batch_stride + y * dst.stride)
            for span in range(0, 3 * line.span_count[0], 3):
                source = row + line.spans[span] if min(index, line.spans[span]) >= 0 else line.constant
                copy(to + line.spans[span + 1], source, line.spans[span + 2], _PREFETCH_BYTES)

    return pad
