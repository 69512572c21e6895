"""The operator `resize`."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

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
from ...cpu_variants.geometry.resize_antialias import RADII
from ...cpu_variants.geometry.resize_tables import Axis
from ...cpu_variants.geometry.sampler_interior import TAPS, is_fixed_point
from ..common._expression_opencl import require_float64
from ..common.elementwise import random_values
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
from . import _resize_cpu, _resize_gpu, resize_antialias
from .resize_coefficients import (
    SAMPLINGS,
    Sampling,
    factor_as_ratio,
    scale_axis,
    tap_extent,
    tap_fractions,
    tap_indices,
    tap_weights,
    weighted_sum,
)
from .sampler import is_common_case, sampled_dtypes
from .sampler_reference import fixed_bilinear, halo

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

ResizeInterpolation = Literal["nearest", "bilinear", "bicubic", "lanczos", "area"]
INTERPOLATIONS = get_args(ResizeInterpolation)
MAX_AREA_FACTOR = 16384  # Beyond this, a float32 sum could be a whole 8-bit level out.
MAX_SCALE = 2**20
_SHORT_FILTERS = ("nearest", "bilinear", "bicubic", "area")  # Lanczos uses the kernels of "area".


def _check_scale(scale: Any) -> tuple[float, float]:
    pair = scale if isinstance(scale, list | tuple) and len(scale) == 2 else (scale, scale)
    vertical, horizontal = (checks.finite_number("scale", each, 1 / MAX_SCALE, MAX_SCALE) for each in pair)
    return vertical, horizontal


class Resize(Declaration):
    """Scales an image to `shape`, which is `(height, width)`, or by `scale`.

    src: `(H, W)`, `(H, W, C)` or `(N, H, W, C)`; uint8, uint16, int16, float32 or float64. "nearest" takes any type.
    scale: one factor or `(vertical, horizontal)`. The size is rounded, and positions follow the factor itself.
    interpolation: "nearest", "bilinear", "bicubic", "lanczos", or "area", which averages and so suits shrinking.
    antialias: whether "bilinear", "bicubic" and "lanczos" are Pillow's filters, which widen as the image shrinks.
        Those never read the border.
    sampling: what the two images have in common: "center" (their outer edges), "top_left" (their first pixel), or
        "align_corners" (their first and last pixels). "opencv" is "center", but with OpenCV's "nearest" and "area".
    border, border_value: as for `remap`, for the taps that fall outside.

    >>> resize(np.array([[0, 12]], np.uint8), (1, 4), sampling="align_corners")
    array([[ 0,  4,  8, 12]], dtype=uint8)
    """

    name = "resize"
    strided = True
    _source_rows: range | np.ndarray | None = None  # the rows of the source that its array holds, if not all of them

    def __init__(
        self,
        src: Spec,
        shape: Sequence[int] | None = None,
        *,
        scale: float | Sequence[float] | None = None,
        interpolation: ResizeInterpolation = "bilinear",
        antialias: bool = False,
        sampling: Sampling = "center",
        border: BorderMode = "replicate",
        border_value: BorderValue = 0,
    ) -> None:
        self.interpolation = checks.choice("interpolation", interpolation, INTERPOLATIONS)
        self.source = source = ImageShape.of("src", src, sampled_dtypes(self.interpolation))
        self._declare_size(shape, scale)
        self.sampling = checks.choice("sampling", sampling, SAMPLINGS)
        self.padding = Padding.of(border, border_value, src.dtype, source.channels)
        self.output = Spec(self.result.shape, src.dtype)
        self.whole_axes = source.channel_axes
        require_pixels("src", source, self.output)
        # "nearest" picks a pixel and "area" averages, whether or not antialiasing is asked for.
        self.radius = RADII.get(self.interpolation, 0) if checks.flag("antialias", antialias) else 0
        self.supports_gles = src.dtype.name in DTYPES and not self.radius
        if self.interpolation == "nearest":  # A scale factor can put the last position on the source's very edge.
            self.padding = self.padding._replace(mode="replicate")
        self.filter = self.interpolation  # the kernels' name for how they weigh the taps
        if (self.sampling, self.interpolation) == ("opencv", "area"):
            if all(n >= m for n, m in self.ratios):
                self.interpolation = self.filter = "area_inside"
            elif src.dtype == np.uint8:  # There are then two taps on each axis.
                self.filter = "bilinear"
        if self.interpolation in TAPS and not self.radius:
            self.border = halo(self.interpolation)
        elif self.output.size:
            self.border = self._widened_halo()

    def _declare_size(self, shape: Sequence[int] | None, scale: float | Sequence[float] | None) -> None:
        """Sets `result`, and `ratios`: for each axis, the source pixels and the output pixels that correspond."""
        source = self.source
        if scale is None:
            self.result = source.resized("shape", *checks.image_size("shape", shape))
            self.ratios = [(source.height, self.result.height), (source.width, self.result.width)]
        elif shape is None:
            vertical, horizontal = _check_scale(scale)
            self.result = source.resized("scale", round(source.height * vertical), round(source.width * horizontal))
            self.ratios = [factor_as_ratio(vertical), factor_as_ratio(horizontal)]
        else:
            raise BadArgument("scale", "None, since a shape is given", checks.short_repr(scale))

    def _widened_halo(self) -> Border:
        """Checks the factors by which a filter that widens shrinks the image, and returns how far it extends."""
        source, result = self.source, self.result
        if self.sampling == "align_corners":
            factor_y = source.height / symbolic.maximum(result.height - 1, 1)
            factor_x = source.width / symbolic.maximum(result.width - 1, 1)
        else:
            factor_y, factor_x = (n / m for n, m in self.ratios)
        if factor_y > MAX_AREA_FACTOR or factor_x > MAX_AREA_FACTOR:
            method = "antialiasing" if self.radius else "'area'"
            expected = f"to shrink by at most {MAX_AREA_FACTOR} with {method} (resize in two steps)"
            raise BadArgument(
                "shape", expected, f"{(result.height, result.width)} from {(source.height, source.width)}"
            )
        if self.radius:
            down, across = (math.ceil(self.radius * symbolic.maximum(each, 1.0)) for each in (factor_y, factor_x))
            return Border(down, down, across, across)
        return Border(
            top=math.ceil(factor_y / 2 - 0.5),
            bottom=math.ceil(factor_y / 2 + 0.5),
            left=math.ceil(factor_x / 2 - 0.5),
            right=math.ceil(factor_x / 2 + 0.5),
        )

    def _axes(self, rows: range, columns: range) -> tuple[Axis, Axis]:
        """Returns where a part of the result samples the source, vertically and horizontally."""
        interpolation = "bilinear" if self.radius else self.interpolation
        vertical, horizontal = (
            scale_axis(size, new_size, ratio, part, interpolation, self.sampling)
            for size, new_size, ratio, part in zip(self.source[2:4], self.result[2:4], self.ratios, (rows, columns))
        )
        if self.radius:
            vertical, horizontal = (resize_antialias.widen_axis(each, self.radius) for each in (vertical, horizontal))
        return vertical, horizontal

    def reference(self, src: np.ndarray) -> np.ndarray:
        rows, columns = self._axes(range(self.result.height), range(self.result.width))
        if self.radius:
            result = resize_antialias.reference(src.reshape(self.source[1:]), rows, columns, self.radius)
            return result.reshape(self.output.shape)
        batch, height, width, channels = self.source[1:]
        ys = self.padding.fold(tap_indices(rows), height)
        xs = self.padding.fold(tap_indices(columns), width)
        padded = np.empty((batch, height + 1, width + 1, channels), src.dtype)  # The index -1 finds the constant.
        padded[:, -1] = padded[:, :, -1] = self.padding.pixel
        padded[:, :-1, :-1] = src.reshape(self.source[1:])
        if self.interpolation == "nearest":
            result = padded[:, ys, xs.T]
        elif is_fixed_point(src.dtype.name, self.filter):
            taps = [[padded[:, y[:, None], x] for x in xs.T] for y in ys.T]
            result = fixed_bilinear(taps, tap_fractions(columns)[:, None], tap_fractions(rows)[:, None, None])
        else:
            resized_y = weighted_sum(padded, ys, tap_weights(rows, self.filter))
            resized = weighted_sum(resized_y.swapaxes(1, 2), xs, tap_weights(columns, self.filter)).swapaxes(1, 2)
            result = round_to_dtype(resized, src.dtype)
        return result.reshape(self.output.shape)

    def _window_source(self, build: Builder, src: Operand) -> tuple[Operand, Axis, Axis]:
        """Returns the images in the builder's window, and where its rows and its columns sample them."""
        images, rows, columns = self.source.window(build.window)
        return as_nhwc(build, src, images), *self._axes(rows, columns)

    def rows_read(self, rows: range) -> np.ndarray:
        """Returns the source rows that these rows of the result read, and the nearest edge if any tap is beyond it."""
        if self.radius:
            return np.arange(self.source.height)
        return _rows_read(self._axes(rows, range(1))[0], self.padding)

    def with_source_rows(self, rows: range | np.ndarray) -> Resize:
        """Returns the same resize for an array that holds only these rows of the source, in rising order."""
        part = copy.copy(self)
        part._source_rows = rows
        return part

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        if self.padding.mode == "wrap" or self.radius:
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
        if self.radius:
            resize_antialias.lower_on_cpu(build, as_nhwc(build, out), source, rows, columns, self.radius)
            return
        held = self._source_rows
        if isinstance(held, range):
            rows = rows._replace(start=rows.start - held.start * rows.unit, source_size=symbolic.length(held))
            held = None
        plan = _resize_cpu.ResizePlan(rows, columns, self.filter, self.padding, held)
        _resize_cpu.lower_resize(build, as_nhwc(build, out), source, plan)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        source, rows, columns = self._window_source(build, src)
        result = as_nhwc(build, out)
        if src.dtype == np.float64 and self.interpolation != "nearest":
            require_float64(build, self.name)
        if self.radius:
            resize_antialias.lower_on_opencl(build, result, source, rows, columns, self.radius)
        else:
            _resize_gpu.lower_on_opencl(build, result, source, rows, columns, self.filter, self.padding)

    def on_gles(self, build: GlesBuilder, out: Operand, src: Operand) -> None:
        source, rows, columns = self._window_source(build, src)
        _resize_gpu.lower_on_gles(build, as_nhwc(build, out), source, rows, columns, self.filter, self.padding)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        sizes = (1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130)
        for dtype, interpolation, channels in itertools.product(DTYPES, _SHORT_FILTERS, (1, 2, 3, 4, 7, 9, 17)):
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
        yield from _convention_examples(rng)
        yield from _antialias_examples(rng)


