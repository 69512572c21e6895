"""The operator `transform_channels`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ...cpu_variants.color.per_pixel import PixelType
from ...cpu_variants.color.transform import Matrix, MatrixRow, make_transform
from ..common.example_data import image_shapes, random_image
from ..common.image import ImageShape
from .per_pixel import MAX_CHANNELS, PerPixelOperator, PixelFormula

_MAX_WEIGHT = 2.0**64  # With this bound, no sum of integer pixels overflows float32.
_OPERATIONS_PER_PIXEL = 45


@symbolic.per_call
def _as_record(argument: str, matrix: np.ndarray, channels: int) -> Matrix:
    """Returns a matrix with zeros for the rows and the columns that it lacks."""
    if np.abs(matrix).max() > _MAX_WEIGHT:
        raise BadArgument(argument, "factors of at most 2**64", f"{np.abs(matrix).max():g}")
    rows = [[*row[:channels], *[0.0] * (MAX_CHANNELS - channels), sum(row[channels:], 0.0)] for row in matrix.tolist()]
    rows += [[0.0] * len(MatrixRow._fields)] * (MAX_CHANNELS - len(rows))
    return Matrix._make(map(MatrixRow._make, rows))


def matrix_formula(argument: str, matrix: np.ndarray, channels: int) -> PixelFormula:
    """Returns the formula for a matrix that has a column for each channel, and may have one more of offsets."""
    params = _as_record(argument, matrix, channels)
    return PixelFormula(
        "transform", make_transform(channels), params, "color/transform.cl", "transform", _OPERATIONS_PER_PIXEL
    )


class TransformChannels(PerPixelOperator):
    """Multiplies each pixel's channels by a matrix: `out[y, x] = matrix @ src[y, x]`, in float32.

    src: 1 to 4 channels. The result has its type, and is rounded and saturated.
    matrix: a row for each of the result's 1 to 4 channels, and a column for each of the source's. One more column
        holds offsets.

    >>> transform_channels(np.uint8([[[10, 20, 30]]]), [[1, 1, 1, 0], [0, 0, -1, 100]])
    array([[[60, 70]]], dtype=uint8)
    """

    name = "transform_channels"

    def __init__(self, src: Spec, matrix: ArrayLike) -> None:
        source = ImageShape.of("src", src)
        channels = source.channels
        if not 1 <= channels <= MAX_CHANNELS:
            raise BadArgument("src", f"1 to {MAX_CHANNELS} channels", f"shape {src.shape}")
        weights = checks.coefficients(
            "matrix",
            matrix,
            f"1 to {MAX_CHANNELS} rows of {channels} or {channels + 1} numbers",
            lambda shape: len(shape) == 2 and 1 <= shape[0] <= MAX_CHANNELS and shape[1] in (channels, channels + 1),
        )
        result = PixelType(src.dtype.name, symbolic.pin(weights.shape[0]))
        ndim = 2 if src.ndim == 2 and result.channels == 1 else 3
        self.set_formula(source, matrix_formula("matrix", weights, channels), result, ndim)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def matrix(rows: int, columns: int) -> list[list[float]]:
            weights: list[list[float]] = rng.normal(0.3, 0.5, (rows, columns)).tolist()
            return weights

        for index, shape in zip(range(7), image_shapes(3)):
            yield Example(random_image(rng, shape, "uint8"), matrix(3, 3 + index % 2))
        yield Example(random_image(rng, (3, 37, 4), "int16"), matrix(2, 5))
        for dtype, channels, rows in (("uint8", 2, 4), ("uint8", 1, 2), ("uint16", 3, 1), ("float32", 4, 3)):
            yield ExtraExample(random_image(rng, (3, 37, channels), dtype), matrix(rows, channels))


transform_channels = Operator(TransformChannels)
