"""Lowers Python's operators on vectors and pointers, and the selections that other ops are built from."""

import operator
from collections.abc import Callable

from ...runtime.abi import BOOL, Kind
from ...simd import ops
from ..emitter import Emitter, Value, is_float, is_signed
from .registry import OPERATORS, Lowering, int_constant, lowers


def binary_arithmetic(on_float: str | None, on_signed: str | None, on_unsigned: str | None) -> Lowering:
    def lowering(emit: Emitter, a: Value, b: Value) -> Value:
        if a.kind.pointer and on_signed == "add":
            return Value(emit.address(a, b), a.kind)
        a, b = emit.unify(a, b)
        name = on_float if is_float(a.kind.dtype) else on_signed if is_signed(a.kind.dtype) else on_unsigned
        if name is None:
            raise TypeError(f"no such operator for {a.kind}")
        return Value(getattr(emit.builder, name)(a.ir, b.ir), a.kind)

    return lowering


def comparison(symbol: str) -> Callable[[Emitter, Value, Value], Value]:
    def lowering(emit: Emitter, a: Value, b: Value) -> Value:
        a, b = emit.unify(a, b)
        if is_float(a.kind.dtype):
            compare = emit.builder.fcmp_unordered if symbol == "!=" else emit.builder.fcmp_ordered
        else:
            compare = emit.builder.icmp_signed if is_signed(a.kind.dtype) else emit.builder.icmp_unsigned
        return Value(compare(symbol, a.ir, b.ir), Kind("bool", a.kind.lanes))

    return lowering


@lowers(operator.getitem, table=OPERATORS)
def getitem(emit: Emitter, p: Value, index: Value) -> Value:
    return Value(emit.builder.load(emit.address(p, index), align=1), p.kind._replace(pointer=False))


@lowers(operator.setitem, table=OPERATORS)
def setitem(emit: Emitter, p: Value, index: Value, value: Value) -> None:
    if not value.kind.lanes:
        value = emit.convert(value, p.kind.dtype)
    emit.builder.store(value.ir, emit.address(p, index), align=1)


@lowers(operator.neg, table=OPERATORS)
def negative(emit: Emitter, v: Value) -> Value:
    if v.kind.pointer or v.kind.dtype in ("bool", "float16"):
        raise TypeError(f"no such operator for {v.kind}")
    if is_float(v.kind.dtype):
        return Value(emit.builder.fneg(v.ir), v.kind)
    return Value(emit.builder.sub(emit.constant(0, v.kind).ir, v.ir), v.kind)


@lowers(operator.pos, table=OPERATORS)
def positive(emit: Emitter, v: Value) -> Value:
    return v


@lowers(operator.invert, table=OPERATORS)
def invert(emit: Emitter, v: Value) -> Value:
    if v.kind.pointer or is_float(v.kind.dtype):
        raise TypeError(f"no such operator for {v.kind}")
    return Value(emit.builder.xor(v.ir, emit.constant(-1, v.kind).ir), v.kind)


@lowers(bool)
def truth(emit: Emitter, x: Value) -> Value:
    if x.kind.lanes:
        raise TypeError(f"{x.kind} is not one truth value: use all_of or where")
    return x if x.kind == BOOL else comparison("!=")(emit, x, int_constant(0))


@lowers(ops.where)
def where(emit: Emitter, mask: Value, a: Value, b: Value) -> Value:
    a, b = emit.unify(a, b)
    if mask.kind != Kind("bool", a.kind.lanes):
        raise TypeError(f"cannot choose between {a.kind} by {mask.kind}")
    return Value(emit.builder.select(mask.ir, a.ir, b.ir), a.kind)


@lowers(ops.minimum, min)
def minimum(emit: Emitter, a: Value, b: Value) -> Value:
    return where(emit, comparison("<")(emit, a, b), a, b)


@lowers(ops.maximum, max)
def maximum(emit: Emitter, a: Value, b: Value) -> Value:
    return where(emit, comparison(">")(emit, a, b), a, b)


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
    OPERATORS[_plain] = OPERATORS[_in_place] = binary_arithmetic(*_names)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    OPERATORS[getattr(operator, _name)] = comparison(_symbol)
