"""Matrices and transforms."""

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    FLOAT32,
    FLOATS,
    SCALAR_CHANNELS,
    SHALLOW_PIXELS,
    Array,
    as_array,
    as_image,
    as_matrix,
    channels_of,
    choice,
    deliver,
    integer,
    into,
    real,
    refuse,
)

_FIRST_TRANSPOSED, _SECOND_TRANSPOSED, _THIRD_TRANSPOSED = 1, 2, 4
_INVERSE, _SCALE, _COMPLEX_OUTPUT, _COMPLEX_INPUT = 1, 2, 16, 64
_DFT_FLAGS = {flags | extra: flags for flags in (0, 1, 2, 3, 16, 18) for extra in (0, _COMPLEX_INPUT)}


@adapter
def transform(src: Array, m: Array, dst: Array | None = None) -> Array:
    """Up to four channels; not int32 or float64."""
    src = as_image("src", src, SHALLOW_PIXELS, SCALAR_CHANNELS)
    shapes = [(rows + 1, channels_of(src) + offset) for rows in range(SCALAR_CHANNELS) for offset in (0, 1)]
    result = al.transform_channels(src, as_matrix("m", m, *shapes))
    return deliver(dst, result[..., 0] if result.shape[2:] == (1,) else result)


@adapter
def perspectiveTransform(src: Array, m: Array, dst: Array | None = None) -> Array:
    """Points in a plane, none of which goes to infinity."""
    src = as_image("src", src, FLOATS)
    if channels_of(src) != 2:
        refuse("src", "two channels", src)
    moved = al.transform_points(src.reshape(-1, 2), as_matrix("m", m, (3, 3)))
    if not np.isfinite(moved).all():
        refuse("m", "a matrix that keeps the points finite", m)
    return deliver(dst, moved.reshape(src.shape))


@adapter
def gemm(
    src1: Array, src2: Array, alpha: float, src3: Array | None, beta: float, dst: Array | None = None, flags: int = 0
) -> Array:
    """Real float32 matrices."""
    a, b, flags = (
        as_image("src1", src1, (FLOAT32,), 1),
        as_image("src2", src2, (FLOAT32,), 1),
        integer("flags", flags, 0, 7),
    )
    trans_a, trans_b = bool(flags & _FIRST_TRANSPOSED), bool(flags & _SECOND_TRANSPOSED)
    alpha, beta, c = real("alpha", alpha), real("beta", beta), None
    if src3 is not None:
        c = as_image("src3", src3, (FLOAT32,), 1)
        c = c.T if flags & _THIRD_TRANSPOSED else c
        if c.shape != (shape := (a.shape[trans_a], b.shape[not trans_b])):
            refuse("src3", f"the product's shape, {shape}", c)
    return into(dst, al.gemm, a, b, c, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b)


@adapter
def invert(src: Array, dst: Array | None = None, flags: int = 0) -> tuple[float, Array]:
    """A regular 3×3 matrix, by the default method."""
    integer("flags", flags, 0, 0)
    src = as_matrix("src", src, (3, 3))
    return 1.0, deliver(dst, al.invert_matrix(src).astype(src.dtype))


@adapter
def dft(src: Array, dst: Array | None = None, flags: int = 0, nonzeroRows: int = 0) -> Array:
    """float32 in two dimensions, with a complex result."""
    src, chosen = as_image("src", src, (FLOAT32,), 2), choice("flags", flags, _DFT_FLAGS)
    integer("nonzeroRows", nonzeroRows, 0, 0)
    if src.ndim == 2 and (flags & _COMPLEX_INPUT or not flags & _COMPLEX_OUTPUT):
        refuse("flags", "DFT_COMPLEX_OUTPUT, for a real src", flags)
    is_inverse, count = bool(chosen & _INVERSE), src.shape[0] * src.shape[1]
    factor = (count if is_inverse else 1) / (count if chosen & _SCALE else 1)
    if factor == 1:
        return into(dst, al.fft2, src, inverse=is_inverse)
    return into(dst, al.multiply, al.fft2(src, inverse=is_inverse), factor)


@adapter
def idft(src: Array, dst: Array | None = None, flags: int = 0, nonzeroRows: int = 0) -> Array:
    """As `dft`."""
    return dft(as_array("src", src), dst, integer("flags", flags) | _INVERSE, nonzeroRows)
