"""Element-wise running totals of images. `out=total` updates one in place."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.elementwise import Elementwise, convert_reference, random_values
from ..common.expression import Expression, apply, cast, convert, number
from ..common.image import DTYPES

_TOTAL_DTYPES = (*DTYPES, "int32")


class _Accumulation(Elementwise):
    def inputs(self, total: Spec, src: Spec, compute_dtype: str) -> list[Expression]:
        """Checks both arrays, and returns them cast to `compute_dtype`, or to float32 if that is the total's type."""
        if src.shape != total.shape:
            raise BadArgument("src", f"the shape of total, {total.shape}", str(src.shape))
        leaves = self.operands(_TOTAL_DTYPES, total=total)
        leaves += self.operands(DTYPES if total.dtype.kind == "f" else DTYPES[:3], src=src)
        self.output = total
        self.compute_dtype = "float32" if total.dtype.kind == "f" else compute_dtype
        return [cast(leaf, self.compute_dtype) for leaf in leaves]


def _sum_dtype(total: Spec, src: Spec) -> str:
    """Returns an integer type that holds the total plus the source, or plus its square."""
    return "int32" if total.dtype.itemsize <= 2 and src.dtype.itemsize == 1 else "int64"


class Accumulate(_Accumulation):
    """Returns `total + src`, in the type of `total`. Integers saturate.

    total: uint8, uint16, int16, int32 or float32. Give it as `out` too, to update it in place.
    src: an array of the same shape. It may be float32 only if `total` is.

    >>> accumulate(np.int16([100, 32700]), np.uint8([200, 200]))
    array([  300, 32767], dtype=int16)
    """

    name = "accumulate"

    def __init__(self, total: Spec, src: Spec) -> None:
        self.expression = convert(apply("add", *self.inputs(total, src, _sum_dtype(total, src))), total.dtype.name)

    def definition(self, total: np.ndarray, src: np.ndarray) -> np.ndarray:
        return convert_reference(
            np.asarray(total.astype(self.compute_dtype) + src.astype(self.compute_dtype)), total.dtype
        )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for total, src in (("int16", "uint8"), ("float32", "uint8"), ("int32", "uint16")):
            yield Example(random_values(rng, total), random_values(rng, src))


class AccumulateWeighted(_Accumulation):
    """Returns the running average `total * (1 - alpha) + src * alpha`, computed in float32, in the type of `total`.

    total, src: as for `accumulate`.
    alpha: from 0 to 1.

    >>> accumulate_weighted(np.float32([100]), np.uint8([200]), 0.25)
    array([125.], dtype=float32)
    """

    name = "accumulate_weighted"

    def __init__(self, total: Spec, src: Spec, alpha: float) -> None:
        alpha = checks.finite_number("alpha", alpha, 0, 1)
        self.weights = [symbolic.per_call(np.float32)(weight) for weight in (1 - alpha, alpha)]
        pairs = zip(self.inputs(total, src, "float32"), self.weights)
        terms = (apply("multiply", leaf, number(weight, "float32")) for leaf, weight in pairs)
        self.expression = convert(apply("add", *terms), total.dtype.name)

    def definition(self, total: np.ndarray, src: np.ndarray) -> np.ndarray:
        old, new = (each.astype(np.float32) * weight for each, weight in zip((total, src), self.weights))
        return convert_reference(np.asarray(old + new), total.dtype)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield from (
            Example(random_values(rng, total), random_values(rng, "uint8"), 0.3) for total in ("uint8", "float32")
        )


class AccumulateSquared(_Accumulation):
    """Returns `total + src * src / 2 ** shift`, in the type of `total`. Integers drop the fraction, and saturate.

    total, src: as for `accumulate`.
    shift: from 0 to 15.

    >>> accumulate_squared(np.int16([1]), np.uint8([7]), shift=1)
    array([25], dtype=int16)
    """

    name = "accumulate_squared"

    def __init__(self, total: Spec, src: Spec, *, shift: int = 0) -> None:
        self.shift = checks.integer("shift", shift, 0, 15)
        old, new = self.inputs(total, src, _sum_dtype(total, src))
        square = apply("square", new)
        if shift and self.compute_dtype == "float32":
            square = apply("multiply", square, number(0.5**shift, self.compute_dtype))
        elif shift:
            square = apply("shift_right", square, number(shift, self.compute_dtype))
        self.expression = convert(apply("add", old, square), total.dtype.name)

    def definition(self, total: np.ndarray, src: np.ndarray) -> np.ndarray:
        square = src.astype(self.compute_dtype) * src.astype(self.compute_dtype)
        square = square * np.float32(0.5**self.shift) if self.compute_dtype == "float32" else square >> self.shift
        return convert_reference(np.asarray(total.astype(self.compute_dtype) + square), total.dtype)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for total, src, shift in (("int16", "uint8", 3), ("float32", "uint8", 0), ("int32", "uint16", 2)):
            yield Example(random_values(rng, total), random_values(rng, src), shift=shift)


accumulate = Operator(Accumulate)
accumulate_weighted = Operator(AccumulateWeighted)
accumulate_squared = Operator(AccumulateSquared)
