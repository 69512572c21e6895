"""Lowers conversions between element types."""

import math

import numpy as np

from ...runtime.abi import Kind
from ...simd import ops
from ..emitter import Emitter, Value, bits, llvm_type
from .operators import _comparison, maximum, minimum, where
from .registry import _int, _lowers, _require


@_lowers(ops.cast)
def cast(e: Emitter, v: Value, dtype: str) -> Value:
    return e.convert(v, dtype)


@_lowers(ops.bitcast)
def bitcast(e: Emitter, v: Value, dtype: str) -> Value:
    kind = Kind(dtype, v.kind.lanes * bits(v.kind.dtype) // bits(dtype))
    return Value(e.b.bitcast(v.ir, llvm_type(kind)), kind)


@_lowers(ops.saturate, per_variant=True)
def saturate(e: Emitter, v: Value, dtype: str) -> Value:
    if (v.kind.dtype, dtype) == ("int32", "uint8") and v.kind.lanes % (4 * e.variant.lanes) == 0:
        v = saturate(e, v, "int16")
    # LLVM can find x86's packs by itself, but loses them as soon as a shuffle follows.
    name, register = e.variant.instructions.get(f"saturate_{dtype}"), e.variant.lanes * 32 // bits(v.kind.dtype)
    if name and bits(v.kind.dtype) == 2 * bits(dtype) and v.kind.lanes % (2 * register) == 0:
        pieces, packed = e.split(v.ir, register), llvm_type(Kind(dtype, 2 * register))
        run = 64 // bits(dtype)  # a pack takes 8 bytes from each operand in turn
        order = sorted(range(2 * register), key=lambda lane: lane // run % 2)
        results = [e.shuffle(e.intrinsic(name, packed, pair), order) for pair in zip(pieces[::2], pieces[1::2])]
        return Value(e.join(results), v.kind._replace(dtype=dtype))
    limits = np.iinfo(dtype)
    clamped = minimum(e, maximum(e, v, _int(limits.min)), _int(limits.max))
    return e.convert(clamped, dtype)


@_lowers(ops.nearest, per_variant=True)
def nearest(e: Emitter, v: Value) -> Value:
    _require(v, "float32")
    if special := e.special("nearest", "int32", v):
        return special
    # Adding 2**23 pushes the fraction out of a float32. From there upwards there is none to begin with.
    big = e.constant(2.0**23, v.kind)
    push = e.intrinsic(f"llvm.copysign.v{v.kind.lanes}f32", v.ir.type, [big.ir, v.ir])
    rounded = Value(e.b.fsub(e.b.fadd(v.ir, push), push), v.kind)
    return e.convert(where(e, _comparison("<")(e, _magnitude(e, v), big), rounded, v), "int32")


@_lowers(ops.truncate, per_variant=True)
def truncate(e: Emitter, v: Value) -> Value:
    _require(v, "float32")
    if special := e.special("truncate", "int32", v):
        return special
    in_range = _comparison("<")(e, _magnitude(e, v), _int(2**31))
    return e.convert(where(e, in_range, v, _int(-(2**31))), "int32")


def _magnitude(e: Emitter, v: Value) -> Value:
    return _float_intrinsic(e, "fabs", v)


def _float_intrinsic(e: Emitter, name: str, v: Value) -> Value:
    suffix = (f"v{v.kind.lanes}" if v.kind.lanes else "") + f"f{bits(v.kind.dtype)}"
    return Value(e.intrinsic(f"llvm.{name}.{suffix}", v.ir.type, [v.ir]), v.kind)


@_lowers(int)
def to_int(e: Emitter, x: Value) -> Value:
    return e.convert(x, "int64")


@_lowers(float)
def to_float(e: Emitter, x: Value) -> Value:
    return e.convert(x, "float64")


@_lowers(math.floor)
def floor(e: Emitter, x: Value) -> Value:
    whole = to_int(e, x)
    return Value(e.b.sub(whole.ir, to_int(e, _comparison(">")(e, whole, x)).ir), whole.kind)
