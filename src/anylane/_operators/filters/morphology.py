"""`erode` and `dilate`: the minimum and the maximum under a footprint."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ...cpu_variants.filters.tap_arithmetic import Arithmetic
from ..common.example_data import border_options, image_shapes, random_image, with_special_values
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape
from ..common.neighborhood import MAX_MASK_SIZE, MAX_SEPARABLE_SIZE, Neighborhood, is_mask_shape
from .stages import MIN_SPLIT_TAPS, Stage, separable_stages
from .taps import TapFilter, TapFilterOperator

CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]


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


class _Morphology(TapFilterOperator):
    kind: ClassVar[str]

    def __init__(
        self, src: Spec, footprint: ArrayLike = 3, *, border: BorderMode = "reflect101", border_value: BorderValue = 0
    ) -> None:
        source = ImageShape.of("src", src)
        mask = footprint_mask(footprint, MAX_SEPARABLE_SIZE)
        self.set_neighborhood(src, source, mask.shape, border, border_value)
        self.filter = min_max_filter(self.kind, self.neighborhood, self.dtype, mask)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes = image_shapes(1, 3, 1, 5)
        borders = border_options()
        # Between them, erode and dilate reach both fixed sizes in a quick test run.
        quick_dtype, quick_size = {"minimum": ("float32", 5), "maximum": ("uint16", 3)}[cls.kind]
        for footprint in (quick_size, quick_size, CROSS, (2, 7), (1, 30), 9, rng.integers(0, 2, (6, 5)).tolist(), 1):
            yield Example(random_image(rng, next(shapes), "uint8"), footprint, **next(borders))
        for dtype in DTYPES:
            for footprint in (3, 5, (4, 13)):
                kind = Example if (dtype, footprint) == (quick_dtype, 3) else ExtraExample
                yield kind(with_special_values(rng, random_image(rng, next(shapes), dtype)), footprint, **next(borders))


class Erode(_Morphology):
    """Replaces each pixel with the minimum under a footprint.

    footprint: a size, `(height, width)`, or a mask of up to 255 in each dimension, whose centre lies on the pixel.
    border, border_value: as for `remap`.

    >>> erode(np.uint8([[9, 9, 1, 9, 9]]), (1, 3))
    array([[9, 1, 1, 1, 9]], dtype=uint8)
    """

    name = "erode"
    kind = "minimum"


class Dilate(_Morphology):
    """Replaces each pixel with the maximum under a footprint, which is not mirrored.

    footprint, border, border_value: as for `erode`.

    >>> dilate(np.uint8([[0, 0, 7, 0, 0]]), [[1, 1, 0]])
    array([[0, 0, 7, 7, 0]], dtype=uint8)
    """

    name = "dilate"
    kind = "maximum"


erode = Operator(Erode)
dilate = Operator(Dilate)
