"""Traces lowering for arguments that change, and binds new arguments to the traces that exist.

The arguments of a call are split into its *class*, which has the types and the kinds of option, and its *leaves*, which
are sizes, strides, numbers and small arrays. The first call of a class is lowered as it is. From then on, the leaves
that have been seen to change are symbolic, and the others are guarded. Channels and window sizes thus stay real
integers for as long as a program keeps to the same ones.
"""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._base import symbolic
from .._base.symbolic.codegen import compile_trace, inputs_behind
from .._base.symbolic.trace import is_same
from .._hardware.float_mode import is_standard_float_mode, standard_float_mode
from .._runtimes.spec import ArrayLayout
from .arguments import option_key

_T = TypeVar("_T")
_log = logging.getLogger("anylane")

MAX_SPECIALIZATIONS = 48  # of one class. Beyond that, what none of them serves is lowered for each shape
MIN_SYMBOLIC_SIZE = 2  # Sizes of 0 and 1 decide emptiness and broadcasting, and so are never symbolic.
_MAX_LIST_LEAVES = 64
_MAX_LIST_DEPTH = 3
_MAX_ARRAY_ELEMENTS = 2**16


def split_option(value: Any, leaves: list[Any], keeps_numpy_scalars: bool = False, depth: int = 0) -> Any:
    """Appends an option's leaves, and returns the rest of it, as part of a class."""
    kind = type(value)
    if kind is int or kind is float:
        leaves.append(value)
        return kind
    if kind is str:
        return value
    if (kind is tuple or kind is list) and len(value) <= _MAX_LIST_LEAVES and depth < _MAX_LIST_DEPTH:
        return (kind, *[split_option(item, leaves, keeps_numpy_scalars, depth + 1) for item in value])
    if kind is np.ndarray and value.dtype.kind in "biuf" and value.size <= _MAX_ARRAY_ELEMENTS:
        leaves.append(value)
        return kind, value.dtype, value.shape
    if isinstance(value, np.integer | np.float32 | np.float64):
        leaves.append(value if keeps_numpy_scalars else value.item())
        return type(leaves[-1])
    return option_key(value)


def join_option(value: Any, leaves: list[Any], depth: int = 0) -> Any:
    """Returns an option with other leaves, which it takes from the front of the list."""
    kind = type(value)
    if (kind is tuple or kind is list) and len(value) <= _MAX_LIST_LEAVES and depth < _MAX_LIST_DEPTH:
        return kind([join_option(item, leaves, depth + 1) for item in value])
    split_option(value, own := list[Any](), depth=depth)
    return leaves.pop(0) if own else value


def split_array(array: Any, leaves: list[Any]) -> Hashable:
    """Appends an array's sizes, and its strides unless it is dense, and returns the rest of its layout."""
    leaves += array.shape
    if type(array) is not np.ndarray:
        return array.dtype, array.ndim, array.target
    if is_strided := not array.flags.c_contiguous:
        leaves += array.strides
    return array.dtype, array.ndim, is_strided


def join_array(array: Any, leaves: list[Any]) -> ArrayLayout:
    """Returns an array's layout with other leaves, which it takes from the front of the list."""
    on_device = type(array) is not np.ndarray
    shape = tuple(leaves.pop(0) for _ in array.shape)
    strides = None if on_device or array.flags.c_contiguous else tuple(leaves.pop(0) for _ in array.shape)
    return ArrayLayout(shape, array.dtype, strides, on_device)


def size_positions(arrays: Sequence[Any]) -> set[int]:
    """Returns the positions of the sizes among the leaves of some arrays."""
    leaves: list[Any] = []
    positions: set[int] = set()
    for array in arrays:
        positions.update(range(len(leaves), len(leaves) + array.ndim))
        split_array(array, leaves)
    return positions


class Specializations:
    """The traces of one class of calls. Binding takes no lock."""

    def __init__(self, name: str, first: Sequence[Any], sizes: set[int], varying: set[int] | None = None) -> None:
        """`sizes` has the positions of the leaves that are sizes, and `varying` of those that start as symbols."""
        self.name = name
        self.functions: tuple[Callable[..., Any], ...] = ()
        self._first = [leaf.copy() if type(leaf) is np.ndarray else leaf for leaf in first]
        self._sizes, self._varying = sizes, set(varying or ())
        self._fixed: set[int] = set()  # the leaves that the lowering cannot take as symbols
        self._failures = 0

    @property
    def has_room(self) -> bool:
        return len(self.functions) + self._failures < MAX_SPECIALIZATIONS

    def bind(self, leaves: Sequence[Any]) -> Any:
        """Returns what the first trace that holds for these leaves gives, or None."""
        if not is_standard_float_mode():
            with standard_float_mode():
                return self.bind(leaves)
        for index, function in enumerate(self.functions):
            try:
                result = function(*leaves)
            except Exception:  # A check has failed. Lowering the call as it is will say why.
                continue
            if result is not None:
                if index:  # The most useful move to the front. Threads that race here can only lose a trace.
                    functions = list(self.functions)
                    functions[index - 1 : index + 1] = functions[index], functions[index - 1]
                    self.functions = tuple(functions)
                return result
        return None

    def specialize(self, leaves: Sequence[Any], lower: Callable[[list[Any]], _T], lower_as_is: Callable[[], _T]) -> _T:
        """Traces `lower(leaves)`, and returns its result. Failing that, `lower_as_is` gives it, or the error."""
        self._varying.update(n for n, pair in enumerate(zip(leaves, self._first)) if not is_same(*pair))
        while self.has_room and (positions := self.symbolic_positions(leaves)):
            trace = symbolic.Trace()
            try:
                with trace.recording():
                    return self.add(trace, lower(self.declare_inputs(trace, leaves, positions)))
            except symbolic.Untraceable as failure:
                _log.debug("%s cannot be traced: %s", self.name, failure, exc_info=True)
                blamed = inputs_behind(failure.culprit) if failure.culprit is not None else set()
                self._fixed |= {n for n in positions if trace.inputs[n].number in blamed} or positions
            except Exception as error:
                failed = error
                break
        else:
            return lower_as_is()
        result = lower_as_is()
        _log.debug("%s cannot be traced", self.name, exc_info=failed)
        self._failures += 1
        return result

    def symbolic_positions(self, leaves: Sequence[Any]) -> set[int]:
        """Returns the positions of the leaves that a trace would take as symbols."""
        return {n for n in self._varying - self._fixed if n not in self._sizes or leaves[n] >= MIN_SYMBOLIC_SIZE}

    def declare_inputs(self, trace: symbolic.Trace, leaves: Sequence[Any], positions: set[int]) -> list[Any]:
        """Makes each leaf an input of a trace. Returns the leaves, with symbols for those at `positions`."""
        values = []
        for position, leaf in enumerate(leaves):
            is_size = position in positions and position in self._sizes
            sym = trace.input(leaf, low=MIN_SYMBOLIC_SIZE if is_size else None)
            values.append(sym if position in positions else trace.pin(sym))
        trace.pins.clear()
        return values

    def add(self, trace: symbolic.Trace, result: _T) -> _T:
        """Keeps a trace that is being recorded, and returns the value of its result."""
        function, _ = compile_trace(trace, result)
        self.functions = (function, *self.functions)
        _log.debug("traced %s: specialization %d, pinned at %s", self.name, len(self.functions), trace.pins)
        value: _T = trace.value_of(result)
        return value
