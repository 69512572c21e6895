"""Filters that select a neighbour by its rank: `median_blur`, `rank_filter` and `suppress_non_maxima`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.filters import rank as cpu
from ...cpu_variants.filters.rank_histogram import COLUMN_BYTES, MAX_TAPS, HistogramRankParams, histogram_rank_kernel
from ...cpu_variants.simd.sort_keys import key_type
from ..common.example_data import border_options, image_shapes, random_image, with_special_values
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape, element_grid, kernel_image, pixel_defines
from ..common.neighborhood import MAX_MASK_SIZE, StencilOperator, run_line_buffer_kernel
from ..common.sort_keys import from_keys, lowest_value, to_keys
from . import _linear_opencl
from .morphology import CROSS, footprint_mask, min_max_filter
from .taps import TapFilter

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_MIN_HISTOGRAM_TAPS = 80  # taps, from which histograms are quicker


class _RankOperator(StencilOperator):
    """A subclass calls `surround`, and sets `mask` and `rank`."""

    mask: np.ndarray
    rank: int

    def reference(self, src: np.ndarray) -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(to_keys(self.padded(src)), self.mask.shape, (1, 2))
        rows = [np.partition(row[..., self.mask], self.rank)[..., self.rank] for row in windows.swapaxes(0, 1)]
        return from_keys(np.stack(rows, 1), self.dtype).reshape(src.shape)

    def _as_extreme(self) -> TapFilter | None:
        is_end = self.rank in (0, self.mask.sum() - 1)
        return (
            min_max_filter("maximum" if self.rank else "minimum", self.neighborhood, self.dtype, self.mask)
            if is_end
            else None
        )

    def _slide(
        self, build: CpuBuilder, out: Operand, src: Operand, function: Callable[..., None], line: str, cost: float
    ) -> None:
        region = self.source_region(build, src)
        line_source, (rows, columns) = self.neighborhood.line_source(build, region, line, 0), np.nonzero(self.mask)
        taps = build.table(rows, "int32"), build.table(columns * region.image.channels, "int64"), len(rows)
        params = cpu.RankParams(kernel_image(build, out), *taps, self.rank, build.scratch(len(rows), "int64"))
        run_line_buffer_kernel(
            build, f"{self.name}_{self.dtype}", function, cost * len(rows), region.image, line_source, params
        )

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        lanes, size, itemsize = build.variant.lanes, len(self.mask), src.dtype.itemsize
        if extreme := self._as_extreme():
            extreme.on_cpu(build, self.name, kernel_image(build, out), self.source_region(build, src))
        elif self.mask.shape in ((3, 3), (5, 5)) and self.mask.all() and self.rank == size * size // 2:
            region = self.source_region(build, src)
            line_source = self.neighborhood.line_source(
                build, region, key_type(self.dtype), size * size, wide=self.dtype == "uint8"
            )
            params: Any = cpu.MedianParams(
                kernel_image(build, out), build.scratch(size * size * line_source.pitch, key_type(self.dtype))
            )
            function = cpu.median_kernel(lanes, self.dtype, size)
            run_line_buffer_kernel(
                build,
                f"median_{self.dtype}_{size}",
                function,
                size * size * itemsize / 60,
                region.image,
                line_source,
                params,
            )
        elif self.dtype == "uint8" and self.mask.all() and _MIN_HISTOGRAM_TAPS <= self.mask.size <= MAX_TAPS:
            region, width = self.source_region(build, src), self.mask.shape[1]
            line_source = self.neighborhood.with_previous_row().line_source(
                build, region, "uint8", 24 - size, wide=True
            )
            columns = build.scratch(line_source.pitch * COLUMN_BYTES, "uint8"), build.scratch(COLUMN_BYTES, "int16")
            params = HistogramRankParams(
                kernel_image(build, out), width, self.rank, build.table(np.tri(16).T, "uint8"), *columns
            )
            run_line_buffer_kernel(
                build, "rank_by_histograms", histogram_rank_kernel(lanes), 12, region.image, line_source, params
            )
        else:
            self._slide(
                build, out, src, cpu.rank_kernel(lanes, self.dtype), cpu.signed_type(self.dtype), itemsize**2 / 20
            )

    def _launch(self, build: OpenCLBuilder, out: Operand, src: Operand, name: str, passes: int) -> None:
        dst, positions = kernel_image(build, out), np.argwhere(self.mask)
        build.launch(
            self.opencl_kernel(build, "filters/rank.cl", name, {"CHANNELS": 0}),
            element_grid(dst),
            8 * passes * len(positions),
            *(dst, *self.neighborhood.opencl_arguments(build, self.source_region(build, src))),
            *(build.table(positions, "int32"), len(positions), self.rank),
        )

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dst, region = kernel_image(build, out), self.source_region(build, src)
        is_usual = self.mask.shape == (3, 3) and self.mask.all() and self.rank == 4
        if extreme := self._as_extreme():
            extreme.on_opencl(build, dst, region)
        elif is_usual and (shape := _linear_opencl.choose_tile(build, "median", self.neighborhood, 18, [dst], region)):
            defines = pixel_defines(self.dtype) | {
                "KIND": _linear_opencl.KINDS.index("median"),
                "RESULT": opencl_type(self.dtype),
            }
            defines |= _linear_opencl.comparison_defines(build, self.dtype)
            _linear_opencl.launch(build, shape, self.neighborhood, defines, [dst], region, out, 0.0, 0, 1, 0)
        else:
            self._launch(build, out, src, "rank", 8 * src.dtype.itemsize)


class MedianBlur(_RankOperator):
    """The median of a rectangle around each pixel.

    size: one odd number or `(height, width)`, up to 255.
    border, border_value: as for `remap`. OpenCV's is "replicate".

    >>> median_blur(np.uint8([[1, 2, 99, 4, 5]]), (1, 3), border="replicate")
    array([[1, 2, 4, 5, 5]], dtype=uint8)
    """

    name = "median_blur"

    def __init__(
        self, src: Spec, size: int | Sequence[int], *, border: BorderMode = "reflect101", border_value: BorderValue = 0
    ) -> None:
        source, self.mask = (
            ImageShape.of("src", src),
            np.ones(checks.kernel_size("size", size, MAX_MASK_SIZE, odd=True), bool),
        )
        self.set_neighborhood(src, source, self.mask.shape, border, border_value)
        self.rank = self.mask.size // 2

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes, borders = image_shapes(1, 3, 1, 5), border_options()
        for size in (3, 3, 3, 5, 5, 5, 7, (1, 3), 1):
            yield Example(random_image(rng, next(shapes), "uint8"), size, **next(borders))
        for shape, size in (((3, 9), 17), ((12, 70, 3), 9), ((2, 1, 1, 1), (3, 31)), ((3, 1100), 11)):
            yield Example(random_image(rng, shape, "uint8"), size, **next(borders))
        for dtype in DTYPES[1:]:
            for size in (3, 5):
                kind = Example if (dtype, size) == ("float32", 3) else ExtraExample
                yield kind(with_special_values(rng, random_image(rng, next(shapes), dtype)), size, **next(borders))


class RankFilter(_RankOperator):
    """The value at one place in the sorted values under a footprint.

    footprint: as for `erode`, up to 255 on a side.
    rank: 0 for the least, and -1 for the greatest; or "median", the upper one if their number is even.
    border, border_value: as for `remap`.

    >>> rank_filter(np.uint8([[5, 1, 9, 3, 7]]), [[1, 1, 0, 1, 1]], 1, border="wrap")
    array([[3, 5, 3, 5, 3]], dtype=uint8)
    """

    name = "rank_filter"

    def __init__(
        self,
        src: Spec,
        footprint: ArrayLike,
        rank: int | Literal["median"] = "median",
        *,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source, self.mask = ImageShape.of("src", src), footprint_mask(footprint, MAX_MASK_SIZE)
        self.set_neighborhood(src, source, self.mask.shape, border, border_value)
        count = int(self.mask.sum())
        middle = isinstance(rank, str) and rank == "median"
        self.rank = count // 2 if middle else checks.integer("rank", rank, -count, count - 1) % count

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes, borders = image_shapes(3, 1), border_options()
        for footprint, rank in (
            (CROSS, "median"),
            (CROSS, 0),
            ((2, 5), -2),
            (3, 1),
            ((10, 8), 70),
            (np.tri(23).tolist(), 260),
        ):
            yield Example(random_image(rng, next(shapes), "uint8"), footprint, rank, **next(borders))
        for dtype in DTYPES[1:]:
            kind = ExtraExample if dtype == "int16" else Example
            yield kind(with_special_values(rng, random_image(rng, next(shapes), dtype)), CROSS, 3, **next(borders))


class SuppressNonMaxima(_RankOperator):
    """Keeps the pixels that are the greatest of their neighbours. The others get the type's lowest value, or -inf.

    As in OpenVX, a pixel may equal those before it in raster order, but must exceed those after it. Nothing outside the
    image counts.

    size: one odd number or `(height, width)`, up to 255.

    >>> suppress_non_maxima(np.uint8([[3, 1, 5, 5, 2]]))
    array([[3, 0, 0, 5, 0]], dtype=uint8)
    """

    name = "suppress_non_maxima"

    def __init__(self, src: Spec, size: int | Sequence[int] = 3) -> None:
        source, self.mask = (
            ImageShape.of("src", src),
            np.ones(checks.kernel_size("size", size, MAX_MASK_SIZE, odd=True), bool),
        )
        self.set_neighborhood(src, source, self.mask.shape, "constant", lowest_value(src.dtype.name))
        self.rank = int(to_keys(np.array(lowest_value(self.dtype), self.dtype)))  # what a suppressed pixel becomes

    def reference(self, src: np.ndarray) -> np.ndarray:
        keys, positions = to_keys(self.padded(src)), np.argwhere(self.mask)
        center, kept = self.tap(keys, *positions[len(positions) // 2]), np.ones((), bool)
        for index, position in enumerate(positions):
            other = self.tap(keys, *position)
            kept = kept & (center >= other if 2 * index < len(positions) else center > other)
        return from_keys(np.where(kept, center, keys.dtype.type(self.rank)), self.dtype).reshape(src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        function = cpu.suppress_kernel(build.variant.lanes, self.dtype)
        self._slide(build, out, src, function, key_type(self.dtype), src.dtype.itemsize / 100)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        self._launch(build, out, src, "suppress", 1)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(1, 1, 2)
        for dtype, size in (
            ("uint8", 3),
            ("uint8", 3),
            ("uint8", (1, 5)),
            ("uint8", 1),
            ("float32", 3),
            ("float32", 7),
        ):
            yield Example(with_special_values(rng, rng.integers(0, 9, next(shapes)).astype(dtype)), size)
        yield from (ExtraExample(random_image(rng, next(shapes), dtype), 5) for dtype in ("uint16", "int16"))


median_blur = Operator(MedianBlur)
rank_filter, suppress_non_maxima = Operator(RankFilter), Operator(SuppressNonMaxima)
