"""Element-wise formulas, put together from primitives. A work item is one segment of one row.

A formula is a tree, and so is its record of arguments. Each node becomes a function that calls its children, so a whole
fused chain is inlined into one loop. Every array is dense or constant along a row, which the kernel learns as it
runs. `layout` has the sizes of the other axes, and then each array's strides along them, the output's first.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, float64, int8, int16, int64, uint8, uint16

from ..simd import math, math_f64
from ..simd.half import narrow_bfloat, widen_bfloat
from ..simd.low_precision import lookup_256, narrow_half, widen_half
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    divide_integers,
    load,
    load_first,
    lookup,
    maximum,
    minimum,
    nearest,
    prefetch,
    registers,
    saturate,
    shuffle,
    splat,
    store,
    store_first,
    take,
    where,
)
from .strides import find_rows

SEGMENT = 16384
MAX_ARRAYS = 32
_PREFETCH_BYTES = 2048  # bytes


class Formula(NamedTuple):
    """A node of an expression. `primitive` is in `PRIMITIVES`, or is a leaf: "array", "number" or "table"."""

    primitive: str
    dtype: str
    children: tuple["Formula", ...] = ()


class Array(NamedTuple):
    data: Buffer
    number: int  # among the arrays of `layout`
    step: int  # along a row: 1, or 0 where it is broadcast
    repeated: Buffer  # room for one vector, which a broadcast row is read from


class Pair(NamedTuple):
    left: Any
    right: Any


# Takes the arguments, each array's row, a column and a count. In a segment's first call the count is its length: that
# call reads no more, and repeats the broadcast values for the others. Their count is 0.
Evaluate = Callable[[Any, Pointer, int, int], Vector]


def _round(x: Vector) -> Vector:
    """Rounds to the nearest int32, saturating, with NaN as 0."""
    bounded = minimum(maximum(where(x == x, x, 0.0), -2147483648.0), 2147483520.0)
    return where(x >= 2147483648.0, 2147483647, nearest(bounded))


@functools.cache
def _make_round_and_saturate(dtype: str) -> Callable[..., Vector]:
    """Returns `_round` followed by saturation to 8 or 16 bits, in which only large values need a bound."""
    ELEMENT, HIGH = np.dtype(dtype).type, float(np.iinfo(dtype).max)

    def to_unsigned(x: Vector) -> Vector:
        return saturate(nearest(minimum(HIGH, x)), ELEMENT)  # Rounding gives NaN at most 0.

    def to_signed(x: Vector) -> Vector:
        return to_unsigned(where(x == x, x, 0.0))

    return to_unsigned if np.dtype(dtype).kind == "u" else to_signed


def _quotient(a: Vector, b: Vector) -> Vector:
    """Divides 16-bit values to the nearest integer. Their float32 quotient is accurate enough to round exactly."""
    return where(b == 0, 0, nearest(cast(a, float32) / cast(where(b == 0, 1, b), float32)))


def _multiply_bytes(a: Vector, b: Vector) -> Vector:
    """Multiplies uint8 with saturation. The product fits 16 bits."""
    return saturate(bitcast(minimum(cast(a, uint16) * cast(b, uint16), 255), int16), uint8)


# atan(t) / 2 pi on [0, 1] is t times a polynomial in t * t. These are its coefficients, highest first.
ARCTANGENT = (-0.0018651554, 0.0083790785, -0.018529844, 0.030802906, -0.052938566, 0.15915132)
_A0, _A1, _A2, _A3, _A4, _A5 = ARCTANGENT
_TINY = 2.0**-126


def _turns(x: Vector, y: Vector) -> Vector:
    """Returns the direction of (x, y) as a fraction of a turn, from 0 to 1."""
    steep = abs(y) > abs(x)
    t = where(steep, abs(x), abs(y)) / maximum(_TINY, where(steep, abs(y), abs(x)))
    s = t * t
    angle = (((s * _A0 + _A1) * (s * s) + (s * _A2 + _A3)) * (s * s) + (s * _A4 + _A5)) * t
    angle = where(steep, 0.25 - angle, angle)
    angle = where(x < 0.0, 0.5 - angle, angle)
    return where(y < 0.0, 1.0 - angle, angle)


PRIMITIVES: dict[str, Callable[..., Vector]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    # These three take unsigned integers. LLVM knows their forms, and has one instruction for each of the first two.
    "saturating_add": lambda a, b: minimum(a, ~b) + b,
    "saturating_subtract": lambda a, b: maximum(a, b) - b,
    "distance": lambda a, b: maximum(a, b) - minimum(a, b),
    "multiply_bytes": _multiply_bytes,
    "divide": lambda a, b: a / b,
    "quotient": _quotient,
    "minimum": lambda a, b: where((a < b) | (a != a), a, b),
    "maximum": lambda a, b: where((a > b) | (a != a), a, b),
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "less": lambda a, b: cast(a < b, uint8),
    "less_equal": lambda a, b: cast(a <= b, uint8),
    "equal": lambda a, b: cast(a == b, uint8),
    "not_equal": lambda a, b: cast(a != b, uint8),
    "select": lambda mask, a, b: where(mask != 0, a, b),
    "abs": lambda a: abs(a),
    "round": _round,
    "unsigned_quotient": lambda a, b: divide_integers(a, b),
    "shift_left": lambda a, b: a << b,
    "shift_right": lambda a, b: a >> b,
    "square": lambda a: a * a,
    "sqrt": lambda a: np.sqrt(a),
    "turns": _turns,
    "lookup": lambda table, indices: take(table, indices),
    "lookup_256": lambda table, indices: lookup_256(table, indices),
    "widen_half": lambda bits: widen_half(bits),
    "narrow_half": lambda x: narrow_half(x),
    "widen_bfloat": widen_bfloat,
    "narrow_bfloat": narrow_bfloat,
    **math.PRIMITIVES,
}


@functools.cache
def make_byte_lookup(LANES: int) -> Callable[[Pointer, Vector], Vector]:
    """Returns a lookup in a table of 256 bytes.

    It shuffles each sixteenth of the table by the low four bits, and selects among those by the high four.
    """
    REPEATED = Pattern(lane % 16 for lane in range(LANES))

    def find_in_two(table: Pointer, low: Vector, bit: Vector) -> Vector:
        first, second = shuffle(load(table, 0, 16), REPEATED), shuffle(load(table, 16, 16), REPEATED)
        return where(bit, lookup(second, low), lookup(first, low))

    def find(table: Pointer, indices: Vector) -> Vector:
        low, words = indices & 15, bitcast(indices, int16)
        found = registers(low, 8)
        for k in range(8):
            found[k] = find_in_two(table + 32 * k, low, bitcast(words << 3, int8) < 0)
        for shift in range(2, -1, -1):
            for k in range(1 << shift):
                found[k] = where(bitcast(words << shift, int8) < 0, found[2 * k + 1], found[2 * k])
        return found[0]

    return find


def _through_float64(function: Callable[..., Vector], operands: int) -> Callable[..., Vector]:
    """Returns the float32 form of one of the rarer functions, which are written only for float64."""

    def unary(a: Vector) -> Vector:
        return cast(function(cast(a, float64)), float32)

    def binary(a: Vector, b: Vector) -> Vector:
        return cast(function(cast(a, float64), cast(b, float64)), float32)

    return (unary, binary)[operands - 1]


def _primitive_function(formula: Formula, lanes: int) -> Callable[..., Vector]:
    ELEMENT = np.dtype(formula.dtype).type
    if formula.primitive == "cast":
        return lambda a: cast(a, ELEMENT)
    if formula.primitive == "saturate":
        return lambda a: saturate(a, ELEMENT)
    if formula.primitive == "lookup_by_shuffles":
        return make_byte_lookup(lanes)
    if formula.children[0].dtype == "float64" and formula.primitive in math_f64.PRIMITIVES:
        return math_f64.PRIMITIVES[formula.primitive]
    if formula.primitive not in PRIMITIVES:
        return _through_float64(math_f64.PRIMITIVES[formula.primitive], len(formula.children))
    return PRIMITIVES[formula.primitive]


@functools.cache
def _make_evaluate(formula: Formula, LANES: int) -> Evaluate:
    """Returns the function that computes one vector of a formula.

    A node's arguments are its only child's, or a `Pair` of its first child's and the others'.
    """
    ELEMENT, ITEM = np.dtype(formula.dtype).type, np.dtype(formula.dtype).itemsize

    def array(leaf: Array, rows: Pointer, x: int, count: int) -> Vector:
        row = leaf.data + rows[leaf.number]
        if count and not leaf.step:
            store(leaf.repeated, 0, splat(row[0], ELEMENT, LANES))
        source, at = row if leaf.step else leaf.repeated, x * leaf.step
        if count:
            return load_first(source, at, count, LANES)
        for line in range(0, LANES * ITEM, 64):
            prefetch(source, at + (_PREFETCH_BYTES + line) // ITEM)
        return load(source, at, LANES)

    def number(value: Any, rows: Pointer, x: int, count: int) -> Vector:
        return splat(value, ELEMENT, LANES)

    def number_from_bits(bits: int, rows: Pointer, x: int, count: int) -> Vector:
        return bitcast(splat(bits, int64, LANES), ELEMENT)

    def table(data: Pointer, rows: Pointer, x: int, count: int) -> Pointer:
        return data

    if formula.primitive == "number" and formula.dtype in ("float64", "uint64"):
        return number_from_bits
    if not formula.children:
        leaves: dict[str, Evaluate] = {"array": array, "number": number, "table": table}
        return leaves[formula.primitive]
    if formula.primitive == "saturate" and formula.children[0].primitive == "round":
        apply, children = _make_round_and_saturate(formula.dtype), formula.children[0].children
    else:
        apply, children = _primitive_function(formula, LANES), formula.children
    a, b, c = ([_make_evaluate(child, LANES) for child in children] * 3)[:3]

    def unary(node: Any, rows: Pointer, x: int, count: int) -> Vector:
        return apply(a(node, rows, x, count))

    def binary(node: Pair, rows: Pointer, x: int, count: int) -> Vector:
        return apply(a(node.left, rows, x, count), b(node.right, rows, x, count))

    def ternary(node: Pair, rows: Pointer, x: int, count: int) -> Vector:
        return apply(
            a(node.left, rows, x, count), b(node.right.left, rows, x, count), c(node.right.right, rows, x, count)
        )

    return (unary, binary, ternary)[len(formula.children) - 1]


@functools.cache
def elementwise_kernel(formula: Formula, LANES: int) -> Callable[..., None]:
    """Returns the kernel of a formula, for rows of any length."""
    evaluate, ITEM = _make_evaluate(formula, LANES), np.dtype(formula.dtype).itemsize

    def elementwise(
        begin: int,
        end: int,
        out: Pointer,
        width: int,
        layout: Pointer,
        axes: int,
        arrays: int,
        root: Any,
    ) -> None:
        rows = registers(0, MAX_ARRAYS)  # where no store can reach them, so that they stay in registers
        segments = max(width // SEGMENT, 1)
        for item in range(begin, end):
            row, segment = (item // segments, item % segments) if segments > 1 else (item, 0)
            find_rows(row, layout, axes, arrays, rows)
            dst, first = out + rows[0], segment * SEGMENT
            count = width - first if segment == segments - 1 else SEGMENT
            # The last vector overlaps the one before. It is worked out first, so that the output may be an input.
            last = first + max(count - LANES, 0)
            held = evaluate(root, rows, last, count)
            for x in range(first, last, LANES):
                for line in range(0, LANES * ITEM, 64):
                    prefetch(dst, x + (_PREFETCH_BYTES + line) // ITEM)
                store(dst, x, evaluate(root, rows, x, 0))
            store_first(dst, last, count, held)

    return elementwise
