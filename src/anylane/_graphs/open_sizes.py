"""The sizes of a graph that each run decides.

While such a graph is built, each call is checked with two examples for every open dimension. A size that differs
between the two is open too. A run declares all the nodes again, for its own sizes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._base.errors import ValidationError
from .._base.symbolic.structures import contains, substitute
from .._runtimes.spec import Spec

# They are multiples of the usual strides and blocks, and larger than the usual windows.
EXAMPLE_SIZES = (960, 1920)
EXAMPLE_BATCHES = (6, 12)  # for the first of four or more axes


class OpenSpec(NamedTuple):
    """The shape and type of an array of which some sizes are open. Those are given by name."""

    shape: tuple[int | str, ...]
    dtype: np.dtype


def _arithmetic(function: Callable[[int, int], int], sign: str, swapped: bool = False) -> Callable[..., Any]:
    def method(self: OpenSize, other: Any) -> Any:
        if not isinstance(other, OpenSize | int | np.integer):
            return NotImplemented
        a, b = (other, self) if swapped else (self, other)
        return OpenSize(f"({a} {sign} {b})", function, a, b)

    return method


class OpenSize:
    """A size that each run decides. Operators take it in their options, also after `+`, `-`, `*` and `//`."""

    def __init__(self, name: str, function: Callable[[int, int], int] | None, a: Any, b: Any) -> None:
        """It is `function(a, b)`, or without a function the size of the value `a` along axis `b`."""
        self._name, self._function, self._operands = name, function, (a, b)

    __add__, __radd__ = _arithmetic(operator.add, "+"), _arithmetic(operator.add, "+", True)
    __sub__, __rsub__ = _arithmetic(operator.sub, "-"), _arithmetic(operator.sub, "-", True)
    __mul__, __rmul__ = _arithmetic(operator.mul, "*"), _arithmetic(operator.mul, "*", True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, "//"), _arithmetic(operator.floordiv, "//", True)

    def _refuse(self, *_: object) -> NoReturn:
        raise ValidationError(
            f"the size {self._name} is not known until the graph runs: it can only be an operator's option, "
            "alone or after +, -, * and // with whole numbers"
        )

    __index__ = __int__ = __float__ = __bool__ = __truediv__ = __rtruediv__ = __mod__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self._name

    def resolve(self, spec_of: Callable[[Any], Spec]) -> int:
        """Returns the size, given the spec of each value."""
        a, b = self._operands
        if self._function is None:
            return spec_of(a).shape[b]
        a, b = with_sizes((a, b), spec_of)
        if self._function is operator.floordiv and b == 0:
            raise ValidationError(f"the size {self._name} is a division by zero")
        return self._function(a, b)


def has_open_sizes(arguments: Any) -> bool:
    return contains(arguments, OpenSize)


def with_sizes(arguments: Any, spec_of: Callable[[Any], Spec]) -> Any:
    """Returns some arguments with each open size resolved."""
    return substitute(arguments, OpenSize, lambda size: size.resolve(spec_of))


def match_sizes(shapes: Mapping[str, OpenSpec], arrays: Mapping[str, Any]) -> None:
    """Raises if two axes with the same name differ in size."""
    seen: dict[str, tuple[str, int]] = {}
    for name, spec in shapes.items():
        for dimension, size in zip(spec.shape, arrays[name].shape):
            if isinstance(dimension, str) and (first := seen.setdefault(dimension, (name, size)))[1] != size:
                raise ValidationError(
                    f"graph: input {name}: expected {dimension!r} to be {first[1]}, as in {first[0]}, got {size}"
                )
