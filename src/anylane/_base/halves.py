"""float16 and bfloat16. Tensors are stored in them, and operators compute in float32."""

from typing import Any, Literal, NamedTuple

import numpy as np

Precision = Literal["float32", "float16", "bfloat16"]


class Half(NamedTuple):
    widen: str  # the element-wise primitives that convert its bits
    narrow: str
    rounding_error: float  # the most, relative to a number that is not tiny
    tiny_error: float  # the most for one that is


HALVES = {
    "float16": Half("widen_half", "narrow_half", 2.0**-11, 2.0**-25),
    "bfloat16": Half("widen_bfloat", "narrow_bfloat", 2.0**-8, 2.0**-126),
}


def is_half(dtype: np.dtype) -> bool:
    return dtype.itemsize == 2 and dtype.kind in "fV" and dtype.name in HALVES


def as_dtype(dtype: Any) -> np.dtype:
    """Returns `np.dtype(dtype)`. NumPy learns the name "bfloat16" from ml_dtypes, which is imported only for it."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes  # noqa: F401
    own: np.dtype = np.dtype(dtype)
    return own


def holds_numbers(dtype: np.dtype) -> bool:
    """Whether it is a bool, an integer or a real float. To NumPy, bfloat16 is a kind of raw bytes."""
    return dtype.kind in "biuf" or is_half(dtype)
