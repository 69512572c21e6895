"""What a name can stand for while a kernel is translated. Tuples, functions, modules and types are themselves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._base.dtypes import DTYPES
from .bounds import Bounds
from .ir import Array, Const, Value


class Refusal(Exception):
    """Says what the language lacks, and what to write instead. The translator adds the file and the line."""


class Type(NamedTuple):
    """A NumPy scalar type, or if it is weak, the Python type that it stands for."""

    dtype: str
    is_weak: bool = False

    @property
    def kind(self) -> str:
        return DTYPES[self.dtype].kind

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @classmethod
    def of(cls, number: Any) -> "Type | None":
        """Returns the type of a number, or None for anything else."""
        if isinstance(number, np.generic):
            return cls(number.dtype.name) if number.dtype.name in DTYPES else None
        return next((weak for python, weak in PYTHON_TYPES.items() if isinstance(number, python)), None)


BOOL, INT, FLOAT = Type("bool", True), Type("int64", True), Type("float64", True)
PYTHON_TYPES = {bool: BOOL, int: INT, float: FLOAT}

Facts = Mapping[Value, Bounds]


@dataclass(frozen=True)
class Scalar:
    value: Value
    type: Type
    if_true: Facts = field(default_factory=dict, compare=False)  # what a condition says about integers
    if_false: Facts = field(default_factory=dict, compare=False)

    @property
    def constant(self) -> Any:
        """Its number if that is known when translating, and otherwise None."""
        return self.value.value if isinstance(self.value, Const) else None


@dataclass(frozen=True)
class View:
    """An array, or the part of it that its first few indices select."""

    array: Array
    type: Type  # of its elements
    indices: tuple[Scalar, ...] = ()

    @property
    def shape(self) -> tuple[Scalar, ...]:
        return tuple(Scalar(size, INT) for size in self.array.shape[len(self.indices) :])


@dataclass(frozen=True)
class Range:
    start: Scalar
    stop: Scalar
    step: Scalar


@dataclass(frozen=True)
class Iteration:
    """What `enumerate` and `zip` make of arrays and ranges: an item for each position."""

    length: Scalar
    item_at: Callable[[Scalar], Any]


@dataclass(frozen=True)
class GridShape:
    """What `grid` returns."""

    extents: tuple[Scalar, ...]


@dataclass(frozen=True)
class FlatIndex:
    """One index of a grid that is being tried as a single axis. Any use but to index a whole array is refused."""

    axis: int
    shape: tuple[Value, ...]
    flat: Value


@dataclass(frozen=True)
class Unusable:
    """A variable that must be assigned before it is read."""

    reason: str  # It follows the variable's name.


def describe(thing: Any) -> str:
    if isinstance(thing, Scalar):
        return {BOOL: "a bool", INT: "an int", FLOAT: "a float"}.get(thing.type, f"a {thing.type.dtype}")
    if isinstance(thing, View):
        return "an array"
    return f"a tuple of {len(thing)}" if isinstance(thing, tuple) else f"a {type(thing).__name__}"


def require_scalar(thing: Any) -> Scalar:
    if isinstance(thing, View | tuple):
        raise Refusal(f"expected a number, got {describe(thing)}: a kernel works on one element at a time, so index it")
    if not isinstance(thing, Scalar):
        raise Refusal(f"expected a number, got {'None' if thing is None else describe(thing)}")
    return thing


def zip_scalars(function: Callable[[Sequence[Scalar]], Scalar], things: Sequence[Any]) -> Any:
    """Returns the structure that some things share, with `function` of the scalars at each position.

    If they share none, the result is `Unusable`.
    """
    first = things[0]
    if all(isinstance(each, Scalar) for each in things):
        return function(things)
    if all(isinstance(each, tuple) and len(each) == len(first) for each in things):
        parts = tuple(zip_scalars(function, column) for column in zip(*things))
        return next((part for part in parts if isinstance(part, Unusable)), parts)
    if all(isinstance(each, View) and each.array is first.array for each in things):
        indices = zip_scalars(function, [each.indices for each in things])
        return indices if isinstance(indices, Unusable) else View(first.array, first.type, indices)
    if not isinstance(first, Range | Iteration | GridShape) and all(each is first for each in things):
        return first
    kinds = " or ".join(dict.fromkeys("None" if each is None else describe(each) for each in things))
    mismatch = Unusable(f"is {kinds} that depends on the path taken: only numbers and tuples of them may do that")
    return next((each for each in things if isinstance(each, Unusable)), mismatch)
