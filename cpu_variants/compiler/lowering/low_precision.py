"""Lowers dot products of narrow numbers, conversions of float16, and AMX's tile instructions."""

from typing import Any

from llvmlite import ir

from ...runtime.abi import Kind
from ...simd import low_precision as ops
from ..emitter import I8, I32, I64, Emitter, Value, bits, llvm_type
from .arithmetic import multiply_pairs
from .convert import bitcast, float_abs
from .memory import load, stack_allocate, store, take
from .registry import int_constant, lowers, require_vector


def _shifted(emit: Emitter, v: Value, instruction: str, count: int) -> Value:
    return Value(getattr(emit.builder, instruction)(v.ir, emit.constant(count, v.kind).ir), v.kind)


def _even_and_odd_bytes(emit: Emitter, v: Value) -> tuple[Value, Value]:
    words, shift_right = bitcast(emit, v, "int16"), "ashr" if v.kind.dtype == "int8" else "lshr"
    return _shifted(emit, _shifted(emit, words, "shl", 8), shift_right, 8), _shifted(emit, words, shift_right, 8)


def _require_factors(sums: Value, a: Value, b: Value) -> None:
    if len({each.kind.lanes * bits(each.kind.dtype) for each in (sums, a, b)}) > 1:
        raise TypeError(f"expected three vectors of one size, got {sums.kind}, {a.kind} and {b.kind}")


