"""The operands that image arithmetic takes beyond arrays of one type: any number, one for each channel, and a mask."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.elementwise import INTEGERS, NUMERIC, Elementwise, check_scalar
from ..common.expression import Expression, apply, convert, is_float, number, storage_dtype
from ..common.layout import ensure_layout
from ..common.mask import MASK_DTYPES, MAX_SPREAD_CHANNELS, spread_mask

ArrayOrNumbers = Spec | float | tuple[float, ...]
MIXABLE = (*NUMERIC, "float64")  # the types that may meet another
_SMALL = 2**14  # A number up to this size can be added to a byte in 16 bits.


class Value(NamedTuple):
    """An operand's leaf, and bounds on its elements if they are integers."""

    leaf: Expression
    low: int = 0
    high: int = 0


def _limits(dtype: str) -> tuple[int, int]:
    return (0, 0) if is_float(dtype) else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def exact_type(*bounds: int) -> str:
    """Returns the narrowest integer type of 16 bits or more that holds these numbers."""
    for name in ("int16", "int32", "int64"):
        low, high = _limits(name)
        if low <= min(bounds) and max(bounds) <= high:
            return name
    return "uint64"


@symbolic.per_call
def _number_type(values: tuple[Any, ...], dtype: str) -> str:
    """Returns the type in which numbers go with an array: its own if that holds them, or else a wider one."""
    if dtype not in INTEGERS or not all(isinstance(value, numbers.Real) for value in values):
        return dtype
    if all(abs(value) < math.inf and value == int(value) for value in values):
        for name, (low, high) in ((dtype, _limits(dtype)), ("int16", (-_SMALL, _SMALL)), ("int32", _limits("int32"))):
            if low <= min(values) and max(values) <= high:
                return name
    return "float64" if dtype == "int32" else "float32"


@symbolic.per_call
def _check_numbers(argument: str, values: tuple[Any, ...], dtype: str) -> np.ndarray:
    return np.array([check_scalar(argument, value, dtype) for value in values], storage_dtype(dtype))


