"""Typed LLVM values, and the small steps that the ops are assembled from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from ..._base.dtypes import DTYPES
from ..runtime.abi import Kind
from ..variants import Variant

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_FLOAT_TYPES = {"float": ir.FloatType(), "double": ir.DoubleType()}


class Value(NamedTuple):
    ir: Any
    kind: Kind


def element_type(dtype: str) -> Any:
    name = DTYPES[dtype].llvm
    # float16 is only ever moved, as its bits: arithmetic on it would call a library on CPUs without F16C.
    return _FLOAT_TYPES.get(name) or ir.IntType(bits(dtype))


def llvm_type(kind: Kind) -> Any:
    element = element_type(kind.dtype)
    value = ir.VectorType(element, kind.lanes) if kind.lanes else element
    return value.as_pointer() if kind.pointer else value


def bits(dtype: str) -> int:
    return DTYPES[dtype].bits


def is_float(dtype: str) -> bool:
    return DTYPES[dtype].is_float


def is_signed(dtype: str) -> bool:
    return DTYPES[dtype].is_signed


class Emitter:
    def __init__(self, builder: Any, variant: Variant) -> None:
        self.builder, self.variant = builder, variant

    def intrinsic(self, name: str, result: Any, arguments: Sequence[Any]) -> Any:
        module = self.builder.module
        function = module.globals.get(name) or ir.Function(
            module, ir.FunctionType(result, [argument.type for argument in arguments]), name
        )
        return self.builder.call(function, arguments)

    def native(self, op: str, result: str, *vectors: Value) -> Value | None:
        """Applies the variant's own instruction register by register, or returns None if it has none that fits."""
        name = self.variant.instructions.get(op)
        register = self.variant.lanes * 32
        count, rest = divmod(vectors[0].kind.lanes * bits(vectors[0].kind.dtype), register)
        if name is None or rest:
            return None
        kind = Kind(result, register // bits(result))
        pieces = zip(*(self.split(v.ir, v.kind.lanes // count) for v in vectors))
        # AVX-512's conversions also take a fallback value, a lane mask and a rounding mode: none, all, the current one.
        extra = (self.constant(0, kind).ir, I16(-1), I32(4)) if ".mask." in name else ()
        joined = self.join([self.intrinsic(name, llvm_type(kind), (*piece, *extra)) for piece in pieces])
        return Value(joined, kind._replace(lanes=kind.lanes * count))

    def shuffle(self, a: Any, lanes: Sequence[int], b: Any = None) -> Any:
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(a, ir.Constant(a.type, ir.Undefined) if b is None else b, mask)

    def split(self, v: Any, width: int) -> list[Any]:
        if v.type.count == width:
            return [v]
        return [self.shuffle(v, range(start, start + width)) for start in range(0, v.type.count, width)]

    def join(self, pieces: Sequence[Any]) -> Any:
        if len(pieces) == 1:
            return pieces[0]
        half = (len(pieces) + 1) // 2
        a, b = self.join(pieces[:half]), self.join(pieces[half:])
        left, right = a.type.count, b.type.count
        if left != right:
            b = self.shuffle(b, [min(lane, right - 1) for lane in range(left)])
        return self.shuffle(a, range(left + right), b)

    def convert(self, value: Value, dtype: str) -> Value:
        b, source, kind = self.builder, value.kind.dtype, value.kind._replace(dtype=dtype)
        if is_float(source) and is_float(dtype):
            step = b.fpext if bits(dtype) > bits(source) else b.fptrunc
        elif is_float(source):
            step = b.fptosi if is_signed(dtype) else b.fptoui
        elif is_float(dtype):
            step = b.sitofp if is_signed(source) else b.uitofp
        elif bits(dtype) < bits(source):
            step = b.trunc
        else:
            step = b.sext if is_signed(source) else b.zext
        return Value(step(value.ir, llvm_type(kind)), kind)

    def splat(self, scalar: Value, kind: Kind) -> Value:
        undefined = ir.Constant(llvm_type(kind), ir.Undefined)
        first = self.builder.insert_element(undefined, self.convert(scalar, kind.dtype).ir, I32(0))
        return Value(self.shuffle(first, [0] * kind.lanes), kind)

    def constant(self, number: float, kind: Kind) -> Value:
        return Value(ir.Constant(llvm_type(kind), [number] * kind.lanes), kind)

    def unify(self, a: Value, b: Value) -> tuple[Value, Value]:
        """Brings two operands to one type. A scalar takes the type of the vector beside it."""
        if a.kind.pointer or b.kind.pointer or (a.kind.lanes and b.kind.lanes and a.kind != b.kind):
            raise TypeError(f"cannot combine {a.kind} with {b.kind}")
        if not a.kind.lanes and not b.kind.lanes:
            common = max((kind.dtype for kind in (a.kind, b.kind) if is_float(kind.dtype)), default="int64")
            return self.convert(a, common), self.convert(b, common)
        return a if a.kind.lanes else self.splat(a, b.kind), b if b.kind.lanes else self.splat(b, a.kind)

    def address(self, p: Value, index: Value, pointee: Any = None) -> Any:
        if not p.kind.pointer or is_float(index.kind.dtype) or index.kind.lanes:
            raise TypeError(f"cannot index {p.kind} with {index.kind}")
        address = self.builder.gep(p.ir, [self.convert(index, "int64").ir])
        return address if pointee is None else self.builder.bitcast(address, pointee.as_pointer())
