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
from .taps import Stage, TapFilter, TapFilterOperator, separable_stages

# What OpenCV takes for a Gaussian when no sigma is given.
DEFAULT_GAUSSIANS = {
    1: (1,),
    3: (1, 2, 1),
    5: (1, 4, 6, 4, 1),
    7: (2, 7, 14, 18, 14, 7, 2),
    9: (4, 13, 30, 51, 60, 51, 30, 13, 4),
}
_MAX_Q15_SIZE = 31  # each tap may lose 1/256 of a level


def weighted_filter(
    neighborhood: Neighborhood, source: str, dtype: DTypeLike | None, stages: list[Stage], offset: float = 0.0
) -> TapFilter:
    """The sum in float32. Where 16-bit integers give exactly the same, they are used instead."""
    allowed = ("float32",) if source == "float32" else (*DTYPES, "int32")
    dtype = source if dtype is None else checks.element_type("dtype", dtype, allowed)
    stages = [stage._replace(weights=stage.weights.astype(np.float32).astype(np.float64)) for stage in stages]
    if dtype != "float32":
        low, high, size = float(np.iinfo(source).min), float(np.iinfo(source).max), 0.0
        for stage in stages:
            products = np.outer(stage.weights, [low, high])
            low, high = math.fsum(products.min(1)), math.fsum(products.max(1))
            size = max(size, high + abs(offset), abs(offset) - low)
        if size > 2**30:
            raise BadArgument("kernel", "weights whose sums stay within 2**30, or a float32 result", f"up to {size:g}")
        exact = offset.is_integer() and not any((stage.weights % 1).any() for stage in stages)
        if exact and source == "uint8" and dtype in ("uint8", "int16") and high > low and size < 2**15:
            return TapFilter(neighborhood, Arithmetic.of("integer", source, dtype), stages, Epilogue(bias=int(offset)))
    return TapFilter(neighborhood, Arithmetic.of("float", source, dtype), stages, Epilogue(offset))


class Filter2d(TapFilterOperator):
    """Each pixel becomes the sum of its neighbours times `kernel`.

    The kernel is not mirrored, as in OpenCV: `out[y, x]` is the sum of
    `kernel[i, j] * src[y + i - h // 2, x + j - w // 2]`.

    kernel: `(h, w)` numbers, up to 255 on a side.
    offset: is added before the result is rounded and saturated.
    dtype: of the result; by default that of `src`.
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
        source, expected = ImageShape.of("src", src), f"a matrix of 1 to {MAX_MASK_SIZE} on a side"
        weights = checks.coefficients("kernel", kernel, expected, is_mask_shape)
        self.set_neighborhood(src, source, weights.shape, border, border_value)
        self.filter = weighted_filter(
            self.neighborhood, self.dtype, dtype, [Stage.of(weights)], checks.finite_number("offset", offset)
        )
        self.output = Spec(src.shape, self.filter.arithmetic.result)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes, borders = image_shapes(1, 3, 1, 5), border_options()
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
    """`filter2d` with the kernel `numpy.outer(down, across)`, in `h + w` steps instead of `h * w`.

    down, across: the weights for rows and for columns, up to 1023 of each.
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

        source, expected = ImageShape.of("src", src), f"a row or column of 1 to {MAX_SEPARABLE_SIZE} weights"
        lines = [checks.coefficients(*pair, expected, is_line) for pair in (("down", down), ("across", across))]
        self.set_neighborhood(src, source, (lines[0].size, lines[1].size), border, border_value)
        self.filter = weighted_filter(
            self.neighborhood, self.dtype, dtype, separable_stages(*lines), checks.finite_number("offset", offset)
        )
        self.output = Spec(src.shape, self.filter.arithmetic.result)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes, borders = image_shapes(3, 1, 2), border_options()
        for dtype, down, across in (("uint8", 3, 11), ("uint8", 24, 1), ("float32", 1, 2), ("float32", 5, 40)):
            src = random_image(rng, next(shapes), dtype)
            yield Example(src, *(rng.normal(1 / n, 0.2, n).tolist() for n in (down, across)), **next(borders))
        yield Example(
            random_image(rng, next(shapes), "uint8"), [3, 0, -3], [1, 7, 2, -4], dtype="int16", **next(borders)
        )


