"""Lowers multiplications, division and Python's numeric functions. None may need a maths library."""

import math
import operator

import numpy as np
from llvmlite import ir

from ...runtime.abi import Kind
from ...simd import ops
from ..emitter import Emitter, Value, bits, is_float, is_signed, llvm_type
from .convert import _float_intrinsic, _magnitude, bitcast, to_float
from .operators import _arithmetic, maximum
from .registry import OPERATORS, _int, _lowers, _require


@_lowers(ops.quotient)
def quotient(e: Emitter, a: Value, b: Value) -> Value:
    a, b = e.match(a, b)
    if bits(a.kind.dtype) < 64:  # no CPU divides integer vectors, but float64 does it exactly
        wide = (e.convert(each, "float64") for each in (a, b))
        return e.convert(OPERATORS[operator.truediv](e, *wide) or a, a.kind.dtype)
    return Value(e.b.sdiv(a.ir, b.ir), a.kind)


@_lowers(ops.muladd, per_variant=True)
def muladd(e: Emitter, a: Value, b: Value, c: Value) -> Value:
    a, c = e.match(a, c)
    _require(c, "float64" if c.kind.dtype == "float64" else "float32")
    b, c = e.match(b, c)
    fused = e.special(f"muladd_{c.kind.dtype}", c.kind.dtype, a, b, c)
    return fused or Value(e.b.fadd(e.b.fmul(a.ir, b.ir), c.ir), c.kind)


@_lowers(ops.dot_pairs, per_variant=True)
def dot_pairs(e: Emitter, v: Value, weights: ops.Pattern) -> Value:
    _require(v, "uint8")
    signed = Kind("int8", v.kind.lanes)
    repeated = Value(ir.Constant(llvm_type(signed), list(weights) * (v.kind.lanes // 2)), signed)
    if special := e.special("dot_pairs", "int16", v, repeated):
        return special
    pairs = bitcast(e, v, "int16")
    low = e.b.and_(pairs.ir, e.constant(255, pairs.kind).ir)
    high = e.b.lshr(pairs.ir, e.constant(8, pairs.kind).ir)
    first, second = (e.b.mul(byte, e.constant(weight, pairs.kind).ir) for byte, weight in zip((low, high), weights))
    return Value(e.b.add(first, second), pairs.kind)


@_lowers(ops.multiply_pairs, per_variant=True)
def multiply_pairs(e: Emitter, a: Value, b: Value) -> Value:
    _require(a, "int16")
    a, b = e.match(a, b)
    if special := e.special("multiply_pairs", "int32", a, b):
        return special
    products = e.b.mul(e.convert(a, "int32").ir, e.convert(b, "int32").ir)
    even, odd = (e.shuffle(products, range(first, a.kind.lanes, 2)) for first in (0, 1))
    return Value(e.b.add(even, odd), Kind("int32", a.kind.lanes // 2))


@_lowers(ops.multiply_high, per_variant=True)
def multiply_high(e: Emitter, a: Value, b: Value) -> Value:
    _require(a, "uint16")
    a, b = e.match(a, b)
    if special := e.special("multiply_high", "uint16", a, b):
        return special
    wide = e.convert(a, "uint32")
    product = e.b.mul(wide.ir, e.convert(b, "uint32").ir)
    return Value(e.b.trunc(e.b.lshr(product, e.constant(16, wide.kind).ir), a.ir.type), a.kind)


@_lowers(ops.multiply_q15, per_variant=True)
def multiply_q15(e: Emitter, a: Value, b: Value) -> Value:
    _require(a, "int16")
    a, b = e.match(a, b)
    if special := e.special("multiply_q15", "int16", a, b):
        return special
    # Built from the product's high and low halves, which SSE2 can compute without widening.
    wide = e.convert(a, "int32")
    product = e.b.mul(wide.ir, e.convert(b, "int32").ir)
    high = e.b.trunc(e.b.ashr(product, e.constant(16, wide.kind).ir), a.ir.type)
    one = e.constant(1, a.kind).ir
    carry = e.b.lshr(e.b.add(e.b.lshr(e.b.mul(a.ir, b.ir), e.constant(14, a.kind).ir), one), one)
    return Value(e.b.add(e.b.shl(high, one), carry), a.kind)


@_lowers(abs)
def absolute(e: Emitter, x: Value) -> Value:
    if is_float(x.kind.dtype):
        return _magnitude(e, x)
    return maximum(e, x, _arithmetic(None, "sub", "sub")(e, _int(0), x) or x) if is_signed(x.kind.dtype) else x


@_lowers(math.sqrt, np.sqrt)
def sqrt(e: Emitter, x: Value) -> Value:
    return _float_intrinsic(e, "sqrt", x if is_float(x.kind.dtype) else to_float(e, x))
