"""`erode` and `dilate`: the minimum and the maximum under a footprint."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ...cpu_variants.filters.tap_arithmetic import Arithmetic
from ..common.example_data import border_options, image_shapes, random_image, with_special_values
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape
from ..common.neighborhood import MAX_MASK_SIZE, MAX_SEPARABLE_SIZE, Neighborhood, is_mask_shape
from .taps import Stage, TapFilter, TapFilterOperator, separable_stages

if TYPE_CHECKING:
    pass

CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]


def footprint_mask(value: ArrayLike, max_size: int) -> np.ndarray:
    listed = isinstance(value, list | tuple) and len(value) == 2 and all(isinstance(n, numbers.Number) for n in value)
    if listed or isinstance(value, numbers.Number):
        return np.ones(checks.kernel_size("footprint", value, max_size), bool)
    expected = f"a size, or a mask of 1 to {MAX_MASK_SIZE} on a side"
    mask = checks.coefficients("footprint", value, expected, is_mask_shape)
    if not mask.any():
        raise BadArgument("footprint", "a mask with something in it", "only zeros")
    return mask != 0


def min_max_filter(kind: str, neighborhood: Neighborhood, dtype: str, mask: np.ndarray) -> TapFilter:
    height, width = mask.shape
    if not mask.all() or (min(height, width) == 1 and width < 9):
        return TapFilter(neighborhood, Arithmetic.of(kind, dtype), [Stage.of(mask)])
    fixed = (1,) * width if height == width in (3, 5) else ()
    return TapFilter(
        neighborhood, Arithmetic.of(kind, dtype), separable_stages([1] * height, [1] * width), fixed_weights=fixed
    )


class _Morphology(TapFilterOperator):
    kind: ClassVar[str]

    def __init__(
        self, src: Spec, footprint: ArrayLike = 3, *, border: BorderMode = "reflect101", border_value: BorderValue = 0
    ) -> None:
        source, mask = ImageShape.of("src", src), footprint_mask(footprint, MAX_SEPARABLE_SIZE)
        self.set_neighborhood(src, source, mask.shape, border, border_value)
        self.filter = min_max_filter(self.kind, self.neighborhood, self.dtype, mask)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        shapes, borders = image_shapes(1, 3, 1, 5), border_options()
        usual = {"minimum": ("float32", 5), "maximum": ("uint16", 3)}[cls.kind]
        for footprint in (usual[1], usual[1], CROSS, (2, 7), (1, 30), 9, rng.integers(0, 2, (6, 5)).tolist(), 1):
            yield Example(random_image(rng, next(shapes), "uint8"), footprint, **next(borders))
        for dtype in DTYPES:
            for footprint in (3, 5, (4, 13)):
                kind = Example if (dtype, footprint) == (usual[0], 3) else ExtraExample
                yield kind(with_special_values(rng, random_image(rng, next(shapes), dtype)), footprint, **next(borders))


class Erode(_Morphology):
    """The least value under a footprint.

    footprint: a size, `(height, width)`, or a mask up to 255 on a side, whose middle lies on the pixel.
    border, border_value: as for `remap`.

    >>> erode(np.uint8([[9, 9, 1, 9, 9]]), (1, 3))
    array([[9, 1, 1, 1, 9]], dtype=uint8)
    """

    name, kind = "erode", "minimum"


class Dilate(_Morphology):
    """The greatest value under a footprint, which is not mirrored.

    footprint, border, border_value: as for `erode`.

    >>> dilate(np.uint8([[0, 0, 7, 0, 0]]), [[1, 1, 0]])
    array([[0, 0, 7, 7, 0]], dtype=uint8)
    """

    name, kind = "dilate", "maximum"


erode = Operator(Erode)
dilate = Operator(Dilate)
