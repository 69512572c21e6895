"""What an operator sees of an array while it is lowered: its buffer and its strides, but no data."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from .._base import symbolic
from .spec import Spec, aligned_empty


class Constant:
    """A dense array whose data is fixed when a program is built."""

    is_table = False

    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self._describe(Spec(array.shape, array.dtype))

    def _describe(self, spec: Spec) -> None:
        self.spec = spec
        # Packed forms and device copies. They last as long as a program uses them, and programs share them.
        self.derived: WeakValueDictionary[Any, Any] = WeakValueDictionary()

    @property
    def array(self) -> np.ndarray:
        return self._array

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant.copy_of, (self.array,)

    def elements(self) -> list[Any]:
        """Returns its numbers in a flat list."""
        return self.array.ravel().tolist()

    @staticmethod
    def copy_of(array: np.ndarray) -> "Constant":
        copy = aligned_empty(array.size, array.dtype.newbyteorder("=")).reshape(array.shape)
        copy[...] = array
        return Constant(copy)


class LazyConstant(Constant):
    """A constant that is in memory only while something holds its array.

    Weights then need not stay beside their packed form.
    """

    def __init__(self, spec: Spec, load: Callable[[], np.ndarray]) -> None:
        self._load = load
        self._describe(spec)

    @property
    def array(self) -> np.ndarray:
        array = self.derived.get("array")
        if array is None:
            array = self.derived["array"] = self._load()
        return array


class ReleasableConstant(LazyConstant):
    """Weights that hold their array only until a packed form exists from which it can be rebuilt."""

    def __init__(self, array: np.ndarray) -> None:
        super().__init__(Spec(array.shape, array.dtype), lambda: array)
        self._packed: Constant | None = None

    def release(self, packed: Constant, unpack: Callable[[np.ndarray], np.ndarray]) -> None:
        """Keeps `packed` instead of the array. `unpack` turns its data back into the flat array, bit for bit."""
        if packed is not self._packed:
            shape = self.spec.shape
            self._packed, self._load = packed, lambda: unpack(packed.array).reshape(shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return ReleasableConstant.copy_of, (self.array,)

    @staticmethod
    def copy_of(array: np.ndarray) -> "ReleasableConstant":
        return ReleasableConstant(Constant.copy_of(array).array)


class BoundTable(Constant):
    """A table that is computed again for each new shape. Reading its `array` pins it."""

    is_table = True

    def __init__(self, values: Any, dtype: Any = None, shape: Sequence[int] | None = None) -> None:
        """`values` is a symbolic array, whose `shape` may be known already, or nested lists with symbolic numbers."""
        self.data: np.ndarray = _dense_copy(values, dtype)
        self._lists = None if type(values) is symbolic.Sym and values.kind not in (int, float) else values
        if shape is None:
            shape = self.data.shape if self._lists is None else symbolic.hint(self.data).shape
        self._describe(Spec(shape, dtype or self.data.dtype))

    def elements(self) -> list[Any]:
        """Returns the symbolic numbers in a flat list. That pins how many there are."""
        if self._lists is None:
            return [self.data.item(index) for index in range(self.spec.size)]
        return list(_flatten(self._lists))

    @property
    def array(self) -> np.ndarray:
        return symbolic.pin(self.data)

    def __symbolic_parts__(self) -> tuple[Any, tuple[Any, ...]]:
        return table_of, (self.data,)


class FilledTable(BoundTable):
    """A bound table of `size` bytes that were made for it alone, and so need no copy."""

    def __init__(self, data: np.ndarray, size: int) -> None:
        self.data = data
        self._describe(Spec((size,), "uint8"))


def _flatten(values: Any) -> Iterator[Any]:
    if isinstance(values, list | tuple):
        for each in values:
            yield from _flatten(each)
    else:
        yield values


@symbolic.per_call
def _dense_copy(values: Any, dtype: Any) -> np.ndarray:
    return np.array(values, dtype, order="C")


def table_of(values: Any, dtype: Any = None) -> Constant:
    """Returns small constant data, such as indices or weights, which may be symbolic."""
    if symbolic.is_symbolic(values):
        return BoundTable(values, dtype)
    constant = Constant.copy_of(np.asarray(values, dtype))
    constant.is_table = True
    return constant


class Temporary:
    """Memory that carries values from one step of a program to a later one. Only the back end interprets `place`.

    Where sizes are symbolic, `size` grows to cover each of its uses, and is final only when the program is finished.
    """

    def __init__(self, size: int, place: Any = None) -> None:
        self.size, self.place = size, place


class Operand(NamedTuple):
    """A strided view of a buffer. `offset` and `strides` count elements."""

    buffer: int | Constant | Temporary  # a number is a position among the arrays that each run is given
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def dense(cls, buffer: int | Constant | Temporary, spec: Spec) -> "Operand":
        return cls(buffer, spec.dtype, spec.shape, dense_strides(spec.shape))

    @classmethod
    def of_constant(cls, constant: Constant) -> "Operand":
        return cls.dense(constant, constant.spec)

    @property
    def constant(self) -> bool:
        """Whether its data is the same for every run and every shape."""
        return isinstance(self.buffer, Constant) and not isinstance(self.buffer, BoundTable)

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_dense(self, axes: int) -> bool:
        """Whether the last `axes` axes are laid out as in a C array."""
        triples = list(zip(self.shape, self.strides, dense_strides(self.shape)))
        return all(stride == dense or size == 1 for size, stride, dense in triples[max(len(triples) - axes, 0) :])

    @property
    def order(self) -> tuple[int, ...]:
        """The axes in the order in which they lie in memory, the outermost first."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis])))

    def permuted(self, order: Sequence[int]) -> "Operand":
        shape, strides = (tuple(each[axis] for axis in order) for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def sliced(self, axis: int, part: range) -> "Operand":
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + (part.start * strides[axis] if part else 0)
        shape[axis] = count = symbolic.length(part)
        strides[axis] *= part.step if part.step == 1 or count > 1 else 1
        return self._replace(shape=tuple(shape), strides=tuple(strides), offset=offset)

    def at(self, axis: int, index: int) -> "Operand":
        """Returns one index of an axis, without that axis."""
        others = [other for other in range(len(self.shape)) if other != axis % len(self.shape)]
        return self.sliced(axis, symbolic.span(index, index + 1)).permuted(others)

    def try_reshape(self, shape: Sequence[int]) -> "Operand | None":
        """Returns a view of the same elements in another shape, or None if that would need a copy."""
        if not self.size:
            return self.reshaped(shape)
        axes = [pair for pair in zip(self.shape, self.strides) if pair[0] > 1]
        strides, left, step = [], 1, 1
        for size in reversed(shape):
            while left % size:
                more, stride = axes.pop()
                if left > 1 and stride != left * step:
                    return None
                left, step = left * more, step if left > 1 else stride
            strides.append(step)
            left, step = left // size, step * size
        return self._replace(shape=tuple(shape), strides=tuple(reversed(strides)))

    def with_order(self, order: Sequence[int]) -> "Operand":
        """Returns a dense operand's memory with its axes lying in this order, the outermost first."""
        strides = dense_strides([self.shape[axis] for axis in order])
        return self._replace(strides=tuple(strides[order.index(axis)] for axis in range(len(order))))

    def cropped(self, window: Sequence[range]) -> "Operand":
        offset = self.offset + sum(part.start * stride for part, stride in zip(window, self.strides, strict=True))
        return self._replace(shape=tuple(map(symbolic.length, window)), offset=offset)

    def with_axis(self, position: int) -> "Operand":
        """Returns a view with a new axis of size 1."""
        shape, strides = list(self.shape), list(self.strides)
        shape.insert(position, 1)
        strides.insert(position, 0)
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    def transposed(self) -> "Operand":
        """Returns a view with the last two axes swapped."""
        shape, strides = ((*t[:-2], t[-1], t[-2]) for t in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def reversed(self, axis: int) -> "Operand":
        strides = list(self.strides)
        strides[axis] *= -1
        return self._replace(strides=tuple(strides), offset=self.offset + (self.shape[axis] - 1) * self.strides[axis])

    def reshaped(self, shape: Sequence[int]) -> "Operand":
        """Returns a dense operand in another shape. A smaller shape takes its first elements."""
        return self._replace(shape=tuple(shape), strides=dense_strides(shape))

    def broadcast(self, shape: tuple[int, ...]) -> "Operand":
        own = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides))
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + tuple(own))

    def as_bytes(self) -> "Operand":
        """Returns a view as uint8. The last axis must be dense."""
        size = self.dtype.itemsize
        strides = (*(stride * size for stride in self.strides[:-1]), 1)
        return Operand(
            self.buffer, np.dtype("uint8"), (*self.shape[:-1], self.shape[-1] * size), strides, self.offset * size
        )

    def viewed_as(self, dtype: Any) -> "Operand":
        """Returns a view as another type of the same size."""
        return self._replace(dtype=np.dtype(dtype))


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size
    return tuple(reversed(strides))
