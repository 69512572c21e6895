"""Lowers loads and stores. Nothing is assumed to be aligned."""

from typing import Any

from llvmlite import ir

from ...runtime.abi import INT, Kind
from ...simd import ops
from ..emitter import I8, I32, I64, Emitter, Value, bits, element_type, llvm_type
from .convert import bitcast
from .operators import getitem, maximum, minimum, setitem
from .registry import int_constant, lowers, require_vector


@lowers(ops.view)
def view(emit: Emitter, p: Value, dtype: str) -> Value:
    kind = Kind(dtype, pointer=True)
    return Value(emit.builder.bitcast(p.ir, llvm_type(kind)), kind)


@lowers(ops.load)
def load(emit: Emitter, p: Value, index: Value, lanes: int) -> Value:
    kind = Kind(p.kind.dtype, lanes)
    return Value(emit.builder.load(emit.address(p, index, llvm_type(kind)), align=1), kind)


@lowers(ops.store)
def store(emit: Emitter, p: Value, index: Value, v: Value) -> None:
    require_vector(v, p.kind.dtype)
    emit.builder.store(v.ir, emit.address(p, index, v.ir.type), align=1)


def _copy_part(emit: Emitter, to: Any, source: Any, count: Value, kind: Kind) -> None:
    """Copies fewer elements than `kind` has, in one move for each bit of `count`. A loop would be slower and longer."""
    done = I64(0)
    for power in reversed(range((kind.lanes - 1).bit_length())):
        piece, taken = (
            llvm_type(Kind(kind.dtype, 1 << power)).as_pointer(),
            emit.builder.and_(count.ir, I64(1 << power)),
        )
        with emit.builder.if_then(emit.builder.icmp_unsigned("!=", taken, I64(0))):
            dst, src = (emit.builder.bitcast(emit.builder.gep(p, [done]), piece) for p in (to, source))
            emit.builder.store(emit.builder.load(src, align=1), dst, align=1)
        done = emit.builder.add(done, taken)


@lowers(ops.load_first)
def load_first(emit: Emitter, p: Value, index: Value, count: Value, lanes: int) -> Value:
    kind, count = Kind(p.kind.dtype, lanes), emit.convert(count, "int64")
    stack = Value(stack_allocate(emit, element_type(kind.dtype), lanes), p.kind)
    start, before = emit.address(p, index), emit.builder.block
    with emit.builder.if_then(emit.builder.icmp_signed("<", count.ir, I64(lanes)), likely=False):
        store(emit, stack, int_constant(0), emit.constant(0, kind))
        _copy_part(emit, stack.ir, start, count, kind)
        copied = emit.builder.block
    source = emit.builder.phi(start.type)
    source.add_incoming(start, before)
    source.add_incoming(stack.ir, copied)
    return load(emit, Value(source, p.kind), int_constant(0), lanes)


@lowers(ops.store_first)
def store_first(emit: Emitter, p: Value, index: Value, count: Value, v: Value) -> None:
    count = emit.convert(count, "int64")
    stack = Value(stack_allocate(emit, element_type(v.kind.dtype), v.kind.lanes), p.kind)
    with emit.builder.if_else(emit.builder.icmp_signed(">=", count.ir, I64(v.kind.lanes)), likely=True) as (
        whole,
        part,
    ):
        with whole:
            store(emit, p, index, v)
        with part:
            store(emit, stack, int_constant(0), v)
            _copy_part(emit, emit.address(p, index), stack.ir, count, v.kind)


def _load_pieces(emit: Emitter, p: Value, offsets: list[Value], width: int) -> Value:
    kind = Kind(p.kind.dtype, len(offsets) * width)
    size = width * bits(kind.dtype)
    if size not in (8, 16, 32, 64):
        return Value(emit.join([load(emit, p, offset, width).ir for offset in offsets]), kind)
    # A small piece moves as one scalar, which x86 inserts straight from memory.
    piece = ir.DoubleType() if size == 64 else ir.IntType(size)
    result = ir.Constant(ir.VectorType(piece, len(offsets)), ir.Undefined)
    for lane, offset in enumerate(offsets):
        result = emit.builder.insert_element(
            result, emit.builder.load(emit.address(p, offset, piece), align=1), I32(lane)
        )
    return Value(emit.builder.bitcast(result, llvm_type(kind)), kind)


def _store_pieces(emit: Emitter, p: Value, offsets: list[Value], v: Value, width: int) -> None:
    for offset, piece in zip(offsets, emit.split(v.ir, width)):
        store(emit, p, offset, Value(piece, v.kind._replace(lanes=width)))


def _listed(emit: Emitter, offsets: Value, count: int) -> list[Value]:
    return [getitem(emit, offsets, int_constant(k)) for k in range(count)]


def _stepped(emit: Emitter, step: Value, count: int) -> list[Value]:
    return [Value(emit.builder.mul(emit.convert(step, "int64").ir, I64(k)), INT) for k in range(count)]


