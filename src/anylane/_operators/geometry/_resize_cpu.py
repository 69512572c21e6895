"""Chooses `resize`'s CPU kernel, and builds the tables that it walks."""

from __future__ import annotations

from typing import TYPE_CHECKING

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

_WINDOW_BYTES = 16
_MIN_SHRINK_FACTOR = 1.4  # source rows per output row, from which keeping resized rows no longer pays


def lower_resize(
    build: CpuBuilder,
    src: Operand,
    out: Operand,
    rows: AxisTaps,
    columns: AxisTaps,
    interpolation: str,
    padding: Padding,
) -> None:
    """`src` and `out` are batched."""
    if interpolation == "nearest":
        _lower_nearest(build, image_argument(src.as_bytes()), image_argument(out.as_bytes()), rows, columns)
    elif is_fixed_point(src.dtype.name, interpolation):
        _lower_bilinear_u8(build, image_argument(src), image_argument(out), rows, columns, padding)
    else:
        _lower_filter(build, image_argument(src), image_argument(out), rows, columns, padding)


def _work_items(dst: Image) -> int:
    return int(dst.data.shape[0] * dst.height)


def bordered_line(build: CpuBuilder, src: Image, taps: np.ndarray, padding: Padding, dtype: str) -> LineBuffer:
    """A line that starts at the lowest of `taps` and ends at the highest."""
    folded = padding.fold(np.arange(taps.min(), taps.max() + 1), src.width)
    continues = np.where(folded[1:] < 0, folded[:-1] < 0, (np.diff(folded) == 1) & (folded[:-1] >= 0))
    starts = np.flatnonzero(np.concatenate([[True], ~continues]))
    spans = np.stack([folded[starts], starts, np.diff(starts, append=len(folded))], 1) * src.channels
    length = len(folded) + _WINDOW_BYTES  # loads may run past the last pixel
    constant = np.tile(padding.pixel, length if padding.mode == "constant" else 1)
    return LineBuffer(
        build.table(spans, "int64"), len(spans), build.table(constant), build.scratch(length * src.channels, dtype)
    )


def _lower_filter(
    build: CpuBuilder, src: Image, dst: Image, rows: AxisTaps, columns: AxisTaps, padding: Padding
) -> None:
    lanes, dtype, kind = build.variant.lanes, padding.pixel.dtype.name, channel_class(src.channels)
    spare = (0, -dst.width % (2 * lanes))
    weights = np.pad(columns.weights, (spare, (0, columns.weights.shape[1] % 2)))
    columns = columns._replace(first=np.pad(columns.first, spare, "edge"), weights=weights)
    line = bordered_line(build, src, columns.taps(), padding, "float32")
    starts = (columns.first - columns.first[0]) * src.channels
    down, across = rows.weights.shape[1], weights.shape[1]
    build.run(
        build.kernel(f"resize_filter_{dtype}_c{kind or 'n'}", filter_kernel(lanes, dtype, kind), (1, 2 * lanes)),
        _work_items(dst),
        (starts[-1] + across * src.channels) * down / 10 + dst.width * src.channels * across / 4,
        *(src, dst, line),
        Taps(build.table(padding.fold(rows.taps(), src.height), "int32"), build.table(rows.weights), down, 0),
        Taps(build.table(starts, "int32"), build.table(weights.T), across, len(weights)),
        build.scratch(2 * lanes * src.channels, dtype),
    )


def _byte_source(
    build: CpuBuilder, src: Image, taps: np.ndarray, padding: Padding
) -> tuple[LineBuffer, np.ndarray, int]:
    """The line, each tap's first byte in it, and its length. The source row itself serves if it can."""
    if padding.mode in ("constant", "wrap") or src.width * src.channels < _WINDOW_BYTES:
        return bordered_line(build, src, taps, padding, "uint8"), (taps - taps.min()) * src.channels, 2**31
    nothing = build.table([0], "uint8")
    line = LineBuffer(build.table([0], "int64"), 0, nothing, nothing)
    return line, padding.fold(taps, src.width) * src.channels, src.width * src.channels


