"""Lowers the ops that make vectors and move their lanes."""

from llvmlite import ir

from ...runtime.abi import INT, Kind
from ...simd import ops
from ..emitter import I8, I16, I32, I64, Emitter, Value, llvm_type
from .convert import bitcast
from .memory import _allocate, store
from .operators import getitem
from .registry import _int, _lowers, _require


@_lowers(ops.constant)
def constant(e: Emitter, pattern: ops.Pattern, dtype: str) -> Value:
    kind = Kind(dtype, len(pattern))
    return Value(ir.Constant(llvm_type(kind), list(pattern)), kind)


@_lowers(ops.entry)
def entry(e: Emitter, pattern: ops.Pattern, index: Value) -> Value:
    return Value(e.b.extract_element(constant(e, pattern, "int64").ir, index.ir), INT)


@_lowers(ops.splat)
def splat(e: Emitter, x: Value, dtype: str, lanes: int) -> Value:
    return e.spread(x, Kind(dtype, lanes))


@_lowers(ops.shuffle)
def shuffle(e: Emitter, v: Value, pattern: ops.Pattern) -> Value:
    if not 0 <= min(pattern) <= max(pattern) < v.kind.lanes:
        raise TypeError(f"the pattern reaches outside {v.kind}")
    return Value(e.shuffle(v.ir, pattern), v.kind._replace(lanes=len(pattern)))


@_lowers(ops.concat)
def concat(e: Emitter, a: Value, b: Value) -> Value:
    a, b = e.match(a, b)
    return Value(e.join([a.ir, b.ir]), a.kind._replace(lanes=2 * a.kind.lanes))


@_lowers(ops.lookup, per_variant=True)
def lookup(e: Emitter, table: Value, indices: Value) -> Value:
    _require(table, "uint8")
    table, indices = e.match(table, indices)
    if special := e.special("lookup", "uint8", table, indices):
        return special
    # Without a byte shuffle the table goes to the stack, and the bytes are put together in general registers.
    stack = Value(_allocate(e, I8, table.kind.lanes), Kind("uint8", pointer=True))
    store(e, stack, _int(0), table)
    choices = bitcast(e, indices, "int64")
    result = ir.Constant(ir.VectorType(I16, table.kind.lanes // 2), ir.Undefined)
    for lane in range(0, table.kind.lanes, 2):
        eight = e.b.extract_element(choices.ir, I32(lane // 8))
        picks = (Value(e.b.and_(e.b.lshr(eight, I64(8 * (at % 8))), I64(255)), INT) for at in (lane, lane + 1))
        part = Value(e.address(stack, _int(lane & -16)), stack.kind)
        low, high = (e.b.zext(getitem(e, part, pick).ir, I16) for pick in picks)
        result = e.b.insert_element(result, e.b.or_(low, e.b.shl(high, I16(8))), I32(lane // 2))
    return Value(e.b.bitcast(result, table.ir.type), table.kind)