@lowers(ops.gather)
def gather(emit: Emitter, p: Value, offsets: Value, count: int, width: int) -> Value:
    return _load_pieces(emit, p, _listed(emit, offsets, count), width)


@lowers(ops.scatter)
def scatter(emit: Emitter, p: Value, offsets: Value, v: Value, width: int) -> None:
    _store_pieces(emit, p, _listed(emit, offsets, v.kind.lanes // width), v, width)


def _load_bytes_by_words(emit: Emitter, p: Value, offsets: list[Value]) -> Value:
    """Joins each four bytes in a general register, since SSE2 cannot insert one into a vector."""
    words = ir.Constant(ir.VectorType(I32, len(offsets) // 4), ir.Undefined)
    for lane in range(len(offsets) // 4):
        word = I32(0)
        for k, offset in enumerate(offsets[4 * lane : 4 * lane + 4]):
            byte = emit.builder.zext(emit.builder.load(emit.address(p, offset, I8)), I32)
            word = emit.builder.or_(word, emit.builder.shl(byte, I32(8 * k)))
        words = emit.builder.insert_element(words, word, I32(lane))
    kind = Kind(p.kind.dtype, len(offsets))
    return Value(emit.builder.bitcast(words, llvm_type(kind)), kind)


@lowers(ops.take, per_variant=True)
def take(emit: Emitter, p: Value, indices: Value) -> Value:
    scalar = Kind(indices.kind.dtype)
    offsets = [Value(emit.builder.extract_element(indices.ir, I32(k)), scalar) for k in range(indices.kind.lanes)]
    if emit.variant.name == "sse2" and bits(p.kind.dtype) == 8 and len(offsets) % 4 == 0:
        return _load_bytes_by_words(emit, p, offsets)
    return _load_pieces(emit, p, offsets, 1)


@lowers(ops.load_strided)
def load_strided(emit: Emitter, p: Value, step: Value, count: int, width: int) -> Value:
    return _load_pieces(emit, p, _stepped(emit, step, count), width)


@lowers(ops.store_strided)
def store_strided(emit: Emitter, p: Value, step: Value, v: Value, width: int) -> None:
    _store_pieces(emit, p, _stepped(emit, step, v.kind.lanes // width), v, width)


def _fenced(emit: Emitter, v: Value) -> Value:
    """Hides how a vector was loaded.

    LLVM would otherwise see its parts through a shuffle, and shuffle each by itself.
    """
    if v.kind.lanes * bits(v.kind.dtype) % (32 * emit.variant.lanes):
        return v
    name, floats = f"llvm.arithmetic.fence.v{emit.variant.lanes}f32", bitcast(emit, v, "float32")
    pieces = [emit.intrinsic(name, piece.type, [piece]) for piece in emit.split(floats.ir, emit.variant.lanes)]
    return bitcast(emit, Value(emit.join(pieces), floats.kind), v.kind.dtype)


@lowers(ops.load_at, per_variant=True)
def load_at(emit: Emitter, p: Value, offsets: ops.Pattern, width: int) -> Value:
    return _fenced(emit, _load_pieces(emit, p, list(map(int_constant, offsets)), width))


@lowers(ops.store_at, per_variant=True)
def store_at(emit: Emitter, p: Value, offsets: ops.Pattern, v: Value, width: int) -> None:
    _store_pieces(emit, p, list(map(int_constant, offsets)), _fenced(emit, v), width)


def _prefetch(emit: Emitter, p: Value, index: Value, level: int) -> None:
    read, locality, data = I32(0), I32(4 - level), I32(1)
    emit.intrinsic("llvm.prefetch.p0", ir.VoidType(), [emit.address(p, index, I8), read, locality, data])


@lowers(ops.prefetch)
def prefetch(emit: Emitter, p: Value, index: Value) -> None:
    _prefetch(emit, p, index, 1)


@lowers(ops.prefetch_far)
def prefetch_far(emit: Emitter, p: Value, index: Value) -> None:
    _prefetch(emit, p, index, 2)


@lowers(ops.registers)
def registers(emit: Emitter, v: Value, count: int) -> Value:
    p = Value(stack_allocate(emit, v.ir.type, count), v.kind._replace(pointer=True))
    for k in range(count):
        setitem(emit, p, int_constant(k), v)
    return p


def stack_allocate(emit: Emitter, item: Any, count: int) -> Any:
    first = ir.IRBuilder()
    first.position_at_start(emit.builder.function.entry_basic_block)
    slot = first.alloca(item, size=count)
    emit.builder.position_at_end(emit.builder.block)
    return slot


@lowers(ops.exchange)
def exchange(emit: Emitter, values: Value, pairs: ops.Pattern) -> None:
    held = {k: getitem(emit, values, int_constant(k)) for k in sorted(set(pairs))}
    for a, b in zip(pairs[::2], pairs[1::2]):
        held[a], held[b] = minimum(emit, held[a], held[b]), maximum(emit, held[a], held[b])
    for k, v in held.items():
        setitem(emit, values, int_constant(k), v)
