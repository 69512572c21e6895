"""The functions that kernels call, as plain Python runs them on the `reference` target."""

import dis
import itertools
import operator
import sys
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np


def _caller_unpacks() -> bool:
    """Whether the `for` statement that called `grid` takes each item apart, as `for (i,) in` does."""
    frame = sys._getframe(2)
    later = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
    names = (each.opname for each in later if each.opname != "EXTENDED_ARG")
    return "UNPACK_SEQUENCE" in itertools.islice(itertools.dropwhile(lambda name: name != "FOR_ITER", names), 2)


def grid(*shape: SupportsIndex | Sequence[int]) -> Iterator[Any]:
    """Yields every index of a shape. In a kernel, the iterations are independent, and run in any order or at once.

    It takes a tuple or some sizes. The index of a single axis is an int.

    >>> list(grid(2, 2)), list(grid((3,)))
    ([(0, 0), (0, 1), (1, 0), (1, 1)], [0, 1, 2])
    """
    sizes: Any = shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
    axes = [range(operator.index(size)) for size in sizes]
    return iter(axes[0]) if len(axes) == 1 and not _caller_unpacks() else itertools.product(*axes)


def _as_element(array: np.ndarray, value: Any) -> Any:
    element = np.empty(1, array.dtype)
    element[0] = value
    return element[0]


def atomic_add(array: np.ndarray, index: Any, value: Any) -> None:
    """Adds to an element that other iterations of a grid may add to as well. `index` is an int or a tuple."""
    array[index] += _as_element(array, value)


def atomic_min(array: np.ndarray, index: Any, value: Any) -> None:
    """Lowers an element to a value, as `atomic_add` adds to it. A NaN changes nothing."""
    array[index] = min(array[index], _as_element(array, value))


def atomic_max(array: np.ndarray, index: Any, value: Any) -> None:
    """Raises an element to a value, as `atomic_add` adds to it. A NaN changes nothing."""
    array[index] = max(array[index], _as_element(array, value))
