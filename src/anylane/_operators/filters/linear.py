"""Weighted sums of neighbours: `filter2d`, `separable_filter`, `box_blur` and `gaussian_blur`."""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ...cpu_variants.filters.tap_arithmetic import Arithmetic, Epilogue
from ..common.example_data import border_options, image_shapes, random_image
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape
from ..common.neighborhood import MAX_MASK_SIZE, MAX_SEPARABLE_SIZE, Neighborhood, is_mask_shape
from .stages import Stage, separable_stages
from .taps import TapFilter, TapFilterOperator

# OpenCV uses these weights when no sigma is given.
DEFAULT_GAUSSIANS = {
    1: (1,),
    3: (1, 2, 1),
    5: (1, 4, 6, 4, 1),
    7: (2, 7, 14, 18, 14, 7, 2),
    9: (4, 13, 30, 51, 60, 51, 30, 13, 4),
}
_MAX_Q15_SIZE = 31  # Each tap may lose 1/256 of a level, so longer kernels use float32.


def _sum_range(source: str, stages: list[Stage], offset: float) -> tuple[float, float, float]:
    """Returns the lowest and highest final sum, and the largest magnitude after any stage with the offset added."""
    low = float(np.iinfo(source).min)
    high = float(np.iinfo(source).max)
    peak = 0.0
    for stage in stages:
        products = np.outer(stage.weights, [low, high])
        low = math.fsum(products.min(1))
        high = math.fsum(products.max(1))
        peak = max(peak, high + abs(offset), abs(offset) - low)
    return low, high, peak


def weighted_filter(
    neighborhood: Neighborhood, source: str, dtype: DTypeLike | None, stages: list[Stage], offset: float = 0.0
) -> TapFilter:
    """Returns a weighted sum in float32, or in 16-bit integers where those give exactly the same result."""
    allowed = ("float32",) if source == "float32" else (*DTYPES, "int32")
    result = source if dtype is None else checks.element_type("dtype", dtype, allowed)
    stages = [stage._replace(weights=stage.weights.astype(np.float32).astype(np.float64)) for stage in stages]
    if result != "float32":
        low, high, peak = _sum_range(source, stages, offset)
        if peak > 2**30:
            raise BadArgument("kernel", "weights whose sums stay within 2**30, or a float32 result", f"up to {peak:g}")
        is_integral = offset.is_integer() and not any((stage.weights % 1).any() for stage in stages)
        if is_integral and source == "uint8" and result in ("uint8", "int16") and high > low and peak < 2**15:
            return TapFilter(neighborhood, Arithmetic.of("integer", source, result), stages, Epilogue(bias=int(offset)))
    return TapFilter(neighborhood, Arithmetic.of("float", source, result), stages, Epilogue(offset))


class Filter2d(TapFilterOperator):
    """Replaces each pixel with the sum of its neighbours, weighted by `kernel`.

    The kernel is not mirrored, as in OpenCV: `out[y, x]` is the sum of
    `kernel[i, j] * src[y + i - h // 2, x + j - w // 2]`.

    kernel: `(h, w)` numbers, up to 255 in each dimension.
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
        offset: float = 0.0,
        dtype: DTypeLike | None = None,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of("src", src)
        expected = f"a matrix of 1 to {MAX_MASK_SIZE} on a side"
        weights = checks.coefficients("kernel", kernel, expected, is_mask_shape)
        self.set_neighborhood(src, source, weights.shape, border, border_value)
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


class SeparableFilter(TapFilterOperator):
    """Applies `filter2d` with the kernel `numpy.outer(down, across)`, in `h + w` steps instead of `h * w`.

    down, across: the vertical and the horizontal weights, up to 1023 of each.
    offset, dtype, border, border_value: as for `filter2d`.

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
        offset: float = 0.0,
        dtype: DTypeLike | None = None,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        def is_line(shape: tuple[int, ...]) -> bool:
            return 0 < math.prod(shape) == max(shape, default=0) <= MAX_SEPARABLE_SIZE

        source = ImageShape.of("src", src)
        expected = f"a row or column of 1 to {MAX_SEPARABLE_SIZE} weights"
        weights = [checks.coefficients(*pair, expected, is_line) for pair in (("down", down), ("across", across))]
        self.set_neighborhood(src, source, (weights[0].size, weights[1].size), border, border_value)
        self.filter = weighted_filter(
            self.neighborhood, self.dtype, dtype, separable_stages(*weights), checks.finite_number("offset", offset)
        )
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


