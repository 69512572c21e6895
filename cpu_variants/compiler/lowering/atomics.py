"""Lowers raw addresses, calls, atomics and the floating-point mode."""

from llvmlite import ir

from ...runtime import atomics
from ...runtime.abi import BOOL, INT, Kind
from ..emitter import I8, I32, I64, Emitter, Value
from .memory import stack_allocate
from .registry import int_constant, lowers


@lowers(atomics.words_at)
def words_at(emit: Emitter, address: Value) -> Value:
    return Value(emit.builder.inttoptr(address.ir, I64.as_pointer()), Kind("int64", pointer=True))


@lowers(atomics.call)
def call(emit: Emitter, function: Value, a: Value, b: Value, c: Value, d: Value, f: Value) -> None:
    pointer = emit.builder.inttoptr(function.ir, ir.FunctionType(ir.VoidType(), [I64] * 5).as_pointer())
    emit.builder.call(pointer, [argument.ir for argument in (a, b, c, d, f)])


@lowers(atomics.atomic_read)
def atomic_read(emit: Emitter, p: Value, index: Value) -> Value:
    return Value(emit.builder.load_atomic(emit.address(p, index), "seq_cst", 8), INT)


@lowers(atomics.atomic_add)
def atomic_add(emit: Emitter, p: Value, index: Value, amount: Value) -> Value:
    return Value(emit.builder.atomic_rmw("add", emit.address(p, index), amount.ir, "seq_cst"), INT)


@lowers(atomics.atomic_swap)
def atomic_swap(emit: Emitter, p: Value, index: Value, value: Value) -> Value:
    return Value(emit.builder.atomic_rmw("xchg", emit.address(p, index), value.ir, "seq_cst"), INT)


@lowers(atomics.atomic_replace)
def atomic_replace(emit: Emitter, p: Value, index: Value, old: Value, new: Value) -> Value:
    return Value(
        emit.builder.extract_value(emit.builder.cmpxchg(emit.address(p, index), old.ir, new.ir, "seq_cst"), 1), BOOL
    )


@lowers(atomics.pause, per_variant=True)
def pause(emit: Emitter) -> None:
    if emit.variant.architecture == "aarch64":
        emit.intrinsic("llvm.aarch64.hint", ir.VoidType(), [I32(1)])  # yield
    else:
        emit.intrinsic("llvm.x86.sse2.pause", ir.VoidType(), [])


@lowers(atomics.float_mode, per_variant=True)
def float_mode(emit: Emitter) -> Value:
    if emit.variant.architecture == "aarch64":
        return Value(emit.intrinsic("llvm.aarch64.get.fpcr", I64, []), INT)
    slot = stack_allocate(emit, I32, 1)
    emit.intrinsic("llvm.x86.sse.stmxcsr", ir.VoidType(), [emit.builder.bitcast(slot, I8.as_pointer())])
    return Value(emit.builder.zext(emit.builder.load(slot), I64), INT)


@lowers(atomics.set_float_mode, per_variant=True)
def set_float_mode(emit: Emitter, mode: Value) -> None:
    if emit.variant.architecture == "aarch64":
        emit.intrinsic("llvm.aarch64.set.fpcr", ir.VoidType(), [mode.ir])
    else:
        emit.builder.store(emit.builder.trunc(mode.ir, I32), slot := stack_allocate(emit, I32, 1))
        emit.intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), [emit.builder.bitcast(slot, I8.as_pointer())])


@lowers(atomics.standard_float_mode, per_variant=True)
def standard_float_mode(emit: Emitter) -> Value:
    return int_constant(0 if emit.variant.architecture == "aarch64" else 0x1F80)


@lowers(atomics.flush_denormals, per_variant=True)
def flush_denormals(emit: Emitter) -> None:
    set_float_mode(emit, int_constant(1 << 24 if emit.variant.architecture == "aarch64" else 0x9FC0))  # FZ; FTZ, DAZ


@lowers(atomics.keep_denormals, per_variant=True)
def keep_denormals(emit: Emitter) -> None:
    set_float_mode(emit, standard_float_mode(emit))
