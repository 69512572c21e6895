"""`erode` and `dilate`, which take the minimum and the maximum under a footprint, and their combinations."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Border, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.filters.tap_arithmetic import Arithmetic
from ..common.composite import Term, call_operator, lower_term
from ..common.elementwise import convert_reference, random_values
from ..common.example_data import border_options, image_shapes, random_image, with_special_values
from ..common.expression import storage_dtype
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape, Padding, as_nhwc, image_argument
from ..common.neighborhood import (
    MAX_MASK_SIZE,
    MAX_SEPARABLE_SIZE,
    Neighborhood,
    Region,
    StencilOperator,
    check_anchor,
    is_mask_shape,
)
from ..elementwise.arithmetic import subtract
from .stages import MIN_SPLIT_TAPS, Stage, separable_stages
from .taps import TapFilter

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

MorphologyBorder = Literal[BorderMode, "ignore"]
MorphologyOperation = Literal["open", "close", "gradient", "top_hat", "black_hat"]

CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
MAX_ITERATIONS = 1023

_OPENING, _CLOSING = ("minimum", "maximum"), ("maximum", "minimum")
# An operation is one chain of filters, or the difference of two. An empty chain is the source itself.
_CHAINS: dict[str, tuple[tuple[str, ...], ...]] = {
    "open": (_OPENING,),
    "close": (_CLOSING,),
    "gradient": (("maximum",), ("minimum",)),
    "top_hat": ((), _OPENING),
    "black_hat": (_CLOSING, ()),
}

_AddFilter = Callable[[TapFilter, Image, Region], None]


def footprint_mask(value: ArrayLike, max_size: int) -> np.ndarray:
    """Returns a footprint, given as a size or as a mask, as a boolean array."""
    is_pair = isinstance(value, list | tuple) and len(value) == 2 and all(isinstance(n, numbers.Number) for n in value)
    if is_pair or isinstance(value, numbers.Number):
        return np.ones(checks.kernel_size("footprint", value, max_size), bool)
    expected = f"a size, or a mask of 1 to {MAX_MASK_SIZE} on a side"
    mask = checks.coefficients("footprint", value, expected, is_mask_shape)
    if not mask.any():
        raise BadArgument("footprint", "a mask with something in it", "only zeros")
    return symbolic.pin(mask != 0)


def min_max_filter(kind: str, neighborhood: Neighborhood, dtype: str, mask: np.ndarray) -> TapFilter:
    """Returns the "minimum" or "maximum" filter under a mask. A full rectangle is separable."""
    height, width = mask.shape
    arithmetic = Arithmetic.of(kind, dtype)
    if not mask.all() or (min(height, width) == 1 and width < MIN_SPLIT_TAPS):
        return TapFilter(neighborhood, arithmetic, [Stage.of(mask)])
    stages = separable_stages([1] * height, [1] * width)
    fixed_weights = (1,) * width if height == width in (3, 5) else ()
    return TapFilter(neighborhood, arithmetic, stages, fixed_weights=fixed_weights)


def _neutral_value(kind: str, dtype: np.dtype) -> float:
    """Returns the value that never decides a minimum, or a maximum."""
    if dtype.kind == "f":
        return np.inf if kind == "minimum" else -np.inf
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return high if kind == "minimum" else low


def _repeated_footprint(mask: np.ndarray, halo: Border, iterations: int) -> tuple[np.ndarray, Border, int]:
    """Returns a mask, its halo and how often to apply it. A repeated rectangle becomes one larger rectangle."""
    if iterations and not mask.all():
        return mask, halo, iterations
    top, bottom, left, right = (side * iterations for side in halo)
    shape = top + 1 + bottom, left + 1 + right
    if max(shape) > MAX_SEPARABLE_SIZE:
        expected = f"few enough that the rectangle grows to at most {MAX_SEPARABLE_SIZE} on a side"
        raise BadArgument("iterations", expected, str(iterations))
    return np.ones(shape, bool), Border(top, bottom, left, right), 1


class _Morphology(StencilOperator):
    chains: tuple[tuple[str, ...], ...]

    def declare(
        self,
        src: Spec,
        footprint: ArrayLike,
        anchor: Sequence[int] | None,
        iterations: int,
        border: MorphologyBorder,
        border_value: BorderValue,
    ) -> None:
        self.source = source = ImageShape.of("src", src, (*DTYPES, "bool"))
        self.dtype = storage_dtype(src.dtype)
        mask = footprint_mask(footprint, MAX_SEPARABLE_SIZE)
        iterations = symbolic.pin(checks.integer("iterations", iterations, 0, MAX_ITERATIONS))
        mask, halo, self.repeats = _repeated_footprint(mask, check_anchor(anchor, mask.shape), iterations)
        ignores_outside = isinstance(border, str) and border == "ignore"
        self.filters = {}
        for kind in {kind for chain in self.chains for kind in chain}:
            rule = ("constant", _neutral_value(kind, src.dtype)) if ignores_outside else (border, border_value)
            self.neighborhood = Neighborhood(halo, Padding.of(*rule, src.dtype, source.channels))
            self.filters[kind] = min_max_filter(kind, self.neighborhood, self.dtype, mask)
        self.output, self.whole_axes = src, source.channel_axes
        self.border = Border(*(side * self.repeats * max(map(len, self.chains)) for side in halo))

    def _passes(self, chain: Sequence[str]) -> list[TapFilter]:
        return [self.filters[kind] for kind in chain for _ in range(self.repeats)]

    def reference(self, src: np.ndarray) -> np.ndarray:
        results = []
        for chain in self.chains:
            images = src.reshape(self.source[1:]).astype(self.dtype)
            for each in self._passes(chain):
                images = each.reference(images)
            results.append(images.astype(src.dtype).reshape(src.shape))
        if len(results) == 1:
            return results[0]
        a, b = results
        if src.dtype == bool:
            return a > b
        return a - b if src.dtype.kind == "f" else convert_reference(a.astype(np.int64) - b, src.dtype)

    def _lower_chain(
        self, build: Builder, add_filter: _AddFilter, chain: Sequence[str], out: Operand, images: Operand
    ) -> None:
        """Adds the passes of a chain. All but the last make whole images, in two temporaries by turns."""
        *earlier, last = self._passes(chain)
        spares = [build.temporary(images.spec) for _ in earlier[:2]]
        whole = symbolic.span(self.source.height), symbolic.span(self.source.width)
        for index, each in enumerate(earlier):
            add_filter(each, image_argument(spares[index % 2]), Region(image_argument(images), *whole))
            images = spares[index % 2]
        _, rows, columns = self.source.window(build.window)
        add_filter(last, image_argument(out), Region(image_argument(images), rows, columns))

    def _lower(self, build: Builder, add_filter: _AddFilter, out: Operand, src: Operand) -> None:
        batch, rows, columns = self.source.window(build.window)
        images, result = as_nhwc(build, src, batch).viewed_as(self.dtype), as_nhwc(build, out).viewed_as(self.dtype)
        if len(self.chains) == 1:
            self._lower_chain(build, add_filter, self.chains[0], result, images)
            return
        terms = []
        for chain in self.chains:
            if chain:
                terms.append(build.temporary(result.spec))
                self._lower_chain(build, add_filter, chain, terms[-1], images)
            else:
                terms.append(images.sliced(1, rows).sliced(2, columns))
        if src.dtype == bool:
            lower_term(build, Term(terms[0]).differs(0) & Term(terms[1]).equals(0), result)
        else:
            call_operator(build, subtract, *terms, out=result)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        self._lower(build, lambda each, dst, region: each.on_cpu(build, self.name, dst, region), out, src)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        self._lower(build, lambda each, dst, region: each.on_opencl(build, dst, region), out, src)


class _Extremum(_Morphology):
    kind: ClassVar[str]

    def __init__(
        self,
        src: Spec,
        footprint: ArrayLike = 3,
        *,
        anchor: Sequence[int] | None = None,
        iterations: int = 1,
        border: MorphologyBorder = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        self.chains = ((self.kind,),)
        self.declare(src, footprint, anchor, iterations, border, border_value)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(1, 3, 1, 5)
        borders = border_options()
        # Between them, erode and dilate reach both fixed sizes in a quick test run.
        quick_dtype, quick_size = {"minimum": ("float32", 5), "maximum": ("uint16", 3)}[cls.kind]
        for footprint in (quick_size, quick_size, CROSS, (2, 7), (1, 30), 9, rng.integers(0, 2, (6, 5)).tolist(), 1):
            yield Example(random_image(rng, next(shapes), "uint8"), footprint, **next(borders))
        disc = (np.hypot(*np.ogrid[-5:6, -4:6]) < 5.1).tolist()
        yield Example(random_image(rng, (14, 150, 3), "uint8"), disc, **next(borders))
        for dtype in DTYPES:
            for footprint in (3, 5, (4, 13)):
                kind = Example if (dtype, footprint) == (quick_dtype, 3) else ExtraExample
                yield kind(with_special_values(rng, random_image(rng, next(shapes), dtype)), footprint, **next(borders))
        yield Example(random_image(rng, (9, 35), "uint8"), CROSS, anchor=(2, 0), iterations=4, border="ignore")
        yield Example(random_values(rng, "bool", (9, 35)), (1, 2), anchor=(0, 0), iterations=2, border="ignore")


class Erode(_Extremum):
    """Replaces each pixel with the minimum under a footprint.

    src: an image, which may also be bool.
    footprint: a size, `(height, width)`, or a mask of up to 255 in each dimension.
    anchor: the `(x, y)` in the footprint that lies on the pixel; by default its centre.
    iterations: how many times to apply it. A rectangle is instead applied once, at the size that it would grow to.
    border, border_value: as for `remap`. With "ignore", nothing outside the image counts, as in OpenCV.

    >>> erode(np.uint8([[9, 9, 1, 9, 9]]), (1, 3))
    array([[9, 1, 1, 1, 9]], dtype=uint8)
    """

    name = "erode"
    kind = "minimum"


class Dilate(_Extremum):
    """Replaces each pixel with the maximum under a footprint, which is not mirrored.

    src, footprint, anchor, iterations, border, border_value: as for `erode`.

    >>> dilate(np.uint8([[0, 0, 7, 0, 0]]), [[1, 1, 0]])
    array([[0, 0, 7, 7, 0]], dtype=uint8)
    """

    name = "dilate"
    kind = "maximum"


class Morphology(_Morphology):
    """Combines erosion and dilation under one footprint. Differences saturate.

    operation: "open" erodes and then dilates, which removes bright specks. "close" dilates and then erodes, which
        fills dark ones. "gradient" is the dilation minus the erosion, "top_hat" the image minus its opening, and
        "black_hat" the closing minus the image.
    src, footprint, anchor, border, border_value: as for `erode`.
    iterations: of each erosion and each dilation.

    >>> morphology(np.uint8([[0, 9, 0, 7, 7, 7, 0]]), "open", (1, 3), border="ignore")
    array([[0, 0, 0, 7, 7, 7, 0]], dtype=uint8)
    """

    name = "morphology"

    def __init__(
        self,
        src: Spec,
        operation: MorphologyOperation,
        footprint: ArrayLike = 3,
        *,
        anchor: Sequence[int] | None = None,
        iterations: int = 1,
        border: MorphologyBorder = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        self.chains = _CHAINS[checks.choice("operation", operation, _CHAINS)]
        self.declare(src, footprint, anchor, iterations, border, border_value)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        footprints = (CROSS, (2, 7), 7, CROSS, (4, 2))
        for operation, footprint, shape, border in zip(_CHAINS, footprints, image_shapes(1, 3), border_options()):
            yield Example(random_image(rng, shape, "uint8"), operation, footprint, iterations=2, **border)
        yield Example(random_values(rng, "bool", (9, 35)), "gradient", (1, 2), anchor=(0, 0), border="ignore")
        yield ExtraExample(random_image(rng, (9, 35), "float32"), "top_hat", border="ignore")


erode = Operator(Erode)
dilate = Operator(Dilate)
morphology = Operator(Morphology)
