"""Imports a model's float16 and bfloat16 tensors, which handlers never see.

A node's inputs are widened to float32, and its results narrowed again. Where one node reads another's result, it gets
the float32 from before that. So a chain of nodes rounds only at its end and at the model's own Casts, and patterns
match as they do in a float32 model. A target with tensor cores may still store such a value as a half.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.halves import is_half
from .._graphs.ir import Value
from .._operators.elementwise.math import cast
from ._nodes import OnnxNode

_TYPE_ATTRIBUTES = {"to", "dtype", "output_datatype", "output_dtype"}


def _is_half_value(value: object) -> bool:
    return isinstance(value, Value) and is_half(value.dtype)


class Halves:
    """The float32 form of each half in one import."""

    def __init__(self, add_call: Callable[..., Any]) -> None:
        self._add_call = add_call
        self._widened: dict[Value, Value] = {}
        self.stored_forms: dict[Value, Value] = {}  # the other way, for those that were halves first
        self._computed: set[Value] = set()  # the halves whose float32 form came first

    def _widen(self, value: Value) -> Value:
        if value not in self._widened:
            self._widened[value] = self._add_call(cast, value, "float32")
            self._widened[value].model_half = value.dtype.name
            self.stored_forms[self._widened[value]] = value
        return self._widened[value]

    def inputs_for(self, node: OnnxNode, inputs: Sequence[Any]) -> tuple[Sequence[Any], np.dtype | None]:
        """Returns what a node's handler is to get, and the half in which the node computes, if it does."""
        takes = getattr(node.handler, "takes_halves", None)
        if not any(map(_is_half_value, inputs)) or takes == "always":
            return inputs, None
        if takes == "stored" and inputs[0] not in self._computed:
            return inputs, None
        first = next(
            each for each in inputs if _is_half_value(each) or (isinstance(each, Value) and each.dtype.kind == "f")
        )
        half = first.dtype if is_half(first.dtype) else None
        return [self._widen(each) if _is_half_value(each) else each for each in inputs], half

    def narrow(self, node: OnnxNode, results: Sequence[Any], half: np.dtype) -> list[Any]:
        """Returns the results of a node that computes in a half, in the types that the model gives them."""
        narrowed, stay_wide = list(results), getattr(node.handler, "float32_outputs", ())
        for index, result in enumerate(results):
            is_float32 = isinstance(result, Value) and result.dtype == np.float32
            if is_float32 and index not in stay_wide and not any(map(node.attributes.get, _TYPE_ATTRIBUTES)):
                narrowed[index] = self._add_call(cast, result, half.name)
                self._widened[narrowed[index]], result.model_half = result, half.name
                self._computed.add(narrowed[index])
        return narrowed
