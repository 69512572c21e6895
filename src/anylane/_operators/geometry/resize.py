"""The operator `resize`."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Border, Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._core.row_tiling import RowTile, RowTiler
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.geometry.resize_tables import INTERPOLATIONS, Axis
from ...cpu_variants.geometry.sampler_interior import is_fixed_point
from ..common.example_data import random_image
from ..common.image import (
    BORDERS,
    DTYPES,
    BorderMode,
    BorderValue,
    ImageShape,
    Padding,
    as_nhwc,
    require_pixels,
    round_to_dtype,
)
from . import _resize_cpu, _resize_gpu
from .resize_coefficients import SAMPLINGS, Sampling, scale_axis, tap_extent, tap_fractions, tap_indices, tap_weights
from .sampler import is_common_case
from .sampler_reference import fixed_bilinear, halo

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

ResizeInterpolation = Literal["nearest", "bilinear", "bicubic", "area"]
MAX_AREA_FACTOR = 16384  # Beyond this, a float32 sum could be a whole 8-bit level out.


class Resize(Declaration):
    """Scales an image to `shape`, which is `(height, width)`.

    src: `(H, W)`, `(H, W, C)` or `(N, H, W, C)`; uint8, uint16, int16 or float32.
    interpolation: "nearest", "bilinear", "bicubic", or "area", which averages and so suits shrinking.
    sampling: what the two images have in common: "center" (their outer edges), "top_left" (their first pixel), or
        "align_corners" (their first and last pixels).
    border, border_value: as for `remap`, for the taps that fall outside.

    >>> resize(np.array([[0, 12]], np.uint8), (1, 4), sampling="align_corners")
    array([[ 0,  4,  8, 12]], dtype=uint8)
    """

    supports_gles = True
    name = "resize"
    strided = True
    _source_rows: range | np.ndarray | None = None  # the rows of the source that its array holds, if not all of them

    def __init__(
        self,
        src: Spec,
        shape: Sequence[int],
        *,
        interpolation: ResizeInterpolation = "bilinear",
        sampling: Sampling = "center",
        border: BorderMode = "replicate",
        border_value: BorderValue = 0,
    ) -> None:
        self.source = source = ImageShape.of("src", src)
        height, width = checks.image_size("shape", shape)
        self.interpolation = checks.choice("interpolation", interpolation, INTERPOLATIONS)
        self.sampling = checks.choice("sampling", sampling, SAMPLINGS)
        self.padding = Padding.of(border, border_value, src.dtype, source.channels)
        self.result = source.resized("shape", height, width)
        self.output = Spec(self.result.shape, src.dtype)
        self.whole_axes = source.channel_axes
        require_pixels("src", source, self.output)
        if self.interpolation != "area":
            self.border = halo(self.interpolation)
        elif self.output.size:
            self.border = self._area_halo()

    def _area_halo(self) -> Border:
        """Checks the factors by which "area" shrinks, and returns how far its boxes extend."""
        source, result = self.source, self.result
        inset = 1 if self.sampling == "align_corners" else 0
        factor_y = source.height / symbolic.maximum(result.height - inset, 1)
        factor_x = source.width / symbolic.maximum(result.width - inset, 1)
        if factor_y > MAX_AREA_FACTOR or factor_x > MAX_AREA_FACTOR:
            expected = f"to shrink by at most {MAX_AREA_FACTOR} with 'area' (resize in two steps)"
            raise BadArgument(
                "shape", expected, f"{(result.height, result.width)} from {(source.height, source.width)}"
            )
        return Border(
            top=math.ceil(factor_y / 2 - 0.5),
            bottom=math.ceil(factor_y / 2 + 0.5),
            left=math.ceil(factor_x / 2 - 0.5),
            right=math.ceil(factor_x / 2 + 0.5),
        )

    def _axes(self, rows: range, columns: range) -> tuple[Axis, Axis]:
        """Returns where a part of the result samples the source, vertically and horizontally."""
        return (
            scale_axis(self.source.height, self.result.height, rows, self.interpolation, self.sampling),
            scale_axis(self.source.width, self.result.width, columns, self.interpolation, self.sampling),
        )

    def reference(self, src: np.ndarray) -> np.ndarray:
        rows, columns = self._axes(range(self.result.height), range(self.result.width))
        batch, height, width, channels = self.source[1:]
        ys = self.padding.fold(tap_indices(rows), height)
        xs = self.padding.fold(tap_indices(columns), width)
        padded = np.empty((batch, height + 1, width + 1, channels), src.dtype)  # The index -1 finds the constant.
        padded[:, -1] = padded[:, :, -1] = self.padding.pixel
        padded[:, :-1, :-1] = src.reshape(self.source[1:])
        if self.interpolation == "nearest":
            result = padded[:, ys, xs.T]
        elif is_fixed_point(src.dtype.name, self.interpolation):
            taps = [[padded[:, y[:, None], x] for x in xs.T] for y in ys.T]
            result = fixed_bilinear(taps, tap_fractions(columns)[:, None], tap_fractions(rows)[:, None, None])
        else:
            resized_y = _weighted_sum(padded, ys, tap_weights(rows, self.interpolation))
            resized = _weighted_sum(resized_y.swapaxes(1, 2), xs, tap_weights(columns, self.interpolation)).swapaxes(
                1, 2
            )
            result = round_to_dtype(resized, src.dtype)
        return result.reshape(self.output.shape)

    def _window_source(self, build: Builder, src: Operand) -> tuple[Operand, Axis, Axis]:
        """Returns the images in the builder's window, and where its rows and its columns sample them."""
        images, rows, columns = self.source.window(build.window)
        return as_nhwc(build, src, images), *self._axes(rows, columns)

    def rows_read(self, rows: range) -> np.ndarray:
        """Returns the source rows that these rows of the result read, and the nearest edge if any tap is beyond it."""
        return _rows_read(self._axes(rows, range(1))[0], self.padding)

    def with_source_rows(self, rows: range | np.ndarray) -> Resize:
        """Returns the same resize for an array that holds only these rows of the source, in rising order."""
        part = copy.copy(self)
        part._source_rows = rows
        return part

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        if self.padding.mode == "wrap":
            return None
        held = self._source_rows

        def make_tile(rows: range) -> RowTile:
            start, stop = _row_extent(self._axes(rows, range(1))[0], self.padding.mode)
            if held is None:
                return RowTile(self.with_source_rows(read := symbolic.span(start, stop)), [read], rows)
            start, stop, part = _held_part(held, start, stop)
            return RowTile(self.with_source_rows(part), [symbolic.span(start, stop)], rows)

        return make_tile

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        source, rows, columns = self._window_source(build, src)
        held = self._source_rows
        if isinstance(held, range):
            rows = rows._replace(start=rows.start - held.start * rows.unit, source_size=symbolic.length(held))
            held = None
        plan = _resize_cpu.ResizePlan(rows, columns, self.interpolation, self.padding, held)
        _resize_cpu.lower_resize(build, as_nhwc(build, out), source, plan)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        source, rows, columns = self._window_source(build, src)
        _resize_gpu.lower_on_opencl(build, as_nhwc(build, out), source, rows, columns, self.interpolation, self.padding)

    def on_gles(self, build: GlesBuilder, out: Operand, src: Operand) -> None:
        source, rows, columns = self._window_source(build, src)
        _resize_gpu.lower_on_gles(build, as_nhwc(build, out), source, rows, columns, self.interpolation, self.padding)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        sizes = (1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130)
        for dtype, interpolation, channels in itertools.product(DTYPES, INTERPOLATIONS, (1, 2, 3, 4, 7, 9, 17)):
            for border in BORDERS if dtype == "uint8" else rng.choice(BORDERS, 2).tolist():
                batch = () if rng.random() < 0.7 else (2,)
                src = random_image(rng, (*batch, rng.choice(sizes[:10]), rng.choice(sizes), channels), dtype)
                kind = Example if is_common_case(dtype, interpolation, channels) else ExtraExample
                yield kind(
                    src[..., 0] if channels == 1 and not batch else src,
                    (int(rng.choice(sizes[:10])), int(rng.choice(sizes))),
                    interpolation=interpolation,
                    sampling=str(rng.choice(SAMPLINGS)),
                    border=border,
                    border_value=random_image(rng, (channels,), dtype).tolist(),
                )
        for width in (15, 16, 17, 32, 33, 64, 65, 200):
            yield Example(random_image(rng, (2, 6, 2 * width, 1), "uint8"), (3, width))
        for width in (7, 32, 75):
            yield Example(random_image(rng, (9, 50), "uint8"), (6, width), interpolation="bicubic", border="constant")
        for channels, width in itertools.product((1, 2, 3, 4, 7), (9, 33, 150)):
            yield Example(random_image(rng, (11, 200, channels), "uint8"), (5, width), border="reflect101")


