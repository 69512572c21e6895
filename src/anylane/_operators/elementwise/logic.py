"""Bitwise and logical operators, and comparisons. They differ only in a row of a table."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.elementwise import ALL_DTYPES, ALL_INTEGERS, Elementwise, random_values
from ..common.expression import Expression, apply, cast, compare, number
from ..common.mask import random_mask
from .operands import ArrayOrNumbers, ImageElementwise, common_type


class _Bitwise(ImageElementwise):
    primitive: str
    dtypes = ("uint8", "int32")

    def __init__(self, a: ArrayOrNumbers, b: ArrayOrNumbers, *, mask: Spec | None = None) -> None:
        x, y = self.mixed_operands(ALL_INTEGERS, {"a": a, "b": b}, widens=False)
        self.set_expression(apply(self.primitive, x.leaf, y.leaf), mask)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield ExtraExample(random_values(rng, "uint8", (5, 41, 3)), (1, 255, 64), mask=random_mask(rng, (5, 41)))


class _BitwiseNot(ImageElementwise):
    def __init__(self, src: Spec, *, mask: Spec | None = None) -> None:
        (x,) = self.operands(ALL_INTEGERS, src=src)
        self.set_expression(apply("xor", x, number(~np.zeros((), self.dtype), self.dtype)), mask)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (Example(random_values(rng, dtype)) for dtype in ("uint8", "int16"))


def _compare_with_zero(primitive: str, x: Expression) -> Expression:
    return compare(primitive, x, number(0, x.dtype))


class _Logical(Elementwise):
    primitive: str
    dtypes = ("bool", "float32")

    def __init__(self, a: Spec | float, b: Spec | float) -> None:
        self.expression = apply(
            self.primitive, *(_compare_with_zero("not_equal", x) for x in self.operands(ALL_DTYPES, a=a, b=b))
        )
        self.output = Spec(self.shape, bool)


class _LogicalNot(_BitwiseNot):
    def __init__(self, src: Spec) -> None:
        self.expression = _compare_with_zero("equal", *self.operands(ALL_DTYPES, src=src))
        self.output = Spec(self.shape, bool)


class _Comparison(ImageElementwise):
    primitive: str

    def __init__(self, a: ArrayOrNumbers, b: ArrayOrNumbers) -> None:
        values = self.mixed_operands(ALL_DTYPES, {"a": a, "b": b})
        x, y = (cast(each.leaf, common_type(*values)) for each in values)
        self.expression = compare(self.primitive, *((y, x) if self.name.startswith("greater") else (x, y)))
        self.output = Spec(self.shape, bool)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "uint8"), random_values(rng, "uint8"))
        yield Example(*rng.choice(np.array([np.nan, -np.inf, 1, 2], "float32"), (2, 99)))
        yield from (ExtraExample(random_values(rng, "uint8"), level) for level in (-1, 2.5))


def _make_operator(base: type[Elementwise], name: str, primitive: str, meaning: str, result: str) -> Operator:
    function: Callable[..., Any] = getattr(np, name)
    arguments = "np.uint8([0, 3, 6]), 3" if primitive else "np.uint8([0, 3, 6])"
    members = {
        "__doc__": f"{meaning}\n\n>>> {name}({arguments}).tolist()\n{result}\n",
        "__module__": __name__,
        "name": name,
        "primitive": primitive,
        "definition": staticmethod(function),
    }
    return Operator(type(name, (base,), members))


bitwise_and = _make_operator(
    _Bitwise, "bitwise_and", "and", "`a & b`, of integers. `mask` is as for `add`.", "[0, 3, 2]"
)
bitwise_or = _make_operator(_Bitwise, "bitwise_or", "or", "`a | b`, of integers. `mask` is as for `add`.", "[3, 3, 7]")
bitwise_xor = _make_operator(
    _Bitwise, "bitwise_xor", "xor", "`a ^ b`, of integers. `mask` is as for `add`.", "[3, 0, 5]"
)
bitwise_not = _make_operator(
    _BitwiseNot, "bitwise_not", "", "`~src`, of integers. `mask` is as for `add`.", "[255, 252, 249]"
)
logical_and = _make_operator(_Logical, "logical_and", "and", "Whether both are not zero.", "[False, True, True]")
logical_or = _make_operator(_Logical, "logical_or", "or", "Whether either is not zero.", "[True, True, True]")
logical_xor = _make_operator(_Logical, "logical_xor", "xor", "Whether just one is not zero.", "[True, False, False]")
logical_not = _make_operator(_LogicalNot, "logical_not", "", "Whether `src` is zero.", "[True, False, False]")
equal = _make_operator(_Comparison, "equal", "equal", "`a == b`, as booleans.", "[False, True, False]")
not_equal = _make_operator(_Comparison, "not_equal", "not_equal", "`a != b`, as booleans.", "[True, False, True]")
less = _make_operator(_Comparison, "less", "less", "`a < b`, as booleans.", "[True, False, False]")
less_equal = _make_operator(_Comparison, "less_equal", "less_equal", "`a <= b`, as booleans.", "[True, True, False]")
greater = _make_operator(_Comparison, "greater", "less", "`a > b`, as booleans.", "[False, False, True]")
greater_equal = _make_operator(
    _Comparison, "greater_equal", "less_equal", "`a >= b`, as booleans.", "[False, True, True]"
)
