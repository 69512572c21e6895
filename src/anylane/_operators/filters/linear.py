"""Weighted sums of neighbours: `filter2d`, `separable_filter`, `box_blur` and `gaussian_blur`."""

from __future__ import annotations

import array
import math
import numbers
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ...cpu_variants.filters.tap_arithmetic import Arithmetic, Epilogue
from ..common.example_data import border_options, image_shapes, random_image
from ..common.image import DTYPES, DTYPES_OR_FLOAT64, BorderMode, BorderValue, ImageShape
from ..common.neighborhood import MAX_MASK_SIZE, MAX_SEPARABLE_SIZE, Neighborhood, is_mask_shape
from .gaussian_weights import DEFAULT_GAUSSIANS, Q15_ONE, gaussian_weights, gaussian_weights_q15
from .stages import Stage, separable_stages
from .taps import TapFilter, TapFilterOperator

_RANGES = {name: (float(np.iinfo(name).min), float(np.iinfo(name).max)) for name in DTYPES if name != "float32"}
_FLOAT_RESULTS = {"float32": ("float32", "float64"), "float64": ("float64",)}  # for each type of source
_MAX_Q15_SIZE = 31  # Each tap may lose 1/256 of a level, so longer kernels use float32.


@symbolic.per_call
def _rounded_to_float32(weights: list[float]) -> list[float]:
    return array.array("f", weights).tolist()


@symbolic.per_call
def _check_integer_sums(source: str, stages: list[list[float]], offset: float) -> bool:
    """Checks that stages with these weights cannot overflow. Returns whether their sums are whole and fit int16."""
    low, high = _RANGES[source]
    peak = 0.0  # the largest magnitude after any stage, with the offset added
    for weights in stages:
        low, high = (
            math.fsum([weight * (low if weight > 0 else high) for weight in weights]),
            math.fsum([weight * (high if weight > 0 else low) for weight in weights]),
        )
        peak = max(peak, high + abs(offset), abs(offset) - low)
    if peak > 2**30:
        raise BadArgument("kernel", "weights whose sums stay within 2**30, or a float32 result", f"up to {peak:g}")
    is_whole = offset.is_integer() and all(weight.is_integer() for weights in stages for weight in weights)
    return is_whole and high > low and peak < 2**15


def _result_type(source: str, dtype: DTypeLike | None) -> str:
    allowed = _FLOAT_RESULTS.get(source, (*DTYPES_OR_FLOAT64, "int32"))
    return source if dtype is None else checks.element_type("dtype", dtype, allowed)


def weighted_filter(
    neighborhood: Neighborhood, source: str, dtype: DTypeLike | None, stages: list[Stage], offset: float = 0.0
) -> TapFilter:
    """Returns a weighted sum in floating point, or in 16-bit integers where those give exactly the same result."""
    result = _result_type(source, dtype)
    if result not in _FLOAT_RESULTS:
        stages = [stage._replace(weights=_rounded_to_float32(stage.weights)) for stage in stages]
        fits_int16 = _check_integer_sums(source, [stage.weights for stage in stages], offset)
        if fits_int16 and source == "uint8" and result in ("uint8", "int16"):
            epilogue = Epilogue(bias=symbolic.to_int(offset))
            return TapFilter(neighborhood, Arithmetic.of("integer", source, result), stages, epilogue)
    return TapFilter(neighborhood, Arithmetic.of("float", source, result), stages, Epilogue(offset))


