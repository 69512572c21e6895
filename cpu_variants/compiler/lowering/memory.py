"""Lowers loads and stores. Nothing is assumed to be aligned."""

from typing import Any

from llvmlite import ir

from ...runtime.abi import INT, Kind
from ...simd import ops
from ..emitter import I8, I32, I64, Emitter, Value, bits, element_type, llvm_type
from .convert import bitcast
from .operators import getitem, maximum, minimum, setitem
from .registry import _int, _lowers, _require


@_lowers(ops.view)
def view(e: Emitter, p: Value, dtype: str) -> Value:
    kind = Kind(dtype, pointer=True)
    return Value(e.b.bitcast(p.ir, llvm_type(kind)), kind)


@_lowers(ops.load)
def load(e: Emitter, p: Value, index: Value, lanes: int) -> Value:
    kind = Kind(p.kind.dtype, lanes)
    return Value(e.b.load(e.address(p, index, llvm_type(kind)), align=1), kind)


@_lowers(ops.store)
def store(e: Emitter, p: Value, index: Value, v: Value) -> None:
    _require(v, p.kind.dtype)
    e.b.store(v.ir, e.address(p, index, v.ir.type), align=1)


def _copy_part(e: Emitter, to: Any, source: Any, count: Value, kind: Kind) -> None:
    """Fewer elements than `kind` has, in one piece for each bit of `count`: a loop would be slower, and longer."""
    done = I64(0)
    for power in reversed(range((kind.lanes - 1).bit_length())):
        piece, taken = llvm_type(Kind(kind.dtype, 1 << power)).as_pointer(), e.b.and_(count.ir, I64(1 << power))
        with e.b.if_then(e.b.icmp_unsigned("!=", taken, I64(0))):
            dst, src = (e.b.bitcast(e.b.gep(p, [done]), piece) for p in (to, source))
            e.b.store(e.b.load(src, align=1), dst, align=1)
        done = e.b.add(done, taken)


@_lowers(ops.load_first)
def load_first(e: Emitter, p: Value, index: Value, count: Value, lanes: int) -> Value:
    kind, count = Kind(p.kind.dtype, lanes), e.convert(count, "int64")
    stack = Value(_allocate(e, element_type(kind.dtype), lanes), p.kind)
    start, before = e.address(p, index), e.b.block
    with e.b.if_then(e.b.icmp_signed("<", count.ir, I64(lanes)), likely=False):
        store(e, stack, _int(0), e.constant(0, kind))
        _copy_part(e, stack.ir, start, count, kind)
        copied = e.b.block
    source = e.b.phi(start.type)
    source.add_incoming(start, before)
    source.add_incoming(stack.ir, copied)
    return load(e, Value(source, p.kind), _int(0), lanes)


@_lowers(ops.store_first)
def store_first(e: Emitter, p: Value, index: Value, count: Value, v: Value) -> None:
    count = e.convert(count, "int64")
    stack = Value(_allocate(e, element_type(v.kind.dtype), v.kind.lanes), p.kind)
    with e.b.if_else(e.b.icmp_signed(">=", count.ir, I64(v.kind.lanes)), likely=True) as (whole, part):
        with whole:
            store(e, p, index, v)
        with part:
            store(e, stack, _int(0), v)
            _copy_part(e, e.address(p, index), stack.ir, count, v.kind)


def _load_pieces(e: Emitter, p: Value, offsets: list[Value], width: int) -> Value:
    kind = Kind(p.kind.dtype, len(offsets) * width)
    size = width * bits(kind.dtype)
    if size not in (8, 16, 32, 64):
        return Value(e.join([load(e, p, offset, width).ir for offset in offsets]), kind)
    # A small piece moves as one scalar, which x86 inserts straight from memory.
    piece = ir.DoubleType() if size == 64 else ir.IntType(size)
    result = ir.Constant(ir.VectorType(piece, len(offsets)), ir.Undefined)
    for lane, offset in enumerate(offsets):
        result = e.b.insert_element(result, e.b.load(e.address(p, offset, piece), align=1), I32(lane))
    return Value(e.b.bitcast(result, llvm_type(kind)), kind)


def _store_pieces(e: Emitter, p: Value, offsets: list[Value], v: Value, width: int) -> None:
    for offset, piece in zip(offsets, e.split(v.ir, width)):
        store(e, p, offset, Value(piece, v.kind._replace(lanes=width)))


