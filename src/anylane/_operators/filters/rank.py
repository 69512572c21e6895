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
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.filters import rank as cpu
from ...cpu_variants.filters.rank_histogram import COLUMN_BYTES, MAX_TAPS, HistogramRankParams, histogram_rank_kernel
from ...cpu_variants.filters.sorting_networks import median_of_sorted_columns, sorting_network
from ...cpu_variants.simd.sort_keys import key_type
from ..common.example_data import border_options, image_shapes, random_image, with_special_values
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape, element_grid, kernel_image, pixel_defines
from ..common.neighborhood import MAX_MASK_SIZE, Region, StencilOperator, run_line_buffer_kernel
from ..common.sort_keys import from_keys, lowest_value, prefers_floats_to_keys, to_keys
from . import _linear_opencl
from .morphology import CROSS, footprint_mask, min_max_filter
from .taps import TapFilter

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_MIN_HISTOGRAM_TAPS = 80  # From this many taps, histograms are faster than counting.
_HISTOGRAM_LINES_IN_CACHE = 24  # This stands for the column histograms, however tall the window is.
_HISTOGRAM_NS_PER_ELEMENT = 12
_MEDIAN_TAP_BYTES_PER_NS = 60
_RANK_TAPS_PER_NS = 20  # For uint8. A wider type has both more bits to find and fewer lanes.
_SUPPRESS_TAP_BYTES_PER_NS = 100
_OPERATIONS_PER_TAP = 8
_MEDIAN_TAPS = {3: 18, 5: 118}  # A vectorised OpenCL median of each size costs about as much as this many taps.
_HISTOGRAM_GROUPS = ((32, 1), (64, 1), (8, 1), (1, 1))
_MIN_HISTOGRAM_ROWS = 32  # for an OpenCL work-item, which first counts a whole window
_HISTOGRAM_WALK_TAPS = 32  # Walking across all the bins costs about as much as this many taps.


class _MaskOperator(StencilOperator):
    """An operator that compares the pixels under a mask. A subclass calls `set_neighborhood`, and sets `mask`."""

    mask: np.ndarray

    def _run_on_taps(
        self,
        build: CpuBuilder,
        out: Operand,
        src: Operand,
        function: Callable[..., None],
        line_dtype: str,
        ns_per_tap: float,
        rank: int,
    ) -> None:
        """Adds a CPU kernel that takes `RankParams`."""
        region = self.source_region(build, src)
        line_source = self.neighborhood.line_source(build, region, line_dtype, extra_lines=0)
        rows, columns = np.nonzero(self.mask)
        params = cpu.RankParams(
            dst=kernel_image(build, out),
            rows=build.table(rows, "int32"),
            columns=build.table(columns * region.image.channels, "int64"),
            taps=len(rows),
            rank=rank,
            offsets=build.scratch(len(rows), "int64"),
        )
        name = f"{self.name}_{self.dtype}"
        run_line_buffer_kernel(build, name, function, ns_per_tap * len(rows), region.image, line_source, params)

    def _launch_on_taps(
        self, build: OpenCLBuilder, out: Operand, src: Operand, name: str, passes: int, rank: int
    ) -> None:
        """Adds a kernel from filters/rank.cl, which reads each tap `passes` times."""
        dst = kernel_image(build, out)
        kernel = self.opencl_kernel(build, "filters/rank.cl", name, {"CHANNELS": 0})
        source_arguments = self.neighborhood.opencl_arguments(build, self.source_region(build, src))
        positions = build.table(np.argwhere(self.mask), "int32")
        taps = positions.shape[0]
        operations = _OPERATIONS_PER_TAP * passes * taps
        build.launch(kernel, element_grid(dst), operations, dst, source_arguments, positions, taps, rank)


