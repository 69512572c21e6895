"""The operators `norm` and `count_nonzero`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ...cpu_variants.statistics import norm as cpu
from ..common.composite import Term, lower_term
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.example_data import image_shapes, random_image, with_special_values
from ..common.expression import storage_dtype
from ..common.image import DTYPES, MAX_COUNTED_PIXELS, ImageShape, as_nhwc, band_count, image_argument
from ..common.mask import check_mask, mask_reference, random_mask, zero_outside
from ..elementwise.select import fill_with
from .reduction import ImageReduction

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

NormKind = Literal["l1", "l2", "max"]

_BYTES_PER_NS = 30
_MERGE_NS = 30


def as_one_channel(argument: str, image: ImageShape) -> ImageShape:
    """Returns the shape in which all the elements of a row are its pixels, after checking that they can be counted."""
    if image.height * image.width * image.channels > MAX_COUNTED_PIXELS:
        raise BadArgument(argument, "at most 2**30 elements in an image", f"shape {image.shape}")
    return image._replace(width=image.width * image.channels, channels=1)


class _Total(ImageReduction):
    """Reduces all the elements of each image to one number. A subclass sets `measure`, and `source` as one channel."""

    measure: str

    def total_on_cpu(self, build: CpuBuilder, out: Operand, images: Operand, others: Operand | None) -> None:
        lanes, dtype, batch = build.variant.lanes, images.dtype.name, self.source.batch
        bands = band_count(build, self.source)
        totals = build.temporary(Spec((batch, bands), cpu.total_type(dtype, self.measure)))
        name = f"{self.measure}_total{'_between' if others else ''}_{dtype}"
        kernel = build.kernel(name, cpu.totals_kernel(lanes, dtype, self.measure, others is not None), (1, 2 * lanes))
        ns_per_band = images.spec.nbytes / batch / bands / _BYTES_PER_NS
        build.run(
            kernel, batch * bands, ns_per_band, image_argument(images), image_argument(others or images), bands, totals
        )
        kernel = build.kernel(f"{self.measure}_merge_short", cpu.merge_kernel(dtype == "float32", self.measure), (1,))
        build.run(kernel, batch, _MERGE_NS, totals, bands, build.dense(out, 1))

    def total_on_opencl(self, build: OpenCLBuilder, out: Operand, images: Operand, others: Operand | None) -> None:
        is_real = cpu.total_type(images.dtype.name, self.measure) == "float64"
        self.launch_two_passes(
            build,
            "statistics/norm.cl",
            ("totals", "merge"),
            images,
            [out],
            "float32" if is_real else "int64",
            extra_defines={"MEASURE": cpu.MEASURES.index(self.measure), "DIFFERENCE": others is not None},
            extra_arguments=[others or images],
        )


class Norm(_Total):
    """Returns a norm of all the elements of each image, or of `src - other`, as float32 of shape `()` or `(N,)`.

    other: an image of the same shape and type. The difference of integers does not saturate.
    kind: "l1" sums the sizes, "l2" is the root of the sum of squares, and "max" is the greatest size.
    mask: bool or uint8, `(H, W)` or for a batch `(N, H, W, 1)`. Only the pixels where it is not 0 count.

    >>> norm(np.uint8([[0, 10]]), np.uint8([[3, 6]]))
    array(5., dtype=float32)
    """

    name = "norm"

    def __init__(
        self, src: Spec, other: Spec | None = None, *, kind: NormKind = "l2", mask: Spec | None = None
    ) -> None:
        self.image = ImageShape.of("src", src)
        self.source = as_one_channel("src", self.image)
        if other is not None and other != src:
            raise BadArgument("other", f"{describe(src)}, like src", describe(other))
        self.measure = checks.choice("kind", kind, get_args(NormKind))
        check_mask(mask, self.image)
        self.output = Spec(self.image.batch_shape, "float32")

    def reference(self, src: np.ndarray, other: np.ndarray | None = None, mask: np.ndarray | None = None) -> np.ndarray:
        is_float = src.dtype.kind == "f"
        values = src if is_float else src.astype(np.int64)
        sizes = np.abs(values if other is None else values - other).reshape(self.image[1:])
        sizes = np.where(mask_reference(mask, self.image)[..., None], sizes, 0).astype(float if is_float else np.int64)
        if self.measure == "max":
            totals = sizes.max((1, 2, 3), initial=0)
        else:
            totals = (sizes * sizes if self.measure == "l2" else sizes).sum((1, 2, 3))
        totals = totals if is_float else totals.astype(np.float32)
        return np.reshape(np.sqrt(totals) if self.measure == "l2" else totals, self.output.shape).astype(np.float32)

    def tolerance(self, src: np.ndarray, *others: Any) -> Any:
        is_rounded = cpu.total_type(src.dtype.name, self.measure) == "float64"
        return 1e-6 * np.nan_to_num(self.reference(src, *others), posinf=0) if is_rounded else 0.0

    def _masked(self, build: Builder, src: Operand, other: Operand | None, mask: Operand | None) -> tuple[Operand, Any]:
        return zero_outside(build, src, mask, self.image), other and zero_outside(build, other, mask, self.image)

    def on_cpu(
        self, build: CpuBuilder, out: Operand, src: Operand, other: Operand | None, mask: Operand | None
    ) -> None:
        if not src.size:
            return fill_with(build, out, 0)
        self.total_on_cpu(build, out, *self._masked(build, src, other, mask))

    def on_opencl(
        self, build: OpenCLBuilder, out: Operand, src: Operand, other: Operand | None, mask: Operand | None
    ) -> None:
        if not src.size:
            return fill_with(build, out, 0)
        self.total_on_opencl(build, out, *self._masked(build, src, other, mask))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(4), image_shapes(1, 3)):
            pair = (random_image(rng, shape, "uint8") for _ in "ab")
            yield Example(*pair)
        yield Example(np.full((1, 17000), 255, np.uint8), kind="l1")
        src = random_image(rng, (2, 5, 37, 3), "uint8")
        yield Example(src, kind="l1", mask=random_mask(rng, src.shape)[0, ..., 0])
        for dtype in DTYPES:
            for kind in get_args(NormKind):
                a, b = (random_image(rng, (5, 37), dtype) for _ in "ab")
                yield (Example if (dtype, kind) == ("float32", "l2") else ExtraExample)(a, kind=kind)
                yield (Example if (dtype, kind) == ("int16", "max") else ExtraExample)(a, b, kind=kind)
        for kind in get_args(NormKind):
            yield ExtraExample(with_special_values(rng, random_image(rng, (9, 2, 3, 1), "float32")), kind=kind)


class CountNonzero(_Total):
    """Counts the elements of each image that are not 0, as int32 of shape `()` or `(N,)`. NaN counts.

    src: an image of any type.

    >>> count_nonzero(np.uint8([[0, 7, 255]]))
    array(2, dtype=int32)
    """

    name = "count_nonzero"
    measure = "count"

    def __init__(self, src: Spec) -> None:
        self.source = as_one_channel("src", ImageShape.of("src", src, ALL_DTYPES))
        self.output = Spec(self.source.batch_shape, "int32")

    def reference(self, src: np.ndarray) -> np.ndarray:
        return np.reshape(np.count_nonzero(src.reshape(self.source[1:]), (1, 2, 3)), self.output.shape)

    def _countable(self, build: Builder, src: Operand) -> Operand:
        """Returns the images in a type that the kernels take."""
        images = as_nhwc(build, src).viewed_as(storage_dtype(src.dtype))
        if images.dtype.name in DTYPES:
            return images
        return lower_term(build, Term(images).differs(0), build.temporary(Spec(images.shape, "uint8")))

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        if not src.size:
            return fill_with(build, out, 0)
        self.total_on_cpu(build, out, self._countable(build, src), None)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        if not src.size:
            return fill_with(build, out, 0)
        self.total_on_opencl(build, out, self._countable(build, src), None)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for dtype, shape in zip(("uint8", "uint8", "bool", "uint8"), image_shapes(1, 3)):
            yield Example(random_values(rng, dtype, shape))
        yield Example(np.ones((1, 17000), np.uint8))
        for dtype in ("int16", "float32", "int64"):
            yield ExtraExample(with_special_values(rng, random_values(rng, dtype)))


norm = Operator(Norm)
count_nonzero = Operator(CountNonzero)
