"""Lowers multiplications, division and Python's numeric functions. None may need a maths library."""

import math
import operator

import numpy as np
from llvmlite import ir

from ...runtime.abi import Kind
from ...simd import ops
from ..emitter import Emitter, Value, bits, is_float, is_signed, llvm_type
from .convert import bitcast, float_abs, float_intrinsic, to_float
from .operators import binary_arithmetic, maximum
from .registry import OPERATORS, int_constant, lowers, require_vector


@lowers(ops.quotient)
def quotient(emit: Emitter, a: Value, b: Value) -> Value:
    a, b = emit.unify(a, b)
    if bits(a.kind.dtype) < 64:  # no CPU divides integer vectors, but float64 does it exactly
        wide = (emit.convert(each, "float64") for each in (a, b))
        return emit.convert(OPERATORS[operator.truediv](emit, *wide) or a, a.kind.dtype)
    return Value(emit.builder.sdiv(a.ir, b.ir), a.kind)


@lowers(ops.divide_integers)
def divide_integers(emit: Emitter, a: Value, b: Value) -> Value:
    a, b = (a, b) if a.kind == b.kind else emit.unify(a, b)
    builder, signed = emit.builder, is_signed(a.kind.dtype)
    zero, one = (ir.Constant(a.ir.type, [n] * a.kind.lanes if a.kind.lanes else n) for n in (0, 1))
    traps = builder.icmp_unsigned("<=", builder.add(b.ir, one) if signed else b.ir, one if signed else zero)
    result = (builder.sdiv if signed else builder.udiv)(a.ir, builder.select(traps, one, b.ir))
    return Value(builder.select(traps, builder.mul(a.ir, b.ir), result), a.kind)


@lowers(ops.muladd, per_variant=True)
def muladd(emit: Emitter, a: Value, b: Value, c: Value) -> Value:
    a, c = emit.unify(a, c)
    require_vector(c, "float64" if c.kind.dtype == "float64" else "float32")
    b, c = emit.unify(b, c)
    fused = emit.native(f"muladd_{c.kind.dtype}", c.kind.dtype, a, b, c)
    return fused or Value(emit.builder.fadd(emit.builder.fmul(a.ir, b.ir), c.ir), c.kind)


@lowers(ops.dot_pairs, per_variant=True)
def dot_pairs(emit: Emitter, v: Value, weights: ops.Pattern) -> Value:
    require_vector(v, "uint8")
    signed = Kind("int8", v.kind.lanes)
    repeated = Value(ir.Constant(llvm_type(signed), list(weights) * (v.kind.lanes // 2)), signed)
    if special := emit.native("dot_pairs", "int16", v, repeated):
        return special
    pairs = bitcast(emit, v, "int16")
    low = emit.builder.and_(pairs.ir, emit.constant(255, pairs.kind).ir)
    high = emit.builder.lshr(pairs.ir, emit.constant(8, pairs.kind).ir)
    first, second = (
        emit.builder.mul(byte, emit.constant(weight, pairs.kind).ir) for byte, weight in zip((low, high), weights)
    )
    return Value(emit.builder.add(first, second), pairs.kind)


@lowers(ops.multiply_pairs, per_variant=True)
def multiply_pairs(emit: Emitter, a: Value, b: Value) -> Value:
    require_vector(a, "int16")
    a, b = emit.unify(a, b)
    if special := emit.native("multiply_pairs", "int32", a, b):
        return special
    products = emit.builder.mul(emit.convert(a, "int32").ir, emit.convert(b, "int32").ir)
    even, odd = (emit.shuffle(products, range(first, a.kind.lanes, 2)) for first in (0, 1))
    return Value(emit.builder.add(even, odd), Kind("int32", a.kind.lanes // 2))


@lowers(ops.multiply_high, per_variant=True)
def multiply_high(emit: Emitter, a: Value, b: Value) -> Value:
    require_vector(a, "uint16")
    a, b = emit.unify(a, b)
    if special := emit.native("multiply_high", "uint16", a, b):
        return special
    wide = emit.convert(a, "uint32")
    product = emit.builder.mul(wide.ir, emit.convert(b, "uint32").ir)
    return Value(emit.builder.trunc(emit.builder.lshr(product, emit.constant(16, wide.kind).ir), a.ir.type), a.kind)


@lowers(ops.multiply_q15, per_variant=True)
def multiply_q15(emit: Emitter, a: Value, b: Value) -> Value:
    require_vector(a, "int16")
    a, b = emit.unify(a, b)
    if special := emit.native("multiply_q15", "int16", a, b):
        return special
    # Built from the product's high and low halves, which SSE2 can compute without widening.
    wide = emit.convert(a, "int32")
    product = emit.builder.mul(wide.ir, emit.convert(b, "int32").ir)
    high = emit.builder.trunc(emit.builder.ashr(product, emit.constant(16, wide.kind).ir), a.ir.type)
    one = emit.constant(1, a.kind).ir
    carry = emit.builder.lshr(
        emit.builder.add(emit.builder.lshr(emit.builder.mul(a.ir, b.ir), emit.constant(14, a.kind).ir), one), one
    )
    return Value(emit.builder.add(emit.builder.shl(high, one), carry), a.kind)


@lowers(abs)
def absolute(emit: Emitter, x: Value) -> Value:
    if is_float(x.kind.dtype):
        return float_abs(emit, x)
    return (
        maximum(emit, x, binary_arithmetic(None, "sub", "sub")(emit, int_constant(0), x) or x)
        if is_signed(x.kind.dtype)
        else x
    )


@lowers(math.sqrt, np.sqrt)
def sqrt(emit: Emitter, x: Value) -> Value:
    return float_intrinsic(emit, "sqrt", x if is_float(x.kind.dtype) else to_float(emit, x))
