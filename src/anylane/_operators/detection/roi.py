"""Pooling each of some boxes to a fixed grid of bins."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.detection import roi as cpu
from ..common.composite import Term, index_table, lower_term
from ..common.elementwise import convert_reference
from ..common.example_data import random_tensor
from ..common.expression import convert
from ..common.layout import LayoutAgnostic, channels_last, ensure_layout, output_in_layout, reshape_or_copy
from ..nn.operands import cpu_feature_map, opencl_feature_map
from ..tensors.gather import check_indices, lower_index_check
from .nms import random_boxes

_MAX_BINS = 1024  # on one axis
_MAX_SAMPLES = 2**22  # along one side of a bin. Beyond this, float32 cannot place them to within a pixel
_CHANNELS_LAST = channels_last(4)
_F = np.float32


def _lower_to_int32(build: Any, term: Term) -> Operand:
    return ensure_layout(build, lower_term(build, Term(convert(term.expression, "int32"))))


def _round_term(x: Term) -> Term:
    """Halves go away from zero."""
    return (x + 0.5).apply("floor").where(x >= 0, (x - 0.5).apply("ceil"))


def _round_array(x: np.ndarray) -> np.ndarray:
    return np.where(x >= 0, np.floor(x + _F(0.5)), np.ceil(x - _F(0.5)))


class _RoiLayer(LayoutAgnostic):
    takes_max = False
    samples = 0  # along each side of a bin, or 0 for one at each pixel

    def regions(
        self, src: Spec, boxes: Spec, images: Spec | None, size: Any, scale: Any, per_bin: bool = False
    ) -> None:
        checks.tensor("src", src, "(N, C, H, W)", None, None, None, None)
        if not src.size or max(src.shape[2:]) > 2**15:
            raise BadArgument("src", "no empty axis, and maps of at most 32768 by 32768", f"shape {src.shape}")
        checks.tensor("boxes", boxes, "(R, 4)", None, 4)
        if images:
            checks.dtype("images", images, "int32", "int64")
            if images.shape != boxes.shape[:1]:
                raise BadArgument("images", f"shape {boxes.shape[:1]}", f"shape {images.shape}")
        self.bins, self.scale = (
            checks.kernel_size("size", size, _MAX_BINS),
            _F(checks.finite_number("scale", scale, 0)),
        )
        channels, rest = divmod(src.shape[1], math.prod(self.bins) if per_bin else 1)
        if rest:
            raise BadArgument("src", f"a multiple of {math.prod(self.bins)} channels", f"shape {src.shape}")
        self.output = Spec((boxes.shape[0], channels, *self.bins), "float32")

    def each_box(self, src: np.ndarray, boxes: np.ndarray, images: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        images = np.zeros(len(boxes), int) if images is None else images
        check_indices(f"{self.name}: images", images, 0, len(src) - 1)
        return ((src[n], box) for n, box in zip(images, boxes))

    def tolerance(self, src: np.ndarray, boxes: np.ndarray, images: Any) -> Any:
        return (self.name != "roi_pool") * 2.0**-19 * np.abs(src).max()

    def preferred_order(self, *arrays: Any) -> Sequence[int]:
        return _CHANNELS_LAST

    def launch(self, build: Any, out: Operand, src: Operand, images: Operand | None, *axes: Any) -> None:
        (count, channels, rows, columns), aligns = out.shape, self.name == "roi_align"
        which = (
            lower_index_check(build, f"{self.name}: images", images, 0, src.shape[0] - 1)
            if images
            else build.table(np.zeros(count, np.int64))
        )
        regions, area = (
            cpu.RoiParams(which, src.shape[0], channels, self.takes_max),
            4 * self.samples**2 or math.prod(src.shape[2:]) // (rows * columns) + 4,
        )
        with output_in_layout(build, out, 1, _CHANNELS_LAST) as result:
            if build.hook == "on_cpu":
                lanes = build.variant.lanes
                kernel = build.kernel(
                    self.name, (cpu.roi_align_kernel if aligns else cpu.roi_pool_kernel)(lanes), (lanes,)
                )
                build.run(
                    kernel,
                    count * rows,
                    columns * channels * area / 16,
                    cpu_feature_map(src),
                    cpu_feature_map(result),
                    regions,
                    *axes,
                )
            else:
                kernel = build.kernel(
                    "detection/roi.cl",
                    "roi_align" if aligns else "roi_pool",
                    {"ALIGN": aligns, "WINDOW_MARGIN": cpu.WINDOW_MARGIN},
                )
                build.launch(
                    kernel,
                    (channels * columns, rows, count),
                    32 * area,
                    opencl_feature_map(src),
                    opencl_feature_map(result),
                    regions,
                    *axes,
                )

    @classmethod
    def example(cls, rng: "np.random.Generator", channels: int, size: Any, **options: Any) -> Example:
        boxes = random_boxes(rng, 20, side=40) - 4
        boxes[:4] = [[0, 0, 0, 0], [90, 90, 99, 99], [20, 20, 5, 5], [-1e30, np.nan, 1e30, np.inf]]
        return Example(
            random_tensor(rng, 2, channels, 13, 15), boxes, size, rng.integers(0, 2, 20), scale=0.5, **options
        )


class RoiAlign(_RoiLayer):
    """ONNX's RoiAlign: `(R, C, *size)`, each bin the mean of bilinear samples. It has no rounding to whole pixels.

    boxes: `(R, 4)`, as left, top, right and bottom. `scale` takes them to the map's pixels.
    images: `(R,)`, which image of `src` each box is in. By default, the first.
    samples: along each side of a bin. With 0, one for each pixel that it spans.
    mode: "mean", or "max" for the greatest weighted pixel.
    aligned: whether a pixel's middle is at +0.5. Otherwise it is at +0, and a box is at least a pixel wide.

    >>> roi_align(np.float32([[[[0, 10, 20, 30]]]]), np.float32([[1, 0, 3, 1]]), 1)
    array([[[[15.]]]], dtype=float32)
    """

    name = "roi_align"

    def __init__(
        self,
        src: Spec,
        boxes: Spec,
        size: Any,
        images: Spec | None = None,
        *,
        scale: float = 1.0,
        samples: int = 0,
        mode: str = "mean",
        aligned: bool = True,
    ) -> None:
        self.regions(src, boxes, images, size, scale)
        self.samples, self.aligned = checks.integer("samples", samples, 0, 1024), checks.flag("aligned", aligned)
        self.takes_max = checks.choice("mode", mode, ("mean", "max")) == "max"

    def _taps(self, low: Any, high: Any, bins: int, side: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The indices and weights of the two pixels around each sample of each bin. Far ones are left out."""
        start, end = (each * self.scale - _F(0.5 * self.aligned) for each in (low, high))
        size = np.maximum(end - start, _F(-np.inf if self.aligned else 1)) / _F(bins)
        count = self.samples or int(convert_reference(np.clip(np.ceil(size), 0, _MAX_SAMPLES), "int32"))
        starts, window = start + np.arange(bins, dtype=_F)[:, None] * size, min(count, self._window(side))
        skipped = np.floor(np.fmin(np.fmax(-starts - _F(cpu.WINDOW_MARGIN // 2), 0), count - window))
        x = starts + (skipped + np.arange(window, dtype=_F) + _F(0.5)) * size / _F(count)
        inside, x = (x >= -1) & (x <= side), np.clip(np.nan_to_num(x), 0, side - 1).astype(np.float64)
        first, weight = x.astype(int), inside / (1 if self.takes_max else count)
        return [(first, weight * (1 - (x - first))), (np.minimum(first + 1, side - 1), weight * (x - first))]

    def _window(self, side: int) -> int:
        return self.samples or side + cpu.WINDOW_MARGIN

    def reference(self, src: np.ndarray, boxes: np.ndarray, images: Any) -> np.ndarray:
        result = np.zeros(self.output.shape)
        for out, (image, box) in zip(result, self.each_box(src, boxes, images)):
            taps = (
                self._taps(box[k], box[k + 2], bins, side) for k, bins, side in zip((1, 0), self.bins, src.shape[2:])
            )
            parts = np.array(
                [
                    image[:, y[..., None, None], x] * np.multiply.outer(v, u)
                    for (y, v), (x, u) in itertools.product(*taps)
                ]
            )
            if parts.size:
                out[...] = parts.max((0, 3, 5)) if self.takes_max else parts.sum((0, 3, 5))
        return result

    def lower(self, build: Any, out: Operand, src: Operand, boxes: Operand, images: Operand | None) -> None:
        axes, edges = (
            [],
            lower_term(
                build,
                Term(boxes.transposed()) * self.scale - 0.5 * self.aligned,
                build.temporary(boxes.transposed().spec),
            ),
        )
        for k, bins, side in zip((1, 0), self.bins, src.shape[2:]):
            length = (Term(edges.at(0, k + 2)) - edges.at(0, k)).apply("maximum", -np.inf if self.aligned else 1)
            sizes = lower_term(build, length.apply("exact_divide", bins))
            counts = (
                _lower_to_int32(build, Term(sizes).apply("ceil").clipped(0, _MAX_SAMPLES)) if not self.samples else None
            )
            counts = counts or build.table(np.full(sizes.shape, self.samples, np.int32))
            axes.append(cpu.Samples(edges.at(0, k), sizes, counts, self._window(side)))
        self.launch(build, out, ensure_layout(build, src, 1, _CHANNELS_LAST), images, *axes)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield cls.example(rng, 19, (2, 3))
        yield cls.example(rng, 3, 2, samples=2, mode="max", aligned=False)


class _WholePixelPool(_RoiLayer):
    def span(self, low: Any, high: Any, nearest: Any, greater: Any) -> tuple[Any, Any]:
        """Where a box starts on the map, and its length. It serves arrays and terms alike."""
        raise NotImplementedError

    def _edges(self, low: Any, high: Any, bins: int, side: int) -> Iterator[slice]:
        start, length = self.span(low, high, _round_array, np.maximum)
        cuts = np.arange(bins + 1, dtype=_F) * length / _F(bins) + start
        return map(
            slice,
            *(np.clip(convert_reference(each, "int32"), 0, side) for each in (np.floor(cuts[:-1]), np.ceil(cuts[1:]))),
        )

    def reference(self, src: np.ndarray, boxes: np.ndarray, images: Any) -> np.ndarray:
        result, channels = np.zeros(self.output.shape), self.output.shape[1]
        for out, (image, box) in zip(result, self.each_box(src, boxes, images)):
            edges = (
                enumerate(self._edges(box[k], box[k + 2], *pair)) for k, *pair in zip((1, 0), self.bins, src.shape[2:])
            )
            for (i, rows), (j, columns) in itertools.product(*edges):
                own = image if self.takes_max else image.reshape(channels, *self.bins, *src.shape[2:])[:, i, j]
                if (part := own[:, rows, columns]).size:
                    out[:, i, j] = (
                        np.fmax.reduce(part, (1, 2), initial=-np.inf) if self.takes_max else part.mean((1, 2), float)
                    )
        return result

    def lower(self, build: Any, out: Operand, src: Operand, boxes: Operand, images: Operand | None) -> None:
        bin_strides = (0, 0)
        if self.takes_max:
            src = ensure_layout(build, src, 1, _CHANNELS_LAST)
        else:
            split = reshape_or_copy(build, src, (src.shape[0], out.shape[1], *self.bins, *src.shape[2:]))
            split = ensure_layout(build, split, 1, channels_last(6))
            src, bin_strides = split.at(2, 0).at(2, 0), (split.strides[2], split.strides[3])
        axes = []
        for k, bins, stride in zip((1, 0), self.bins, bin_strides):
            near, far = (Term(boxes.sliced(1, range(at, at + 1))) for at in (k, k + 2))
            start, length = self.span(near, far, _round_term, lambda a, b: a.apply("maximum", b))
            cuts = lower_term(
                build, (length * index_table(build, [bins + 1], 0, "float32")).apply("exact_divide", bins) + start
            )
            low, high = (Term(cuts.sliced(1, range(first, first + bins))) for first in range(2))
            axes.append(
                cpu.Bins(_lower_to_int32(build, low.apply("floor")), _lower_to_int32(build, high.apply("ceil")), stride)
            )
        self.launch(build, out, src, images, *axes)


class RoiPool(_WholePixelPool):
    """Fast R-CNN's pooling: the greatest in each bin of whole pixels, or 0 in an empty one.

    Arguments are as for `roi_align`.

    >>> roi_pool(np.float32([[[[0, 10, 20, 30]]]]), np.float32([[0, 0, 3, 0]]), (1, 2))
    array([[[[10., 30.]]]], dtype=float32)
    """

    name, takes_max = "roi_pool", True

    def __init__(self, src: Spec, boxes: Spec, size: Any, images: Spec | None = None, *, scale: float = 1.0) -> None:
        self.regions(src, boxes, images, size, scale)

    def span(self, low: Any, high: Any, nearest: Any, greater: Any) -> tuple[Any, Any]:
        return nearest(low * self.scale), greater(nearest(high * self.scale) - nearest(low * self.scale) + 1, 1)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield cls.example(rng, 19, (2, 3))


class PsRoiPool(_WholePixelPool):
    """R-FCN's position-sensitive pooling: the mean of each bin, from channels of its own.

    Channel c of bin (i, j) comes from channel `(c * rows + i) * columns + j`. Arguments are as for `roi_align`.

    >>> ps_roi_pool(np.float32([[[[2, 4, 0, 0]], [[0, 0, 10, 20]]]]), np.float32([[0, 0, 3, 0]]), (1, 2))
    array([[[[ 3., 15.]]]], dtype=float32)
    """

    name = "ps_roi_pool"

    def __init__(self, src: Spec, boxes: Spec, size: Any, images: Spec | None = None, *, scale: float = 1.0) -> None:
        self.regions(src, boxes, images, size, scale, per_bin=True)

    def span(self, low: Any, high: Any, nearest: Any, greater: Any) -> tuple[Any, Any]:
        start = nearest(low) * self.scale
        return start, greater((nearest(high) + 1) * self.scale - start, _F(0.1))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield cls.example(rng, 54, (2, 3))


roi_align, roi_pool, ps_roi_pool = map(Operator, (RoiAlign, RoiPool, PsRoiPool))