class BoxBlur(TapFilterOperator):
    """The mean of a rectangle around each pixel. Halves round up.

    size: one number or `(height, width)`, up to 1023. For integer images the time hardly depends on it.
    border, border_value: as for `remap`.

    >>> box_blur(np.uint8([[0, 0, 30, 0, 0]]), (1, 3))
    array([[ 0, 10, 10, 10,  0]], dtype=uint8)
    """

    name = "box_blur"

    def __init__(
        self, src: Spec, size: int | Sequence[int], *, border: BorderMode = "reflect101", border_value: BorderValue = 0
    ) -> None:
        source, (height, width) = ImageShape.of("src", src), checks.kernel_size("size", size, MAX_SEPARABLE_SIZE)
        self.set_neighborhood(src, source, (height, width), border, border_value)
        if self.dtype == "float32" or (self.dtype != "uint8" and height * width >= 2**15):
            stages = separable_stages(np.full(height, 1 / height), np.full(width, 1 / width))
            self.filter = weighted_filter(self.neighborhood, self.dtype, None, stages)
        else:
            self.filter = TapFilter.box(self.neighborhood, self.dtype)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes, borders = image_shapes(1, 3, 1, 6), border_options()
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
    """In decimal arithmetic, because `exp` differs between maths libraries."""
    if sigma is None and size in DEFAULT_GAUSSIANS:
        return np.array(DEFAULT_GAUSSIANS[size]) / sum(DEFAULT_GAUSSIANS[size])
    with decimal.localcontext(decimal.Context(prec=20, traps=[])):
        spread = decimal.Decimal(sigma or 0.15 * size + 0.35)
        heights = [(-((k / spread) ** 2) / 2).exp() for k in range(-(size // 2), size // 2 + 1)]
        total = sum(heights)
        weights = np.array([float(height / total) for height in heights])
    return np.where(weights < 1e-12, 0, weights)  # which keeps products clear of denormals


def _quantize_q15(weights: np.ndarray) -> np.ndarray:
    whole = np.rint(weights * 32768).astype(np.int64)
    whole[len(whole) // 2] += 32768 - whole.sum()
    return np.minimum(whole, 32767)


def gaussian_filter(
    neighborhood: Neighborhood, dtype: str, sigmas: tuple[float | None, ...] = (None, None)
) -> TapFilter:
    height, width = neighborhood.size
    if dtype == "uint8" and sigmas == (None, None) and height == width in (3, 5):
        return TapFilter.fixed_mean(neighborhood, dtype, DEFAULT_GAUSSIANS[width])
    lines = [_gaussian_weights(side, sigma) for side, sigma in zip(neighborhood.size, sigmas)]
    if dtype == "uint8" and max(height, width) <= _MAX_Q15_SIZE:
        return TapFilter(neighborhood, Arithmetic.of("q15", dtype), separable_stages(*map(_quantize_q15, lines)))
    return weighted_filter(neighborhood, dtype, None, separable_stages(*lines))


class GaussianBlur(TapFilterOperator):
    """Blurs with a Gaussian.

    size: one odd number or `(height, width)`, up to 1023. None reaches three sigmas for uint8, and four otherwise.
    sigma: one number or `(down, across)`. By default it follows from the size, as in OpenCV.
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
        pair = sigma if isinstance(sigma, list | tuple) and len(sigma) == 2 else (sigma, sigma)
        sigmas = (
            (None, None) if sigma is None else tuple(checks.finite_number("sigma", each, 1e-6, 1e6) for each in pair)
        )
        if size is None and sigma is not None:
            size = [round((each or 0) * (6 if src.dtype == np.uint8 else 8) + 1) | 1 for each in sigmas]
            if max(size) > MAX_SEPARABLE_SIZE:
                raise BadArgument(
                    "sigma", f"one that needs a size of at most {MAX_SEPARABLE_SIZE}", checks.short_repr(sigma)
                )
        self.set_neighborhood(
            src, source, checks.kernel_size("size", size, MAX_SEPARABLE_SIZE, odd=True), border, border_value
        )
        self.filter = gaussian_filter(self.neighborhood, self.dtype, sigmas)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes, borders = image_shapes(1, 3, 4, 1, 7), border_options()
        for size in (3, 3, 3, 5, 5, 5, 7, (1, 9), (31, 3), 33, 1):
            yield Example(random_image(rng, next(shapes), "uint8"), size, **next(borders))
        yield Example(random_image(rng, (4, 1400, 3), "uint8"), 5, **next(borders))
        yield Example(random_image(rng, next(shapes), "uint8"), sigma=(0.1, 2.5), **next(borders))
        for dtype in DTYPES[1:]:
            kind = Example if dtype == "float32" else ExtraExample
            yield kind(random_image(rng, next(shapes), dtype), 5, sigma=1.3, **next(borders))


filter2d, separable_filter = Operator(Filter2d), Operator(SeparableFilter)
box_blur, gaussian_blur = Operator(BoxBlur), Operator(GaussianBlur)
