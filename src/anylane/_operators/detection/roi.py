"""Region-of-interest pooling, which reduces each of some boxes to a fixed grid of bins."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.detection import roi as cpu
from ..common.composite import Term, constant_table, index_table, lower_term
from ..common.elementwise import convert_reference
from ..common.example_data import random_tensor
from ..common.expression import convert
from ..common.layout import LayoutAgnostic, channels_last, ensure_layout, output_in_layout, reshape_or_copy
from ..nn.operands import cpu_feature_map, opencl_feature_map
from ..tensors.gather import check_indices, lower_index_check
from .nms import random_boxes

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

RoiMode = Literal["mean", "max"]
_Coordinates = TypeVar("_Coordinates", np.ndarray, Term)  # One formula serves both the reference and the lowering.

_MAX_BINS = 1024  # on one axis
_MAX_SAMPLES = 2**22  # along one axis of a bin. Beyond this, float32 cannot position them to within a pixel
_CHANNELS_LAST = channels_last(4)
_Y_THEN_X = (1, 0)  # where a box's first corner has each axis. Its second corner has them two later
_READS_PER_NANOSECOND = 16
_OPENCL_OPERATIONS_PER_READ = 32


def _lower_to_int32(build: Builder, term: Term) -> Operand:
    return lower_term(build, Term(convert(term.expression, "int32")))


def _round(x: _Coordinates) -> _Coordinates:
    """Rounds to whole numbers, with halves away from zero."""
    if isinstance(x, Term):
        return (x + 0.5).apply("floor").where(x >= 0, (x - 0.5).apply("ceil"))
    return np.where(x >= 0, np.floor(x + np.float32(0.5)), np.ceil(x - np.float32(0.5)))


def _at_least(x: _Coordinates, minimum: float) -> _Coordinates:
    if isinstance(x, Term):
        return x.apply("maximum", minimum)
    return np.maximum(x, np.float32(minimum))


class _RoiWork(NamedTuple):
    """The arguments of a kernel. Axes of `Samples` are for `roi_align`, and `Bins` for pooling whole pixels."""

    src: Operand
    out: Operand
    params: cpu.RoiParams
    y: cpu.Samples | cpu.Bins
    x: cpu.Samples | cpu.Bins


def _pool_on_cpu(build: CpuBuilder, name: str, work: _RoiWork, reads_per_bin: int) -> None:
    boxes, channels, rows, columns = work.out.shape
    lanes = build.variant.lanes
    make_kernel = cpu.roi_align_kernel if name == "roi_align" else cpu.roi_pool_kernel
    kernel = build.kernel(name, make_kernel(lanes), (lanes,))
    ns_per_row = columns * channels * reads_per_bin / _READS_PER_NANOSECOND
    src, out = cpu_feature_map(work.src), cpu_feature_map(work.out)
    build.run(kernel, boxes * rows, ns_per_row, src, out, work.params, work.y, work.x)


def _pool_on_opencl(build: OpenCLBuilder, name: str, work: _RoiWork, reads_per_bin: int) -> None:
    boxes, channels, rows, columns = work.out.shape
    is_align = name == "roi_align"
    defines = {"ALIGN": is_align, "WINDOW_MARGIN": cpu.WINDOW_MARGIN}
    kernel = build.kernel("detection/roi.cl", "roi_align" if is_align else "roi_pool", defines)
    operations = _OPENCL_OPERATIONS_PER_READ * reads_per_bin
    src, out = opencl_feature_map(work.src), opencl_feature_map(work.out)
    build.launch(kernel, (channels * columns, rows, boxes), operations, src, out, work.params, work.y, work.x)


_pool = PerBackend(cpu=_pool_on_cpu, opencl=_pool_on_opencl)


class _RoiLayer(LayoutAgnostic):
    takes_max = False
    is_position_sensitive = False  # whether each bin has channels of its own
    samples = 0  # along each axis of a bin, or 0 for one at each pixel

    def declare_regions(
        self, src: Spec, boxes: Spec, images: Spec | None, size: int | Sequence[int], scale: float
    ) -> None:
        checks.tensor("src", src, "(N, C, H, W)", None, None, None, None)
        if not src.size or symbolic.maximum(*src.shape[2:]) > 2**15:
            raise BadArgument("src", "no empty axis, and maps of at most 32768 by 32768", f"shape {src.shape}")
        checks.tensor("boxes", boxes, "(R, 4)", None, 4)
        if images:
            checks.dtype("images", images, "int32", "int64")
            if images.shape != boxes.shape[:1]:
                raise BadArgument("images", f"shape {boxes.shape[:1]}", f"shape {images.shape}")
        self.bins = symbolic.per_call(checks.kernel_size)("size", size, _MAX_BINS)
        self.scale = symbolic.per_call(np.float32)(checks.finite_number("scale", scale, 0))
        channels, remainder = divmod(src.shape[1], math.prod(self.bins) if self.is_position_sensitive else 1)
        if remainder:
            raise BadArgument("src", f"a multiple of {math.prod(self.bins)} channels", f"shape {src.shape}")
        self.output = Spec((boxes.shape[0], channels, *self.bins), "float32")

    def reference_bins(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Returns the (C, rows, columns) result for one box of one image."""
        raise NotImplementedError

    def reference(self, src: np.ndarray, boxes: np.ndarray, images: np.ndarray | None) -> np.ndarray:
        if images is None:
            images = np.zeros(len(boxes), int)
        check_indices(f"{self.name}: images", images, 0, len(src) - 1)
        result = np.zeros(self.output.shape)
        for index, (n, box) in enumerate(zip(images, boxes)):
            result[index] = self.reference_bins(src[n], box)
        return result

    def tolerance(self, src: np.ndarray, boxes: np.ndarray, images: np.ndarray | None) -> float:
        return 2.0**-19 * np.abs(src).max()

    def preferred_order(self, *arrays: Operand | None) -> Sequence[int]:
        return _CHANNELS_LAST

    def lower_pooling(
        self, build: Builder, out: Operand, src: Operand, images: Operand | None, axes: Sequence[cpu.Samples | cpu.Bins]
    ) -> None:
        boxes, channels, rows, columns = out.shape
        if images:
            image_indices = lower_index_check(build, f"{self.name}: images", images, 0, src.shape[0] - 1)
        else:
            image_indices = constant_table(build, boxes, 0, "int64")
        params = cpu.RoiParams(image_indices, src.shape[0], channels, self.takes_max)
        # A sample reads four pixels. Without a fixed number of them, the estimate is for a box that fills the map.
        reads_per_bin = 4 * self.samples**2 if self.samples else math.prod(src.shape[2:]) // (rows * columns) + 4
        with output_in_layout(build, out, 1, _CHANNELS_LAST) as result:
            _pool(build, self.name, _RoiWork(src, result, params, *axes), reads_per_bin)

    @classmethod
    def example(cls, rng: np.random.Generator, channels: int, size: int | Sequence[int], **options: Any) -> Example:
        boxes = random_boxes(rng, 20, size=40) - 4
        boxes[:4] = [[0, 0, 0, 0], [90, 90, 99, 99], [20, 20, 5, 5], [-1e30, np.nan, 1e30, np.inf]]
        src = random_tensor(rng, 2, channels, 13, 15)
        return Example(src, boxes, size, rng.integers(0, 2, 20), scale=0.5, **options)


