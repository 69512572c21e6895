"""Running sums and products along an axis."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.tensors import cumulative as cpu
from ..common._expression_opencl import require_float64
from ..common.elementwise import FLOATS, random_values
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic, dominant_order, ensure_layout, output_in_layout

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Operation = Literal["sum", "product"]

WORD_DTYPES = (*FLOATS, "int32", "uint32", "int64", "uint64")  # the numbers of 32 bits or more
_NANOSECONDS_PER_STEP = 1.5
_OPENCL_OPERATIONS_PER_STEP = 64


def as_unsigned(operand: Operand) -> Operand:
    """Returns integers as unsigned ones, whose sums and products have the same bits, and floats as they are."""
    return operand if operand.dtype.kind == "f" else operand.viewed_as(f"uint{8 * operand.dtype.itemsize}")


def _accumulate_on_cpu(build: CpuBuilder, operation: str, src: Operand, out: Operand, p: cpu.CumulativeParams) -> None:
    lanes = 8 * build.variant.lanes // src.dtype.itemsize
    function = cpu.cumulative_kernel(operation, src.dtype.name, lanes)
    kernel = build.kernel(f"cumulative_{operation}_{src.dtype}", function, (lanes,))
    work_items = src.size // (p.length * p.inner) * math.ceil(p.inner / lanes)
    build.run(kernel, work_items, p.length * _NANOSECONDS_PER_STEP, src, out, p)


def _accumulate_on_opencl(
    build: OpenCLBuilder, operation: str, src: Operand, out: Operand, p: cpu.CumulativeParams
) -> None:
    if src.dtype == np.float64:
        require_float64(build, "cumulative")
    kernel = build.kernel("tensors/cumulative.cl", "cumulative", {"T": opencl_type(src.dtype.name)})
    lines = src.size // p.length
    operations = p.length * _OPENCL_OPERATIONS_PER_STEP
    build.launch(kernel, (lines, 1, 1), operations, src, out, p, lines, loop_turns=p.length)


_accumulate = PerBackend(cpu=_accumulate_on_cpu, opencl=_accumulate_on_opencl)


class Cumulative(LayoutAgnostic):
    """The running sum or product along an axis, in the source's type, which has 32 or 64 bits. Integers wrap.

    exclusive: whether each result leaves its own element out.
    reverse: whether to start from the end.

    Elements are taken in order, so floats too are identical on every target.

    >>> cumulative(np.int32([1, 2, 3])), cumulative(np.int32([1, 2, 3]), exclusive=True, reverse=True)
    (array([1, 3, 6], dtype=int32), array([5, 3, 0], dtype=int32))
    """

    name = "cumulative"

    def __init__(
        self, src: Spec, operation: Operation = "sum", *, axis: int = -1, exclusive: bool = False, reverse: bool = False
    ) -> None:
        checks.dtype("src", src, *WORD_DTYPES)
        self.operation = checks.choice("operation", operation, get_args(Operation))
        self.identity = int(self.operation == "product")
        self.axis = checks.axis("axis", axis, src.ndim)
        self.exclusive = checks.flag("exclusive", exclusive)
        self.reverse = checks.flag("reverse", reverse)
        self.output = src

    def reference(self, src: np.ndarray) -> np.ndarray:
        direction = slice(None, None, -1 if self.reverse else 1)
        lines = np.moveaxis(src, self.axis, 0)[direction]
        if self.exclusive:
            lines = np.concatenate([np.full_like(lines[:1], self.identity), lines[:-1]])
        totals = (np.cumprod if self.operation == "product" else np.cumsum)(lines, 0, src.dtype)
        return np.moveaxis(totals[direction], 0, self.axis)

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src])

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        order = self.preferred_order(src) or range(len(src.shape))
        inner = math.prod(src.shape[axis] for axis in order[order.index(self.axis) + 1 :])
        step = -inner if self.reverse else inner
        params = cpu.CumulativeParams(src.shape[self.axis], inner, step, self.identity, self.exclusive)
        with output_in_layout(build, out, None, order) as result:
            ends = [as_unsigned(each) for each in (ensure_layout(build, src, None, order), result)]
            first, totals = (each.reversed(self.axis) if self.reverse else each for each in ends)
            _accumulate(build, self.operation, first, totals, params)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_values(rng, "int32", (3, 70)))
        yield Example(random_values(rng, "int32", (2, 5, 37)), axis=1, exclusive=True, reverse=True)
        yield ExtraExample(random_tensor(rng, 9, 35), axis=0)
        yield ExtraExample(random_values(rng, "float64", (9, 5)), "product", reverse=True)
        yield ExtraExample(random_values(rng, "int64", (9, 19)), "product", axis=0, exclusive=True)


cumulative = Operator(Cumulative)
