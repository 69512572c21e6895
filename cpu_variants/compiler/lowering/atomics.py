"""Lowers the scheduler's ops: raw addresses, calls, atomics and the floating-point mode."""

from llvmlite import ir

from ...runtime import atomics
from ...runtime.abi import BOOL, INT, Kind
from ..emitter import I8, I32, I64, Emitter, Value
from .memory import _allocate
from .registry import _int, _lowers


@_lowers(atomics.words_at)
def words_at(e: Emitter, address: Value) -> Value:
    return Value(e.b.inttoptr(address.ir, I64.as_pointer()), Kind("int64", pointer=True))


@_lowers(atomics.call)
def call(e: Emitter, function: Value, a: Value, b: Value, c: Value, d: Value, f: Value) -> None:
    pointer = e.b.inttoptr(function.ir, ir.FunctionType(ir.VoidType(), [I64] * 5).as_pointer())
    e.b.call(pointer, [argument.ir for argument in (a, b, c, d, f)])


@_lowers(atomics.atomic_read)
def atomic_read(e: Emitter, p: Value, index: Value) -> Value:
    return Value(e.b.load_atomic(e.address(p, index), "seq_cst", 8), INT)


@_lowers(atomics.atomic_add)
def atomic_add(e: Emitter, p: Value, index: Value, amount: Value) -> Value:
    return Value(e.b.atomic_rmw("add", e.address(p, index), amount.ir, "seq_cst"), INT)


@_lowers(atomics.atomic_swap)
def atomic_swap(e: Emitter, p: Value, index: Value, value: Value) -> Value:
    return Value(e.b.atomic_rmw("xchg", e.address(p, index), value.ir, "seq_cst"), INT)


@_lowers(atomics.atomic_replace)
def atomic_replace(e: Emitter, p: Value, index: Value, old: Value, new: Value) -> Value:
    return Value(e.b.extract_value(e.b.cmpxchg(e.address(p, index), old.ir, new.ir, "seq_cst"), 1), BOOL)


@_lowers(atomics.pause, per_variant=True)
def pause(e: Emitter) -> None:
    if e.variant.architecture == "aarch64":
        e.intrinsic("llvm.aarch64.hint", ir.VoidType(), [I32(1)])  # yield
    else:
        e.intrinsic("llvm.x86.sse2.pause", ir.VoidType(), [])


@_lowers(atomics.float_mode, per_variant=True)
def float_mode(e: Emitter) -> Value:
    if e.variant.architecture == "aarch64":
        return Value(e.intrinsic("llvm.aarch64.get.fpcr", I64, []), INT)
    slot = _allocate(e, I32, 1)
    e.intrinsic("llvm.x86.sse.stmxcsr", ir.VoidType(), [e.b.bitcast(slot, I8.as_pointer())])
    return Value(e.b.zext(e.b.load(slot), I64), INT)


@_lowers(atomics.set_float_mode, per_variant=True)
def set_float_mode(e: Emitter, mode: Value) -> None:
    if e.variant.architecture == "aarch64":
        e.intrinsic("llvm.aarch64.set.fpcr", ir.VoidType(), [mode.ir])
    else:
        e.b.store(e.b.trunc(mode.ir, I32), slot := _allocate(e, I32, 1))
        e.intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), [e.b.bitcast(slot, I8.as_pointer())])


@_lowers(atomics.standard_float_mode, per_variant=True)
def standard_float_mode(e: Emitter) -> Value:
    return _int(0 if e.variant.architecture == "aarch64" else 0x1F80)
