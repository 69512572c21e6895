"""`resize` with `antialias=True`: its taps and weights, its definition in NumPy, and its lowering."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._hardware import memory
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import real_type
from ...cpu_variants.geometry import resize_antialias as cpu
from ...cpu_variants.geometry.resize_tables import Axis
from ..common.image import element_grid, image_argument, pixel_defines, round_to_dtype
from .resize_coefficients import tap_indices, weighted_sum

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_FILTERS = {1: cpu.triangle, 2: cpu.cubic, 3: cpu.lanczos}  # by their radii
_STRIP_ELEMENTS = 1024  # of a source row. A strip's transposed columns then stay in L2.
_BYTES_PER_TAP = 64  # This bounds an axis's tables, with the temporaries from which NumPy makes them.
_TAPS_PER_NS = 20
_OVERHEAD_TAPS = 4
_OPERATIONS_PER_TAP = 5


def widen_axis(axis: Axis, radius: int) -> Axis:
    """Returns a bilinear axis with the taps of a filter of this radius, which is stretched when shrinking."""
    reach = radius * symbolic.maximum(axis.step, axis.unit)
    taps = symbolic.minimum(-(-2 * reach // axis.unit), axis.source_size)
    if not memory.fits(table_bytes := axis.pixels * taps * _BYTES_PER_TAP):
        memory.require(table_bytes, f"resizing an axis to {axis.pixels} pixels")
    return axis._replace(start=axis.start - reach + axis.unit, taps=taps)


def _weight_steps(dtype: np.dtype) -> int:
    """Returns what weights are rounded to. For uint8 that is as in Pillow, since it decides which way halves go."""
    return 2**22 if dtype == np.uint8 else 2**50


@symbolic.per_call
def _taps(axis: Axis, radius: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each pixel's first tap, and its float32 weights. The CPU's `fill_taps` gives the same bits."""
    stretch = max(axis.step, axis.unit)
    starts = tap_indices(axis._replace(taps=1)).clip(0, axis.source_size - axis.taps)
    centers = axis.start + np.arange(axis.pixels)[:, None] * axis.step + radius * stretch - axis.unit
    distances = np.abs((starts + np.arange(axis.taps)) * axis.unit - centers) / stretch
    is_zero = (distances >= radius) | ((distances > 0) & (distances % 1 == 0))
    weights = np.where(is_zero, 0, _FILTERS[radius](distances))
    weights = np.floor(weights / weights.cumsum(1)[:, -1:] * steps + 0.5) / steps
    return starts.ravel().astype(np.int32), weights.astype(np.float32)


def reference(images: np.ndarray, rows: Axis, columns: Axis, radius: int) -> np.ndarray:
    """Resizes `(N, H, W, C)` images across and then down. Each pass rounds to their type."""
    for axis in (columns, rows):
        starts, weights = _taps(axis, radius, _weight_steps(images.dtype))
        start = 0.0 if images.dtype.kind == "f" else cpu.TIE
        totals = weighted_sum(images.swapaxes(1, 2), starts[:, None] + np.arange(axis.taps), weights, start)
        images = round_to_dtype(totals, images.dtype)
    return images


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _cpu_filter(build: CpuBuilder, axis: Axis, radius: int, dtype: np.dtype) -> cpu.Filter:
    outputs = [Spec((axis.pixels,), "int32"), Spec((axis.pixels, axis.taps), "float32")]
    kernel = build.kernel("resize_antialias_table", cpu.fill_taps)
    starts, weights = build.fill_tables(kernel, axis, radius, _weight_steps(dtype), outputs=outputs)
    return cpu.Filter(starts, weights, axis.taps)


def lower_on_cpu(build: CpuBuilder, out: Operand, src: Operand, rows: Axis, columns: Axis, radius: int) -> None:
    """Adds both passes, for `(N, H, W, C)` operands."""
    lanes, dtype = build.variant.lanes, src.dtype.name
    batch, height, _, channels = src.shape
    band = cpu.band_height(lanes, dtype)
    padded = build.temporary(Spec((batch, _round_up(height, band), _round_up(columns.pixels * channels, 64)), dtype))
    between = padded._replace(
        shape=(batch, height, columns.pixels, channels), strides=(*padded.strides[:2], channels, 1)
    )

    stretch = symbolic.maximum(columns.step, columns.unit)
    pixels = band * symbolic.maximum(_STRIP_ELEMENTS * columns.unit // (stretch * channels * band), 1)
    source_pixels = symbolic.minimum(pixels * columns.step // columns.unit + 1 + columns.taps, columns.source_size)
    across = _cpu_filter(build, columns, radius, src.dtype)
    strip = cpu.Strip(
        pixels,
        block=build.scratch(2 * 16 * band, dtype),
        columns=build.scratch((source_pixels * channels + 16) * band, real_type(dtype)),
        results=build.scratch(pixels * channels * band, dtype),
    )
    items = batch * -(-height // band) * -(-columns.pixels // pixels)
    ns_per_item = band * channels * (pixels * columns.taps + _OVERHEAD_TAPS * source_pixels) / _TAPS_PER_NS
    kernel = build.kernel(f"resize_across_{dtype}", cpu.across_kernel(lanes, dtype), (band, pixels))
    build.run(kernel, items, ns_per_item, image_argument(src), image_argument(between), across, strip)

    kernel = build.kernel(f"resize_down_{dtype}", cpu.down_kernel(lanes, dtype), (1, 4 * lanes))
    ns_per_row = columns.pixels * channels * (rows.taps + _OVERHEAD_TAPS) / _TAPS_PER_NS
    down = _cpu_filter(build, rows, radius, src.dtype)
    build.run(kernel, batch * rows.pixels, ns_per_row, image_argument(between), image_argument(out), down)


def lower_on_opencl(build: OpenCLBuilder, out: Operand, src: Operand, rows: Axis, columns: Axis, radius: int) -> None:
    """Adds both passes, for `(N, H, W, C)` operands."""
    batch, height, _, channels = src.shape
    between = build.temporary(Spec((batch, height, columns.pixels, channels), src.dtype))
    for down, (axis, source, result) in enumerate(((columns, src, between), (rows, between, out))):
        kernel = build.kernel("geometry/resize_antialias.cl", "resize_antialias", pixel_defines(src.dtype))
        starts, weights = map(build.table, _taps(axis, radius, _weight_steps(src.dtype)))
        image, dst, operations = image_argument(source), image_argument(result), axis.taps * _OPERATIONS_PER_TAP
        build.launch(kernel, element_grid(dst), operations, image, dst, starts, weights, axis.taps, down, cpu.TIE)
