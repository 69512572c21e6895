"""Conversions between real numbers and quantised ones: a stored q stands for `(q - zero_point) * scale`."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, call_operator, lower_term
from ..common.elementwise import Elementwise, check_scalar, convert_reference, random_values
from ..common.example_data import random_tensor, with_special_values
from ..common.expression import Expression, apply, cast, convert, number
from ..common.layout import LayoutAgnostic, dominant_order
from ..elementwise.select import fill_with
from ..tensors.reduce import reduce

QuantizedType = Literal["uint8", "int8", "uint16", "int16"]
QUANTIZED = get_args(QuantizedType)
BYTES = ("uint8", "int8")

_ROUNDING_BIAS = 1.5 * 2**23


def round_and_shift(real: Expression, zero_point: Expression, dtype: str) -> Expression:
    """Returns `saturate(rint(real) + zero_point)`. A float that adding the bias does not round saturates anyway."""
    bias = number(_ROUNDING_BIAS, "float32")
    return convert(
        apply("subtract", apply("add", real, bias), apply("subtract", bias, cast(zero_point, "float32"))), dtype
    )


def round_and_shift_reference(real: np.ndarray, zero_point: np.ndarray | int, dtype: str) -> np.ndarray:
    return convert_reference(np.rint(real) + np.float32(zero_point), dtype)


def centered(q: Expression, zero_point: Expression) -> Expression:
    """Returns `q - zero_point` as a float32."""
    return cast(apply("subtract", cast(q, "int32"), cast(zero_point, "int32")), "float32")


def centered_reference(q: np.ndarray, zero_point: np.ndarray | int) -> np.ndarray:
    return np.subtract(q, zero_point, dtype=np.int32).astype(np.float32)


class QuantizedElementwise(Elementwise):
    """An element-wise operator whose scales and zero points are numbers, or arrays that broadcast."""

    def parameter(self, argument: str, value: Spec | float, dtype: str) -> Expression:
        """Checks the next argument, and returns its leaf."""
        if isinstance(value, Spec):
            return self.operands((dtype,), **{argument: value})[0]
        self.scalar_operands += (check_scalar(argument, value, dtype),)
        return number(self.scalar_operands[-1], dtype)


class Quantize(QuantizedElementwise):
    """`saturate(rint(src / scale) + zero_point)`, in float32 and with ties to even. NaN gives 0.

    scale, zero_point: numbers, or arrays that broadcast, such as `(C, 1, 1)` for each channel. The zero point has the
        result's type.

    >>> quantize(np.float32([-1, 0.25, 0.75, 900]), 0.5, 10)
    array([  8,  10,  12, 255], dtype=uint8)
    """

    name = "quantize"

    def __init__(
        self, src: Spec, scale: Spec | float, zero_point: Spec | float = 0, *, dtype: QuantizedType = "uint8"
    ) -> None:
        result = checks.element_type("dtype", dtype, QUANTIZED)
        (x,) = self.operands(("float32",), src=src)
        quotient = apply("exact_divide", x, self.parameter("scale", scale, "float32"))
        self.expression = round_and_shift(quotient, self.parameter("zero_point", zero_point, result), result)
        self.output = Spec(self.shape, result)

    def definition(self, src: np.ndarray, scale: np.ndarray, zero_point: np.ndarray) -> np.ndarray:
        return round_and_shift_reference(src / scale, zero_point, self.output.dtype.name)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        ties = (rng.integers(-300, 300, (3, 131)) / 2).astype(np.float32) * np.float32(0.3)
        yield Example(ties, 0.3, 77)
        yield Example(with_special_values(rng, ties * np.float32(10.0 ** rng.choice([0, 0, 0, 5], 131))), 0.3, 77)
        yield Example(
            ties, np.array([[0.3], [1], [1e-3]], "float32"), np.array([[-128], [3], [127]], "int8"), dtype="int8"
        )
        yield ExtraExample(ties, 0.3, -5, dtype="int8")
        yield from (ExtraExample(ties, 1e-3, 5, dtype=dtype) for dtype in ("uint16", "int16"))


class Dequantize(QuantizedElementwise):
    """`(src - zero_point) * scale`, as float32. The source may also be int32.

    scale, zero_point: as for `quantize`.

    >>> dequantize(np.uint8([8, 12]), 0.5, 10)
    array([-1.,  1.], dtype=float32)
    """

    name = "dequantize"

    def __init__(self, src: Spec, scale: Spec | float, zero_point: Spec | float = 0) -> None:
        (x,) = self.operands((*QUANTIZED, "int32"), src=src)
        factor = self.parameter("scale", scale, "float32")
        self.expression = apply("multiply", centered(x, self.parameter("zero_point", zero_point, x.dtype)), factor)
        self.output = Spec(self.shape, "float32")

    def definition(self, src: np.ndarray, scale: np.ndarray, zero_point: np.ndarray) -> np.ndarray:
        return centered_reference(src, zero_point) * scale

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "uint8"), 0.3, 77)
        yield ExtraExample(random_values(rng, "int8"), random_tensor(rng, 3, 1), np.array([[-128], [3], [127]], "int8"))
        yield from (ExtraExample(random_values(rng, dtype), 0.3) for dtype in ("int8", "uint16", "int16", "int32"))


class Requantize(QuantizedElementwise):
    """`saturate(rint(float32(src - src_zero_point) * scale) + zero_point)`. The source may also be int32 sums.

    scale: the source's scale over the result's. Every quantised layer ends with this same sequence.

    >>> requantize(np.int32([1000, -50, 250]), 0.01, zero_point=3, dtype="int8")
    array([13,  3,  5], dtype=int8)
    """

    name = "requantize"

    def __init__(
        self,
        src: Spec,
        scale: Spec | float,
        src_zero_point: Spec | float = 0,
        zero_point: Spec | float = 0,
        *,
        dtype: QuantizedType = "uint8",
    ) -> None:
        result = checks.element_type("dtype", dtype, QUANTIZED)
        (x,) = self.operands((*QUANTIZED, "int32"), src=src)
        factor = self.parameter("scale", scale, "float32")
        real = apply("multiply", centered(x, self.parameter("src_zero_point", src_zero_point, x.dtype)), factor)
        self.expression = round_and_shift(real, self.parameter("zero_point", zero_point, result), result)
        self.output = Spec(self.shape, result)

    def definition(
        self, src: np.ndarray, scale: np.ndarray, src_zero_point: np.ndarray, zero_point: np.ndarray
    ) -> np.ndarray:
        real = centered_reference(src, src_zero_point) * scale
        return round_and_shift_reference(real, zero_point, self.output.dtype.name)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "uint8"), 1.5, 100, 31)
        yield ExtraExample(random_values(rng, "int8"), 0.5, -3, 8, dtype="int8")
        yield ExtraExample(random_values(rng, "int32"), random_tensor(rng, 131) * np.float32(1e-7), dtype="int8")


class DynamicQuantize(LayoutAgnostic):
    """Quantises to uint8 over the range of the data and 0, as ONNX's DynamicQuantizeLinear does.

    Returns the values, their scale and their zero point. The scale of all zeros is 1.

    >>> dynamic_quantize(np.float32([-1, 0, 4.1]))
    (array([  0,  50, 255], dtype=uint8), array(0.02, dtype=float32), array(50, dtype=uint8))
    """

    name = "dynamic_quantize"
    takes_halves = False
    results = "values", "scale", "zero_point"

    def __init__(self, src: Spec) -> None:
        checks.dtype("src", src, "float32")
        self.output = Spec(src.shape, "uint8"), Spec((), "float32"), Spec((), "uint8")

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, ...]:
        low, high = src.min(initial=0), src.max(initial=0)
        scale = np.asarray(np.float32(1) if low == high else (high - low) / np.float32(255))
        zero_point = convert_reference(np.asarray(-low / scale), "uint8")
        return round_and_shift_reference(src / scale, zero_point, "uint8"), scale, zero_point

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src])

    def lower(self, build: Builder, out: tuple[Operand, Operand, Operand], src: Operand) -> None:
        values, scale, zero_point = out
        if not src.size:
            fill_with(build, scale, 1)
            fill_with(build, zero_point, 0)
            return
        low = Term(call_operator(build, reduce, src, "min")).apply("minimum", 0)
        extent = Term(call_operator(build, reduce, src, "max")).apply("maximum", 0) - low
        lower_term(build, extent.apply("exact_divide", 255).where(extent.differs(0), 1), scale)
        lower_term(build, Term(convert((0 - low).apply("exact_divide", scale).expression, "uint8")), zero_point)
        call_operator(build, quantize, src, scale, zero_point, out=values)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for src in (random_tensor(rng, 3, 131), random_tensor(rng, 2, 5, 9) + 2, np.zeros(5), -np.ones(3), np.ones(0)):
            yield Example(src.astype(np.float32))


quantize, dequantize, requantize, dynamic_quantize = map(Operator, (Quantize, Dequantize, Requantize, DynamicQuantize))
