"""Exact sums, means, products and norms of integers. A result that does not fit int64 saturates.

Totals are accumulated in int64. Where that could overflow, each digit of the elements is summed separately.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import MAX_ELEMENTS, Spec
from ...cpu_variants.tensors import reduce as cpu
from ..common.composite import Term, lower_term
from ..common.layout import output_in_layout
from ..common.strided_copy import copy

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Reducer = Callable[[str, Operand], Operand]  # applies "sum" or "magnitude_product" along the chosen axes, in int64
_MIN = -(2**63)
_MAX = 2**63 - 1
_LOW_HALF = 2**32 - 1
_NANOSECONDS_PER_BIT = 10  # of a square root
_OPENCL_OPERATIONS_PER_BIT = 32


def max_count(operation: str, dtype: np.dtype) -> int:
    """Returns how many elements one result can combine before a sum of digits could overflow."""
    if operation == "l2":
        return {1: MAX_ELEMENTS, 2: 2**31}.get(dtype.itemsize, 2**29)
    return 2**31 if dtype.itemsize >= 4 and operation != "product" else MAX_ELEMENTS


def compute_reference(operation: str, src: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Computes the same results with NumPy, in Python's unbounded integers wherever int64 could overflow."""
    if operation == "product":
        wrapped = src.prod(axes, np.int64, keepdims=True)
        estimate = np.nan_to_num(src.prod(axes, np.float64, keepdims=True))
        overflows = (np.abs(estimate) > 1.5 * 2.0**63) | (np.sign(estimate) != np.sign(wrapped))
        return np.where(overflows, np.where(estimate < 0, _MIN, _MAX), wrapped)
    fits = src.itemsize <= (2 if operation == "l2" else 4)
    values = src[..., None].astype(np.int64 if fits else object)  # The new axis keeps a scalar an array.
    if operation == "l1":
        values = np.abs(values)
    elif operation == "l2":
        values = values * values
    total = values.sum(axes, keepdims=True)
    if operation == "mean":
        total = np.sign(total) * (np.abs(total) // max(math.prod(src.shape[axis] for axis in axes), 1))
    elif operation == "l2":
        total = np.frompyfunc(math.isqrt, 1, 1)(total)
    return np.clip(total, _MIN, _MAX).astype(np.int64)


def lower(build: Builder, operation: str, out: Operand, src: Operand, reduce: Reducer) -> None:
    """Adds the kernels of one reduction. `out` has the reduced axes with a length of 1."""
    count = src.size // out.size
    if operation == "l2":
        _lower_l2(build, out, src, reduce)
        return
    if operation == "product":
        result = _product(build, src, reduce)
    elif src.dtype == np.int64:
        high, low = _sum_in_halves(build, src, reduce, of_magnitudes=operation == "l1")
        result = _divide_halves(build, high, low, count) if operation == "mean" else _join_halves(high, low)
    else:
        if operation == "l1" and src.dtype.kind == "i":
            src = lower_term(build, Term(src).to(f"int{16 * src.dtype.itemsize}").apply("abs"))
        total = reduce("sum", src)
        if operation != "mean":
            copy(build, out, total)
            return
        result = Term(total).apply("whole_quotient", count)
    lower_term(build, result.to(out.dtype), out)


def _product(build: Builder, src: Operand, reduce: Reducer) -> Term:
    """Multiplies the signs apart from the magnitudes, so that saturation does not depend on the order."""
    values = Term(src).to("int64")
    negated = Term(reduce("magnitude_product", lower_term(build, values.apply("minimum", 0 - values))))
    negatives = Term(reduce("sum", lower_term(build, values < 0)))
    return negated.where((negatives & 1).equals(1), 0 - negated.apply("maximum", -_MAX))


def _sum_in_halves(build: Builder, src: Operand, reduce: Reducer, of_magnitudes: bool) -> tuple[Term, Term]:
    """Returns `high` and `low`, where the sum is `high * 2**32 + low` and `low` is from 0 to 2**32 - 1."""
    values = Term(src).apply("abs") if of_magnitudes else Term(src)
    upper = values.apply("shift_right", 32)
    # The magnitude of -2**63 is right only when it is read as unsigned.
    high = Term(reduce("sum", lower_term(build, upper & _LOW_HALF if of_magnitudes else upper)))
    low = Term(reduce("sum", lower_term(build, values & _LOW_HALF)))
    return high + low.apply("shift_right", 32), low & _LOW_HALF


def _join_halves(high: Term, low: Term) -> Term:
    return (high * 2**32 + low).where(high < 2**31, _MAX).where(high >= -(2**31), _MIN)


def _divide_halves(build: Builder, high: Term, low: Term, count: int) -> Term:
    """Does a long division of two digits, and cuts the quotient towards zero."""
    upper = Term(lower_term(build, high.apply("whole_quotient", count)))
    rest = Term(lower_term(build, (high - upper * count) * 2**32 + low))
    lower = Term(lower_term(build, rest.apply("whole_quotient", count)))
    quotient = upper * 2**32 + lower
    return quotient + ((quotient < 0) & (rest > lower * count)).to("int64")


def _lower_l2(build: Builder, out: Operand, src: Operand, reduce: Reducer) -> None:
    """Squares each element by long multiplication in base 65536, and sums each column of that separately."""
    magnitude = Term(src).to("int64").apply("abs")
    length = max(src.dtype.itemsize // 2, 1)
    digits = [magnitude.apply("shift_right", 16 * index) & 0xFFFF for index in range(length)]
    rows = 2 * length - 1
    column = None  # Every row reuses the first one's temporary.
    sums = build.temporary(Spec((rows, *out.shape), "int64"))
    for row in range(rows):
        products = (digits[index] * digits[row - index] for index in range(length) if 0 <= row - index < length)
        column = lower_term(build, functools.reduce(operator.add, products), column)
        copy(build, sums.at(0, row), reduce("sum", column))
    largest_square = 256 ** (2 * src.dtype.itemsize) - 1
    bits = symbolic.minimum(symbolic.per_call(math.isqrt)(largest_square * (src.size // out.size)).bit_length(), 63)
    with output_in_layout(build, out) as roots:
        _integer_root(build, roots, sums, bits)


def _integer_root_on_cpu(build: CpuBuilder, out: Operand, digits: Operand, bits: int) -> None:
    lanes = build.variant.lanes
    kernel = build.kernel("integer_root", cpu.integer_root_kernel(lanes), (lanes,))
    ns_per_item = _NANOSECONDS_PER_BIT * bits
    build.run(kernel, math.ceil(out.size / lanes), ns_per_item, digits, out, digits.shape[0], out.size, bits)


def _integer_root_on_opencl(build: OpenCLBuilder, out: Operand, digits: Operand, bits: int) -> None:
    kernel = build.kernel("tensors/reduce_integer_root.cl", "integer_root", {})
    operations = _OPENCL_OPERATIONS_PER_BIT * bits
    build.launch(kernel, (out.size, 1, 1), operations, digits, out, digits.shape[0], out.size, bits)


_integer_root = PerBackend(cpu=_integer_root_on_cpu, opencl=_integer_root_on_opencl)
