"""The arrays that a kernel makes for itself. Outside any loop one may be large, and grid loops share it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.dtypes import DTYPES
from . import arithmetic, indexing, library
from .emitter import Emitter, is_static
from .ir import Array, Clear
from .values import INT, Refusal, Type, View, describe, require_scalar

MAX_LOCAL_BYTES = 1024  # in all the local arrays of one iteration


def element_type(emit: Emitter, dtype: Any) -> Type:
    """Returns the type that a `dtype` argument names. The default, and Python's `float`, do not name float64."""
    if dtype is None or dtype in (bool, int, float):
        return Type(np.dtype(dtype).name)
    try:
        name = np.dtype(dtype).name if isinstance(dtype, str | type | np.dtype) else ""
    except TypeError:
        name = ""
    if name not in DTYPES:
        raise Refusal("dtype must be a NumPy type of real numbers, such as np.float32")
    emit.name_dtype(name)
    return Type(name)


class Allocator(NamedTuple):
    emit: Emitter
    name: str
    is_local: bool  # whether the array is made inside a loop or a branch

    def _allocate(self, shape: Any, type_: Type) -> View:
        emit, sizes = self.emit, shape if isinstance(shape, tuple) else (shape,)
        if not all(require_scalar(size).type.is_integer for size in sizes):
            raise Refusal("a shape must be integers: use int() or //")
        sizes = tuple(arithmetic.convert(emit, size, INT) for size in sizes)
        dtype = indexing.memory_dtype(emit, type_.dtype)
        if self.is_local or not all(is_static(size.value) for size in sizes):
            fixed = [emit.pin(size, "the shape of an array") for size in sizes]
            if min(fixed, default=1) < 1 or math.prod(fixed) * np.dtype(dtype).itemsize > MAX_LOCAL_BYTES:
                raise Refusal(f"an array that is made inside a loop has 1 to {MAX_LOCAL_BYTES} bytes: make it outside")
            array = Array(self.name, "local", dtype, tuple(emit.constant(size, INT) for size in fixed))
        else:
            array = Array(self.name, "temporary", dtype, tuple(size.value for size in sizes))
        emit.body.append(Clear(array))
        return View(array, type_)

    def zeros(self, shape: Any, dtype: Any = None) -> View:
        return self._allocate(shape, element_type(self.emit, dtype))

    def zeros_like(self, model: Any, dtype: Any = None) -> View:
        if not isinstance(model, View):
            raise Refusal(f"expected an array, got {describe(model)}")
        return self._allocate(model.shape, Type(model.type.dtype) if dtype is None else element_type(self.emit, dtype))

    def full(self, shape: Any, fill_value: Any, dtype: Any = None) -> View:
        own = Type(require_scalar(fill_value).type.dtype)
        view = self._allocate(shape, own if dtype is None else element_type(self.emit, dtype))
        if len(view.shape) != 1:
            raise Refusal("np.full and np.ones make only one axis in a kernel: fill np.empty in a loop")
        self.emit.inline(library.fill, view, fill_value)
        return view

    def ones(self, shape: Any, dtype: Any = None) -> View:
        return self.full(shape, self.emit.scalar(1.0), dtype)

    def array(self, items: Any, dtype: Any = None) -> View:
        scalars = list(map(require_scalar, indexing.items_of(self.emit, items)))
        own = Type(np.result_type(*(each.type.dtype for each in scalars)).name if scalars else "float64")
        view = self._allocate(self.emit.scalar(len(scalars)), own if dtype is None else element_type(self.emit, dtype))
        indexing.assign(self.emit, view, (), tuple(scalars))
        return view


TRANSLATIONS: dict[Any, Callable[..., View]] = {
    np.zeros: Allocator.zeros,
    np.empty: Allocator.zeros,
    np.zeros_like: Allocator.zeros_like,
    np.empty_like: Allocator.zeros_like,
    np.full: Allocator.full,
    np.ones: Allocator.ones,
    np.array: Allocator.array,
}
