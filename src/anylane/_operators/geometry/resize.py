"""The operator `resize`."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Border, Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._core.row_tiling import RowTile, RowTiler
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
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
from .resize_coefficients import SAMPLINGS, AxisTaps, Sampling, scale_axis
from .sampler import is_common_case
from .sampler_reference import fixed_bilinear, halo

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

ResizeInterpolation = Literal["nearest", "bilinear", "bicubic", "area"]
INTERPOLATIONS = get_args(ResizeInterpolation)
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
    _source_rows: np.ndarray | None = None  # the rows of the source that its array holds, if not all of them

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
        factor_y = source.height / max(result.height - inset, 1)
        factor_x = source.width / max(result.width - inset, 1)
        if max(factor_y, factor_x) > MAX_AREA_FACTOR:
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

    def _taps(self, rows: range, columns: range) -> tuple[AxisTaps, AxisTaps]:
        """Returns the vertical and the horizontal taps for a part of the result."""
        return (
            scale_axis(self.source.height, self.result.height, rows, self.interpolation, self.sampling),
            scale_axis(self.source.width, self.result.width, columns, self.interpolation, self.sampling),
        )

    def reference(self, src: np.ndarray) -> np.ndarray:
        rows, columns = self._taps(range(self.result.height), range(self.result.width))
        batch, height, width, channels = self.source[1:]
        ys = self.padding.fold(rows.taps(), height)
        xs = self.padding.fold(columns.taps(), width)
        padded = np.empty((batch, height + 1, width + 1, channels), src.dtype)  # The index -1 finds the constant.
        padded[:, -1] = padded[:, :, -1] = self.padding.pixel
        padded[:, :-1, :-1] = src.reshape(self.source[1:])
        if self.interpolation == "nearest":
            result = padded[:, ys, xs.T]
        elif is_fixed_point(src.dtype.name, self.interpolation):
            taps = [[padded[:, y[:, None], x] for x in xs.T] for y in ys.T]
            result = fixed_bilinear(taps, columns.fractions[:, None], rows.fractions[:, None, None])
        else:
            resized_y = _weighted_sum(padded, ys, rows.weights)
            resized = _weighted_sum(resized_y.swapaxes(1, 2), xs, columns.weights).swapaxes(1, 2)
            result = round_to_dtype(resized, src.dtype)
        return result.reshape(self.output.shape)

    def _window_source(self, build: Builder, src: Operand) -> tuple[Operand, AxisTaps, AxisTaps]:
        """Returns the images in the builder's window, and the vertical and horizontal taps for it."""
        images, rows, columns = self.source.window(build.window)
        y_taps, x_taps = self._taps(rows, columns)
        if self._source_rows is not None:
            # Consecutive taps are consecutive among the rows that are held too, so only the first ones change.
            clamped = y_taps.first.clip(0, self.source.height - 1)
            y_taps = y_taps._replace(first=np.searchsorted(self._source_rows, clamped) + y_taps.first - clamped)
        return as_nhwc(build, src, images), y_taps, x_taps

    def rows_read(self, rows: range) -> np.ndarray:
        """Returns the source rows that these rows of the result read, and the nearest edge if any tap is beyond it."""
        height = self.source.height
        if self.padding.mode == "wrap":
            return np.arange(height)
        taps = self._taps(rows, range(1))[0].taps()
        read = np.unique([taps.clip(0, height - 1), self.padding.fold(taps, height)])
        return read[read >= 0]

    def with_source_rows(self, rows: np.ndarray) -> Resize:
        """Returns the same resize for an array that holds only these rows of the source, in rising order."""
        part = copy.copy(self)
        part._source_rows = rows
        return part

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        if self.padding.mode == "wrap":
            return None
        held = np.arange(self.source.height) if self._source_rows is None else self._source_rows

        def make_tile(rows: range) -> RowTile:
            first, last = np.searchsorted(held, self.rows_read(rows)[[0, -1]]).tolist()
            return RowTile(self.with_source_rows(held[first : last + 1]), [range(first, last + 1)], rows)

        return make_tile

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        source, rows, columns = self._window_source(build, src)
        _resize_cpu.lower_resize(build, as_nhwc(build, out), source, rows, columns, self.interpolation, self.padding)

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
        for channels, width in itertools.product((1, 2, 3, 4, 7), (9, 33, 150)):
            yield Example(random_image(rng, (11, 200, channels), "uint8"), (5, width), border="reflect101")


def _weighted_sum(images: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Filters along axis 1 in float32, adding in the order of the taps. A NaN of weight 0 does not spread."""
    total: Any = np.float32(0)
    for index, weight in zip(indices.T, weights.T[..., None, None]):
        total = total + np.where(weight == 0, np.float32(0), images[:, index].astype(np.float32)) * weight
    return total


resize = Operator(Resize)
