"""Chooses `resize`'s CPU kernel, and has its tables filled."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image, channel_class, real_type
from ...cpu_variants.geometry import resize_tables, resize_u8
from ...cpu_variants.geometry.resize import LineBuffer, Taps, bicubic_kernel, filter_kernel
from ...cpu_variants.geometry.resize_tables import EXACT, FILTERS, FRACTIONS_PER_WINDOW, WINDOW_BYTES, Axis, falls_short
from ...cpu_variants.geometry.sampler_interior import is_fixed_point
from ..common.image import Padding, image_argument
from .resize_coefficients import max_advance, tap_extent, tap_indices

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_MIN_SHRINK_FACTOR = 1.4  # source rows per output row, from which keeping resized rows no longer pays
_UNLIMITED_ROW_BYTES = 2**31  # A line buffer has spare bytes at its end.

# Rough speeds, which only decide how many threads to use.
_VERTICAL_TAPS_PER_NS = 10
_HORIZONTAL_TAPS_PER_NS = 4
_HALVED_PIXELS_PER_NS = 6
_NS_PER_NEAREST_WINDOW = 1
_NS_PER_BILINEAR_WINDOW = 2


class ResizePlan(NamedTuple):
    """How a part of a result is sampled."""

    rows: Axis
    columns: Axis
    interpolation: str
    padding: Padding
    held_rows: np.ndarray | None  # the rows of the source that its array holds, if `rows` must be mapped to those


def lower_resize(build: CpuBuilder, out: Operand, src: Operand, plan: ResizePlan) -> None:
    """Adds the kernel call that resizes one `(N, H, W, C)` operand into another."""
    if plan.interpolation == "nearest":
        _lower_nearest(build, image_argument(src.as_bytes()), image_argument(out.as_bytes()), plan)
    elif is_fixed_point(src.dtype.name, plan.interpolation):
        _lower_bilinear_u8(build, image_argument(src), image_argument(out), plan)
    else:
        _lower_filter(build, image_argument(src), image_argument(out), plan)


def _work_items(dst: Image) -> int:
    """Returns the number of output rows in the batch, each of which is a work item."""
    batch: int = dst.data.shape[0]
    return batch * dst.height


def bordered_line(build: CpuBuilder, src: Image, left: int, right: int, padding: Padding, dtype: str) -> LineBuffer:
    """Returns a line buffer for the columns from `left` up to `right`, with the border filled in."""
    pixels = right - left
    outside = symbolic.maximum(-left, 0) + symbolic.maximum(right - src.width, 0)
    max_spans = 3 if padding.mode == "constant" else symbolic.minimum(outside + 1, pixels)
    span_count, spans = build.fill_tables(
        build.kernel("line_spans_table", resize_tables.fill_spans),
        left,
        pixels,
        src.width,
        src.channels,
        padding.code,
        outputs=[Spec((1,), "int64"), Spec((max_spans, 3), "int64")],
    )
    capacity = pixels + WINDOW_BYTES  # in pixels. Loads may run past the last one.
    constant = padding.row_table(build, capacity)
    return LineBuffer(spans, span_count, constant, data=build.scratch(capacity * src.channels, dtype))


@symbolic.per_call
def _held_row_indices(rows: Axis, held_rows: np.ndarray, padding: Padding) -> np.ndarray:
    """Returns the taps as indices among the rows that are held. Consecutive taps are consecutive there too."""
    taps = tap_indices(rows)
    clamped = taps[:, :1].clip(0, rows.source_size - 1)
    return padding.fold(taps - clamped + np.searchsorted(held_rows, clamped), len(held_rows))


def _row_taps(build: CpuBuilder, plan: ResizePlan, has_float_weights: bool) -> Taps:
    rows, mode = plan.rows, plan.padding.code
    each_tap = rows.pixels, rows.taps
    if has_float_weights:
        kernel = build.kernel("resize_filter_rows_table", resize_tables.fill_filter_rows)
        outputs = [Spec(each_tap, "int32"), Spec(each_tap, "float32")]
        indices, weights = build.fill_tables(kernel, rows, mode, FILTERS.index(plan.interpolation), outputs=outputs)
    else:
        kernel = build.kernel("resize_rows_table", resize_tables.fill_rows)
        outputs = [Spec(each_tap, "int32"), Spec((rows.pixels,), "int16")]
        indices, weights = build.fill_tables(kernel, rows, mode, outputs=outputs)
    if plan.held_rows is not None:
        indices = build.table(_held_row_indices(rows, plan.held_rows, plan.padding), "int32")
    return Taps(indices, weights, rows.taps, pitch=0)


def _lower_filter(build: CpuBuilder, src: Image, dst: Image, plan: ResizePlan) -> None:
    lanes = build.variant.lanes
    dtype = src.data.dtype.name
    channels = channel_class(src.channels)
    # The kernel needs whole vectors of output pixels, and an even number of horizontal taps.
    pitch = math.ceil(dst.width / (2 * lanes)) * 2 * lanes
    taps_x = plan.columns.taps + plan.columns.taps % 2
    left, right = tap_extent(plan.columns._replace(taps=taps_x))
    line = bordered_line(build, src, left, right, plan.padding, real_type(dtype))
    is_bicubic_u8 = plan.interpolation == "bicubic" and dtype == "uint8" and channels in (1, 3, 4)
    weight_strides = (taps_x, 1) if is_bicubic_u8 else (1, pitch)
    starts, weights = build.fill_tables(
        build.kernel("resize_filter_columns_table", resize_tables.fill_filter_columns),
        plan.columns,
        resize_tables.ColumnLayout(pitch, taps_x, *weight_strides, src.channels),
        FILTERS.index(plan.interpolation),
        outputs=[Spec((pitch,), "int32"), Spec((pitch * taps_x,), "float32")],
    )
    vertical, horizontal = _row_taps(build, plan, has_float_weights=True), Taps(starts, weights, taps_x, pitch)

    two_taps = dtype == "float32" and plan.interpolation == "bilinear" and bool(taps_x == vertical.taps == 2)
    function = bicubic_kernel(lanes, channels) if is_bicubic_u8 else filter_kernel(lanes, dtype, channels, two_taps)
    name = f"resize_{'bicubic' if is_bicubic_u8 else 'filter'}_{dtype}_c{channels or 'n'}"
    kernel = build.kernel(name, function, (1, 2 * lanes))
    tail = build.scratch(2 * lanes * src.channels, dtype)
    vertical_ns = (right - left) * src.channels * vertical.taps / _VERTICAL_TAPS_PER_NS
    horizontal_ns = dst.width * src.channels * taps_x / _HORIZONTAL_TAPS_PER_NS
    build.run(kernel, _work_items(dst), vertical_ns + horizontal_ns, src, dst, line, vertical, horizontal, tail)


def _needs_line(src: Image, padding: Padding) -> bool:
    """Returns whether windows are loaded from a copy of the source row that has its border."""
    return padding.mode in ("constant", "wrap") or src.width * src.channels < WINDOW_BYTES


def _any_falls_short(axis: Axis) -> bool:
    return bool(falls_short(axis, np.arange(axis.pixels, dtype=np.int64)).any())


@symbolic.per_call
def _pixels_per_window(axis: Axis, pixel_bytes: int) -> int:
    """Returns the largest number of whole pixels for which every window holds all their taps."""
    start, step, unit, _, taps, _, rounded_from = axis
    room = WINDOW_BYTES // pixel_bytes - taps  # how far the last pixel's taps may be from the first one's
    room -= rounded_from != EXACT and _any_falls_short(axis)
    group = min(WINDOW_BYTES // taps // pixel_bytes, ((room + 1) * unit - 1) // (step or 1) + 1)
    while group > 1 and max_advance(start, group * step, unit, (group - 1) * step) > room:
        group -= 1
    return max(group, 1)


def _build_windows(build: CpuBuilder, src: Image, axis: Axis, padding: Padding) -> tuple[LineBuffer, resize_u8.Windows]:
    """Returns the windows that make an output row, and the line that they are loaded from.

    If the source row itself serves, the line has no spans.
    """
    if _needs_line(src, padding):
        left, right = tap_extent(axis)
        line, row_bytes = bordered_line(build, src, left, right, padding, "uint8"), _UNLIMITED_ROW_BYTES
        axis = axis._replace(start=axis.start - left * axis.unit, source_size=right - left)
    else:
        zero, unused = build.table([0], "int64"), build.table([0], "uint8")
        line, row_bytes = LineBuffer(zero, zero, unused, unused), src.width * src.channels

    result_bytes = WINDOW_BYTES // axis.taps
    if src.channels > result_bytes:
        kernel = build.kernel("resize_split_windows_table", resize_tables.fill_split_windows)
        share = math.ceil(src.channels / result_bytes)
        count, sources_each = axis.pixels * share, axis.taps
    else:
        kernel = build.kernel("resize_windows_table", resize_tables.fill_grouped_windows)
        share = _pixels_per_window(axis, src.channels)
        count, sources_each = math.ceil(axis.pixels / share), 1
    windows_per_register = build.variant.lanes // 4
    total = math.ceil(count / windows_per_register) * windows_per_register
    outputs = [
        Spec((total, sources_each), "int32"),
        Spec((total,), "int32"),
        Spec((total, WINDOW_BYTES), "uint8"),
        Spec((total, FRACTIONS_PER_WINDOW), "int16"),
    ]
    layout = resize_tables.WindowLayout(total, src.channels, share, padding.code, row_bytes)
    return line, resize_u8.Windows(total, *build.fill_tables(kernel, axis, layout, outputs=outputs))


def _lower_nearest(build: CpuBuilder, src: Image, dst: Image, plan: ResizePlan) -> None:
    lanes = build.variant.lanes
    any_padding = Padding("replicate", np.zeros(src.channels, "uint8"))  # No tap is outside the image.
    line, windows = _build_windows(build, src, plan.columns, any_padding)
    vertical = _row_taps(build, plan, has_float_weights=False)
    kernel = build.kernel("resize_nearest", resize_u8.nearest_kernel(lanes), (1, 4 * lanes))
    result = build.scratch(dst.width * dst.channels + WINDOW_BYTES, "uint8")
    ns_per_row = _NS_PER_NEAREST_WINDOW * windows.total
    build.run(kernel, _work_items(dst), ns_per_row, src, dst, line, vertical, windows, result)


def _is_halving(axis: Axis) -> bool:
    """Returns whether each output pixel is the mean of its own two source pixels."""
    is_centered = axis.step == 2 * axis.unit and 2 * (axis.start % axis.unit) == axis.unit
    return is_centered and tap_extent(axis)[1] <= axis.source_size  # A scale factor may halve an odd size.


def _lower_bilinear_u8(build: CpuBuilder, src: Image, dst: Image, plan: ResizePlan) -> None:
    lanes = build.variant.lanes
    rows, columns = plan.rows, plan.columns
    # The kernel is chosen first, so that a trace whose guards fail has filled no tables.
    halves = src.channels == 1 and _is_halving(rows) and _is_halving(columns) and dst.width >= 4 * lanes
    split = src.channels > WINDOW_BYTES // 2
    shrinks = not (split or _needs_line(src, plan.padding)) and rows.step >= _MIN_SHRINK_FACTOR * rows.unit
    vertical = _row_taps(build, plan, has_float_weights=False)
    if halves:
        kernel = build.kernel("resize_halve_uint8_c1", resize_u8.halve_kernel(lanes), (1, 4 * lanes))
        start = src.data._replace(offset=src.data.offset + tap_extent(columns)[0])
        build.run(kernel, _work_items(dst), dst.width / _HALVED_PIXELS_PER_NS, src._replace(data=start), dst, vertical)
        return

    line, windows = _build_windows(build, src, columns, plan.padding)
    ns_per_row = _NS_PER_BILINEAR_WINDOW * windows.total
    row_elements = dst.width * dst.channels
    if shrinks:
        kernel = build.kernel("resize_shrink_uint8", resize_u8.shrink_kernel(lanes), (1, 2 * lanes))
        result = build.scratch(row_elements + WINDOW_BYTES, "uint8")
        build.run(kernel, _work_items(dst), ns_per_row, src, dst, vertical, windows, result)
        return

    name = "resize_bilinear_uint8_split" if split else "resize_bilinear_uint8"
    kernel = build.kernel(name, resize_u8.bilinear_kernel(lanes, split), (1, 2 * lanes))
    top = build.scratch(row_elements + 4 * lanes, "int16")
    bottom = build.scratch(row_elements + 4 * lanes, "int16")
    short_row = build.scratch(4 * lanes, "uint8")
    build.run(kernel, _work_items(dst), ns_per_row, src, dst, line, vertical, windows, top, bottom, short_row)