@symbolic.per_call
def _rows_read(rows: Axis, padding: Padding) -> np.ndarray:
    height = rows.source_size
    if padding.mode == "wrap":
        return np.arange(height)
    taps = tap_indices(rows)
    read = np.unique([taps.clip(0, height - 1), padding.fold(taps, height)])
    return read[read >= 0]


@symbolic.per_call
def _row_extent(rows: Axis, mode: str) -> tuple[int, int]:
    """Returns the start and the end of a run of rows that covers `rows_read`, for any border but "wrap"."""
    height = rows.source_size
    start, stop = tap_extent(rows)
    if mode.startswith("reflect"):
        start, stop = min(start, 2 * height - 1 - stop) if stop > height else start, max(stop, 1 - start)
    return min(max(start, 0), height - 1), max(min(stop, height), 1)


@symbolic.per_call
def _held_part(held: Any, start: int, stop: int) -> tuple[int, int, np.ndarray]:
    """Returns where the source rows from `start` up to `stop` lie among those that are held, and those rows."""
    start, stop = np.searchsorted(held, (start, stop)).tolist()
    return start, stop, held[start:stop]


def _weighted_sum(images: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Filters along axis 1 in float32, adding in the order of the taps. A NaN of weight 0 does not spread."""
    total: Any = np.float32(0)
    for index, weight in zip(indices.T, weights.T[..., None, None]):
        total = total + np.where(weight == 0, np.float32(0), images[:, index].astype(np.float32)) * weight
    return total


resize = Operator(Resize)
