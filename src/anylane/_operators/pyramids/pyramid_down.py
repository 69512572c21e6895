"""`pyramid_down`, which is a filter from `filters/taps.py` with a step of 2."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.example_data import border_options, image_shapes, random_image
from ..common.image import DTYPES, BorderMode, BorderValue, ImageShape
from ..filters.gaussian_weights import DEFAULT_GAUSSIANS
from ..filters.linear import gaussian_filter
from ..filters.taps import TapFilter, TapFilterOperator


def half_size(image: ImageShape) -> ImageShape:
    return image._replace(height=(image.height + 1) // 2, width=(image.width + 1) // 2)


class PyramidDown(TapFilterOperator):
    """Halves an image's size, rounding up: it applies a 5×5 Gaussian blur, and keeps the even rows and columns.

    border, border_value: as for `remap`.

    >>> pyramid_down(np.uint8([[0, 0, 160, 0, 0]]), border="replicate")
    array([[10, 60, 10]], dtype=uint8)
    """

    name = "pyramid_down"

    def __init__(self, src: Spec, *, border: BorderMode = "reflect101", border_value: BorderValue = 0) -> None:
        source = ImageShape.of("src", src)
        self.set_neighborhood(src, source, (5, 5), border, border_value)
        self.neighborhood = self.neighborhood._replace(step=2)
        self.output = Spec(half_size(source).shape, src.dtype)
        if self.dtype == "float32":
            self.filter = gaussian_filter(self.neighborhood, self.dtype)
        else:
            self.filter = TapFilter.fixed_mean(self.neighborhood, self.dtype, DEFAULT_GAUSSIANS[5])

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape, border in zip(range(9), image_shapes(1, 3), border_options()):
            yield Example(random_image(rng, shape, "uint8"), **border)
        yield Example(random_image(rng, (3, 4500), "uint8"))
        yield Example(random_image(rng, (5, 9, 5), "float32"))
        yield from (
            ExtraExample(random_image(rng, (6, 75, channels), dtype)) for dtype in DTYPES for channels in (2, 4)
        )


pyramid_down = Operator(PyramidDown)
