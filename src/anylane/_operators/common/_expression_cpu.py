"""Lowers an element-wise expression for the CPU, whose kernel wants long rows that are dense or constant."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base import symbolic
from ..._core.broadcasting import coalesce_axes, outer_layout
from ..._runtimes.operand import Constant, Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common import expression as cpu
from ...cpu_variants.simd import math as functions, math_f64
from ._saturation_cpu import without_widening
from ._strided_copy_cpu import copy_on_cpu
from .expression import Expression, align_operands, kernel_argument

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_SHORT_ROW_ELEMENTS = 64
_MAX_PERIOD_ELEMENTS = 2048
_MIN_SHUFFLED_LANES = 32
_CACHE_LINE = 64
_MIN_SIZE_TO_SPECIALIZE = (
    2**16
)  # Below this, rows whose length changes are not worth another trace for when it is short.

# Rough costs, which only choose the number of threads.
_SEGMENT_NANOSECONDS = 20
_BYTES_PER_NANOSECOND = 60
_L2_BYTES, _BYTES_PER_NANOSECOND_BEYOND_L2 = 1 << 20, 20
_MATH_FUNCTION_NANOSECONDS = 1


def _materialize(build: CpuBuilder, operand: Operand, axes: int) -> Operand:
    """Returns a dense copy of an operand, which stays broadcast except over its last `axes` axes."""
    dimensions = list(zip(operand.shape, operand.strides))
    shape = (*(size if stride else 1 for size, stride in dimensions[:-axes]), *operand.shape[-axes:])
    is_fixed = operand.constant and not symbolic.is_symbolic((shape, operand.strides, operand.offset))
    if is_fixed and math.prod(shape) <= _MAX_PERIOD_ELEMENTS and isinstance(operand.buffer, Constant):
        offsets = sum(map(np.multiply, np.indices(shape, sparse=True), operand.strides), operand.offset)
        table: Operand = build.table(operand.buffer.array.reshape(-1).view(operand.dtype)[offsets])
        return table.broadcast(operand.shape)
    copy = build.temporary(Spec(shape, operand.dtype))
    copy_on_cpu(build, copy, operand._replace(shape=shape))
    return copy.broadcast(operand.shape)


def _materialize_for_merging(build: CpuBuilder, operand: Operand) -> Operand:
    """Materialises the last two axes if one of them is broadcast, so that they can merge into a long row."""
    stride, step = operand.strides[-2:]
    return operand if stride == step * operand.shape[-1] else _materialize(build, operand, 2)


@symbolic.per_call
def _choose_period(rows: int, row_length: int) -> int:
    """Returns a divisor of `rows` that makes a period of a few hundred elements, or failing that `rows`."""
    longest, too_short = _MAX_PERIOD_ELEMENTS // row_length, 4 * _SHORT_ROW_ELEMENTS // row_length
    periods = range(-(-rows // longest), (rows - 1) // too_short + 1)
    if len(periods) < longest - too_short:  # Searching by the number of periods finds the same divisor sooner.
        return next((rows // count for count in periods if rows % count == 0), rows)
    return next((count for count in range(longest, too_short, -1) if rows % count == 0), rows)


@symbolic.per_call
def _is_worth_merging(row_length: int, size: int) -> bool:
    return row_length < _SHORT_ROW_ELEMENTS and size > _MIN_SIZE_TO_SPECIALIZE


def _split_into_periods(operands: list[Operand]) -> list[Operand]:
    """Splits the axis before the last, so that a value for each channel is materialised for only one period."""
    *outer, count, size = operands[0].shape
    period = _choose_period(count, size)
    return [each.try_reshape((*outer, count // period, period, size)) or each for each in operands]


def _choose_lanes(build: CpuBuilder, expression: Expression) -> int:
    """Returns the elements in one step: two registers of floats, or more where the types are narrow."""
    sizes = [np.dtype(node.dtype).itemsize for node in expression.nodes()]
    # An arctangent is one long dependency chain, so several are interleaved.
    has_arctangent = any(node.primitive == "turns" for node in expression.nodes())
    if max(sizes) == 1:
        # A step of less than a cache line prefetches each line twice. A look-up is too long for that to show.
        is_short = not any(map(_is_byte_lookup, expression.nodes()))
        return max(8 * build.variant.lanes, _CACHE_LINE if is_short else 0)
    return build.variant.lanes * (4 if min(sizes) == 1 or has_arctangent else 2)


def _is_byte_lookup(node: Expression) -> bool:
    return node.primitive == "lookup" and node.dtype == node.children[1].dtype == "uint8"


def _choose_byte_lookup(build: CpuBuilder, lanes: int, needs: tuple[str, ...]) -> str:
    if "avx512vbmi" in needs:
        return "lookup_256"
    # Sixteen shuffles of a short vector, or of one of SSE's, take longer than a load for each byte.
    return "lookup" if lanes < _MIN_SHUFFLED_LANES or build.variant.name.startswith("sse") else "lookup_by_shuffles"


def _optional_features(build: CpuBuilder, expression: Expression) -> tuple[str, ...]:
    nodes = list(expression.nodes())
    is_wanted = {
        "f16c": any(node.primitive in ("widen_half", "narrow_half") for node in nodes),
        "avx512vbmi": any(map(_is_byte_lookup, nodes)),
    }
    return build.available(*(feature for feature, wanted in is_wanted.items() if wanted))


def _element_nanoseconds(expression: Expression) -> float:
    nodes = list(expression.nodes())
    bytes_handled = sum(np.dtype(node.dtype).itemsize for node in nodes)
    math_functions = sum(node.primitive in functions.PRIMITIVES | math_f64.PRIMITIVES for node in nodes)
    return bytes_handled / _BYTES_PER_NANOSECOND + math_functions * _MATH_FUNCTION_NANOSECONDS


def lower_on_cpu(build: CpuBuilder, name: str, expression: Expression, out: Operand, arrays: Sequence[Any]) -> None:
    """Adds the kernel of an expression.

    Arrays have the output's shape and any strides, except that tables are dense.
    """
    expression = without_widening(expression)
    array_indices, (rows, *operands) = expression.array_indices(), align_operands(expression, out, arrays)
    lanes = _choose_lanes(build, expression)
    has_short_rows = False
    if len(rows.shape) > 1 and symbolic.is_symbolic(rows.shape[-1]):
        has_short_rows = _is_worth_merging(rows.shape[-1], rows.size)
    elif len(rows.shape) > 1:
        has_short_rows = rows.shape[-1] < _SHORT_ROW_ELEMENTS < rows.size
    # Rows that are shorter than a vector are slow, and only those of a dense output can be merged.
    if rows.strides[-1] != 1 or (has_short_rows and rows.shape[-1] < lanes and not rows.is_dense(2)):
        dense = build.temporary(out.spec).with_order(out.order)
        lower_on_cpu(build, name, expression, dense, arrays)
        copy_on_cpu(build, out, dense)
        return
    out, operands = rows, [o if o.strides[-1] in (0, 1) else _materialize(build, o, 1) for o in operands]
    if has_short_rows and out.is_dense(2):
        out, *operands = _split_into_periods([out, *operands])
        out, *operands = coalesce_axes([out, *(_materialize_for_merging(build, operand) for operand in operands)])

    needs = _optional_features(build, expression)

    def translate(node: Expression) -> tuple[cpu.Formula, Any]:
        if node.primitive == "array":
            operand = operands[array_indices.index(node.value)]
            number, repeated = 1 + array_indices.index(node.value), build.scratch(lanes, operand.dtype)
            leaf = cpu.Array(operand, number, operand.strides[-1], repeated)
            return cpu.Formula("array", node.dtype), leaf
        if not node.children:
            argument = arrays[node.value] if node.primitive == "table" else kernel_argument(node)
            return cpu.Formula(node.primitive, node.dtype), argument
        formulas, (*earlier, arguments) = zip(*map(translate, node.children))
        for argument in reversed(earlier):
            arguments = cpu.Pair(argument, arguments)
        primitive = _choose_byte_lookup(build, lanes, needs) if _is_byte_lookup(node) else node.primitive
        return cpu.Formula(primitive, node.dtype, formulas), arguments

    formula, arguments = translate(expression)
    width = out.shape[-1]
    kernel = build.kernel(f"{name}_{expression.dtype}", cpu.elementwise_kernel(formula, lanes), (lanes,), needs)
    segments = out.size // width * symbolic.maximum(width // cpu.SEGMENT, 1)
    nanoseconds = _SEGMENT_NANOSECONDS + symbolic.minimum(width, cpu.SEGMENT) * _element_nanoseconds(expression)
    moved = out.size * sum(each.dtype.itemsize for each in (out, *operands) if each.strides[-1])
    nanoseconds += symbolic.maximum(moved - _L2_BYTES, 0) / _BYTES_PER_NANOSECOND_BEYOND_L2 / segments
    layout = build.table(outer_layout([out, *operands], 1), "int64")
    build.run(kernel, segments, nanoseconds, out, width, layout, len(out.shape) - 1, 1 + len(operands), arguments)
