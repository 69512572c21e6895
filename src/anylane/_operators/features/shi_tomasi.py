"""`shi_tomasi_response` and `shi_tomasi_corners`, which share Harris's kernels."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.example_data import random_scene
from ..common.image import BorderMode, BorderValue
from ..regions.runs import check_mask, random_mask
from .harris import HarrisCorners, HarrisResponse


class ShiTomasiResponse(HarrisResponse):
    """Returns the smaller eigenvalue of each pixel's structure tensor, in float32, scaled as in OpenCV.

    The arguments are as for `harris_response`, where that tensor is `M`. A border that reflects repeats the terms of
    `M`, as in OpenCV, so that a slanted line is no corner where it meets the edge.

    >>> image = np.zeros((7, 7), np.uint8)
    >>> image[3:, 3:] = 255
    >>> float(shi_tomasi_response(image)[3, 3].round(3))
    0.25
    """

    name = "shi_tomasi_response"
    is_eigenvalue = True

    def __init__(
        self,
        src: Spec,
        block: int = 3,
        *,
        size: int = 3,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        super().__init__(src, block, size=size, border=border, border_value=border_value)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_scene(rng, (7, 67)))
        yield Example(random_scene(rng, (2, 9, 16, 1)), 4, border="reflect")
        yield Example(random_scene(rng, (2, 3)), 9)


class ShiTomasiCorners(HarrisCorners):
    """Returns the peaks of `shi_tomasi_response`, which are good features to track, as `(points, scores, count)`.

    The arguments and the order are as for `harris_corners`.

    >>> image = np.zeros((9, 12), np.uint8)
    >>> image[3:, 3:9] = 255
    >>> shi_tomasi_corners(image, mask=np.tile(np.arange(12) > 5, (9, 1)))[0]
    array([[8., 3.]], dtype=float32)
    """

    name = "shi_tomasi_corners"

    def __init__(
        self,
        src: Spec,
        max_corners: int | None = None,
        mask: Spec | None = None,
        *,
        quality: float = 0.01,
        threshold: float = 0.0,
        min_distance: float = 1.0,
        block: int = 3,
        size: int = 3,
    ) -> None:
        self.set_source(src)
        check_mask(mask, self.source)
        self.response = ShiTomasiResponse(src, block, size=size)
        self.set_selection(max_corners, quality, threshold, min_distance)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_scene(rng, (9, 67)), 12, random_mask(rng, (9, 67)), quality=0.1)
        yield Example(random_scene(rng, (2, 12, 20, 1)), 30, min_distance=4)


shi_tomasi_response = Operator(ShiTomasiResponse)
shi_tomasi_corners = Operator(ShiTomasiCorners)