def _convention_examples(rng: np.random.Generator) -> Iterator[Example]:
    colors = random_image(rng, (14, 75, 3), "uint8")
    yield Example(colors, (9, 33), interpolation="lanczos", border="reflect")
    # At these sizes, OpenCV's products fall short of some whole positions.
    for interpolation, shape in (("nearest", (34, 28)), ("area", (34, 28)), ("area", (5, 28))):
        yield Example(colors, shape, interpolation=interpolation, sampling="opencv")
    for interpolation, scale in (("nearest", 0.5), ("bilinear", (0.25, 1.37)), ("area", 0.4)):
        yield Example(colors, scale=scale, interpolation=interpolation, border="constant")
    yield ExtraExample(colors.astype(np.float32), (34, 28), interpolation="area", sampling="opencv")
    yield Example(colors, scale=0.26, interpolation="area", sampling="opencv")
    yield Example(random_image(rng, (7, 135), "uint8"), scale=0.5)
    for dtype in ("int64", "bool", "int32", "float64"):
        kind = Example if dtype == "int64" else ExtraExample
        yield kind(random_values(rng, dtype, (5, 37)), (7, 20), interpolation="nearest")
    for interpolation, channels in (("bilinear", 3), ("lanczos", 1), ("area", 5)):
        kind = Example if channels == 3 else ExtraExample
        yield kind(random_image(rng, (5, 37, channels), "float64"), (7, 20), interpolation=interpolation)


def _antialias_examples(rng: np.random.Generator) -> Iterator[Example]:
    sizes = (
        ((70, 45, 3), (9, 17)),
        ((1, 1), (2, 3)),
        ((2, 5, 600, 2), (5, 530)),
        ((33, 7, 5), (70, 67)),
        ((3, 99), (1, 2)),
    )
    for interpolation, (shape, new_size) in zip(itertools.cycle(RADII), sizes):
        yield Example(random_image(rng, shape, "uint8"), new_size, interpolation=interpolation, antialias=True)
    for dtype in ("float32", "uint16", "int16", "float64"):
        kind = Example if dtype == "float32" else ExtraExample
        yield kind(random_image(rng, (19, 37, 2), dtype), scale=0.45, interpolation="lanczos", antialias=True)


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


resize = Operator(Resize)