class BoxBlur(TapFilterOperator):
    """Replaces each pixel with the mean of a rectangle around it. Halves round up.

    size: one number or `(height, width)`, up to 1023. For integer images the time hardly depends on it.
    border, border_value: as for `remap`.

    >>> box_blur(np.uint8([[0, 0, 30, 0, 0]]), (1, 3))
    array([[ 0, 10, 10, 10,  0]], dtype=uint8)
    """

    name = "box_blur"

    def __init__(
        self, src: Spec, size: int | Sequence[int], *, border: BorderMode = "reflect101", border_value: BorderValue = 0
    ) -> None:
        source = ImageShape.of("src", src)
        height, width = checks.kernel_size("size", size, MAX_SEPARABLE_SIZE)
        self.set_neighborhood(src, source, (height, width), border, border_value)
        overflows_int32 = self.dtype != "uint8" and height * width >= 2**15
        if self.dtype == "float32" or overflows_int32:
            stages = separable_stages(np.full(height, 1 / height), np.full(width, 1 / width))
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


@functools.lru_cache(64)
def _gaussian_weights(size: int, sigma: float | None) -> np.ndarray:
    """Returns normalised weights. They are computed in decimal, because `exp` differs between maths libraries."""
    if sigma is None and size in DEFAULT_GAUSSIANS:
        return np.array(DEFAULT_GAUSSIANS[size]) / sum(DEFAULT_GAUSSIANS[size])
    with decimal.localcontext(decimal.Context(prec=20, traps=[])):
        deviation = decimal.Decimal(sigma or 0.15 * size + 0.35)
        densities = [(-((k / deviation) ** 2) / 2).exp() for k in range(-(size // 2), size // 2 + 1)]
        total = sum(densities)
        weights = np.array([float(density / total) for density in densities])
    return np.where(weights < 1e-12, 0, weights)  # This keeps products clear of denormals.


def _quantize_q15(weights: np.ndarray) -> np.ndarray:
    """Rounds weights to Q15. The centre one takes up the error, so that they still sum to 1."""
    quantized = np.rint(weights * 32768).astype(np.int64)
    quantized[len(quantized) // 2] += 32768 - quantized.sum()
    return np.minimum(quantized, 32767)


def gaussian_filter(neighborhood: Neighborhood, dtype: str, sigmas: tuple[float, ...] | None = None) -> TapFilter:
    """Returns a Gaussian blur in the cheapest arithmetic that is accurate enough."""
    height, width = neighborhood.size
    if dtype == "uint8" and sigmas is None and height == width in (3, 5):
        return TapFilter.fixed_mean(neighborhood, dtype, DEFAULT_GAUSSIANS[width])
    weights = [_gaussian_weights(size, sigma) for size, sigma in zip(neighborhood.size, sigmas or (None, None))]
    if dtype == "uint8" and max(height, width) <= _MAX_Q15_SIZE:
        return TapFilter(neighborhood, Arithmetic.of("q15", dtype), separable_stages(*map(_quantize_q15, weights)))
    return weighted_filter(neighborhood, dtype, None, separable_stages(*weights))


class GaussianBlur(TapFilterOperator):
    """Blurs an image with a Gaussian kernel.

    size: one odd number or `(height, width)`, up to 1023. None covers three sigmas for uint8, and four otherwise.
    sigma: one number or `(vertical, horizontal)`. By default it follows from the size, as in OpenCV.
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
        source = ImageShape.of("src", src)
        sigmas: tuple[float, ...] | None = None
        if sigma is not None:
            pair = sigma if isinstance(sigma, list | tuple) and len(sigma) == 2 else (sigma, sigma)
            sigmas = tuple(checks.finite_number("sigma", each, 1e-6, 1e6) for each in pair)
            if size is None:
                sigmas_covered = 6 if src.dtype == np.uint8 else 8
                size = [round(each * sigmas_covered + 1) | 1 for each in sigmas]
                if max(size) > MAX_SEPARABLE_SIZE:
                    expected = f"one that needs a size of at most {MAX_SEPARABLE_SIZE}"
                    raise BadArgument("sigma", expected, checks.short_repr(sigma))
        size = checks.kernel_size("size", size, MAX_SEPARABLE_SIZE, odd=True)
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


filter2d = Operator(Filter2d)
separable_filter = Operator(SeparableFilter)
box_blur = Operator(BoxBlur)
gaussian_blur = Operator(GaussianBlur)
