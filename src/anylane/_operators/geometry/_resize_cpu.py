"""Chooses `resize`'s CPU kernel, and builds its tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._runtimes.operand import Operand
from ...cpu_variants.common.image import Image, channel_class
from ...cpu_variants.geometry import resize_u8
from ...cpu_variants.geometry.bilinear_q15 import ONE
from ...cpu_variants.geometry.resize import LineBuffer, Taps, filter_kernel
from ...cpu_variants.geometry.sampler_interior import is_fixed_point
from ..common.image import Padding, image_argument
from .resize_coefficients import AxisTaps

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_WINDOW_BYTES = 16  # what one byte shuffle can pick from
_FRACTIONS_PER_WINDOW = 8
_MIN_SHRINK_FACTOR = 1.4  # source rows per output row, from which keeping resized rows no longer pays

# Rough speeds, which only decide how many threads to use.
_VERTICAL_TAPS_PER_NS = 10
_HORIZONTAL_TAPS_PER_NS = 4
_HALVED_PIXELS_PER_NS = 6
_NS_PER_NEAREST_WINDOW = 1
_NS_PER_BILINEAR_WINDOW = 2


def lower_resize(
    build: CpuBuilder,
    out: Operand,
    src: Operand,
    rows: AxisTaps,
    columns: AxisTaps,
    interpolation: str,
    padding: Padding,
) -> None:
    """Adds the kernel call that resizes one `(N, H, W, C)` operand into another."""
    if interpolation == "nearest":
        _lower_nearest(build, image_argument(src.as_bytes()), image_argument(out.as_bytes()), rows, columns)
    elif is_fixed_point(src.dtype.name, interpolation):
        _lower_bilinear_u8(build, image_argument(src), image_argument(out), rows, columns, padding)
    else:
        _lower_filter(build, image_argument(src), image_argument(out), rows, columns, padding)


def _work_items(dst: Image) -> int:
    """Returns the number of output rows in the batch, each of which is a work item."""
    return int(dst.data.shape[0] * dst.height)


def bordered_line(build: CpuBuilder, src: Image, taps: np.ndarray, padding: Padding, dtype: str) -> LineBuffer:
    """Returns a line buffer for the columns from the lowest of `taps` to the highest, with the border filled in."""
    folded = padding.fold(np.arange(taps.min(), taps.max() + 1), src.width)
    # A span is a run of consecutive source columns, or of the constant.
    is_constant = folded < 0
    continues_span = np.where(is_constant[1:], is_constant[:-1], (np.diff(folded) == 1) & ~is_constant[:-1])
    starts = np.flatnonzero(np.concatenate([[True], ~continues_span]))
    spans = np.stack([folded[starts], starts, np.diff(starts, append=len(folded))], 1) * src.channels
    capacity = len(folded) + _WINDOW_BYTES  # in pixels. Loads may run past the last one.
    constant = np.tile(padding.pixel, capacity if padding.mode == "constant" else 1)
    return LineBuffer(
        spans=build.table(spans, "int64"),
        span_count=len(spans),
        constant=build.table(constant),
        data=build.scratch(capacity * src.channels, dtype),
    )


def _lower_filter(
    build: CpuBuilder, src: Image, dst: Image, rows: AxisTaps, columns: AxisTaps, padding: Padding
) -> None:
    lanes = build.variant.lanes
    dtype = padding.pixel.dtype.name
    channels = channel_class(src.channels)
    # The kernel needs whole vectors of output pixels, and an even number of horizontal taps.
    extra_pixels = -dst.width % (2 * lanes)
    weights = np.pad(columns.weights, ((0, extra_pixels), (0, columns.weights.shape[1] % 2)))
    columns = columns._replace(first=np.pad(columns.first, (0, extra_pixels), "edge"), weights=weights)
    line = bordered_line(build, src, columns.taps(), padding, "float32")
    starts = (columns.first - columns.first[0]) * src.channels
    taps_y, taps_x = rows.weights.shape[1], weights.shape[1]

    function = filter_kernel(lanes, dtype, channels)
    kernel = build.kernel(f"resize_filter_{dtype}_c{channels or 'n'}", function, (1, 2 * lanes))
    row_indices = build.table(padding.fold(rows.taps(), src.height), "int32")
    vertical = Taps(row_indices, build.table(rows.weights), taps_y, pitch=0)
    horizontal = Taps(build.table(starts, "int32"), build.table(weights.T), taps_x, pitch=len(weights))
    tail = build.scratch(2 * lanes * src.channels, dtype)
    line_elements = starts[-1] + taps_x * src.channels
    vertical_ns = line_elements * taps_y / _VERTICAL_TAPS_PER_NS
    horizontal_ns = dst.width * src.channels * taps_x / _HORIZONTAL_TAPS_PER_NS
    build.run(kernel, _work_items(dst), vertical_ns + horizontal_ns, src, dst, line, vertical, horizontal, tail)


def _byte_source(
    build: CpuBuilder, src: Image, taps: np.ndarray, padding: Padding
) -> tuple[LineBuffer, np.ndarray, int]:
    """Returns the line that windows are loaded from, each tap's byte offset in it, and the length that may be read.

    If it can, the source row itself serves, and the line then has no spans.
    """
    if padding.mode in ("constant", "wrap") or src.width * src.channels < _WINDOW_BYTES:
        unlimited = 2**31  # A line buffer has spare bytes at its end.
        return bordered_line(build, src, taps, padding, "uint8"), (taps - taps.min()) * src.channels, unlimited
    unused = build.table([0], "uint8")
    line = LineBuffer(spans=build.table([0], "int64"), span_count=0, constant=unused, data=unused)
    return line, padding.fold(taps, src.width) * src.channels, src.width * src.channels


class _WindowTables(NamedTuple):
    """The tables of `resize_u8.Windows` as arrays, with a row for each window."""

    sources: np.ndarray
    targets: np.ndarray
    masks: np.ndarray
    pixels: np.ndarray  # the output pixel that each of its result bytes belongs to


def _split_pixels(taps: np.ndarray, pixel_bytes: int) -> _WindowTables:
    """Covers each long pixel with several windows, in which each tap has a part of its own."""
    pixels, tap_count = taps.shape
    result_bytes = _WINDOW_BYTES // tap_count
    pieces = np.minimum(np.arange(0, pixel_bytes, result_bytes), pixel_bytes - result_bytes)
    targets = (np.arange(pixels)[:, None] * pixel_bytes + pieces).ravel()
    interleave_taps = np.arange(_WINDOW_BYTES).reshape(tap_count, result_bytes).T.ravel()
    return _WindowTables(
        sources=(taps[:, None] + pieces[:, None]).reshape(-1, tap_count),
        targets=targets,
        masks=np.broadcast_to(interleave_taps, (len(targets), _WINDOW_BYTES)),
        pixels=np.broadcast_to(targets[:, None] // pixel_bytes, (len(targets), result_bytes)),
    )


def _group_pixels(taps: np.ndarray, pixel_bytes: int, row_bytes: int) -> _WindowTables:
    """Gives each window the largest number of whole pixels for which every window holds all their taps."""
    pixels, tap_count = taps.shape
    result_bytes = _WINDOW_BYTES // tap_count
    for group in range(result_bytes // pixel_bytes, 0, -1):
        starts = np.arange(0, pixels, group)
        lowest = np.minimum.reduceat(taps.min(1), starts)
        highest = np.maximum.reduceat(taps.max(1), starts)
        if (highest - lowest).max() + pixel_bytes <= _WINDOW_BYTES:
            break
    sources = np.minimum(lowest, row_bytes - _WINDOW_BYTES)
    byte = np.arange(result_bytes)
    pixel_of_byte = np.minimum(starts[:, None] + np.minimum(byte // pixel_bytes, group - 1), pixels - 1)
    masks = (taps[pixel_of_byte] + (byte % pixel_bytes)[:, None]).reshape(-1, _WINDOW_BYTES) - sources[:, None]
    return _WindowTables(sources, starts * pixel_bytes, masks, pixel_of_byte)


def _build_windows(
    build: CpuBuilder, taps: np.ndarray, row_bytes: int, pixel_bytes: int, fractions: np.ndarray
) -> resize_u8.Windows:
    """Returns the windows that make an output row. `taps[pixel, k]` is a tap's byte offset in the source row."""
    if pixel_bytes > _WINDOW_BYTES // taps.shape[1]:
        tables = _split_pixels(taps, pixel_bytes)
    else:
        tables = _group_pixels(taps, pixel_bytes, row_bytes)
    # The last window is repeated to fill a register.
    count = len(tables.targets)
    windows_per_register = build.variant.lanes // 4
    order = np.arange(count + -count % windows_per_register).clip(max=count - 1)
    return resize_u8.Windows(
        total=len(order),
        sources=build.table(tables.sources[order], "int32"),
        targets=build.table(tables.targets[order], "int32"),
        masks=build.table(tables.masks[order], "uint8"),
        fractions=build.table(fractions[tables.pixels[order, :_FRACTIONS_PER_WINDOW]], "int16"),
    )


