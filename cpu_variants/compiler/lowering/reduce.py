"""Lowers reductions across a vector's lanes."""

from typing import Any

from llvmlite import ir

from ...runtime.abi import BOOL, INT, Kind
from ...simd import ops
from ..emitter import I32, I64, Emitter, Value, element_type, is_float, is_signed
from .operators import truth
from .registry import lowers, require_vector


@lowers(ops.all_of)
def all_of(emit: Emitter, mask: Value) -> Value:
    if mask.kind == BOOL:
        return mask
    require_vector(mask, "bool")
    return Value(emit.intrinsic(f"llvm.vector.reduce.and.v{mask.kind.lanes}i1", element_type("bool"), [mask.ir]), BOOL)


@lowers(ops.any_bits)
def any_bits(emit: Emitter, v: Value, mask: Value) -> Value:
    v, mask = emit.unify(v, mask)
    return truth(emit, _reduced(emit, "or", Value(emit.builder.and_(v.ir, mask.ir), v.kind)))


def _reduced(emit: Emitter, how: str, v: Value) -> Value:
    if is_float(v.kind.dtype) or not v.kind.lanes:
        raise TypeError(f"expected a vector of integers, got {v.kind}")
    element = element_type(v.kind.dtype)
    result = emit.intrinsic(f"llvm.vector.reduce.{how}.v{v.kind.lanes}{element}", element, [v.ir])
    return emit.convert(Value(result, Kind(v.kind.dtype)), "int64")


def _combine_floats(emit: Emitter, how: str, a: Any, b: Any) -> Any:
    if how == "+":
        return emit.builder.fadd(a, b)
    keeps_first = emit.builder.or_(emit.builder.fcmp_ordered(how, a, b), emit.builder.fcmp_unordered("!=", a, a))
    return emit.builder.select(keeps_first, a, b)


def _reduced_floats(emit: Emitter, how: str, v: Value) -> Value:
    """Combines lanes in the order of `ops.sum_of`. `how` is "+", or the comparison that the result wins."""
    require_vector(v, "float64" if v.kind.dtype == "float64" else "float32")
    lanes = v.ir
    while half := lanes.type.count // 2:
        folded = _combine_floats(
            emit, how, emit.shuffle(lanes, range(half)), emit.shuffle(lanes, range(half, 2 * half))
        )
        lanes = emit.join([folded, emit.shuffle(lanes, [2 * half])]) if lanes.type.count % 2 else folded
    return Value(emit.builder.extract_element(lanes, I32(0)), Kind(v.kind.dtype))


@lowers(ops.sum_of)
def sum_of(emit: Emitter, v: Value) -> Value:
    if is_float(v.kind.dtype):
        return _reduced_floats(emit, "+", v)
    return _reduced(emit, "add", v)


@lowers(ops.least_of)
def least_of(emit: Emitter, v: Value) -> Value:
    if is_float(v.kind.dtype):
        return _reduced_floats(emit, "<", v)
    return _reduced(emit, "smin" if is_signed(v.kind.dtype) else "umin", v)


@lowers(ops.greatest_of)
def greatest_of(emit: Emitter, v: Value) -> Value:
    if is_float(v.kind.dtype):
        return _reduced_floats(emit, ">", v)
    return _reduced(emit, "smax" if is_signed(v.kind.dtype) else "umax", v)


@lowers(ops.bits_of)
def bits_of(emit: Emitter, mask: Value) -> Value:
    require_vector(mask, "bool")
    return Value(emit.builder.zext(emit.builder.bitcast(mask.ir, ir.IntType(mask.kind.lanes)), I64), INT)


@lowers(ops.lowest_bit)
def lowest_bit(emit: Emitter, word: Value) -> Value:
    return Value(emit.intrinsic("llvm.cttz.i64", I64, [word.ir, element_type("bool")(1)]), INT)
