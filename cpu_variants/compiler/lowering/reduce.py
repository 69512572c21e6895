"""Lowers reductions across a vector's lanes."""

from llvmlite import ir

from ...runtime.abi import BOOL, INT, Kind
from ...simd import ops
from ..emitter import I64, Emitter, Value, element_type, is_float, is_signed
from .operators import truth
from .registry import _lowers, _require


@_lowers(ops.all_of)
def all_of(e: Emitter, mask: Value) -> Value:
    _require(mask, "bool")
    return Value(e.intrinsic(f"llvm.vector.reduce.and.v{mask.kind.lanes}i1", element_type("bool"), [mask.ir]), BOOL)


@_lowers(ops.any_bits)
def any_bits(e: Emitter, v: Value, mask: Value) -> Value:
    v, mask = e.match(v, mask)
    return truth(e, _reduced(e, "or", Value(e.b.and_(v.ir, mask.ir), v.kind)))


def _reduced(e: Emitter, how: str, v: Value) -> Value:
    if is_float(v.kind.dtype) or not v.kind.lanes:
        raise TypeError(f"expected a vector of integers, got {v.kind}")
    element = element_type(v.kind.dtype)
    result = e.intrinsic(f"llvm.vector.reduce.{how}.v{v.kind.lanes}{element}", element, [v.ir])
    return e.convert(Value(result, Kind(v.kind.dtype)), "int64")


@_lowers(ops.sum_of)
def sum_of(e: Emitter, v: Value) -> Value:
    return _reduced(e, "add", v)


@_lowers(ops.least_of)
def least_of(e: Emitter, v: Value) -> Value:
    return _reduced(e, "smin" if is_signed(v.kind.dtype) else "umin", v)


@_lowers(ops.greatest_of)
def greatest_of(e: Emitter, v: Value) -> Value:
    return _reduced(e, "smax" if is_signed(v.kind.dtype) else "umax", v)


@_lowers(ops.bits_of)
def bits_of(e: Emitter, mask: Value) -> Value:
    _require(mask, "bool")
    return Value(e.b.zext(e.b.bitcast(mask.ir, ir.IntType(mask.kind.lanes)), I64), INT)


@_lowers(ops.lowest_bit)
def lowest_bit(e: Emitter, word: Value) -> Value:
    return Value(e.intrinsic("llvm.cttz.i64", I64, [word.ir, element_type("bool")(1)]), INT)