class _RankOperator(_MaskOperator):
    """Selects the value at position `rank` among the sorted values under the mask."""

    rank: int

    def reference(self, src: np.ndarray) -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(to_keys(self.padded(src)), self.mask.shape, (1, 2))
        rows = [np.partition(row[..., self.mask], self.rank)[..., self.rank] for row in windows.swapaxes(0, 1)]
        return from_keys(np.stack(rows, 1), self.dtype).reshape(src.shape)

    def _as_min_max_filter(self) -> TapFilter | None:
        """Returns the equivalent erosion or dilation, if the rank is the first or the last."""
        if self.rank not in (0, int(self.mask.sum()) - 1):
            return None
        return min_max_filter("maximum" if self.rank else "minimum", self.neighborhood, self.dtype, self.mask)

    @property
    def _is_small_median(self) -> bool:
        """Whether there is a sorting network for it."""
        return self.mask.shape in ((3, 3), (5, 5)) and bool(self.mask.all()) and self.rank == self.mask.size // 2

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        if min_max := self._as_min_max_filter():
            min_max.on_cpu(build, self.name, kernel_image(build, out), self.source_region(build, src))
        elif self._is_small_median:
            self._run_sorting_network(build, out, src)
        elif self.dtype == "uint8" and self.mask.all() and _MIN_HISTOGRAM_TAPS <= self.mask.size <= MAX_TAPS:
            self._run_histograms(build, out, src)
        else:
            function = cpu.rank_kernel(build.variant.lanes, self.dtype)
            ns_per_tap = src.dtype.itemsize**2 / _RANK_TAPS_PER_NS
            self._run_on_taps(build, out, src, function, cpu.signed_type(self.dtype), ns_per_tap, self.rank)

    def _run_sorting_network(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        size = len(self.mask)
        taps = self.mask.size
        region = self.source_region(build, src)
        compares_floats = prefers_floats_to_keys(build, self.dtype)
        line_dtype = self.dtype if compares_floats else key_type(self.dtype)
        line_source = self.neighborhood.line_source(build, region, line_dtype, taps)
        params: Any = cpu.MedianParams(kernel_image(build, out), build.scratch(taps * line_source.pitch, line_dtype))
        name = f"median_{self.dtype}_{size}"
        if compares_floats:
            function = cpu.float_median_kernel(build.variant.lanes, size)
            params = cpu.FloatMedianParams(params, build.scratch(1, "int64"))
        else:
            function = cpu.median_kernel(build.variant.lanes, self.dtype, size)
        ns_per_element = taps * src.dtype.itemsize / _MEDIAN_TAP_BYTES_PER_NS
        run_line_buffer_kernel(build, name, function, ns_per_element, region.image, line_source, params)

    def _run_histograms(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        height, width = self.mask.shape
        region = self.source_region(build, src)
        extra_lines = _HISTOGRAM_LINES_IN_CACHE - height
        line_source = self.neighborhood.with_previous_row().line_source(build, region, "uint8", extra_lines, wide=True)
        params = HistogramRankParams(
            dst=kernel_image(build, out),
            width=width,
            rank=self.rank,
            increments=build.table(np.tri(16).T, "uint8"),
            columns=build.scratch(line_source.pitch * COLUMN_BYTES, "uint8"),
            sums=build.scratch(COLUMN_BYTES, "int16"),
        )
        function = histogram_rank_kernel(build.variant.lanes)
        run_line_buffer_kernel(
            build, "rank_by_histograms", function, _HISTOGRAM_NS_PER_ELEMENT, region.image, line_source, params
        )

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dst = kernel_image(build, out)
        region = self.source_region(build, src)
        if min_max := self._as_min_max_filter():
            min_max.on_opencl(build, dst, region)
        elif self._is_small_median and self._try_small_median_kernel(build, dst, region):
            return
        elif self.dtype == "uint8" and self.mask.all() and build.is_large(out.size):
            self._launch_histograms(build, dst, region)
        else:
            bits = 8 * src.dtype.itemsize
            self._launch_on_taps(build, out, src, "rank", bits, self.rank)

    def _launch_histograms(self, build: OpenCLBuilder, dst: Image, region: Region) -> None:
        height, width = self.mask.shape
        defines = pixel_defines("uint8") | {"SMALL": fits_int32(region.image.data, dst.data)}
        kernel, group = build.grouped_kernel(
            "filters/rank_histogram.cl", "rank_by_histograms", [], _HISTOGRAM_GROUPS, lambda _: defines
        )
        rows = max(_MIN_HISTOGRAM_ROWS, 2 * height)
        operations = _OPERATIONS_PER_TAP * (height * width + rows * (2 * width + _HISTOGRAM_WALK_TAPS))
        source_arguments = self.neighborhood.opencl_arguments(build, region)
        window = height, width, self.rank, rows
        build.launch(kernel, element_grid(dst, rows), operations, dst, source_arguments, window, group=group)

    def _try_small_median_kernel(self, build: OpenCLBuilder, dst: Image, region: Region) -> bool:
        """Adds the vectorised median if the image suits it, and returns whether it did."""
        size = len(self.mask)
        tile = _linear_opencl.choose_tile(build, "median", self.neighborhood, _MEDIAN_TAPS[size], [dst], region)
        if tile is None:
            return False
        defines = pixel_defines(self.dtype)
        defines |= {"KIND": _linear_opencl.KINDS.index("median"), "RESULT": opencl_type(self.dtype)}
        defines |= _linear_opencl.comparison_defines(build, self.dtype)
        if size > 3:
            select, defines["MEDIAN_WIRE"] = median_of_sorted_columns(size)
            for name, wires in (("SORT", sorting_network(size)), ("SELECT", select)):
                defines[f"{name}(EXCHANGE)"] = " ".join(f"EXCHANGE({a}, {b})" for a, b in zip(wires[::2], wires[1::2]))
        unused_weights = dst.data
        epilogue = _linear_opencl.OpenCLEpilogue()
        _linear_opencl.launch_small(build, tile, self.neighborhood, defines, [dst], region, unused_weights, epilogue)
        return True


class MedianBlur(_RankOperator):
    """Replaces each pixel with the median of a rectangle around it.

    size: one odd number or `(height, width)`, up to 255.
    border, border_value: as for `remap`. OpenCV's is "replicate".

    >>> median_blur(np.uint8([[1, 2, 99, 4, 5]]), (1, 3), border="replicate")
    array([[1, 2, 4, 5, 5]], dtype=uint8)
    """

    name = "median_blur"

    def __init__(
        self, src: Spec, size: int | Sequence[int], *, border: BorderMode = "reflect101", border_value: BorderValue = 0
    ) -> None:
        source = ImageShape.of("src", src)
        self.mask = np.ones(checks.kernel_size("size", size, MAX_MASK_SIZE, odd=True), bool)
        self.set_neighborhood(src, source, self.mask.shape, border, border_value)
        self.rank = self.mask.size // 2

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(1, 3, 1, 5)
        borders = border_options()
        for size in (3, 3, 3, 5, 5, 5, 7, (1, 3), 1):
            yield Example(random_image(rng, next(shapes), "uint8"), size, **next(borders))
        for shape, size in (((3, 9), 17), ((12, 70, 3), 9), ((2, 1, 1, 1), (3, 31)), ((3, 1100), 11)):
            yield Example(random_image(rng, shape, "uint8"), size, **next(borders))
        for dtype in DTYPES[1:]:
            for size in (3, 5):
                kind = Example if (dtype, size) == ("float32", 3) else ExtraExample
                yield kind(with_special_values(rng, random_image(rng, next(shapes), dtype)), size, **next(borders))


class RankFilter(_RankOperator):
    """Replaces each pixel with the value of a given rank among those under a footprint.

    footprint: as for `erode`, up to 255 in each dimension.
    rank: 0 for the minimum, and -1 for the maximum; or "median", which is the upper one of an even count.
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
        source = ImageShape.of("src", src)
        self.mask = footprint_mask(footprint, MAX_MASK_SIZE)
        self.set_neighborhood(src, source, self.mask.shape, border, border_value)
        count = int(self.mask.sum())
        is_median = isinstance(rank, str) and rank == "median"
        self.rank = count // 2 if is_median else checks.integer("rank", rank, -count, count - 1) % count

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(3, 1)
        borders = border_options()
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


class SuppressNonMaxima(_MaskOperator):
    """Keeps the pixels that are local maxima. The others get the type's lowest value, or -inf.

    As in OpenVX, a pixel may equal those before it in raster order, but must exceed those after it. Nothing outside the
    image counts.

    size: one odd number or `(height, width)`, up to 255.

    >>> suppress_non_maxima(np.uint8([[3, 1, 5, 5, 2]]))
    array([[3, 0, 0, 5, 0]], dtype=uint8)
    """

    name = "suppress_non_maxima"

    def __init__(self, src: Spec, size: int | Sequence[int] = 3) -> None:
        source = ImageShape.of("src", src)
        self.mask = np.ones(checks.kernel_size("size", size, MAX_MASK_SIZE, odd=True), bool)
        self.set_neighborhood(src, source, self.mask.shape, "constant", lowest_value(src.dtype.name))
        self.suppressed_key = int(to_keys(np.array(lowest_value(self.dtype), self.dtype)))

    def reference(self, src: np.ndarray) -> np.ndarray:
        keys = to_keys(self.padded(src))
        positions = np.argwhere(self.mask)
        center = self.tap(keys, *positions[len(positions) // 2])
        kept = np.ones((), bool)
        for index, position in enumerate(positions):
            other = self.tap(keys, *position)
            kept = kept & (center >= other if 2 * index < len(positions) else center > other)
        return from_keys(np.where(kept, center, keys.dtype.type(self.suppressed_key)), self.dtype).reshape(src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        function = cpu.suppress_kernel(build.variant.lanes, self.dtype)
        ns_per_tap = src.dtype.itemsize / _SUPPRESS_TAP_BYTES_PER_NS
        self._run_on_taps(build, out, src, function, key_type(self.dtype), ns_per_tap, self.suppressed_key)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        self._launch_on_taps(build, out, src, "suppress", passes=1, rank=self.suppressed_key)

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
rank_filter = Operator(RankFilter)
suppress_non_maxima = Operator(SuppressNonMaxima)