class RoiAlign(_RoiLayer):
    """ONNX's RoiAlign: `(R, C, *size)`, each bin the mean of bilinear samples. It has no rounding to whole pixels.

    boxes: `(R, 4)`, as left, top, right and bottom. `scale` takes them to the map's pixels.
    images: `(R,)`, which image of `src` each box is in. By default, the first.
    samples: along each axis of a bin. With 0, one for each pixel that it spans.
    mode: "mean", or "max" for the greatest weighted pixel.
    aligned: whether a pixel's centre is at +0.5. Otherwise it is at +0, and a box is at least a pixel wide.

    >>> roi_align(np.float32([[[[0, 10, 20, 30]]]]), np.float32([[1, 0, 3, 1]]), 1)
    array([[[[15.]]]], dtype=float32)
    """

    name = "roi_align"

    def __init__(
        self,
        src: Spec,
        boxes: Spec,
        size: int | Sequence[int],
        images: Spec | None = None,
        *,
        scale: float = 1.0,
        samples: int = 0,
        mode: RoiMode = "mean",
        aligned: bool = True,
    ) -> None:
        self.declare_regions(src, boxes, images, size, scale)
        self.samples = checks.integer("samples", samples, 0, 1024)
        self.aligned = checks.flag("aligned", aligned)
        self.takes_max = checks.choice("mode", mode, get_args(RoiMode)) == "max"
        self.pixel_offset = 0.5 if self.aligned else 0.0
        self.min_length = -np.inf if self.aligned else 1.0  # of a box

    def _window(self, size: int) -> int:
        """Returns the most samples of a bin that are visited, along an axis of the map of this size."""
        return self.samples or size + cpu.WINDOW_MARGIN

    def _axis_taps(
        self, low: np.float32, high: np.float32, bins: int, size: int
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns the indices and weights, as (bins, samples), of the two pixels around each sample that is visited."""
        start, end = (edge * self.scale - np.float32(self.pixel_offset) for edge in (low, high))
        bin_size = np.maximum(end - start, np.float32(self.min_length)) / np.float32(bins)
        count = self.samples or int(convert_reference(np.clip(np.ceil(bin_size), 0, _MAX_SAMPLES), "int32"))
        window = min(count, self._window(size))
        bin_starts = start + np.arange(bins, dtype=np.float32)[:, None] * bin_size
        skipped = np.floor(np.fmin(np.fmax(-bin_starts - np.float32(cpu.WINDOW_MARGIN // 2), 0), count - window))
        samples = skipped + np.arange(window, dtype=np.float32)
        x = bin_starts + (samples + np.float32(0.5)) * bin_size / np.float32(count)
        is_inside = (x >= -1) & (x <= size)
        x = np.clip(np.nan_to_num(x), 0, size - 1).astype(np.float64)
        first = x.astype(int)
        weight = is_inside / (1 if self.takes_max else count)
        return [(first, weight * (1 - (x - first))), (np.minimum(first + 1, size - 1), weight * (x - first))]

    def reference_bins(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        left, top, right, bottom = box
        y_taps = self._axis_taps(top, bottom, self.bins[0], image.shape[1])
        x_taps = self._axis_taps(left, right, self.bins[1], image.shape[2])
        weighted = np.array(  # (taps, C, rows, y samples, columns, x samples)
            [
                image[:, y[..., None, None], x] * np.multiply.outer(y_weights, x_weights)
                for (y, y_weights), (x, x_weights) in itertools.product(y_taps, x_taps)
            ]
        )
        if not weighted.size:
            return np.zeros(self.output.shape[1:])
        return weighted.max((0, 3, 5)) if self.takes_max else weighted.sum((0, 3, 5))

    def lower(self, build: Builder, out: Operand, src: Operand, boxes: Operand, images: Operand | None) -> None:
        edges = build.temporary(boxes.transposed().spec)
        lower_term(build, Term(boxes.transposed()) * self.scale - self.pixel_offset, edges)
        axes = []
        for coordinate, bins, size in zip(_Y_THEN_X, self.bins, src.shape[2:]):
            start, end = edges.at(0, coordinate), edges.at(0, coordinate + 2)
            length = _at_least(Term(end) - start, self.min_length)
            bin_sizes = lower_term(build, length.apply("exact_divide", bins))
            if self.samples:
                counts = constant_table(build, bin_sizes.size, self.samples, "int32")
            else:
                counts = _lower_to_int32(build, Term(bin_sizes).apply("ceil").clipped(0, _MAX_SAMPLES))
            axes.append(cpu.Samples(start, bin_sizes, counts, self._window(size)))
        self.lower_pooling(build, out, ensure_layout(build, src, 1, _CHANNELS_LAST), images, axes)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield cls.example(rng, 19, (2, 3))
        yield cls.example(rng, 3, 2, samples=2, mode="max", aligned=False)


class _WholePixelPool(_RoiLayer):
    """A pooling whose bins are rounded outwards to whole pixels."""

    def span(self, low: _Coordinates, high: _Coordinates) -> tuple[_Coordinates, _Coordinates]:
        """Returns where a box starts along one axis of the map, and its length."""
        raise NotImplementedError

    def _bin_slices(self, low: np.ndarray, high: np.ndarray, bins: int, size: int) -> list[slice]:
        start, length = self.span(low, high)
        edges = np.arange(bins + 1, dtype=np.float32) * length / np.float32(bins) + start
        starts = np.clip(convert_reference(np.floor(edges[:-1]), "int32"), 0, size)
        ends = np.clip(convert_reference(np.ceil(edges[1:]), "int32"), 0, size)
        return list(map(slice, starts, ends))

    def reference_bins(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        left, top, right, bottom = box
        _, height, width = image.shape
        y_slices = self._bin_slices(top, bottom, self.bins[0], height)
        x_slices = self._bin_slices(left, right, self.bins[1], width)
        result = np.zeros(self.output.shape[1:])
        for i, j in np.ndindex(self.bins):
            planes = image.reshape(-1, *self.bins, height, width)[:, i, j] if self.is_position_sensitive else image
            pixels = planes[:, y_slices[i], x_slices[j]]
            if pixels.size and self.takes_max:
                result[:, i, j] = np.fmax.reduce(pixels, (1, 2), initial=-np.inf)
            elif pixels.size:
                result[:, i, j] = pixels.mean((1, 2), float)
        return result

    def lower(self, build: Builder, out: Operand, src: Operand, boxes: Operand, images: Operand | None) -> None:
        if self.is_position_sensitive:
            by_bin = reshape_or_copy(build, src, (src.shape[0], out.shape[1], *self.bins, *src.shape[2:]))
            by_bin = ensure_layout(build, by_bin, 1, channels_last(6))
            src = by_bin.at(2, 0).at(2, 0)
            bin_strides = by_bin.strides[2:4]
        else:
            src = ensure_layout(build, src, 1, _CHANNELS_LAST)
            bin_strides = (0, 0)
        planes = ensure_layout(build, boxes.transposed())  # A row with every box suits vectors better than a short one.
        axes = []
        for coordinate, bins, stride in zip(_Y_THEN_X, self.bins, bin_strides):
            start, length = self.span(Term(planes.at(0, coordinate)), Term(planes.at(0, coordinate + 2)))
            offsets = (length * index_table(build, [bins + 1, 1], 0, "float32")).apply("exact_divide", bins)
            edges = lower_term(build, offsets + start)
            starts = _lower_to_int32(build, Term(edges.sliced(0, symbolic.span(bins))).apply("floor"))
            ends = _lower_to_int32(build, Term(edges.sliced(0, symbolic.span(1, bins + 1))).apply("ceil"))
            starts, ends = (ensure_layout(build, each.transposed()) for each in (starts, ends))
            axes.append(cpu.Bins(starts, ends, stride))
        self.lower_pooling(build, out, src, images, axes)


class RoiPool(_WholePixelPool):
    """Fast R-CNN's pooling: the greatest in each bin of whole pixels, or 0 in an empty one.

    Arguments are as for `roi_align`.

    >>> roi_pool(np.float32([[[[0, 10, 20, 30]]]]), np.float32([[0, 0, 3, 0]]), (1, 2))
    array([[[[10., 30.]]]], dtype=float32)
    """

    name = "roi_pool"
    takes_max = True

    def __init__(
        self, src: Spec, boxes: Spec, size: int | Sequence[int], images: Spec | None = None, *, scale: float = 1.0
    ) -> None:
        self.declare_regions(src, boxes, images, size, scale)

    def span(self, low: _Coordinates, high: _Coordinates) -> tuple[_Coordinates, _Coordinates]:
        start = _round(low * self.scale)
        return start, _at_least(_round(high * self.scale) - start + 1, 1)

    def tolerance(self, src: np.ndarray, boxes: np.ndarray, images: np.ndarray | None) -> float:
        return 0.0

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield cls.example(rng, 19, (2, 3))


class PsRoiPool(_WholePixelPool):
    """R-FCN's position-sensitive pooling: the mean of each bin, from channels of its own.

    Channel c of bin (i, j) comes from channel `(c * rows + i) * columns + j`. Arguments are as for `roi_align`.

    >>> ps_roi_pool(np.float32([[[[2, 4, 0, 0]], [[0, 0, 10, 20]]]]), np.float32([[0, 0, 3, 0]]), (1, 2))
    array([[[[ 3., 15.]]]], dtype=float32)
    """

    name = "ps_roi_pool"
    is_position_sensitive = True

    def __init__(
        self, src: Spec, boxes: Spec, size: int | Sequence[int], images: Spec | None = None, *, scale: float = 1.0
    ) -> None:
        self.declare_regions(src, boxes, images, size, scale)

    def span(self, low: _Coordinates, high: _Coordinates) -> tuple[_Coordinates, _Coordinates]:
        start = _round(low) * self.scale
        return start, _at_least((_round(high) + 1) * self.scale - start, 0.1)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield cls.example(rng, 54, (2, 3))
        yield cls.example(rng, 4, 2)


roi_align = Operator(RoiAlign)
roi_pool = Operator(RoiPool)
ps_roi_pool = Operator(PsRoiPool)
