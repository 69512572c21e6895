"""The shape and type of an array, without its data."""

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._base import symbolic
from .._base.errors import ResourceError, ValidationError
from .._base.halves import as_dtype
from .._hardware import memory

MAX_ELEMENTS = 2**36
MAX_AXES = 32


def as_size(size: Any) -> Any:
    """Returns `operator.index(size)`, unless the size is symbolic."""
    return size if type(size) is symbolic.Sym and size.kind is int else operator.index(size)


def _native(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


class Spec:
    """The shape and type of an array, which stands for it in `validate` and `configure`.

    >>> Spec((1080, 1920), "uint8")
    Spec((1080, 1920), 'uint8')
    """

    __module__ = "anylane"
    __slots__ = ("_dtype", "_shape")

    def __init__(self, shape: Iterable[int], dtype: Any) -> None:
        try:
            self._shape: tuple[int, ...] = tuple(map(as_size, shape))
        except TypeError:
            raise ValidationError(f"Spec: shape: expected a sequence of integers, got {shape!r}") from None
        try:
            self._dtype: np.dtype = _native(as_dtype(dtype))
        except (TypeError, ValueError):
            raise ValidationError(f"Spec: dtype: expected a NumPy type such as 'uint8', got {dtype!r}") from None
        if any(size < 0 for size in self._shape):
            raise ValidationError(f"Spec: shape: expected no negative size, got {self._shape}")

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        """The type of an element, in the machine's byte order."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """The size of a dense array, in bytes."""
        return self.size * self._dtype.itemsize

    def __symbolic_parts__(self) -> tuple[Any, tuple[Any, ...]]:
        return Spec, (self._shape, self._dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and (self._shape, self._dtype) == (other._shape, other._dtype)

    def __hash__(self) -> int:
        return hash((self._shape, self._dtype))

    def __repr__(self) -> str:
        return f"Spec({self._shape}, {self._dtype.name!r})"


class ArrayLayout(NamedTuple):
    """All that a program depends on of an array. It stands for the array while a call is traced."""

    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...] | None  # in bytes, or None if it is dense
    on_device: bool

    @classmethod
    def of(cls, array: Any) -> "ArrayLayout":
        """Returns the layout of a NumPy array, a device tensor, or a Spec, which counts as dense and on the host."""
        if isinstance(array, ArrayLayout):
            return array
        if isinstance(array, np.ndarray):
            return cls(array.shape, array.dtype, None if array.flags.c_contiguous else array.strides, False)
        return cls(array.shape, array.dtype, None, not isinstance(array, Spec))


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
