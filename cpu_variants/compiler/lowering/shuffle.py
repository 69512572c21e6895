"""Lowers the ops that make vectors and move their lanes."""

from llvmlite import ir

from ...runtime.abi import INT, Kind
from ...simd import ops
from ..emitter import I8, I16, I32, I64, Emitter, Value, llvm_type
from .convert import bitcast
from .memory import stack_allocate, store
from .operators import getitem
from .registry import int_constant, lowers, require_vector


@lowers(ops.constant)
def constant(emit: Emitter, pattern: ops.Pattern, dtype: str) -> Value:
    kind = Kind(dtype, len(pattern))
    return Value(ir.Constant(llvm_type(kind), list(pattern)), kind)


@lowers(ops.entry)
def entry(emit: Emitter, pattern: ops.Pattern, index: Value) -> Value:
    return Value(emit.builder.extract_element(constant(emit, pattern, "int64").ir, index.ir), INT)


@lowers(ops.splat)
def splat(emit: Emitter, x: Value, dtype: str, lanes: int) -> Value:
    return emit.splat(x, Kind(dtype, lanes))


@lowers(ops.shuffle)
def shuffle(emit: Emitter, v: Value, pattern: ops.Pattern) -> Value:
    if not 0 <= min(pattern) <= max(pattern) < v.kind.lanes:
        raise TypeError(f"the pattern reaches outside {v.kind}")
    return Value(emit.shuffle(v.ir, pattern), v.kind._replace(lanes=len(pattern)))


@lowers(ops.concat)
def concat(emit: Emitter, a: Value, b: Value) -> Value:
    a, b = emit.unify(a, b)
    return Value(emit.join([a.ir, b.ir]), a.kind._replace(lanes=2 * a.kind.lanes))


@lowers(ops.lookup, per_variant=True)
def lookup(emit: Emitter, table: Value, indices: Value) -> Value:
    require_vector(table, "uint8")
    table, indices = emit.unify(table, indices)
    if special := emit.native("lookup", "uint8", table, indices):
        return special
    # Without a byte shuffle the table goes to the stack, and the bytes are put together in general registers.
    stack = Value(stack_allocate(emit, I8, table.kind.lanes), Kind("uint8", pointer=True))
    store(emit, stack, int_constant(0), table)
    choices = bitcast(emit, indices, "int64")
    result = ir.Constant(ir.VectorType(I16, table.kind.lanes // 2), ir.Undefined)
    for lane in range(0, table.kind.lanes, 2):
        eight = emit.builder.extract_element(choices.ir, I32(lane // 8))
        picks = (
            Value(emit.builder.and_(emit.builder.lshr(eight, I64(8 * (at % 8))), I64(255)), INT)
            for at in (lane, lane + 1)
        )
        part = Value(emit.address(stack, int_constant(lane & -16)), stack.kind)
        low, high = (emit.builder.zext(getitem(emit, part, pick).ir, I16) for pick in picks)
        result = emit.builder.insert_element(
            result, emit.builder.or_(low, emit.builder.shl(high, I16(8))), I32(lane // 2)
        )
    return Value(emit.builder.bitcast(result, table.ir.type), table.kind)
