"""A kernel's parameters: which take arrays, and what a translation may depend on of a call's arguments."""

import ast
import builtins
import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from .._base import symbolic
from .._base.dtypes import DTYPES
from .._core.checks import BadArgument
from .._runtimes.spec import Spec
from . import ir
from .emitter import INT64, SMALL_INTEGERS
from .source import Definition
from .statements import MAX_CHANNELS
from .translation import ArrayType, Fixed, Items, Number, Signature, size_number
from .values import BOOL, FLOAT, INT, Type

MAX_TUPLE_ITEMS = 64  # in all the arguments of a call
_BYTE_TABLE_SIZE = 256
_TAKE_NUMBERS = {*vars(builtins), "grid"} - {"len", "enumerate", "zip", "sum"}


def _uses(definition: Definition, name: str) -> set[str]:
    """Returns how a function's body uses a name: as an "array", as a "number", or only as a helper's "argument"."""
    uses = set()
    for parent in ast.walk(definition):
        for child in ast.iter_child_nodes(parent):
            if not (isinstance(child, ast.Name) and child.id == name and isinstance(child.ctx, ast.Load)):
                continue
            is_indexed = isinstance(parent, ast.Subscript) and parent.value is child
            if is_indexed or isinstance(parent, ast.Attribute) or getattr(parent, "iter", None) is child:
                uses.add("array")
            elif isinstance(parent, ast.Call):
                called = getattr(parent.func, "attr", getattr(parent.func, "id", ""))
                uses.add("number" if called in _TAKE_NUMBERS else "argument")
            elif isinstance(parent, ast.keyword | ast.Assign) and not _is_unpacked(parent):
                uses.add("argument")
            elif not (isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.Is | ast.IsNot)):
                uses.add("number")
    return uses


def _is_unpacked(node: ast.AST) -> bool:
    return isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple | ast.List)


def _annotation(parameter: inspect.Parameter, definition: Definition | None) -> Any:
    """Returns the annotation with which a declaration would say what a parameter takes."""
    uses = _uses(definition, parameter.name) if definition else set()
    has_default = parameter.default is not parameter.empty
    if has_default and parameter.default is not None:
        return type(parameter.default) if isinstance(parameter.default, bool | str) else Any
    if "array" in uses or (has_default and "number" not in uses):
        return Spec | None if has_default else Spec
    return Any if "number" in uses else Spec | float


def operator_signature(function: FunctionType, definition: Definition | None) -> inspect.Signature:
    """Returns a kernel's parameters but for `out`. Those that its body indexes take arrays."""
    parameters = dict(inspect.signature(function, follow_wrapped=False).parameters)
    if parameters.pop("out", None) is None:
        raise TypeError(
            f"kernel: {function.__name__} needs a parameter out, as in def {function.__name__}(src, *, out)"
        )
    return inspect.Signature([each.replace(annotation=_annotation(each, definition)) for each in parameters.values()])


class CallDescription:
    """Splits a call into its signature, and the sizes and numbers that may change without another translation."""

    def __init__(self, arguments: Mapping[str, Any], array_names: Sequence[str], output: Any) -> None:
        self.numbers: list[Any] = []
        self._sizes: list[tuple[int, Any, Number]] = []  # each axis, size and number so far
        self._tuple_items = 0
        described = {
            name: self._array(name, "input", array_names.index(name), value)
            if isinstance(value, Spec) and name in array_names
            else self._option(name, value)
            for name, value in arguments.items()
        }
        if isinstance(output, Spec):
            described["out"] = self._array("out", "output", 0, output)
        else:
            described["out"] = Items(
                tuple(self._array(f"out[{n}]", "output", n, each) for n, each in enumerate(output))
            )
        self.signature: Signature = tuple(described.items())

    def _size(self, spec: Spec, axis: int) -> Number | int:
        size, is_last = spec.shape[axis], axis == spec.ndim - 1
        is_channels = is_last and spec.ndim > 2 and size <= MAX_CHANNELS
        if size == 0 or is_channels or (spec.ndim == 1 and size == _BYTE_TABLE_SIZE):
            return int(size)
        # Arrays mostly have one shape, and knowing that saves checks.
        for earlier_axis, earlier_size, number in self._sizes:
            if earlier_axis == axis and earlier_size == size:
                return number
        self._sizes.append((axis, size, size_number(len(self.numbers))))
        self.numbers.append(size)
        return self._sizes[-1][2]

    def _array(self, name: str, kind: str, position: int, spec: Spec) -> ArrayType:
        if spec.dtype.name not in DTYPES:
            raise BadArgument(name, "an array of integers, real floats or bools", spec.dtype.name)
        if spec.size > ir.MAX_ELEMENTS or any(size > ir.MAX_ELEMENTS for size in spec.shape):
            raise BadArgument(name, "at most 2**30 elements", str(spec.shape))
        return ArrayType(name, kind, position, spec.dtype.name, tuple(self._size(spec, n) for n in range(spec.ndim)))

    def _option(self, name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):  # where the default is a number or a tuple
            value = symbolic.pin(value)
            value = tuple(value) if value.ndim and value.size <= MAX_TUPLE_ITEMS else value[()]
        if isinstance(value, tuple | list):
            self._tuple_items += len(value)
            if self._tuple_items > MAX_TUPLE_ITEMS:
                raise BadArgument(
                    name, f"at most {MAX_TUPLE_ITEMS} items in all tuples", "more: index an array instead"
                )
            return Items(tuple(self._option(name, item) for item in value))
        type_ = Type.of(symbolic.hint(value))
        if type_ == BOOL or value is None or isinstance(value, str):
            return Fixed(value)
        if type_ is None:
            got = "an array, which the kernel never indexes" if hasattr(value, "shape") else type(value).__name__
            raise BadArgument(name, "a number, a tuple, a bool, a string or None", got)
        interval = None
        if type_ == INT:
            if not INT64[0] <= value <= INT64[1]:
                raise BadArgument(name, "an integer of 64 bits", "a larger one: pass np.uint64 or a float")
            interval = SMALL_INTEGERS if SMALL_INTEGERS[0] <= value <= SMALL_INTEGERS[1] else INT64
        self.numbers.append(symbolic.to_float(value) if type_ == FLOAT else value)
        return Number(len(self.numbers) - 1, type_, interval)