def _build_windows(
    build: CpuBuilder, taps: np.ndarray, length: int, size: int, fractions: np.ndarray
) -> resize_u8.Windows:
    """`taps[pixel, k]` is where a tap's `size` bytes start, in a row of `length`."""
    pixels, count = taps.shape
    yielded = _WINDOW_BYTES // count
    if size > yielded:  # several windows to a pixel, and one part of the window to each tap
        pieces = np.minimum(np.arange(0, size, yielded), size - yielded)
        targets = (np.arange(pixels)[:, None] * size + pieces).ravel()
        owners = np.broadcast_to(targets[:, None] // size, (len(targets), yielded))
        sources = (taps[:, None] + pieces[:, None]).reshape(-1, count)
        masks = np.broadcast_to(
            np.arange(_WINDOW_BYTES).reshape(count, yielded).T.ravel(), (len(targets), _WINDOW_BYTES)
        )
    else:
        for group in range(yielded // size, 0, -1):
            starts = np.arange(0, pixels, group)
            lowest, highest = np.minimum.reduceat(taps.min(1), starts), np.maximum.reduceat(taps.max(1), starts)
            if (highest - lowest).max() + size <= _WINDOW_BYTES:
                break
        targets, sources = starts * size, np.minimum(lowest, length - _WINDOW_BYTES)
        lane = np.arange(yielded)
        owners = np.minimum(starts[:, None] + np.minimum(lane // size, group - 1), pixels - 1)
        masks = (taps[owners] + (lane % size)[:, None]).reshape(-1, _WINDOW_BYTES) - sources[:, None]
    order = np.arange(len(targets) + -len(targets) % (build.variant.lanes // 4)).clip(max=len(targets) - 1)
    tables = zip((sources, targets, masks, fractions[owners[:, :8]]), ("int32", "int32", "uint8", "int16"))
    return resize_u8.Windows(len(order), *(build.table(table[order], dtype) for table, dtype in tables))


def _lower_nearest(build: CpuBuilder, src: Image, dst: Image, rows: AxisTaps, columns: AxisTaps) -> None:
    line, taps, length = _byte_source(build, src, columns.taps(), Padding("replicate", np.zeros(src.channels, "uint8")))
    windows = _build_windows(build, taps, length, src.channels, columns.fractions)
    indices = build.table(rows.first, "int32")
    build.run(
        build.kernel("resize_nearest", resize_u8.nearest_kernel(build.variant.lanes), (1, 4 * build.variant.lanes)),
        _work_items(dst),
        windows.total,
        *(src, dst, line, Taps(indices, indices, 1, 0), windows),
        build.scratch(dst.width * dst.channels + _WINDOW_BYTES, "uint8"),
    )


def _is_halving(axis: AxisTaps, size: int) -> bool:
    inside = axis.first[0] >= 0 and axis.first[-1] + 1 < size
    return bool(inside and (axis.fractions == ONE // 2).all() and (np.diff(axis.first) == 2).all())


def _lower_bilinear_u8(
    build: CpuBuilder, src: Image, dst: Image, rows: AxisTaps, columns: AxisTaps, padding: Padding
) -> None:
    lanes, split = build.variant.lanes, src.channels > _WINDOW_BYTES // 2
    down = Taps(build.table(padding.fold(rows.taps(), src.height), "int32"), build.table(rows.fractions), 2, 0)
    if (
        src.channels == 1
        and dst.width >= 4 * lanes
        and _is_halving(rows, src.height)
        and _is_halving(columns, src.width)
    ):
        kernel = build.kernel("resize_halve_uint8_c1", resize_u8.halve_kernel(lanes), (1, 4 * lanes))
        start = src.data._replace(offset=src.data.offset + int(columns.first[0]))
        build.run(kernel, _work_items(dst), dst.width / 6, src._replace(data=start), dst, down)
        return
    line, taps, length = _byte_source(build, src, columns.taps(), padding)
    windows = _build_windows(build, taps, length, src.channels, columns.fractions)
    count = dst.width * dst.channels
    if not line.span_count and not split and rows.first[-1] - rows.first[0] >= _MIN_SHRINK_FACTOR * (dst.height - 1):
        kernel = build.kernel("resize_shrink_uint8", resize_u8.shrink_kernel(lanes), (1, 2 * lanes))
        build.run(
            kernel,
            _work_items(dst),
            2 * windows.total,
            src,
            dst,
            down,
            windows,
            build.scratch(count + _WINDOW_BYTES, "uint8"),
        )
        return
    build.run(
        build.kernel(
            "resize_bilinear_uint8" + "_split" * split, resize_u8.bilinear_kernel(lanes, split), (1, 2 * lanes)
        ),
        _work_items(dst),
        2 * windows.total,
        *(src, dst, line, down, windows),
        *(build.scratch(count + 4 * lanes, "int16") for _ in range(2)),
        build.scratch(4 * lanes, "uint8"),
    )
