"""Evaluates the small nodes with which a model computes shapes, when those shapes are symbolic."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base import symbolic
from .._core.declaration import Declaration
from .._core.lowering import input_positions, lower
from .._runtimes.operand import BoundTable, Constant, table_of

_MAX_ELEMENTS = 64
# Operators that only move elements, with the number of their first arrays that those come from.
_MOVEMENTS = dict.fromkeys(("broadcast_to", "copy", "gather", "reshape", "strided_slice", "transpose"), 1)
_MOVEMENTS["concatenate"] = _MAX_ELEMENTS
_ARITHMETIC = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


def evaluate(declaration: Declaration, inputs: Sequence[Constant | None]) -> np.ndarray:
    result: np.ndarray = lower(declaration, "reference", inputs, [], None).run([], None)[0]
    return result


class ShapeFolder:
    """Folds calls on constants of which some have symbolic elements.

    Moving elements and integer arithmetic keep their expressions, so sizes that are equal stay so. Anything else is
    evaluated again for each shape, by the operator's reference.
    """

    def __init__(self) -> None:
        self._evaluators: dict[
            str, Callable[..., np.ndarray]
        ] = {}  # One for each call lets equal calls share a result.

    def fold(self, declaration: Declaration, inputs: Sequence[Constant | None]) -> Constant | None:
        """Returns the result, or None if it has to be a node, being large or of a symbolic shape."""
        specs = [declaration.output, *(each.spec for each in inputs if each)]
        if symbolic.is_symbolic((declaration.call_recipe, specs)) or any(each.size > _MAX_ELEMENTS for each in specs):
            return None
        elements = _moved(declaration, inputs) or _computed(declaration, inputs)
        if elements is not None:
            return table_of(_nested(elements, declaration.output.shape), declaration.output.dtype)

        given = [each for each in inputs if each]
        key = repr(declaration.call_recipe)
        if key not in self._evaluators:
            program = lower(declaration, "reference", input_positions(inputs), [each.spec for each in given], None)
            self._evaluators[key] = lambda *arrays: program.run(list(arrays), None)[0]
        arrays = [each.data if isinstance(each, BoundTable) else each.array for each in given]
        return BoundTable(
            symbolic.per_call(self._evaluators[key])(*arrays), declaration.output.dtype, declaration.output.shape
        )


def _nested(elements: Sequence[Any], shape: Sequence[int]) -> Any:
    if not shape:
        return elements[0]
    step = len(elements) // max(shape[0], 1)
    return [_nested(elements[index * step : (index + 1) * step], shape[1:]) for index in range(shape[0])]


def _moved(declaration: Declaration, inputs: Sequence[Constant | None]) -> list[Any] | None:
    """Returns the result of an operator that only moves elements, by running it on their positions."""
    count = _MOVEMENTS.get(declaration.name, 0)
    if not count or declaration.output.dtype.itemsize < 4 or symbolic.is_symbolic(list(inputs[count:])):
        return None
    elements: list[Any] = []
    positions = []
    for source in filter(None, inputs[:count]):
        numbers = np.arange(len(elements), len(elements) + source.spec.size, dtype=source.spec.dtype)
        positions.append(Constant(numbers.reshape(source.spec.shape)))
        elements += source.elements()
    return [elements[int(each)] for each in evaluate(declaration, [*positions, *inputs[count:]]).flat]


def _computed(declaration: Declaration, inputs: Sequence[Constant | None]) -> list[Any] | None:
    """Returns the result of integer arithmetic. One that would wrap is refused when its table is made."""
    output, arrays = declaration.output, [each for each in inputs if each]
    if any(spec.dtype.kind != "i" for spec in (output, *(each.spec for each in arrays))):
        return None
    if declaration.name == "cast":
        return arrays[0].elements()
    if declaration.name not in _ARITHMETIC or len(arrays) != 2:
        return None
    operands = []
    for each in arrays:
        elements = each.elements()
        positions = np.broadcast_to(np.arange(each.spec.size).reshape(each.spec.shape), output.shape)
        operands.append([elements[position] for position in positions.flat])
    return list(map(_ARITHMETIC[declaration.name], *operands))
