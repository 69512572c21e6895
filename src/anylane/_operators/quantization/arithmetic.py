"""Sums, products, activations and concatenations of quantised tensors, each as one fixed sequence in float32."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import call_operator
from ..common.elementwise import check_scalar, random_values
from ..common.expression import apply
from ..common.layout import LayoutAgnostic, dominant_order
from ..elementwise import activations
from ..elementwise.select import lookup
from ..tensors.concatenate import Concatenate
from .quantize import (
    BYTES,
    QuantizedElementwise,
    centered,
    centered_reference,
    dequantize,
    quantize,
    requantize,
    round_and_shift,
    round_and_shift_reference,
)

TableActivation = Literal["sigmoid", "tanh", "swish", "hard_swish", "hard_sigmoid", "gelu", "softplus", "elu", "relu"]

_ACTIVATIONS: dict[str, Operator] = {
    each.__name__: each
    for each in (
        activations.sigmoid,
        activations.tanh,
        activations.swish,
        activations.hard_swish,
        activations.hard_sigmoid,
        activations.gelu,
        activations.softplus,
        activations.elu,
        activations.relu,
    )
}


class QuantizedAdd(QuantizedElementwise):
    """`saturate(rint((a - a_zero_point) * a_scale + (b - b_zero_point) * b_scale) + zero_point)`, in uint8 or int8.

    a_scale, b_scale: each operand's scale over the result's. A negative one subtracts.

    >>> quantized_add(np.uint8([10, 200]), np.uint8([4, 250]), 1.0, 0.5, b_zero_point=2)
    array([ 11, 255], dtype=uint8)
    """

    name = "quantized_add"

    def __init__(
        self,
        a: Spec,
        b: Spec,
        a_scale: Spec | float,
        b_scale: Spec | float,
        a_zero_point: Spec | float = 0,
        b_zero_point: Spec | float = 0,
        zero_point: Spec | float = 0,
    ) -> None:
        x, y = self.operands(BYTES, a=a, b=b)
        x_scale, y_scale = self.parameter("a_scale", a_scale, "float32"), self.parameter("b_scale", b_scale, "float32")
        first = apply("multiply", centered(x, self.parameter("a_zero_point", a_zero_point, x.dtype)), x_scale)
        second = apply("multiply", centered(y, self.parameter("b_zero_point", b_zero_point, x.dtype)), y_scale)
        shift = self.parameter("zero_point", zero_point, x.dtype)
        self.expression, self.output = (
            round_and_shift(apply("add", first, second), shift, x.dtype),
            Spec(self.shape, x.dtype),
        )

    def definition(self, *values: np.ndarray) -> np.ndarray:
        a, b, a_scale, b_scale, a_zero_point, b_zero_point, zero_point = values
        total = centered_reference(a, a_zero_point) * a_scale + centered_reference(b, b_zero_point) * b_scale
        return round_and_shift_reference(total, zero_point, a.dtype.name)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "int8"), random_values(rng, "int8"), 0.5, 0.31, -128, 5, -20)
        yield ExtraExample(random_values(rng, "uint8"), random_values(rng, "uint8", (3, 1)), 0.7, -0.5, 9, 128, 100)


class QuantizedMultiply(QuantizedElementwise):
    """`saturate(rint((a - a_zero_point) * (b - b_zero_point) * scale) + zero_point)`, in uint8 or int8.

    scale: the product of the operands' scales, over the result's.

    >>> quantized_multiply(np.int8([10, -100]), np.int8([4, 100]), 0.1)
    array([   4, -128], dtype=int8)
    """

    name = "quantized_multiply"

    def __init__(
        self,
        a: Spec,
        b: Spec,
        scale: Spec | float,
        a_zero_point: Spec | float = 0,
        b_zero_point: Spec | float = 0,
        zero_point: Spec | float = 0,
    ) -> None:
        x, y = self.operands(BYTES, a=a, b=b)
        factor = self.parameter("scale", scale, "float32")
        first = centered(x, self.parameter("a_zero_point", a_zero_point, x.dtype))
        second = centered(y, self.parameter("b_zero_point", b_zero_point, x.dtype))
        product = apply("multiply", apply("multiply", first, second), factor)
        self.expression = round_and_shift(product, self.parameter("zero_point", zero_point, x.dtype), x.dtype)
        self.output = Spec(self.shape, x.dtype)

    def definition(self, *values: np.ndarray) -> np.ndarray:
        a, b, scale, a_zero_point, b_zero_point, zero_point = values
        product = centered_reference(a, a_zero_point) * centered_reference(b, b_zero_point) * scale
        return round_and_shift_reference(product, zero_point, a.dtype.name)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "uint8"), random_values(rng, "uint8", (131,)), 2.0**-7, 128, 3, 120)
        yield ExtraExample(random_values(rng, "int8"), random_values(rng, "int8"), 0.003, -128, 5, -20)


def every_byte(dtype: Any) -> np.ndarray:
    """Returns the 256 values of uint8 or int8, in the order of a look-up table's entries."""
    return np.arange(256, dtype=np.uint8).view(dtype)


