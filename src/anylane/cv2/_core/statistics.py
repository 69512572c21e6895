"""Sums, extremes and norms."""

from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    ANY_DEPTH,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    SCALAR_CHANNELS,
    SHALLOW_PIXELS,
    UINT8,
    Array,
    as_image,
    choice,
    deliver,
    deliver_masked,
    depth,
    integer,
    into,
    like,
    mask_for,
    real,
    refuse,
    scalar,
)

_NORMS = {1: "max", 2: "l1", 4: "l2"}
_NORM_L2, _NORM_L2SQR, _NORM_MINMAX = 4, 5, 32
_REDUCTIONS = {0: "sum", 1: "mean", 2: "max", 3: "min"}


def _mean_and_deviation(src: Any, mask: Any) -> tuple[Array, Array]:
    src = as_image("src", src, SHALLOW_PIXELS, SCALAR_CHANNELS)
    return al.mean_deviation(src, mask=mask_for(src, mask))


@adapter
def mean(src: Array, mask: Array | None = None) -> tuple[float, ...]:
    """Up to four channels; not int32 or float64."""
    return scalar("mean", _mean_and_deviation(src, mask)[0].tolist())


@adapter
def meanStdDev(
    src: Array, mean: Array | None = None, stddev: Array | None = None, mask: Array | None = None
) -> tuple[Array, Array]:
    """As `mean`, into new arrays."""
    if mean is not None or stddev is not None:
        refuse("mean and stddev", "None", mean)
    means, deviations = _mean_and_deviation(src, mask)
    return means.astype(FLOAT64).reshape(-1, 1), deviations.astype(FLOAT64).reshape(-1, 1)


@adapter
def sumElems(src: Array) -> tuple[float, ...]:
    """Up to four channels; not float64."""
    src = as_image("src", src, ANY_DEPTH - {FLOAT64}, SCALAR_CHANNELS)
    return scalar("sum", al.reduce(src, "sum", axes=(0, 1)).tolist())


@adapter
def minMaxLoc(src: Array, mask: Array | None = None) -> tuple[float, float, tuple[int, ...], tuple[int, ...]]:
    """One channel; not int32 or float64."""
    src = as_image("src", src, SHALLOW_PIXELS, 1)
    least, greatest, least_at, greatest_at = al.min_max(src, mask=mask_for(src, mask))
    return float(least), float(greatest), tuple(least_at.tolist()), tuple(greatest_at.tolist())


@adapter
def countNonZero(src: Array) -> int:
    """One channel."""
    return int(al.count_nonzero(as_image("src", src, ANY_DEPTH, 1)))


@adapter
def findNonZero(src: Array, idx: Array | None = None) -> Array | None:
    """One channel."""
    indices, count = al.nonzero(as_image("src", src, ANY_DEPTH, 1))
    return deliver(idx, al.cast(indices[:, ::-1], INT32)) if count else None


@adapter
def norm(src1: Array, *args: Any, **named: Any) -> float:
    """The L1, L2 and maximum norms of an image, or of a difference; not int32 or float64."""
    is_difference = "src2" in named or (args and isinstance(args[0], np.ndarray))
    return _norm(src1, *args, **named) if is_difference else _norm(src1, None, *args, **named)


def _norm(src1: Array, src2: Array | None, normType: int = _NORM_L2, mask: Array | None = None) -> float:
    src = as_image("src1", src1, SHALLOW_PIXELS)
    kind = choice("normType", normType, _NORMS | {_NORM_L2SQR: "l2"})
    value = float(al.norm(src, None if src2 is None else like("src2", src2, src), kind=kind, mask=mask_for(src, mask)))
    return value * value if normType == _NORM_L2SQR else value


@adapter
def normalize(
    src: Array,
    dst: Array | None,
    alpha: float = 1.0,
    beta: float = 0.0,
    norm_type: int = _NORM_L2,
    dtype: int = -1,
    mask: Array | None = None,
) -> Array:
    """An image or a vector; not from int32 or float64."""
    is_vector = isinstance(src, np.ndarray) and src.ndim == 1
    pixels = as_image("src", src[None] if is_vector else src, SHALLOW_PIXELS)
    method = choice("norm_type", norm_type, _NORMS | {_NORM_MINMAX: "min_max"})
    alpha, beta, checked = real("alpha", alpha), real("beta", beta), mask_for(pixels, mask)
    if checked is not None and (is_vector or (pixels.ndim == 3 and method == "min_max")):
        refuse("mask", "None, for this src", mask)
    # OpenCV takes the type of a dst whose size is fixed, which a NumPy array's is not.
    options: dict[str, Any] = {"dtype": depth("dtype", dtype, pixels.dtype), "mask": checked}
    options |= {"low": min(alpha, beta), "high": max(alpha, beta)} if method == "min_max" else {"high": alpha}
    if checked is not None:
        return deliver_masked(dst, checked, al.normalize(pixels, method, **options))
    if is_vector:
        return deliver(dst, al.normalize(pixels, method, **options)[0])
    return into(dst, al.normalize, pixels, method, **options)


@adapter
def reduce(src: Array, dim: int, rtype: int, dst: Array | None = None, dtype: int = -1) -> Array:
    """Extremes, and the sums and means of uint8 and float32."""
    src, operation = as_image("src", src, SHALLOW_PIXELS), choice("rtype", rtype, _REDUCTIONS)
    result, axis = depth("dtype", dtype, src.dtype), integer("dim", dim, 0, 1)
    if operation in ("min", "max"):
        if result != src.dtype:
            refuse("dtype", "the depth of src", dtype)
        return into(dst, al.reduce, src, operation, axes=axis, keepdims=True)
    wider = {UINT8: {INT32, *FLOATS, *([UINT8] if operation == "mean" else [])}, FLOAT32: {FLOAT32}}
    if result not in wider.get(src.dtype, ()):
        refuse("dtype", "a depth that holds the sum", dtype)
    scale = 1 / src.shape[axis] if operation == "mean" else 1.0
    return into(dst, al.convert_depth, al.reduce(src, "sum", axes=axis, keepdims=True), result, scale=scale)