def _lower_nearest(build: CpuBuilder, src: Image, dst: Image, rows: AxisTaps, columns: AxisTaps) -> None:
    lanes = build.variant.lanes
    any_padding = Padding("replicate", np.zeros(src.channels, "uint8"))  # No tap is outside the image.
    line, taps, row_bytes = _byte_source(build, src, columns.taps(), any_padding)
    windows = _build_windows(build, taps, row_bytes, src.channels, columns.fractions)
    indices = build.table(rows.first, "int32")
    vertical = Taps(indices, weights=indices, taps=1, pitch=0)  # The weights are not read.
    kernel = build.kernel("resize_nearest", resize_u8.nearest_kernel(lanes), (1, 4 * lanes))
    result = build.scratch(dst.width * dst.channels + _WINDOW_BYTES, "uint8")
    ns_per_row = _NS_PER_NEAREST_WINDOW * windows.total
    build.run(kernel, _work_items(dst), ns_per_row, src, dst, line, vertical, windows, result)


def _is_halving(axis: AxisTaps, size: int) -> bool:
    """Returns whether each output pixel is the mean of its own two source pixels."""
    inside = axis.first[0] >= 0 and axis.first[-1] + 1 < size
    return bool(inside and (axis.fractions == ONE // 2).all() and (np.diff(axis.first) == 2).all())


def _lower_bilinear_u8(
    build: CpuBuilder, src: Image, dst: Image, rows: AxisTaps, columns: AxisTaps, padding: Padding
) -> None:
    lanes = build.variant.lanes
    row_indices = build.table(padding.fold(rows.taps(), src.height), "int32")
    vertical = Taps(row_indices, build.table(rows.fractions), taps=2, pitch=0)
    is_wide_gray = src.channels == 1 and dst.width >= 4 * lanes
    if is_wide_gray and _is_halving(rows, src.height) and _is_halving(columns, src.width):
        kernel = build.kernel("resize_halve_uint8_c1", resize_u8.halve_kernel(lanes), (1, 4 * lanes))
        start = src.data._replace(offset=src.data.offset + int(columns.first[0]))
        build.run(kernel, _work_items(dst), dst.width / _HALVED_PIXELS_PER_NS, src._replace(data=start), dst, vertical)
        return

    line, taps, row_bytes = _byte_source(build, src, columns.taps(), padding)
    windows = _build_windows(build, taps, row_bytes, src.channels, columns.fractions)
    ns_per_row = _NS_PER_BILINEAR_WINDOW * windows.total
    row_elements = dst.width * dst.channels
    split = src.channels > _WINDOW_BYTES // 2
    shrinks = rows.first[-1] - rows.first[0] >= _MIN_SHRINK_FACTOR * (dst.height - 1)
    if shrinks and not line.span_count and not split:
        kernel = build.kernel("resize_shrink_uint8", resize_u8.shrink_kernel(lanes), (1, 2 * lanes))
        result = build.scratch(row_elements + _WINDOW_BYTES, "uint8")
        build.run(kernel, _work_items(dst), ns_per_row, src, dst, vertical, windows, result)
        return

    name = "resize_bilinear_uint8_split" if split else "resize_bilinear_uint8"
    kernel = build.kernel(name, resize_u8.bilinear_kernel(lanes, split), (1, 2 * lanes))
    top = build.scratch(row_elements + 4 * lanes, "int16")
    bottom = build.scratch(row_elements + 4 * lanes, "int16")
    short_row = build.scratch(4 * lanes, "uint8")
    build.run(kernel, _work_items(dst), ns_per_row, src, dst, line, vertical, windows, top, bottom, short_row)