@lowers(ops.dot_quads, per_variant=True)
def dot_quads(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    require_vector(sums, "int32")
    require_vector(b, "int8")
    _require_factors(sums, a, b)
    # Older LLVMs take VNNI's factors only as dwords, and newer ones upgrade that form.
    factors = [bitcast(emit, each, "int32") if emit.variant.architecture == "x86_64" else each for each in (a, b)]
    if special := emit.native(f"dot_quads_{a.kind.dtype}", "int32", sums, *factors):
        return special
    even, odd = (multiply_pairs(emit, *pair).ir for pair in zip(*(_even_and_odd_bytes(emit, v) for v in (a, b))))
    return Value(emit.builder.add(sums.ir, emit.builder.add(even, odd)), sums.kind)


@lowers(ops.dot_light_quads, per_variant=True)
def dot_light_quads(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    require_vector(a, "uint8")
    _require_factors(sums, a, b)
    if pairs := emit.native("dot_pairs", "int16", a, b):
        return Value(emit.builder.add(sums.ir, multiply_pairs(emit, pairs, int_constant(1)).ir), sums.kind)
    return dot_quads(emit, sums, a, b)


@lowers(ops.dot_words, per_variant=True)
def dot_words(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    require_vector(sums, "int32")
    _require_factors(sums, a, b)
    special = emit.native("dot_words", "int32", sums, bitcast(emit, a, "int32"), bitcast(emit, b, "int32"))
    return special or Value(emit.builder.add(sums.ir, multiply_pairs(emit, a, b).ir), sums.kind)


@lowers(ops.dot_octets, per_variant=True)
def dot_octets(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    require_vector(a, "uint8")
    _require_factors(sums, a, b)
    if special := emit.native("dot_octets", "int32", sums, a, b):
        return special

    def quads(v: Value, order: list[int]) -> Value:
        return Value(emit.shuffle(v.ir, [4 * quad + byte for quad in order for byte in range(4)]), v.kind)

    first_halves = dot_quads(emit, sums, quads(a, [0, 0, 2, 2]), quads(b, [0, 2, 0, 2]))
    return dot_quads(emit, first_halves, quads(a, [1, 1, 3, 3]), quads(b, [1, 3, 1, 3]))


@lowers(ops.dot_bfloat_pairs, per_variant=True)
def dot_bfloat_pairs(emit: Emitter, sums: Value, a: Value, b: Value) -> Value:
    require_vector(sums, "float32")
    _require_factors(sums, a, b)
    pairs = [bitcast(emit, each, "int32") for each in (a, b)]
    if special := emit.native("dot_bfloat_pairs", "float32", sums, *pairs):
        return special
    total = sums.ir
    for instruction, operand in (("and_", -(2**16)), ("shl", 16)):
        left, right = (bitcast(emit, _shifted(emit, each, instruction, operand), "float32").ir for each in pairs)
        total = emit.builder.fadd(total, emit.builder.fmul(left, right))
    return Value(total, sums.kind)


def _converts_half(emit: Emitter) -> bool:
    """Whether the CPU has the instructions. Without them, LLVM would call a library."""
    return "f16c" in emit.variant.features or emit.variant.architecture == "aarch64"


@lowers(ops.widen_half, per_variant=True)
def widen_half(emit: Emitter, v: Value) -> Value:
    require_vector(v, "uint16")
    builder, floats = emit.builder, Kind("float32", v.kind.lanes)
    if _converts_half(emit):
        halves = builder.bitcast(v.ir, ir.VectorType(ir.HalfType(), v.kind.lanes))
        return Value(builder.fpext(halves, llvm_type(floats)), floats)
    wide = emit.convert(v, "int32")

    def word(number: int) -> Any:
        return emit.constant(number, wide.kind).ir

    size = builder.and_(wide.ir, word(0x7FFF))
    is_special = builder.icmp_signed(">=", size, word(0x7C00))
    rebiased = builder.add(builder.shl(size, word(13)), builder.select(is_special, word(224 << 23), word(112 << 23)))
    denormal = builder.fmul(builder.sitofp(size, llvm_type(floats)), emit.constant(2.0**-24, floats).ir)
    is_denormal = builder.icmp_signed("<", size, word(0x400))
    unsigned = builder.select(is_denormal, builder.bitcast(denormal, wide.ir.type), rebiased)
    sign = builder.shl(builder.xor(wide.ir, size), word(16))
    return bitcast(emit, Value(builder.or_(unsigned, sign), wide.kind), "float32")


@lowers(ops.narrow_half, per_variant=True)
def narrow_half(emit: Emitter, v: Value) -> Value:
    require_vector(v, "float32")
    builder, words, result = emit.builder, Kind("int32", v.kind.lanes), Kind("uint16", v.kind.lanes)
    if _converts_half(emit):
        halves = builder.fptrunc(v.ir, ir.VectorType(ir.HalfType(), v.kind.lanes))
        return Value(builder.bitcast(halves, llvm_type(result)), result)

    def word(number: int) -> Any:
        return emit.constant(number, words).ir

    magnitude = float_abs(emit, v)
    size = bitcast(emit, magnitude, "int32").ir
    # Adding a half leaves a denormal's bits, rounded, at the bottom of the mantissa.
    pushed = builder.bitcast(builder.fadd(magnitude.ir, emit.constant(0.5, v.kind).ir), llvm_type(words))
    is_odd = builder.and_(builder.lshr(size, word(13)), word(1))
    normal = builder.lshr(builder.add(builder.add(size, word(0xFFF - (112 << 23))), is_odd), word(13))
    finite = builder.select(
        builder.icmp_signed("<", size, word(113 << 23)), builder.sub(pushed, word(126 << 23)), normal
    )
    special = builder.select(builder.icmp_signed(">", size, word(255 << 23)), word(0x7E00), word(0x7C00))
    unsigned = builder.select(builder.icmp_signed("<", size, word(143 << 23)), finite, special)
    sign = builder.and_(builder.lshr(bitcast(emit, v, "int32").ir, word(16)), word(0x8000))
    return emit.convert(Value(builder.or_(unsigned, sign), words), "uint16")


@lowers(ops.lookup_256, per_variant=True)
def lookup_256(emit: Emitter, table: Value, indices: Value) -> Value:
    require_vector(indices, "uint8")
    name = emit.variant.instructions.get("lookup_256")
    if name is None or indices.kind.lanes % 64:
        return take(emit, table, indices)
    quarters = [load(emit, table, int_constant(start), 64).ir for start in range(0, 256, 64)]
    found = []
    for piece in emit.split(indices.ir, 64):
        low, high = (emit.intrinsic(name, piece.type, [quarters[n], piece, quarters[n + 1]]) for n in (0, 2))
        found.append(emit.builder.select(emit.builder.icmp_signed("<", piece, piece.type(None)), high, low))
    return Value(emit.join(found), indices.kind)


@lowers(ops.configure_tiles)
def configure_tiles(emit: Emitter) -> None:
    layout = [0] * 64
    layout[0], layout[16:32:2], layout[48:56] = (
        1,
        [ops.TILE_ROW_BYTES] * 8,
        [ops.TILE_ROWS] * 8,
    )  # The 1 is the palette.
    kind, stack = Kind("uint8", 64), stack_allocate(emit, I8, 64)
    store(emit, Value(stack, Kind("uint8", pointer=True)), int_constant(0), Value(llvm_type(kind)(layout), kind))
    emit.intrinsic("llvm.x86.ldtilecfg", ir.VoidType(), [stack])


@lowers(ops.release_tiles)
def release_tiles(emit: Emitter) -> None:
    emit.intrinsic("llvm.x86.tilerelease", ir.VoidType(), [])


def _move_tile(emit: Emitter, name: str, tile: int, p: Value, stride: Value) -> None:
    stride_bytes = emit.builder.mul(emit.convert(stride, "int64").ir, I64(bits(p.kind.dtype) // 8))
    emit.intrinsic(name, ir.VoidType(), [I8(tile), emit.address(p, Value(I32(0), Kind("int32")), I8), stride_bytes])


@lowers(ops.load_tile)
def load_tile(emit: Emitter, tile: int, p: Value, stride: Value) -> None:
    _move_tile(emit, "llvm.x86.tileloadd64", tile, p, stride)


@lowers(ops.store_tile)
def store_tile(emit: Emitter, tile: int, p: Value, stride: Value) -> None:
    _move_tile(emit, "llvm.x86.tilestored64", tile, p, stride)


@lowers(ops.multiply_tiles)
def multiply_tiles(emit: Emitter, sums: int, a: int, b: int, dtype: str) -> None:
    name = "llvm.x86.tdpbf16ps" if dtype == "float32" else "llvm.x86.tdpbusd"
    emit.intrinsic(name, ir.VoidType(), [I8(sums), I8(a), I8(b)])
