"""The operator `normalize`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ..common.composite import Term, call_operator, index_table, lower_term
from ..common.elementwise import NUMERIC, convert_reference
from ..common.example_data import image_shapes, random_image
from ..common.expression import convert, is_float, number
from ..common.image import ImageShape, as_nhwc
from ..common.layout import ensure_layout
from ..common.mask import check_mask, mask_planes, mask_reference, random_mask, spread_mask
from ..elementwise.select import lookup
from .min_max import MinMax
from .norm import Norm, NormKind, as_one_channel

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

NormalizationMethod = Literal["min_max", NormKind]

_has_quick_lookup = PerBackend(cpu=lambda build: build.variant.lanes >= 16, opencl=lambda build: True)


class Normalize(Declaration):
    """Scales each image, with all its channels alike, to a range or to a norm. It computes in float32.

    method: "min_max" takes the least element to `low` and the greatest to `high`. A flat image becomes `low`. "l1",
        "l2" and "max" make that `norm` equal to `high`. An image of zeros stays so.
    high: by default 1, or for "min_max" the largest value of an integer result.
    dtype: the result's type; by default that of `src`.
    mask: as for `norm`. It chooses the pixels that decide the scale, and all are then scaled.

    >>> normalize(np.uint8([[10, 20, 61]]))
    array([[  0,  50, 255]], dtype=uint8)
    """

    name = "normalize"
    strided = True

    def __init__(
        self,
        src: Spec,
        method: NormalizationMethod = "min_max",
        *,
        low: float = 0.0,
        high: float | None = None,
        dtype: DTypeLike | None = None,
        mask: Spec | None = None,
    ) -> None:
        self.source = ImageShape.of("src", src)
        self.flat = as_one_channel("src", self.source)._replace(ndim=4)
        self.method: Any = checks.choice("method", method, get_args(NormalizationMethod))
        self.dtype = src.dtype.name if dtype is None else checks.element_type("dtype", dtype, NUMERIC)
        if src.dtype.kind == "f" and self.method in ("l1", "l2") and not is_float(self.dtype):
            # The last bits of those norms differ between targets, and integer results may not.
            raise BadArgument("dtype", f"float32, for the {self.method!r} norm of floats", self.dtype)
        if high is None:
            high = np.iinfo(self.dtype).max if self.method == "min_max" and not is_float(self.dtype) else 1.0
        self.low = checks.finite_number("low", low, -1e30, 1e30)
        self.extent = checks.finite_number("high", high, -1e30, 1e30) - self.low
        if self.method != "min_max" and self.low != 0:
            raise BadArgument("low", "0, since a norm only scales", checks.short_repr(low))
        check_mask(mask, self.source)
        self.output = Spec(src.shape, self.dtype)

    def _min_max(self, dtype: np.dtype, is_masked: bool) -> MinMax:
        return MinMax(Spec(self.flat.shape, dtype), mask=Spec(self.flat.shape, "uint8") if is_masked else None)

    def reference(self, src: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        if self.method == "min_max":
            counted = mask_reference(mask, self.source).repeat(self.source.channels, 2)[..., None]
            extremes = self._min_max(src.dtype, True).reference(src.reshape(self.flat.shape), counted)
            least, greatest = (each.astype(np.float32) for each in extremes[:2])
        else:
            least = np.zeros(self.source.batch, np.float32)
            greatest = Norm(Spec(src.shape, src.dtype), kind=self.method).reference(src, None, mask)
        spread = greatest - least
        scale = np.where(spread == 0, np.float32(0), np.float32(self.extent) / spread)
        values = (src.reshape(self.source.batch, -1) - least[:, None]) * scale[:, None] + np.float32(self.low)
        return convert_reference(values, self.dtype).reshape(src.shape)

    def tolerance(self, src: np.ndarray, mask: np.ndarray | None) -> Any:
        is_rounded = src.dtype.kind == "f" and self.method in ("l1", "l2")
        return 2e-6 * np.abs(np.nan_to_num(self.reference(src, mask))) if is_rounded else 0.0

    def _lower_range(self, build: Builder, images: Operand, mask: Operand | None) -> tuple[Term, Term]:
        """Returns the least element of each image, and how far the greatest lies above it."""
        flat = images._replace(shape=self.flat.shape, strides=(*images.strides[:2], 1, 1))
        if mask is not None:
            spread = spread_mask(build, mask_planes(build, mask, self.source), self.source.channels)
            mask = ensure_layout(build, spread).reshaped(self.flat.shape)
        min_max = self._min_max(images.dtype, mask is not None)
        results = [build.temporary(spec) for spec in min_max.outputs]
        lower_into(build, min_max, results, [flat, mask])
        least, greatest = (Term(each.reshaped((self.source.batch, 1, 1, 1))).to("float32") for each in results[:2])
        return least, greatest - least

    def _lower(self, build: Builder, out: Operand, src: Operand, mask: Operand | None) -> None:
        images = as_nhwc(build, src)
        # One image of bytes goes through a table of its 256 levels, which is quicker than converting each pixel.
        uses_table = self.dtype == src.dtype.name == "uint8" and self.source.batch == 1 and _has_quick_lookup(build)
        x = Term(index_table(build, (256,), 0, "uint8") if uses_table else images).to("float32")
        if self.method == "min_max":
            least, spread = self._lower_range(build, images, mask)
            x = x - (least if uses_table else lower_term(build, least))  # This converts it once, not for each pixel.
        else:
            norm = Norm(src.spec, kind=self.method, mask=mask.spec if mask else None)
            norms = build.temporary(norm.output)
            lower_into(build, norm, [norms], [src, None, mask])
            spread = Term(norms.reshaped((self.source.batch, 1, 1, 1)))
        quotient = Term(number(self.extent, "float32")).apply("exact_divide", spread)
        scale = lower_term(build, quotient.where(spread.differs(0), 0))
        scaled = x * scale + self.low if self.low != 0 else x * scale
        result = Term(convert(scaled.expression, self.dtype))
        if uses_table:
            call_operator(build, lookup, images, lower_term(build, result).reshaped((256,)), out=as_nhwc(build, out))
        else:
            lower_term(build, result, as_nhwc(build, out))

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, mask: Operand | None) -> None:
        self._lower(build, out, src, mask)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, mask: Operand | None) -> None:
        self._lower(build, out, src, mask)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(4), image_shapes(1, 3)):
            yield Example(random_image(rng, shape, "uint8") // 3 + 9, high=240.5)
        src = random_image(rng, (2, 5, 37, 3), "uint8")
        yield Example(src // 2, mask=random_mask(rng, src.shape))
        yield Example(src, "l1", high=1e5, mask=random_mask(rng, src.shape))
        yield ExtraExample(random_image(rng, (5, 37), "float32"), low=3.0, dtype="uint8")
        yield ExtraExample(random_image(rng, (5, 37), "float32"), "l2")
        yield ExtraExample(random_image(rng, (5, 37), "int16"), "max", dtype="float32")


normalize = Operator(Normalize)