def evaluate(operator: Operator, *args: Any, **options: Any) -> np.ndarray:
    """Returns the reference's result for a call, while another operator is being declared."""
    given = operator.schema.bind(args, options)
    declaration = operator.schema.declare(given)
    with np.errstate(all="ignore"):
        return np.asarray(declaration.reference(*operator.schema.inputs(given)), declaration.output.dtype)


@symbolic.per_call
def _activation_table(activation: str, dtype: str, src: tuple[Any, Any], result: tuple[Any, Any]) -> np.ndarray:
    real = evaluate(_ACTIVATIONS[activation], evaluate(dequantize, every_byte(dtype), *src))
    return evaluate(quantize, real, *result, dtype=dtype)


class QuantizedActivation(LayoutAgnostic):
    """`quantize(activation(dequantize(src)))` for uint8 or int8, by a table of 256 entries.

    For any other function, make such a table and give it to `lookup`.

    >>> quantized_activation(np.int8([-128, 0, 10]), "sigmoid", 0.1, 1 / 256, zero_point=-128)
    array([-128,    0,   59], dtype=int8)
    """

    name = "quantized_activation"

    def __init__(
        self,
        src: Spec,
        activation: TableActivation,
        src_scale: float,
        scale: float,
        *,
        src_zero_point: int = 0,
        zero_point: int = 0,
    ) -> None:
        checks.dtype("src", src, *BYTES)
        self.output, dtype = src, src.dtype.name
        self.table = _activation_table(
            checks.choice("activation", activation, _ACTIVATIONS),
            dtype,
            (checks.float32("src_scale", src_scale), check_scalar("src_zero_point", src_zero_point, dtype)),
            (checks.float32("scale", scale), check_scalar("zero_point", zero_point, dtype)),
        )

    def reference(self, src: np.ndarray) -> np.ndarray:
        return self.table[src.view(np.uint8)]

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src])

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        table = build.table(self.table).reshaped((256,)).viewed_as("uint8")
        call_operator(build, lookup, src.viewed_as("uint8"), table, out=out.viewed_as("uint8"))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "uint8"), "gelu", 0.03, 0.02, src_zero_point=120, zero_point=9)
        yield Example(random_values(rng, "int8"), "tanh", 0.02, 1 / 127)


def _one_for_each(argument: str, values: Any, count: int, check: Callable[[str, Any], Any]) -> list[Any]:
    listed = values.tolist() if isinstance(values, np.ndarray) and values.size <= count else values
    listed = listed if isinstance(listed, list | tuple) else [listed] * count
    if len(listed) != count:
        raise BadArgument(argument, f"a number, or one for each of the {count} arrays", checks.short_repr(values))
    return [check(argument, each) for each in listed]


class QuantizedConcatenate(LayoutAgnostic):
    """Joins uint8 or int8 arrays along an axis, and brings each to the result's scale as `requantize` does.

    scales: each array's scale over the result's.

    >>> quantized_concatenate([np.uint8([10]), np.uint8([10, 20])], [1.0, 0.5])
    array([10,  5, 10], dtype=uint8)
    """

    name = "quantized_concatenate"

    def __init__(
        self,
        arrays: list[Spec],
        scales: float | Sequence[float],
        axis: int = 0,
        *,
        src_zero_points: int | Sequence[int] = 0,
        zero_point: int = 0,
    ) -> None:
        checks.dtype("arrays[0]", arrays[0], *BYTES)
        self.joining, self.dtype = Concatenate(arrays, axis), arrays[0].dtype.name
        self.output = self.joining.output

        def check_zero_point(argument: str, value: Any) -> Any:
            return check_scalar(argument, value, self.dtype)

        self.scales = _one_for_each("scales", scales, len(arrays), checks.float32)
        self.src_zero_points = _one_for_each("src_zero_points", src_zero_points, len(arrays), check_zero_point)
        self.zero_point = check_zero_point("zero_point", zero_point)

    def reference(self, *arrays: np.ndarray) -> np.ndarray:
        parts = zip(arrays, self.scales, self.src_zero_points)
        return self.joining.reference(
            *(evaluate(requantize, *part, self.zero_point, dtype=self.dtype) for part in parts)
        )

    def preferred_order(self, *arrays: Operand) -> Sequence[int] | None:
        return self.joining.preferred_order(*arrays)

    def lower(self, build: Builder, out: Operand, *arrays: Operand) -> None:
        for index, part in enumerate(zip(arrays, self.scales, self.src_zero_points)):
            call_operator(
                build, requantize, *part, self.zero_point, dtype=self.dtype, out=self.joining.part(out, index)
            )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        arrays = [random_values(rng, "uint8", (9, size)) for size in (1, 70, 3)]
        yield Example(arrays, [1.0, 0.4, 2.5], -1, src_zero_points=[7, 0, 128], zero_point=7)


quantized_add, quantized_multiply = Operator(QuantizedAdd), Operator(QuantizedMultiply)
quantized_activation, quantized_concatenate = Operator(QuantizedActivation), Operator(QuantizedConcatenate)
