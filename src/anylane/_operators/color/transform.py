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
from ...cpu_variants.color.transform import (
    FRACTION_BITS,
    FixedMatrix,
    FixedRow,
    Matrix,
    MatrixRow,
    fixed_point_kernel,
    make_transform,
)
from ..common.example_data import image_shapes, random_image
from ..common.image import ImageShape
from .per_pixel import MAX_CHANNELS, PerPixelOperator, PixelFormula, Shortcut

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


@symbolic.per_call
def _in_fixed_point(matrix: Matrix) -> tuple[Matrix, FixedMatrix] | None:
    """Rounds a matrix for uint8 to fixed point, and returns it as floats and as integers, unless it is too large.

    Within these bounds float32 sums are exact too, and a last bit in the offset rounds their halves up.
    """
    one = 1 << FRACTION_BITS
    rows = [[round(entry * one) for entry in row] for row in matrix]
    for *weights, offset in rows:
        if max(map(abs, weights)) >= 2**15 or 255 * sum(map(abs, weights)) + abs(offset) >= 2**23:
            return None
    floats = [
        MatrixRow._make([*(weight / one for weight in weights), (offset + 0.5) / one]) for *weights, offset in rows
    ]
    fixed = [FixedRow(a & 0xFFFF | b << 16, c & 0xFFFF | d << 16, offset + one // 2) for a, b, c, d, offset in rows]
    return Matrix._make(floats), FixedMatrix._make(fixed)


def matrix_formula(argument: str, matrix: np.ndarray, channels: int, is_8_bit: bool = False) -> PixelFormula:
    """Returns the formula for a matrix that has a column for each channel, and may have one more of offsets.

    `is_8_bit` says that the source and the result are both uint8.
    """
    params, shortcut = _as_record(argument, matrix, channels), None
    if is_8_bit and channels > 1 and matrix.shape[0] > 1 and (rounded := _in_fixed_point(params)):
        params, shortcut = rounded[0], Shortcut(fixed_point_kernel, rounded[1])
    function = make_transform(channels)
    name = "transform_fixed" if shortcut else "transform"
    return PixelFormula(
        name, function, params, "color/transform.cl", "transform", _OPERATIONS_PER_PIXEL, shortcut=shortcut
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
        self.set_formula(source, matrix_formula("matrix", weights, channels, src.dtype == np.uint8), result, ndim)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def matrix(rows: int, columns: int) -> list[list[float]]:
            weights: list[list[float]] = rng.normal(0.3, 0.5, (rows, columns)).tolist()
            return weights

        for index, shape in zip(range(7), image_shapes(3)):
            yield Example(random_image(rng, shape, "uint8"), matrix(3, 3 + index % 2))
        yield ExtraExample(random_image(rng, (3, 37, 3), "uint8"), [[9, -9, 0.5], [0, 0, 1e12], [0, -1e12, 0]])
        yield Example(random_image(rng, (3, 37, 4), "int16"), matrix(2, 5))
        for dtype, channels, rows in (("uint8", 2, 4), ("uint8", 1, 2), ("uint16", 3, 1), ("float32", 4, 3)):
            yield ExtraExample(random_image(rng, (3, 37, channels), dtype), matrix(rows, channels))


transform_channels = Operator(TransformChannels)