class ImageElementwise(Elementwise):
    """The base of the element-wise operators that take such operands.

    A subclass calls `mixed_operands`. One with a mask has it as its last array, and calls `set_expression`.
    """

    mask_position: int | None = None  # among its arrays
    mask_lacks_channels = False

    def mixed_operands(
        self, dtypes: Sequence[str], given: dict[str, ArrayOrNumbers], dtype: Any = None, widens: bool = True
    ) -> list[Value]:
        """Checks the next arguments, and returns their leaves. Sets `dtype`, `shape` and `output`.

        With a result's `dtype`, the arrays may differ in type. Unless it `widens`, a number must fit the arrays' type.
        """
        specs = {name: value for name, value in given.items() if isinstance(value, Spec)}
        if not specs:
            raise BadArgument(" or ".join(given), "an array", "only numbers")
        first = next(iter(specs))
        checks.dtype(first, specs[first], *(dtypes if dtype is None else MIXABLE))
        self.array_dtypes = {spec.dtype.name for spec in specs.values()}
        own_type, values = specs[first].dtype.name, []
        for name, value in given.items():
            if isinstance(value, Spec):
                (leaf,) = self.operands((own_type,) if dtype is None else MIXABLE, **{name: value})
                values.append(Value(leaf, *_limits(leaf.dtype)))
            else:
                values.append(self._numbers(name, value, own_type, widens))
        self.dtype = own_type if dtype is None else checks.element_type("dtype", dtype, MIXABLE)
        self.output = Spec(self.shape, self.dtype)
        for name, value in given.items():
            if isinstance(value, tuple):
                self._check_channels(name, len(value))
        return values

    def _numbers(self, name: str, given: float | tuple[float, ...], array_type: str, widens: bool) -> Value:
        values = given if isinstance(given, tuple) else (given,)
        dtype = _number_type(values, array_type) if widens else array_type
        if isinstance(given, tuple):
            leaf = Expression("array", storage_dtype(dtype), value=len(self.scalar_operands))
            self.scalar_operands += (_check_numbers(name, given, dtype),)
            self.is_fusable = False
        else:
            self.scalar_operands += (check_scalar(name, given, dtype),)
            leaf = number(self.scalar_operands[-1], storage_dtype(dtype))
        return Value(leaf, *((-_SMALL, _SMALL) if array_type != dtype == "int16" else _limits(leaf.dtype)))

    def _check_channels(self, name: str, count: int) -> None:
        if (shape := broadcast_shapes(self.shape, (count,))) is None:
            raise BadArgument(name, f"a number, or one for each of {self.shape[-1]} channels", f"{count} numbers")
        self.shape, self.output = shape, Spec(shape, self.output.dtype)

    def mask_leaf(self, mask: Spec, position: int, lacks_channels: bool) -> Expression:
        """Notes which of its arrays is a mask, and returns its leaf."""
        checks.dtype("mask", mask, *MASK_DTYPES)
        self.mask_position, self.mask_lacks_channels = position, lacks_channels
        self.is_fusable &= not lacks_channels
        return Expression("array", "uint8", value=position)

    def fits_pixels(self, mask: Spec) -> bool:
        """Returns whether a mask has the shape of a colour image without its channels."""
        return len(self.shape) > 2 and mask.shape == self.shape[:-1]

    def set_expression(self, expression: Expression, mask: Spec | None) -> None:
        """Sets the expression, which becomes 0 wherever the mask is."""
        self.expression = expression
        if mask is not None:
            if not self.fits_pixels(mask) and broadcast_shapes(self.shape, mask.shape) != self.shape:
                expected = f"a shape that broadcasts to {self.shape}, or that shape without its channels"
                raise BadArgument("mask", expected, str(mask.shape))
            leaf = self.mask_leaf(mask, len(self.scalar_operands), self.fits_pixels(mask))
            self.expression = apply("select", leaf, expression, number(0, expression.dtype))
        uses_float64 = any(node.dtype == "float64" for node in expression.nodes())
        self.supports_gles &= mask is None and not uses_float64

    def set_result(self, value: Expression, mask: Spec | None, overflow: str = "saturate") -> None:
        """Sets the expression to a value, converted to the result's type and masked.

        A kernel for each mixture of types, numbers and a mask would make thousands, so the rarer ones run in steps.
        """
        result = convert(value, self.dtype, overflow)
        self.set_expression(result, mask)
        has_numbers = any(each is not None for each in self.scalar_operands)
        if self.array_dtypes != {self.dtype} and (len(self.array_dtypes) > 1 or has_numbers or mask is not None):
            casts = (each for each in value.nodes() if each.primitive == "cast" and not each.children[0].children)
            self.steps = (*casts, value, result)
        elif has_numbers and mask is not None:
            self.steps = (result,)
        self.is_fusable &= not self.steps

    def _prepare_mask(self, build: Builder, mask: Operand) -> Operand:
        """Gives a mask its channels, and repeats it over them if it has one element for each pixel."""
        mask = mask.with_axis(len(mask.shape)) if self.mask_lacks_channels else mask
        ndim = len(self.shape)
        if ndim not in (3, 4) or mask.shape != (*self.shape[:-1], 1) or self.shape[-1] > MAX_SPREAD_CHANNELS:
            return mask
        planes = ensure_layout(build, mask.viewed_as("uint8"), 2)
        spread = spread_mask(build, planes if ndim == 4 else planes.with_axis(0), symbolic.pin(self.shape[-1]))
        return spread if ndim == 4 else spread.at(0, 0)

    def prepare_operands(self, build: Builder, arrays: Sequence[Any]) -> Sequence[Operand | None]:
        operands = list(arrays)
        for position in self.expression.array_indices():
            if position == self.mask_position:
                operands[position] = self._prepare_mask(build, operands[position])
            elif operands[position] is None:
                operands[position] = build.table(self.scalar_operands[position])
        return operands

    def reference(self, *arrays: Any) -> np.ndarray:
        result = super().reference(*arrays[: len(self.scalar_operands)])
        if self.mask_position != len(self.scalar_operands):
            return result
        return np.where(self.aligned_mask(arrays[-1]), result, np.zeros((), result.dtype))

    def aligned_mask(self, mask: np.ndarray) -> np.ndarray:
        return mask[..., None] if self.mask_lacks_channels else mask


def common_type(a: Value, b: Value) -> str:
    """Returns a type in which two operands can be compared."""
    if a.leaf.dtype == b.leaf.dtype:
        return a.leaf.dtype
    if is_float(a.leaf.dtype) or is_float(b.leaf.dtype):
        return real_type(a.leaf.dtype, b.leaf.dtype)
    return exact_type(a.low, a.high, b.low, b.high)


def real_type(*dtypes: str) -> str:
    """Returns the floating-point type in which operands and a result of these types are computed."""
    return "float64" if "float64" in dtypes else "float32"
