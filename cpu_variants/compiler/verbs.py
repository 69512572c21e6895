"""The LLVM form of every verb and operator of the vector layer.

A function here both types and emits its verb: the front end learns the result's type by emitting into a throwaway
function. Parameters annotated `Value` are run-time values; the others are constants.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir

from .. import machine, vector
from ..signature import BOOL, INT, Kind
from .emitter import I8, I16, I32, I64, Emitter, Value, bits, element_type, is_float, is_signed, llvm_type

Lowering = Callable[..., Value | None]
_F = TypeVar("_F", bound=Lowering)

VERBS: dict[Callable[..., Any], Lowering] = {}
OPERATORS: dict[Callable[..., Any], Lowering] = {}


def _lowers(*functions: Callable[..., Any], table: dict[Any, Lowering] = VERBS) -> Callable[[_F], _F]:
    def register(lowering: _F) -> _F:
        table.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


def _require(value: Value, dtype: str) -> None:
    if value.kind.dtype != dtype or not value.kind.lanes:
        raise TypeError(f"expected a vector of {dtype}, got {value.kind}")


def _int(number: int) -> Value:
    return Value(I64(number), INT)


# Operators


def _arithmetic(on_float: str | None, on_signed: str | None, on_unsigned: str | None) -> Lowering:
    def lowering(e: Emitter, a: Value, b: Value) -> Value:
        if a.kind.pointer and on_signed == "add":
            return Value(e.address(a, b), a.kind)
        a, b = e.match(a, b)
        name = on_float if is_float(a.kind.dtype) else on_signed if is_signed(a.kind.dtype) else on_unsigned
        if name is None:
            raise TypeError(f"no such operator for {a.kind}")
        return Value(getattr(e.b, name)(a.ir, b.ir), a.kind)

    return lowering


def _comparison(symbol: str) -> Callable[[Emitter, Value, Value], Value]:
    def lowering(e: Emitter, a: Value, b: Value) -> Value:
        a, b = e.match(a, b)
        if is_float(a.kind.dtype):
            compare = e.b.fcmp_unordered if symbol == "!=" else e.b.fcmp_ordered
        else:
            compare = e.b.icmp_signed if is_signed(a.kind.dtype) else e.b.icmp_unsigned
        return Value(compare(symbol, a.ir, b.ir), Kind("bool", a.kind.lanes))

    return lowering


for _plain, _in_place, _names in (
    (operator.add, operator.iadd, ("fadd", "add", "add")),
    (operator.sub, operator.isub, ("fsub", "sub", "sub")),
    (operator.mul, operator.imul, ("fmul", "mul", "mul")),
    (operator.truediv, operator.itruediv, ("fdiv", None, None)),
    (operator.and_, operator.iand, (None, "and_", "and_")),
    (operator.or_, operator.ior, (None, "or_", "or_")),
    (operator.xor, operator.ixor, (None, "xor", "xor")),
    (operator.lshift, operator.ilshift, (None, "shl", "shl")),
    (operator.rshift, operator.irshift, (None, "ashr", "lshr")),
):
    OPERATORS[_plain] = OPERATORS[_in_place] = _arithmetic(*_names)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    OPERATORS[getattr(operator, _name)] = _comparison(_symbol)


@_lowers(operator.getitem, table=OPERATORS)
def getitem(e: Emitter, p: Value, index: Value) -> Value:
    return Value(e.b.load(e.address(p, index), align=1), p.kind._replace(pointer=False))


@_lowers(operator.setitem, table=OPERATORS)
def setitem(e: Emitter, p: Value, index: Value, value: Value) -> None:
    if not value.kind.lanes:
        value = e.convert(value, p.kind.dtype)
    e.b.store(value.ir, e.address(p, index), align=1)


@_lowers(bool)
def truth(e: Emitter, x: Value) -> Value:
    if x.kind.lanes:
        raise TypeError(f"{x.kind} is not one truth value: use all_of or where")
    return x if x.kind == BOOL else _comparison("!=")(e, x, _int(0))


# Memory. Nothing is assumed to be aligned.


@_lowers(vector.view)
def view(e: Emitter, p: Value, dtype: str) -> Value:
    kind = Kind(dtype, pointer=True)
    return Value(e.b.bitcast(p.ir, llvm_type(kind)), kind)


@_lowers(vector.load)
def load(e: Emitter, p: Value, index: Value, lanes: int) -> Value:
    kind = Kind(p.kind.dtype, lanes)
    return Value(e.b.load(e.address(p, index, llvm_type(kind)), align=1), kind)


@_lowers(vector.store)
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


@_lowers(vector.load_first)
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


@_lowers(vector.store_first)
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


@_lowers(vector.gather)
def gather(e: Emitter, p: Value, offsets: Value, count: int, width: int) -> Value:
    return _load_pieces(e, p, _listed(e, offsets, count), width)


@_lowers(vector.scatter)
def scatter(e: Emitter, p: Value, offsets: Value, v: Value, width: int) -> None:
    _store_pieces(e, p, _listed(e, offsets, v.kind.lanes // width), v, width)


@_lowers(vector.take)
def take(e: Emitter, p: Value, indices: Value) -> Value:
    scalar = Kind(indices.kind.dtype)
    return _load_pieces(
        e, p, [Value(e.b.extract_element(indices.ir, I32(k)), scalar) for k in range(indices.kind.lanes)], 1
    )


@_lowers(vector.load_strided)
def load_strided(e: Emitter, p: Value, step: Value, count: int, width: int) -> Value:
    return _load_pieces(e, p, _stepped(e, step, count), width)


@_lowers(vector.store_strided)
def store_strided(e: Emitter, p: Value, step: Value, v: Value, width: int) -> None:
    _store_pieces(e, p, _stepped(e, step, v.kind.lanes // width), v, width)


def _fenced(e: Emitter, v: Value) -> Value:
    """In whole registers. LLVM would otherwise see the pieces through a shuffle, and shuffle each by itself."""
    if v.kind.lanes * bits(v.kind.dtype) % (32 * e.variant.lanes):
        return v
    name, floats = f"llvm.arithmetic.fence.v{e.variant.lanes}f32", bitcast(e, v, "float32")
    pieces = [e.intrinsic(name, piece.type, [piece]) for piece in e.split(floats.ir, e.variant.lanes)]
    return bitcast(e, Value(e.join(pieces), floats.kind), v.kind.dtype)


@_lowers(vector.load_at)
def load_at(e: Emitter, p: Value, offsets: vector.Pattern, width: int) -> Value:
    return _fenced(e, _load_pieces(e, p, list(map(_int, offsets)), width))


@_lowers(vector.store_at)
def store_at(e: Emitter, p: Value, offsets: vector.Pattern, v: Value, width: int) -> None:
    _store_pieces(e, p, list(map(_int, offsets)), _fenced(e, v), width)


def _prefetch(e: Emitter, p: Value, index: Value, level: int) -> None:
    read, locality, data = I32(0), I32(4 - level), I32(1)
    e.intrinsic("llvm.prefetch.p0", ir.VoidType(), [e.address(p, index, I8), read, locality, data])


@_lowers(vector.prefetch)
def prefetch(e: Emitter, p: Value, index: Value) -> None:
    _prefetch(e, p, index, 1)


@_lowers(vector.prefetch_far)
def prefetch_far(e: Emitter, p: Value, index: Value) -> None:
    _prefetch(e, p, index, 2)


@_lowers(vector.registers)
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


@_lowers(vector.exchange)
def exchange(e: Emitter, values: Value, pairs: vector.Pattern) -> None:
    held = {k: getitem(e, values, _int(k)) for k in sorted(set(pairs))}
    for a, b in zip(pairs[::2], pairs[1::2]):
        held[a], held[b] = minimum(e, held[a], held[b]), maximum(e, held[a], held[b])
    for k, v in held.items():
        setitem(e, values, _int(k), v)


@_lowers(vector.constant)
def constant(e: Emitter, pattern: vector.Pattern, dtype: str) -> Value:
    kind = Kind(dtype, len(pattern))
    return Value(ir.Constant(llvm_type(kind), list(pattern)), kind)


@_lowers(vector.entry)
def entry(e: Emitter, pattern: vector.Pattern, index: Value) -> Value:
    return Value(e.b.extract_element(constant(e, pattern, "int64").ir, index.ir), INT)


# Moving lanes


@_lowers(vector.splat)
def splat(e: Emitter, x: Value, dtype: str, lanes: int) -> Value:
    return e.spread(x, Kind(dtype, lanes))


@_lowers(vector.shuffle)
def shuffle(e: Emitter, v: Value, pattern: vector.Pattern) -> Value:
    if not 0 <= min(pattern) <= max(pattern) < v.kind.lanes:
        raise TypeError(f"the pattern reaches outside {v.kind}")
    return Value(e.shuffle(v.ir, pattern), v.kind._replace(lanes=len(pattern)))


@_lowers(vector.concat)
def concat(e: Emitter, a: Value, b: Value) -> Value:
    a, b = e.match(a, b)
    return Value(e.join([a.ir, b.ir]), a.kind._replace(lanes=2 * a.kind.lanes))


@_lowers(vector.lookup)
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


# Conversions


@_lowers(vector.cast)
def cast(e: Emitter, v: Value, dtype: str) -> Value:
    return e.convert(v, dtype)


@_lowers(vector.bitcast)
def bitcast(e: Emitter, v: Value, dtype: str) -> Value:
    kind = Kind(dtype, v.kind.lanes * bits(v.kind.dtype) // bits(dtype))
    return Value(e.b.bitcast(v.ir, llvm_type(kind)), kind)


@_lowers(vector.saturate)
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


@_lowers(vector.nearest)
def nearest(e: Emitter, v: Value) -> Value:
    _require(v, "float32")
    if special := e.special("nearest", "int32", v):
        return special
    # Adding 2**23 pushes the fraction out of a float32. From there upwards there is none to begin with.
    big = e.constant(2.0**23, v.kind)
    push = e.intrinsic(f"llvm.copysign.v{v.kind.lanes}f32", v.ir.type, [big.ir, v.ir])
    rounded = Value(e.b.fsub(e.b.fadd(v.ir, push), push), v.kind)
    return e.convert(where(e, _comparison("<")(e, _magnitude(e, v), big), rounded, v), "int32")


@_lowers(vector.truncate)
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


# Arithmetic


@_lowers(vector.where)
def where(e: Emitter, mask: Value, a: Value, b: Value) -> Value:
    a, b = e.match(a, b)
    if mask.kind != Kind("bool", a.kind.lanes):
        raise TypeError(f"cannot choose between {a.kind} by {mask.kind}")
    return Value(e.b.select(mask.ir, a.ir, b.ir), a.kind)


@_lowers(vector.minimum, min)
def minimum(e: Emitter, a: Value, b: Value) -> Value:
    return where(e, _comparison("<")(e, a, b), a, b)


@_lowers(vector.maximum, max)
def maximum(e: Emitter, a: Value, b: Value) -> Value:
    return where(e, _comparison(">")(e, a, b), a, b)


@_lowers(vector.all_of)
def all_of(e: Emitter, mask: Value) -> Value:
    _require(mask, "bool")
    return Value(e.intrinsic(f"llvm.vector.reduce.and.v{mask.kind.lanes}i1", element_type("bool"), [mask.ir]), BOOL)


@_lowers(vector.any_bits)
def any_bits(e: Emitter, v: Value, mask: Value) -> Value:
    v, mask = e.match(v, mask)
    return truth(e, _reduced(e, "or", Value(e.b.and_(v.ir, mask.ir), v.kind)))


def _reduced(e: Emitter, how: str, v: Value) -> Value:
    if is_float(v.kind.dtype) or not v.kind.lanes:
        raise TypeError(f"expected a vector of integers, got {v.kind}")
    element = element_type(v.kind.dtype)
    result = e.intrinsic(f"llvm.vector.reduce.{how}.v{v.kind.lanes}{element}", element, [v.ir])
    return e.convert(Value(result, Kind(v.kind.dtype)), "int64")


@_lowers(vector.sum_of)
def sum_of(e: Emitter, v: Value) -> Value:
    return _reduced(e, "add", v)


@_lowers(vector.least_of)
def least_of(e: Emitter, v: Value) -> Value:
    return _reduced(e, "smin" if is_signed(v.kind.dtype) else "umin", v)


@_lowers(vector.greatest_of)
def greatest_of(e: Emitter, v: Value) -> Value:
    return _reduced(e, "smax" if is_signed(v.kind.dtype) else "umax", v)


@_lowers(vector.bits_of)
def bits_of(e: Emitter, mask: Value) -> Value:
    _require(mask, "bool")
    return Value(e.b.zext(e.b.bitcast(mask.ir, ir.IntType(mask.kind.lanes)), I64), INT)


@_lowers(vector.lowest_bit)
def lowest_bit(e: Emitter, word: Value) -> Value:
    return Value(e.intrinsic("llvm.cttz.i64", I64, [word.ir, element_type("bool")(1)]), INT)


@_lowers(vector.quotient)
def quotient(e: Emitter, a: Value, b: Value) -> Value:
    a, b = e.match(a, b)
    if bits(a.kind.dtype) < 64:  # no CPU divides integer vectors, but float64 does it exactly
        wide = (e.convert(each, "float64") for each in (a, b))
        return e.convert(OPERATORS[operator.truediv](e, *wide) or a, a.kind.dtype)
    return Value(e.b.sdiv(a.ir, b.ir), a.kind)


@_lowers(vector.muladd)
def muladd(e: Emitter, a: Value, b: Value, c: Value) -> Value:
    a, c = e.match(a, c)
    _require(c, "float64" if c.kind.dtype == "float64" else "float32")
    b, c = e.match(b, c)
    fused = e.special(f"muladd_{c.kind.dtype}", c.kind.dtype, a, b, c)
    return fused or Value(e.b.fadd(e.b.fmul(a.ir, b.ir), c.ir), c.kind)


@_lowers(vector.dot_pairs)
def dot_pairs(e: Emitter, v: Value, weights: vector.Pattern) -> Value:
    _require(v, "uint8")
    signed = Kind("int8", v.kind.lanes)
    repeated = Value(ir.Constant(llvm_type(signed), list(weights) * (v.kind.lanes // 2)), signed)
    if special := e.special("dot_pairs", "int16", v, repeated):
        return special
    pairs = bitcast(e, v, "int16")
    low = e.b.and_(pairs.ir, e.constant(255, pairs.kind).ir)
    high = e.b.lshr(pairs.ir, e.constant(8, pairs.kind).ir)
    first, second = (e.b.mul(byte, e.constant(weight, pairs.kind).ir) for byte, weight in zip((low, high), weights))
    return Value(e.b.add(first, second), pairs.kind)


@_lowers(vector.multiply_pairs)
def multiply_pairs(e: Emitter, a: Value, b: Value) -> Value:
    _require(a, "int16")
    a, b = e.match(a, b)
    if special := e.special("multiply_pairs", "int32", a, b):
        return special
    products = e.b.mul(e.convert(a, "int32").ir, e.convert(b, "int32").ir)
    even, odd = (e.shuffle(products, range(first, a.kind.lanes, 2)) for first in (0, 1))
    return Value(e.b.add(even, odd), Kind("int32", a.kind.lanes // 2))


@_lowers(vector.multiply_high)
def multiply_high(e: Emitter, a: Value, b: Value) -> Value:
    _require(a, "uint16")
    a, b = e.match(a, b)
    if special := e.special("multiply_high", "uint16", a, b):
        return special
    wide = e.convert(a, "uint32")
    product = e.b.mul(wide.ir, e.convert(b, "uint32").ir)
    return Value(e.b.trunc(e.b.lshr(product, e.constant(16, wide.kind).ir), a.ir.type), a.kind)


@_lowers(vector.multiply_q15)
def multiply_q15(e: Emitter, a: Value, b: Value) -> Value:
    _require(a, "int16")
    a, b = e.match(a, b)
    if special := e.special("multiply_q15", "int16", a, b):
        return special
    # Built from the product's high and low halves, which SSE2 can compute without widening.
    wide = e.convert(a, "int32")
    product = e.b.mul(wide.ir, e.convert(b, "int32").ir)
    high = e.b.trunc(e.b.ashr(product, e.constant(16, wide.kind).ir), a.ir.type)
    one = e.constant(1, a.kind).ir
    carry = e.b.lshr(e.b.add(e.b.lshr(e.b.mul(a.ir, b.ir), e.constant(14, a.kind).ir), one), one)
    return Value(e.b.add(e.b.shl(high, one), carry), a.kind)


# Python's own functions, for kernels of plain loops. Those that would need a maths library are not here.


@_lowers(abs)
def absolute(e: Emitter, x: Value) -> Value:
    if is_float(x.kind.dtype):
        return _magnitude(e, x)
    return maximum(e, x, _arithmetic(None, "sub", "sub")(e, _int(0), x) or x) if is_signed(x.kind.dtype) else x


@_lowers(int)
def to_int(e: Emitter, x: Value) -> Value:
    return e.convert(x, "int64")


@_lowers(float)
def to_float(e: Emitter, x: Value) -> Value:
    return e.convert(x, "float64")


@_lowers(math.sqrt, np.sqrt)
def sqrt(e: Emitter, x: Value) -> Value:
    return _float_intrinsic(e, "sqrt", x if is_float(x.kind.dtype) else to_float(e, x))


@_lowers(math.floor)
def floor(e: Emitter, x: Value) -> Value:
    whole = to_int(e, x)
    return Value(e.b.sub(whole.ir, to_int(e, _comparison(">")(e, whole, x)).ir), whole.kind)


# The scheduler's verbs


@_lowers(machine.words_at)
def words_at(e: Emitter, address: Value) -> Value:
    return Value(e.b.inttoptr(address.ir, I64.as_pointer()), Kind("int64", pointer=True))


@_lowers(machine.call)
def call(e: Emitter, function: Value, a: Value, b: Value, c: Value, d: Value, f: Value) -> None:
    pointer = e.b.inttoptr(function.ir, ir.FunctionType(ir.VoidType(), [I64] * 5).as_pointer())
    e.b.call(pointer, [argument.ir for argument in (a, b, c, d, f)])


@_lowers(machine.atomic_read)
def atomic_read(e: Emitter, p: Value, index: Value) -> Value:
    return Value(e.b.load_atomic(e.address(p, index), "seq_cst", 8), INT)


@_lowers(machine.atomic_add)
def atomic_add(e: Emitter, p: Value, index: Value, amount: Value) -> Value:
    return Value(e.b.atomic_rmw("add", e.address(p, index), amount.ir, "seq_cst"), INT)


@_lowers(machine.atomic_swap)
def atomic_swap(e: Emitter, p: Value, index: Value, value: Value) -> Value:
    return Value(e.b.atomic_rmw("xchg", e.address(p, index), value.ir, "seq_cst"), INT)


@_lowers(machine.atomic_replace)
def atomic_replace(e: Emitter, p: Value, index: Value, old: Value, new: Value) -> Value:
    return Value(e.b.extract_value(e.b.cmpxchg(e.address(p, index), old.ir, new.ir, "seq_cst"), 1), BOOL)


@_lowers(machine.pause)
def pause(e: Emitter) -> None:
    if e.variant.architecture == "aarch64":
        e.intrinsic("llvm.aarch64.hint", ir.VoidType(), [I32(1)])  # yield
    else:
        e.intrinsic("llvm.x86.sse2.pause", ir.VoidType(), [])


@_lowers(machine.float_mode)
def float_mode(e: Emitter) -> Value:
    if e.variant.architecture == "aarch64":
        return Value(e.intrinsic("llvm.aarch64.get.fpcr", I64, []), INT)
    slot = _allocate(e, I32, 1)
    e.intrinsic("llvm.x86.sse.stmxcsr", ir.VoidType(), [e.b.bitcast(slot, I8.as_pointer())])
    return Value(e.b.zext(e.b.load(slot), I64), INT)


@_lowers(machine.set_float_mode)
def set_float_mode(e: Emitter, mode: Value) -> None:
    if e.variant.architecture == "aarch64":
        e.intrinsic("llvm.aarch64.set.fpcr", ir.VoidType(), [mode.ir])
    else:
        e.b.store(e.b.trunc(mode.ir, I32), slot := _allocate(e, I32, 1))
        e.intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), [e.b.bitcast(slot, I8.as_pointer())])


@_lowers(machine.standard_float_mode)
def standard_float_mode(e: Emitter) -> Value:
    return _int(0 if e.variant.architecture == "aarch64" else 0x1F80)


# The lowerings that consult the variant. The others are emitted once for all of them.
BY_VARIANT = {
    load_at,
    store_at,
    lookup,
    saturate,
    nearest,
    truncate,
    muladd,
    dot_pairs,
    multiply_pairs,
    multiply_high,
    multiply_q15,
    pause,
    float_mode,
    set_float_mode,
    standard_float_mode,
}
