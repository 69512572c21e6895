"""The shape and type of an array, without its data."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._base.errors import ResourceError, ValidationError
from .._hardware import memory

MAX_ELEMENTS = 2**36
MAX_AXES = 32


class Spec:
    """The shape and type of an array, which stands for it in `validate` and `configure`.

    >>> Spec((1080, 1920), "uint8")
    Spec((1080, 1920), 'uint8')
    """

    __module__ = "anylane"
    __slots__ = ("_dtype", "_shape")

    def __init__(self, shape: Iterable[int], dtype: Any) -> None:
        try:
            self._shape = tuple(map(operator.index, shape))
        except TypeError:
            raise ValidationError(f"Spec: shape: expected a sequence of integers, got {shape!r}") from None
        try:
            self._dtype: np.dtype = np.dtype(dtype).newbyteorder("=")
        except (TypeError, ValueError):
            raise ValidationError(f"Spec: dtype: expected a NumPy type such as 'uint8', got {dtype!r}") from None
        if any(size < 0 for size in self._shape):
            raise ValidationError(f"Spec: shape: expected no negative size, got {self._shape}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and (self._shape, self._dtype) == (other._shape, other._dtype)

    def __hash__(self) -> int:
        return hash((self._shape, self._dtype))

    def __repr__(self) -> str:
        return f"Spec({self._shape}, {self._dtype.name!r})"


def describe(spec: Spec) -> str:
    return f"{spec.dtype.name} of shape {spec.shape}"


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Returns an uninitialised array, or raises `ResourceError` if it cannot fit in memory."""
    if not memory.fits(size := math.prod(shape) * np.dtype(dtype).itemsize):
        memory.require(size, describe(Spec(shape, dtype)))
    try:
        return np.empty(shape, dtype)
    except MemoryError:
        raise ResourceError(f"out of memory for {describe(Spec(shape, dtype))}") from None


def aligned_empty(count: int, dtype: Any) -> np.ndarray:
    """Returns an uninitialised flat array that starts on a cache line."""
    size = count * np.dtype(dtype).itemsize
    raw = empty((size + 64,), np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype)