class Filter2d(TapFilterOperator):
    """Replaces each pixel with the sum of its neighbours, weighted by `kernel`.

    The kernel is not mirrored, as in OpenCV: `out[y, x]` is the sum of
    `kernel[i, j] * src[y + i - h // 2, x + j - w // 2]`.

    kernel: `(h, w)` numbers, up to 255 in each dimension.
    anchor: the `(x, y)` in the kernel that lies on the pixel, instead of `(w // 2, h // 2)`.
    offset: a number that is added before the result is rounded and saturated.
    dtype: the result's type; by default that of `src`.
    border, border_value: as for `remap`.

    >>> filter2d(np.uint8([[0, 0, 10, 0, 0]]), [[1, 2, -3]], dtype="int16")
    array([[  0, -30,  20,  10,   0]], dtype=int16)
    """

    name = "filter2d"

    def __init__(
        self,
        src: Spec,
        kernel: ArrayLike,
        *,
        anchor: Sequence[int] | None = None,
        offset: float = 0.0,
        dtype: DTypeLike | None = None,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of("src", src, DTYPES_OR_FLOAT64)
        expected = f"a matrix of 1 to {MAX_MASK_SIZE} on a side"
        weights = checks.coefficients("kernel", kernel, expected, is_mask_shape)
        self.set_neighborhood(src, source, weights.shape, border, border_value, anchor)
        self.filter = weighted_filter(
            self.neighborhood, self.dtype, dtype, [Stage.of(weights)], checks.finite_number("offset", offset)
        )
        self.output = Spec(src.shape, self.filter.arithmetic.result)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(1, 3, 1, 5)
        borders = border_options()
        for size in ((3, 3), (1, 1), (11, 3), (2, 4), (7, 9), (1, 6)):
            src = random_image(rng, next(shapes), "uint8")
            yield Example(src, rng.normal(0.1, 0.3, size).tolist(), offset=3.5, **next(borders))
            yield Example(src, rng.integers(-1, 3, size).tolist(), offset=-2, **next(borders))
        yield Example(random_image(rng, (3, 1500, 3), "uint8"), rng.normal(0.1, 0.3, (3, 5)).tolist(), **next(borders))
        yield Example(random_image(rng, next(shapes), "float32"), rng.normal(0, 1, (3, 4)).tolist(), **next(borders))
        for source in DTYPES[:3]:
            for dtype in (*DTYPES, "int32"):
                kind = Example if (source, dtype) in (("uint16", "int16"), ("int16", "uint16")) else ExtraExample
                yield kind(
                    random_image(rng, next(shapes), source), [[0.5, -1], [0, 2.25]], dtype=dtype, **next(borders)
                )
        yield Example(random_image(rng, (9, 32), "uint8"), rng.normal(0.1, 0.3, (3, 4)).tolist(), anchor=(3, 0))
        yield ExtraExample(random_image(rng, (9, 35), "float32"), [[0.1, -1], [0, 2.25]], dtype="float64")


@symbolic.per_call
def _is_weighted_mean(weights: list[float]) -> bool:
    return len(weights) <= _MAX_Q15_SIZE and min(weights) >= 0 and abs(math.fsum(weights) - 1) < 1e-5


@symbolic.per_call
def _rounded_to_q15(weights: list[float]) -> list[float]:
    """The largest weight takes up the rounding error, so that they still sum to 1."""
    rounded: list[float] = [round(weight * Q15_ONE) for weight in weights]
    largest = weights.index(max(weights))
    rounded[largest] = min(rounded[largest] + Q15_ONE - sum(rounded), Q15_ONE - 1)
    return rounded


class SeparableFilter(TapFilterOperator):
    """Applies `filter2d` with the kernel `numpy.outer(down, across)`, in `h + w` steps instead of `h * w`.

    down, across: the vertical and the horizontal weights, up to 1023 of each.
    anchor, offset, dtype, border, border_value: as for `filter2d`.
    fixed_point: whether a weighted mean of uint8, with up to 31 weights on each axis, may be summed in 16 bits, as
        `gaussian_blur` does. That is faster, and some pixels differ by one level.

    >>> separable_filter(np.uint8([[0, 0, 40, 0, 0]]), [1], [0.25, 0.5, 0.25])
    array([[ 0, 10, 20, 10,  0]], dtype=uint8)
    """

    name = "separable_filter"

    def __init__(
        self,
        src: Spec,
        down: ArrayLike,
        across: ArrayLike,
        *,
        anchor: Sequence[int] | None = None,
        offset: float = 0.0,
        dtype: DTypeLike | None = None,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
        fixed_point: bool = False,
    ) -> None:
        def is_line(shape: tuple[int, ...]) -> bool:
            return 0 < math.prod(shape) == max(shape, default=0) <= MAX_SEPARABLE_SIZE

        source = ImageShape.of("src", src, DTYPES_OR_FLOAT64)
        expected = f"a row or column of 1 to {MAX_SEPARABLE_SIZE} weights"
        weights = [checks.coefficients(*pair, expected, is_line) for pair in (("down", down), ("across", across))]
        self.set_neighborhood(src, source, (weights[0].size, weights[1].size), border, border_value, anchor)
        lines = [each.ravel().tolist() for each in weights]
        offset = checks.finite_number("offset", offset)
        result = _result_type(self.dtype, dtype)
        allows_q15 = checks.flag("fixed_point", fixed_point) and self.dtype == result == "uint8" and offset == 0
        if allows_q15 and all(map(_is_weighted_mean, lines)):
            stages = separable_stages(*map(_rounded_to_q15, lines))
            self.filter = TapFilter(self.neighborhood, Arithmetic.of("q15", result), stages)
        else:
            self.filter = weighted_filter(self.neighborhood, self.dtype, result, separable_stages(*lines), offset)
        self.output = Spec(src.shape, self.filter.arithmetic.result)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(3, 1, 2)
        borders = border_options()
        for dtype, down, across in (("uint8", 3, 11), ("uint8", 24, 1), ("float32", 1, 2), ("float32", 5, 40)):
            src = random_image(rng, next(shapes), dtype)
            yield Example(src, *(rng.normal(1 / n, 0.2, n).tolist() for n in (down, across)), **next(borders))
        yield Example(
            random_image(rng, next(shapes), "uint8"), [3, 0, -3], [1, 7, 2, -4], dtype="int16", **next(borders)
        )
        yield Example(random_image(rng, (9, 70, 3), "uint8"), [1], [0.6, 0, 0.3, 0.1], fixed_point=True)


class BoxBlur(TapFilterOperator):
    """Replaces each pixel with the mean of a rectangle around it. Halves round up.

    size: one number or `(height, width)`, up to 1023. For integer images the time hardly depends on it.
    anchor, border, border_value: as for `filter2d`.

    >>> box_blur(np.uint8([[0, 0, 30, 0, 0]]), (1, 3))
    array([[ 0, 10, 10, 10,  0]], dtype=uint8)
    """

    name = "box_blur"

    def __init__(
        self,
        src: Spec,
        size: int | Sequence[int],
        *,
        anchor: Sequence[int] | None = None,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of("src", src, DTYPES_OR_FLOAT64)
        height, width = checks.kernel_size("size", size, MAX_SEPARABLE_SIZE)
        self.set_neighborhood(src, source, (height, width), border, border_value, anchor)
        overflows_int32 = self.dtype != "uint8" and height * width >= 2**15
        if src.dtype.kind == "f" or overflows_int32:
            stages = separable_stages([1 / height] * height, [1 / width] * width)
            self.filter = weighted_filter(self.neighborhood, self.dtype, None, stages)
        else:
            self.filter = TapFilter.box(self.neighborhood, self.dtype)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(1, 3, 1, 6)
        borders = border_options()
        for size in (3, 3, 5, 5, 7, (2, 9), (4, 4), 15, (3, 23), 1, 17, (31, 2), 51, 92):
            yield Example(random_image(rng, next(shapes), "uint8"), size, **next(borders))
        yield Example(random_image(rng, (3, 4300), "uint8"), 3, **next(borders))
        yield Example(random_image(rng, (9, 1700, 2), "uint8"), 11, **next(borders))
        for dtype in DTYPES[1:]:
            for size in (2, (5, 11)):
                kind = ExtraExample if dtype == "uint16" else Example
                yield kind(random_image(rng, next(shapes), dtype), size, **next(borders))
        yield Example(random_image(rng, (9, 32), "uint8"), (4, 11), anchor=(0, 3))


def gaussian_filter(neighborhood: Neighborhood, dtype: str, sigmas: tuple[float, ...] | None = None) -> TapFilter:
    """Returns a Gaussian blur in the cheapest arithmetic that is accurate enough."""
    height, width = neighborhood.size
    if dtype == "uint8" and sigmas is None and height == width in (3, 5):
        return TapFilter.fixed_mean(neighborhood, dtype, DEFAULT_GAUSSIANS[symbolic.pin(width)])
    axes = neighborhood.size, sigmas or (None, None)
    if dtype == "uint8" and height <= _MAX_Q15_SIZE and width <= _MAX_Q15_SIZE:
        return TapFilter(neighborhood, Arithmetic.of("q15", dtype), separable_stages(*map(gaussian_weights_q15, *axes)))
    return weighted_filter(neighborhood, dtype, None, separable_stages(*map(gaussian_weights, *axes)))


def _is_zero(value: object) -> bool:
    return isinstance(value, numbers.Real) and value == 0


class GaussianBlur(TapFilterOperator):
    """Blurs an image with a Gaussian kernel.

    size: one odd number or `(height, width)`, up to 1023. None covers three sigmas for uint8, and four otherwise.
    sigma: one number or `(vertical, horizontal)`. If it is None or 0, it follows from the size, as in OpenCV.
    border, border_value: as for `remap`.

    >>> gaussian_blur(np.uint8([[0, 0, 160, 0, 0]]), 5, border="replicate")
    array([[10, 40, 60, 40, 10]], dtype=uint8)
    """

    name = "gaussian_blur"

    def __init__(
        self,
        src: Spec,
        size: int | Sequence[int] | None = None,
        *,
        sigma: float | Sequence[float] | None = None,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of("src", src, DTYPES_OR_FLOAT64)
        sigmas: tuple[float, ...] | None = None
        if sigma is not None:
            pair = sigma if isinstance(sigma, list | tuple) and len(sigma) == 2 else (sigma, sigma)
            sigmas = tuple(0.0 if _is_zero(each) else checks.finite_number("sigma", each, 1e-6, 1e6) for each in pair)
            sigmas = sigmas if any(sigmas) else None
        if sigmas and size is None and all(sigmas):
            sigmas_covered = 6 if src.dtype == np.uint8 else 8
            size = tuple(round(each * sigmas_covered + 1) | 1 for each in sigmas)
            if any(each > MAX_SEPARABLE_SIZE for each in size):
                expected = f"one that needs a size of at most {MAX_SEPARABLE_SIZE}"
                raise BadArgument("sigma", expected, checks.short_repr(sigma))
        else:  # The size often changes with sigma, and does not decide the code.
            size = symbolic.per_call(checks.kernel_size)("size", size, MAX_SEPARABLE_SIZE, True)
        self.set_neighborhood(src, source, size, border, border_value)
        self.filter = gaussian_filter(self.neighborhood, self.dtype, sigmas)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(1, 3, 4, 1, 7)
        borders = border_options()
        for size in (3, 3, 3, 5, 5, 5, 7, (1, 9), (31, 3), 33, 1):
            yield Example(random_image(rng, next(shapes), "uint8"), size, **next(borders))
        yield Example(random_image(rng, (4, 1400, 3), "uint8"), 5, **next(borders))
        yield Example(random_image(rng, next(shapes), "uint8"), sigma=(0.1, 2.5), **next(borders))
        for dtype in DTYPES[1:]:
            kind = Example if dtype == "float32" else ExtraExample
            yield kind(random_image(rng, next(shapes), dtype), 5, sigma=1.3, **next(borders))
        yield Example(random_image(rng, (9, 35), "float64"), 5, sigma=(0, 1.3))


filter2d = Operator(Filter2d)
separable_filter = Operator(SeparableFilter)
box_blur = Operator(BoxBlur)
gaussian_blur = Operator(GaussianBlur)