def _listed(e: Emitter, offsets: Value, count: int) -> list[Value]:
    return [getitem(e, offsets, _int(k)) for k in range(count)]


def _stepped(e: Emitter, step: Value, count: int) -> list[Value]:
    return [Value(e.b.mul(e.convert(step, "int64").ir, I64(k)), INT) for k in range(count)]


@_lowers(ops.gather)
def gather(e: Emitter, p: Value, offsets: Value, count: int, width: int) -> Value:
    return _load_pieces(e, p, _listed(e, offsets, count), width)


@_lowers(ops.scatter)
def scatter(e: Emitter, p: Value, offsets: Value, v: Value, width: int) -> None:
    _store_pieces(e, p, _listed(e, offsets, v.kind.lanes // width), v, width)


@_lowers(ops.take)
def take(e: Emitter, p: Value, indices: Value) -> Value:
    scalar = Kind(indices.kind.dtype)
    return _load_pieces(
        e, p, [Value(e.b.extract_element(indices.ir, I32(k)), scalar) for k in range(indices.kind.lanes)], 1
    )


@_lowers(ops.load_strided)
def load_strided(e: Emitter, p: Value, step: Value, count: int, width: int) -> Value:
    return _load_pieces(e, p, _stepped(e, step, count), width)


@_lowers(ops.store_strided)
def store_strided(e: Emitter, p: Value, step: Value, v: Value, width: int) -> None:
    _store_pieces(e, p, _stepped(e, step, v.kind.lanes // width), v, width)


def _fenced(e: Emitter, v: Value) -> Value:
    """In whole registers. LLVM would otherwise see the pieces through a shuffle, and shuffle each by itself."""
    if v.kind.lanes * bits(v.kind.dtype) % (32 * e.variant.lanes):
        return v
    name, floats = f"llvm.arithmetic.fence.v{e.variant.lanes}f32", bitcast(e, v, "float32")
    pieces = [e.intrinsic(name, piece.type, [piece]) for piece in e.split(floats.ir, e.variant.lanes)]
    return bitcast(e, Value(e.join(pieces), floats.kind), v.kind.dtype)


@_lowers(ops.load_at, per_variant=True)
def load_at(e: Emitter, p: Value, offsets: ops.Pattern, width: int) -> Value:
    return _fenced(e, _load_pieces(e, p, list(map(_int, offsets)), width))


@_lowers(ops.store_at, per_variant=True)
def store_at(e: Emitter, p: Value, offsets: ops.Pattern, v: Value, width: int) -> None:
    _store_pieces(e, p, list(map(_int, offsets)), _fenced(e, v), width)


def _prefetch(e: Emitter, p: Value, index: Value, level: int) -> None:
    read, locality, data = I32(0), I32(4 - level), I32(1)
    e.intrinsic("llvm.prefetch.p0", ir.VoidType(), [e.address(p, index, I8), read, locality, data])


@_lowers(ops.prefetch)
def prefetch(e: Emitter, p: Value, index: Value) -> None:
    _prefetch(e, p, index, 1)


@_lowers(ops.prefetch_far)
def prefetch_far(e: Emitter, p: Value, index: Value) -> None:
    _prefetch(e, p, index, 2)


@_lowers(ops.registers)
def registers(e: Emitter, v: Value, count: int) -> Value:
    p = Value(_allocate(e, v.ir.type, count), v.kind._replace(pointer=True))
    for k in range(count):
        setitem(e, p, _int(k), v)
    return p


def _allocate(e: Emitter, item: Any, count: int) -> Any:
    first = ir.IRBuilder()
    first.position_at_start(e.b.function.entry_basic_block)
    slot = first.alloca(item, size=count)
    e.b.position_at_end(e.b.block)
    return slot


@_lowers(ops.exchange)
def exchange(e: Emitter, values: Value, pairs: ops.Pattern) -> None:
    held = {k: getitem(e, values, _int(k)) for k in sorted(set(pairs))}
    for a, b in zip(pairs[::2], pairs[1::2]):
        held[a], held[b] = minimum(e, held[a], held[b]), maximum(e, held[a], held[b])
    for k, v in held.items():
        setitem(e, values, _int(k), v)
