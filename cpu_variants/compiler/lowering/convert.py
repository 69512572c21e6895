"""Lowers conversions between element types."""

import math

import numpy as np

from ...runtime.abi import Kind
from ...simd import ops
from ..emitter import Emitter, Value, bits, llvm_type
from .operators import comparison, maximum, minimum, where
from .registry import int_constant, lowers, require_vector


@lowers(ops.cast)
def cast(emit: Emitter, v: Value, dtype: str) -> Value:
    return emit.convert(v, dtype)


@lowers(ops.bitcast)
def bitcast(emit: Emitter, v: Value, dtype: str) -> Value:
    kind = Kind(dtype, v.kind.lanes * bits(v.kind.dtype) // bits(dtype))
    return Value(emit.builder.bitcast(v.ir, llvm_type(kind)), kind)


@lowers(ops.saturate, per_variant=True)
def saturate(emit: Emitter, v: Value, dtype: str) -> Value:
    if (v.kind.dtype, dtype) == ("int32", "uint8") and v.kind.lanes % (4 * emit.variant.lanes) == 0:
        v = saturate(emit, v, "int16")
    # LLVM can find x86's packs by itself, but loses them as soon as a shuffle follows.
    name, register = emit.variant.instructions.get(f"saturate_{dtype}"), emit.variant.lanes * 32 // bits(v.kind.dtype)
    if name and bits(v.kind.dtype) == 2 * bits(dtype) and v.kind.lanes % (2 * register) == 0:
        pieces, packed = emit.split(v.ir, register), llvm_type(Kind(dtype, 2 * register))
        run = 64 // bits(dtype)  # a pack takes 8 bytes from each operand in turn
        order = sorted(range(2 * register), key=lambda lane: lane // run % 2)
        results = [emit.shuffle(emit.intrinsic(name, packed, pair), order) for pair in zip(pieces[::2], pieces[1::2])]
        return Value(emit.join(results), v.kind._replace(dtype=dtype))
    limits = np.iinfo(dtype)
    clamped = minimum(emit, maximum(emit, v, int_constant(limits.min)), int_constant(limits.max))
    return emit.convert(clamped, dtype)


@lowers(ops.nearest, per_variant=True)
def nearest(emit: Emitter, v: Value) -> Value:
    require_vector(v, "float32")
    if special := emit.native("nearest", "int32", v):
        return special
    # Adding 2**23 pushes the fraction out of a float32. From there upwards there is none to begin with.
    big = emit.constant(2.0**23, v.kind)
    push = emit.intrinsic(f"llvm.copysign.v{v.kind.lanes}f32", v.ir.type, [big.ir, v.ir])
    rounded = Value(emit.builder.fsub(emit.builder.fadd(v.ir, push), push), v.kind)
    return truncate(emit, where(emit, comparison("<")(emit, float_abs(emit, v), big), rounded, v))


@lowers(ops.truncate, per_variant=True)
def truncate(emit: Emitter, v: Value) -> Value:
    require_vector(v, "float32")
    if special := emit.native("truncate", "int32", v):
        return special
    in_range = comparison("<")(emit, float_abs(emit, v), int_constant(2**31))
    return emit.convert(where(emit, in_range, v, int_constant(-(2**31))), "int32")


def float_abs(emit: Emitter, v: Value) -> Value:
    return float_intrinsic(emit, "fabs", v)


def float_intrinsic(emit: Emitter, name: str, v: Value) -> Value:
    suffix = (f"v{v.kind.lanes}" if v.kind.lanes else "") + f"f{bits(v.kind.dtype)}"
    return Value(emit.intrinsic(f"llvm.{name}.{suffix}", v.ir.type, [v.ir]), v.kind)


@lowers(int)
def to_int(emit: Emitter, x: Value) -> Value:
    return emit.convert(x, "int64")


@lowers(float)
def to_float(emit: Emitter, x: Value) -> Value:
    return emit.convert(x, "float64")


@lowers(math.floor)
def floor(emit: Emitter, x: Value) -> Value:
    whole = to_int(emit, x)
    return Value(emit.builder.sub(whole.ir, to_int(emit, comparison(">")(emit, whole, x)).ir), whole.kind)
